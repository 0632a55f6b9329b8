// Package manual lets tests hold the docs to the code. Its callers are in the packages beside it.
package manual

import (
	"flag"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const root = "../.."

var rewrite = flag.Bool("rewrite", false, "write the generated parts of the docs, instead of checking them")

// pages lists the Markdown files, from the root of the repository.
func pages(t *testing.T) (paths []string) {
	for _, pattern := range []string{"*.md", "docs/*.md"} {
		matches, err := filepath.Glob(filepath.Join(root, pattern))
		require.NoError(t, err)
		require.NotEmpty(t, matches, pattern)
		for _, match := range matches {
			paths = append(paths, strings.TrimPrefix(match, root+"/"))
		}
	}
	return paths
}

func read(t *testing.T, path string) string {
	text, err := os.ReadFile(filepath.Join(root, path))
	require.NoError(t, err)
	return string(text)
}

var fence = regexp.MustCompile("(?ms)^ *```(\\w*)\n(.*?)^ *```$")

// Block is a piece of fenced code.
type Block struct{ Page, Text string }

// Blocks returns those of all pages that are in one of the languages.
func Blocks(t *testing.T, languages ...string) (blocks []Block) {
	for _, page := range pages(t) {
		for _, match := range fence.FindAllStringSubmatch(read(t, page), -1) {
			if slices.Contains(languages, match[1]) {
				blocks = append(blocks, Block{Page: page, Text: match[2]})
			}
		}
	}
	require.NotEmpty(t, blocks)
	return blocks
}

// Generate checks that a marked part of a page is what generate makes of it. With -rewrite it writes that instead.
func Generate(t *testing.T, page, part string, generate func(old string) string) {
	begin, end := "<!-- make generate: "+part+" -->\n\n", "\n<!-- end -->\n"
	before, rest, hasBegin := strings.Cut(read(t, page), begin)
	old, after, hasEnd := strings.Cut(rest, end)
	require.True(t, hasBegin && hasEnd, "%s lacks %q and %q", page, begin, end)
	if *rewrite {
		require.NoError(t, os.WriteFile(filepath.Join(root, page), []byte(before+begin+generate(old)+end+after), 0o644))
		return
	}
	assert.Equal(t, generate(old), old, "%s is out of date: run `make generate`, or this test with -rewrite", page)
}

// Table is Markdown, with the first row for its head.
func Table(rows ...[]string) string {
	var table strings.Builder
	for i, row := range rows {
		for _, cell := range row {
			table.WriteString(strings.TrimRight("| "+strings.NewReplacer("|", `\|`, "\n", " ").Replace(cell), " ") + " ")
		}
		table.WriteString("|\n")
		if i == 0 {
			table.WriteString(strings.Repeat("|---", len(row)) + "|\n")
		}
	}
	return table.String()
}

// Code puts text in backticks, unless there is none.
func Code(text string) string {
	if text == "" {
		return ""
	}
	return "`" + text + "`"
}
