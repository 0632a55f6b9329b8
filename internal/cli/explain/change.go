package explain

import (
	"al.essio.dev/pkg/shellescape"

	"sluice.dev/sluice/apis/v1alpha1"
)

// Command is the line of kubectl that makes a change, quoted for a shell.
func Command(c v1alpha1.Change) string {
	words := []string{"kubectl", c.Verb, c.Resource, c.Name}
	if c.Namespace != "" {
		words = append(words, "-n", c.Namespace)
	}
	if c.Patch != "" {
		words = append(words, "--type=json", "-p", c.Patch)
	}
	return shellescape.QuoteCommand(words)
}
