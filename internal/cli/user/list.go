package user

import (
	"cmp"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/users"
)

func newListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Short:   "List the users",
		Example: "  sluice user list -o json",
		Args:    cobra.NoArgs,
	}
	var format output.Format
	format.AddFlag(command)
	command.RunE = connect.AddServerFlags(command).RunE(func(command *cobra.Command, connection *connect.Server, _ []string) error {
		s, err := open(command.Context(), connection)
		if err != nil {
			return err
		}
		return format.Print(command.OutOrStdout(), s.users, func(t *output.Terminal) { t.Table(rowsOf(s.users)) })
	})
	return command
}

func rowsOf(all []users.User) [][]output.Text {
	rows := [][]output.Text{output.Header("NAME", "ROLE", "NAMESPACES", "PRIORITY CLASSES", "ADDED")}
	for _, u := range all {
		role, namespaces, classes := "member", strings.Join(u.Namespaces, ","), cmp.Or(strings.Join(u.PriorityClasses, ","), "<none>")
		if u.Admin {
			role, namespaces, classes = "administrator", "<all>", "<all>"
		} else if u.AgentOf != "" {
			role, namespaces = "agent of "+u.AgentOf, "<none>"
		}
		rows = append(rows, []output.Text{
			output.Plain(u.Name), output.Plain(role), output.Plain(namespaces), output.Plain(classes), output.Plain(u.Added.Format(time.DateOnly)),
		})
	}
	return rows
}
