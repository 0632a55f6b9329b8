package output

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"sigs.k8s.io/yaml"
)

const hostile = "a\x1b[2J\r\n\t\x07\x7f\u009b\u0085\u2028\u202eé"

func TestSafe(t *testing.T) {
	assert.Equal(t, `a\x1b[2J\r\n\t\a\x7f\u009b\u0085\u2028\u202eé`, Safe(hostile))
	assert.Equal(t, "a\\x1b[2J\\r\n\t\\a\\x7f\\u009b\\u0085\\u2028\\u202eé", SafeLines(hostile))
	assert.Equal(t, "a\ufffd2J", Safe("a\x9b2J"), "a stray byte")
}

func TestPrintfEscapesEveryKindOfArgument(t *testing.T) {
	type name string
	var out strings.Builder
	terminal := &Terminal{out: &out, colour: true}
	terminal.Printf("%s %v %v %3d %s\n", name("\x1b"), errors.New("a\nb"), []string{"\a"}, 7, Good("\r"))
	assert.Equal(t, `\x1b a\nb [\a]   7 `+"\x1b[32m\\r\x1b[0m\n", out.String())
}

func TestFormatsForProgramsKeepTextAndHaveNoControls(t *testing.T) {
	for _, format := range []Format{JSON, YAML} {
		var out strings.Builder
		require.NoError(t, format.Encode(&out, map[string]string{"m": hostile}))
		assert.NotRegexp(t, `[^\P{Cc}\n]`, out.String(), format)
		var read map[string]string
		if format == JSON {
			require.NoError(t, json.Unmarshal([]byte(out.String()), &read))
		} else {
			require.NoError(t, yaml.Unmarshal([]byte(out.String()), &read))
		}
		assert.Equal(t, hostile, read["m"], format)
	}
}

func TestTableAlignsByColumnsAndCutsAtTheEdge(t *testing.T) {
	var out strings.Builder
	(&Terminal{out: &out, Width: 20}).Table([][]Text{
		{Plain("a short row is wide")},
		{Plain("日本"), nil, Join(Good("far too "), Bad("long to fit"))},
		{Plain("abcde"), nil, nil},
	})
	assert.Equal(t, "a short row is wide\n日本   far too long…\nabcde\n", out.String())
}

func TestWrap(t *testing.T) {
	var out strings.Builder
	(&Terminal{out: &out, Width: 12}).Wrap("- ", Join(Plain("one two thr"), Bold("ee"), Plain(" unbreakable-word x")))
	assert.Equal(t, "- one two\n  three\n  unbreakable-word\n  x\n", out.String())
}
