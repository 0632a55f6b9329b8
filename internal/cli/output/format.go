package output

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"sigs.k8s.io/yaml"
)

// Format is the value of --output. The zero value is for people.
type Format string

// The formats for programs.
const (
	JSON Format = "json"
	YAML Format = "yaml"
)

// AddFlag binds --output. A command that has no form for people starts from YAML.
func (f *Format) AddFlag(command *cobra.Command) {
	value := formatFlag{f, []string{"table", string(JSON), string(YAML)}}
	if !f.ForPeople() {
		value.choices = value.choices[1:]
	}
	command.Flags().VarP(value, "output", "o", "Print in this `FORMAT`: json or yaml.")
	utilruntime.Must(command.RegisterFlagCompletionFunc("output", cobra.FixedCompletions(value.choices, cobra.ShellCompDirectiveNoFileComp)))
}

type formatFlag struct {
	format  *Format
	choices []string
}

func (f formatFlag) String() string { return string(*f.format) }
func (formatFlag) Type() string     { return "string" }

func (f formatFlag) Set(value string) error {
	if !slices.Contains(f.choices, value) {
		last := len(f.choices) - 1
		return fmt.Errorf("it is not %s or %s", strings.Join(f.choices[:last], ", "), f.choices[last])
	}
	*f.format = Format(strings.TrimPrefix(value, "table"))
	return nil
}

// ForPeople reports that neither JSON nor YAML was asked for.
func (f Format) ForPeople() bool { return f == "" }

// Print writes the value for programs, or lets forPeople describe it.
func (f Format) Print(out io.Writer, value any, forPeople func(*Terminal)) error {
	if f.ForPeople() {
		t := NewTerminal(out)
		forPeople(t)
		return t.Err()
	}
	return f.Encode(out, value)
}

// Encode writes JSON, or else YAML.
func (f Format) Encode(out io.Writer, value any) error {
	text, err := encodeJSON(value)
	if err == nil && f != JSON {
		text, err = yaml.JSONToYAML(text)
	}
	if err == nil {
		_, err = out.Write(text)
	}
	return err
}

// encodeJSON escapes the control characters that JSON would allow.
func encodeJSON(value any) ([]byte, error) {
	var raw strings.Builder
	encoder := json.NewEncoder(&raw)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		return nil, err
	}
	text := make([]byte, 0, raw.Len())
	for _, r := range raw.String() {
		if isControl(r) && r != '\n' {
			text = fmt.Appendf(text, `\u%04x`, r)
		} else {
			text = append(text, string(r)...)
		}
	}
	return text, nil
}
