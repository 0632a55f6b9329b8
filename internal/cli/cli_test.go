package cli

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func help(t *testing.T, name programName, command *cobra.Command) string {
	var out strings.Builder
	root := newRoot(name)
	root.SetOut(&out)
	root.SetArgs(append(strings.Fields(command.CommandPath())[1:], "--help"))
	require.NoError(t, root.Execute())
	return out.String()
}

// invocation is the arguments of a sluice command in a line of shell.
var invocation = regexp.MustCompile(`(?:^  |\| |\()sluice ([^|<>)&#]*)`)

func TestEveryHelpHasExamplesThatParse(t *testing.T) {
	walk(newRoot("sluice"), func(command *cobra.Command) {
		if command.IsAdditionalHelpTopicCommand() {
			return
		}
		t.Run(command.CommandPath(), func(t *testing.T) {
			assert.NotEmpty(t, command.Short)
			assert.Contains(t, help(t, "sluice", command), "Examples:\n"+command.Example)
			assert.NotRegexp(t, `(?m)(^  |')sluice `, help(t, "kubectl sluice", command))
			isShown := false
			for line := range strings.Lines(command.Example) {
				for _, match := range invocation.FindAllStringSubmatch(line, -1) {
					// No example needs its quotes to be parsed.
					meant, args, err := newRoot("sluice").Find(strings.Fields(match[1]))
					require.NoError(t, err, line)
					require.NoError(t, meant.ParseFlags(args), line)
					require.NoError(t, meant.ValidateArgs(meant.Flags().Args()), line)
					require.NoError(t, meant.ValidateRequiredFlags(), line)
					require.NoError(t, meant.ValidateFlagGroups(), line)
					isShown = isShown || strings.HasPrefix(meant.CommandPath(), command.CommandPath())
				}
			}
			assert.True(t, isShown, "no example runs it")
		})
	})
}

func TestEveryCommandReportsInJSONOrIsKnownToAct(t *testing.T) {
	acts := []string{"serve", "agent", "run", "cancel", "dashboard", "estimator", "migrate", "uninstall", "backup", "restore", "copy", "defrag", "add", "remove", "help"}
	walk(newRoot("sluice"), func(command *cobra.Command) {
		if command.Runnable() && !command.HasSubCommands() && command.Parent().Name() != "completion" && !slices.Contains(acts, command.Name()) {
			for _, format := range []string{"json", "yaml"} {
				assert.NoError(t, command.ParseFlags([]string{"-o", format}), command.CommandPath())
			}
			assert.ErrorContains(t, command.ParseFlags([]string{"-o", "xml"}), "json or yaml", command.CommandPath())
		}
	})
}

func TestMistakesPointToHelp(t *testing.T) {
	for args, want := range map[string]string{
		"user lst":     `unknown command "lst" for "kubectl sluice user"; see 'kubectl sluice user --help'`,
		"cancel":       "see 'kubectl sluice cancel --help'",
		"list --queu":  "unknown flag: --queu; see 'kubectl sluice list --help'",
		"stauts":       "Did you mean this?\n\tstatus",
		"completion x": "see 'kubectl sluice completion --help'",
	} {
		root := newRoot("kubectl sluice")
		root.SetArgs(strings.Fields(args))
		assert.ErrorContains(t, root.Execute(), want)
	}
}
