package cli

import (
	"cmp"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/manual"
)

const referenceHome = "/home/reader"

func TestReference(t *testing.T) {
	t.Setenv("HOME", referenceHome)
	t.Setenv("XDG_DATA_HOME", "")
	var index [][]string
	var sections strings.Builder
	walk(newRoot("sluice"), func(command *cobra.Command) {
		// The shells of `completion` differ only in their names.
		isGroup := command.HasSubCommands() && command.Name() != "completion"
		if isGroup || !command.IsAvailableCommand() || command.Parent().Name() == "completion" {
			return
		}
		name := command.CommandPath()
		index = append(index, []string{fmt.Sprintf("[`%s`](#%s)", name, strings.ReplaceAll(name, " ", "-")), command.Short})
		sections.WriteString(commandSection(command))
	})
	connection := new(cobra.Command)
	connect.AddServerFlags(connection)
	connection.Flags().VisitAll(func(f *pflag.Flag) { f.Hidden = false })
	manual.Generate(t, "docs/commands.md", "commands", func(string) string {
		return manual.Table(slices.Insert(index, 0, []string{"Command", "Does"})...) + sections.String() +
			"\n## Connection flags\n" + flagTable(connection.Flags(), func(*pflag.Flag) bool { return true })
	})
}

func commandSection(command *cobra.Command) string {
	text := fmt.Sprintf("\n## %s\n\n```text\n%s\n\n%s\n\nExamples:\n%s\n```\n",
		command.CommandPath(), command.UseLine(), cmp.Or(strings.TrimSpace(command.Long), command.Short), command.Example)
	logging := flag.NewFlagSet("", flag.ContinueOnError)
	klog.InitFlags(logging)
	isLogging := func(f *pflag.Flag) bool { return logging.Lookup(strings.ReplaceAll(f.Name, "-", "_")) != nil }
	connects := command.Flags().Lookup("context") != nil
	isConnection := func(f *pflag.Flag) bool { return connects && (f.Name == "context" || f.Name == "kubeconfig") }

	text += flagTable(command.Flags(), func(f *pflag.Flag) bool { return !isLogging(f) && !isConnection(f) })
	if connects {
		text += "\nIt takes the [connection flags](#connection-flags).\n"
	}
	if table := flagTable(command.Flags(), isLogging); table != "" {
		text += "\nIts logs have klog's flags:\n" + table
	}
	return text
}

var (
	// A default that is no plain value is spelled out in the usage.
	statedDefault = regexp.MustCompile(` \(default ([^)]*)\)`)
	markup        = strings.NewReplacer("*", `\*`, "<", `\<`)
)

func flagTable(flags *pflag.FlagSet, keeps func(*pflag.Flag) bool) string {
	rows := [][]string{{"Flag", "Default", "Meaning"}}
	flags.VisitAll(func(f *pflag.Flag) {
		if f.Hidden || !keeps(f) {
			return
		}
		value, usage := pflag.UnquoteUsage(f)
		name := manual.Code(strings.TrimSpace("--" + f.Name + " " + value))
		if f.Shorthand != "" {
			name = manual.Code("-"+f.Shorthand) + ", " + name
		}
		byDefault := manual.Code(strings.Replace(strings.Trim(f.DefValue, "[]"), referenceHome, "~", 1))
		if stated := statedDefault.FindStringSubmatch(usage); stated != nil {
			byDefault, usage = stated[1], strings.Replace(usage, stated[0], "", 1)
		} else if slices.Contains([]string{"false", "0", "0s", ":0"}, f.DefValue) {
			byDefault = ""
		}
		rows = append(rows, []string{name, byDefault, markup.Replace(usage)})
	})
	if len(rows) == 1 {
		return ""
	}
	return "\n" + manual.Table(rows...)
}

func TestCommandsInTheDocsParse(t *testing.T) {
	command := regexp.MustCompile(`(?m)(?:^ *|^\$ |^sudo |\| |\(|^kubectl )sluice ([^|<>)&#\n]*)`)
	asWords := strings.NewReplacer("\\\n", "", `"$(nproc)"`, "4")
	for _, block := range manual.Blocks(t, "sh", "console") {
		for _, match := range command.FindAllStringSubmatch(asWords.Replace(block.Text), -1) {
			meant, args, err := newRoot("sluice").Find(strings.Fields(match[1]))
			if err == nil {
				err = cmp.Or(meant.ParseFlags(args), meant.ValidateArgs(meant.Flags().Args()), meant.ValidateRequiredFlags(), meant.ValidateFlagGroups())
			}
			assert.NoError(t, err, "%s: sluice %s", block.Page, match[1])
		}
	}
}
