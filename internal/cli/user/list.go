package user

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/users"
)

func newListCommand(c *connection) *cobra.Command {
	var format string
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the users",
		Example: "  sluice user list -o json",
		Args:    cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			write := map[string]func(io.Writer, []byte) error{"table": writeTable, "json": writeJSON, "yaml": writeYAML}[format]
			if write == nil {
				return fmt.Errorf("--output: %q is not table, json or yaml", format)
			}
			s, err := c.open(command.Context())
			if err != nil {
				return err
			}
			return write(command.OutOrStdout(), s.listed)
		},
	}
	command.Flags().StringVarP(&format, "output", "o", "table", "`FORMAT`: table, json or yaml.")
	return command
}

func writeJSON(out io.Writer, listed []byte) error {
	_, err := fmt.Fprintf(out, "%s\n", listed)
	return err
}

func writeYAML(out io.Writer, listed []byte) error {
	text, err := yaml.JSONToYAML(listed)
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

func writeTable(out io.Writer, listed []byte) error {
	var all []users.User
	if err := json.Unmarshal(listed, &all); err != nil {
		return fmt.Errorf("reading the server's answer: %w", err)
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "NAME\tROLE\tNAMESPACES\tPRIORITY CLASSES\tADDED")
	for _, u := range all {
		role, namespaces, classes := "member", strings.Join(u.Namespaces, ","), cmp.Or(strings.Join(u.PriorityClasses, ","), "<none>")
		if u.Admin {
			role, namespaces, classes = "administrator", "<all>", "<all>"
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", u.Name, role, namespaces, classes, u.Added.Format(time.DateOnly))
	}
	return table.Flush()
}
