package cli

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/output"
)

// programName is what the user types to run this program.
type programName string

// mention is the program's name at the start of an example, or of a quoted or piped command.
var mention = regexp.MustCompile(`(?m)(^  |'|\| |\$\(|<\()sluice `)

// in adapts the commands that a text suggests.
func (n programName) in(text string) string {
	return mention.ReplaceAllString(text, "${1}"+string(n)+" ")
}

// helpWidth is the terminal's, within what is easy to read.
func helpWidth() int {
	const least, most = 60, 120
	return min(max(cmp.Or(output.NewTerminal(os.Stdout).Width, most), least), most)
}

// addHelp gives the whole tree what all commands have in common.
func addHelp(root *cobra.Command, name programName) {
	addBuiltins(root)
	root.SetUsageTemplate(strings.ReplaceAll(root.UsageTemplate(), ".FlagUsages ", fmt.Sprintf(".FlagUsagesWrapped %d ", helpWidth())))
	root.SetHelpFunc(printHelp)
	root.SetFlagErrorFunc(pointToHelp)
	walk(root, func(command *cobra.Command) {
		command.Long, command.Example = name.in(strings.ReplaceAll(command.Long, "\t", "  ")), name.in(command.Example)
		command.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = name.in(flag.Usage) })
		// Cobra checks the arguments only of the root, and of a command that runs. A mistyped subcommand would succeed.
		if command != root && command.HasSubCommands() && !command.Runnable() {
			command.Args, command.RunE = cobra.NoArgs, func(command *cobra.Command, _ []string) error { return command.Help() }
		}
		if check := command.Args; check != nil {
			command.Args = func(command *cobra.Command, args []string) error { return pointToHelp(command, check(command, args)) }
			// A command that takes no argument takes no file either.
			if command.ValidArgsFunction == nil && !strings.Contains(command.Use, " ") {
				command.ValidArgsFunction = cobra.NoFileCompletions
			}
		}
	})
}

func walk(command *cobra.Command, visit func(*cobra.Command)) {
	visit(command)
	for _, child := range command.Commands() {
		walk(child, visit)
	}
}

func pointToHelp(command *cobra.Command, err error) error {
	if err == nil || strings.Contains(err.Error(), "--help") || strings.Contains(err.Error(), "Did you mean") {
		return err
	}
	return fmt.Errorf("%w; see '%s --help'", err, command.CommandPath())
}

func printHelp(command *cobra.Command, _ []string) {
	t := output.NewTerminal(command.OutOrStdout())
	t.Width = helpWidth()
	for line := range strings.SplitSeq(cmp.Or(strings.TrimSpace(command.Long), command.Short), "\n") {
		// What is indented is a table, or a command to copy.
		if strings.HasPrefix(line, " ") {
			t.Printf("%s\n", line)
		} else {
			t.Wrap("", output.Plain(line))
		}
	}
	if command.IsAdditionalHelpTopicCommand() {
		fmt.Fprintf(command.OutOrStdout(), "\n%s", connect.Usage(helpWidth()))
	} else {
		fmt.Fprintf(command.OutOrStdout(), "\n%s", command.UsageString())
	}
}

// addBuiltins adds cobra's own commands early, to give them examples.
func addBuiltins(root *cobra.Command) {
	root.InitDefaultHelpCmd()
	root.InitDefaultCompletionCmd()
	examples := map[string]string{
		"help": "  sluice help user add",
		"completion": "  source <(sluice completion bash)\n\n" +
			"  # As a plugin, it is completed by kubectl's own script, given this link.\n" +
			"  ln -s " + pluginProgram + " ~/.local/bin/" + completionProgram,
		"bash":       "  sluice completion bash > ~/.local/share/bash-completion/completions/sluice",
		"zsh":        `  sluice completion zsh > "${fpath[1]}/_sluice"`,
		"fish":       "  sluice completion fish > ~/.config/fish/completions/sluice.fish",
		"powershell": "  sluice completion powershell | Out-String | Invoke-Expression",
	}
	walk(root, func(command *cobra.Command) { command.Example = cmp.Or(command.Example, examples[command.Name()]) })
}

func newOptionsTopic() *cobra.Command {
	return &cobra.Command{
		Use:   "options",
		Short: "How a command finds its server, and the flags for that",
		Long: "A command uses the server that kubectl would: by its flags, $KUBECONFIG, ~/.kube/config, or a pod's ServiceAccount.\n" +
			"If none of those names one, it uses the one that 'sluice serve' runs in its default data directory.\n\n" +
			"Every command that talks to a server takes these flags of kubectl's:",
	}
}
