package manual

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	link    = regexp.MustCompile(`]\(([^)\s]+)\)`)
	heading = regexp.MustCompile(`(?m)^#+ (.*)$`)
	// GitHub leaves these out of a heading's anchor.
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
)

func prose(t *testing.T, page string) string { return fence.ReplaceAllString(read(t, page), "") }

func anchors(t *testing.T, page string) (names []string) {
	seen := map[string]int{}
	for _, match := range heading.FindAllStringSubmatch(prose(t, page), -1) {
		name := strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-")
		if seen[name]++; seen[name] > 1 {
			name = fmt.Sprint(name, "-", seen[name]-1)
		}
		names = append(names, name)
	}
	return names
}

// files lists what is under a folder, without what is hidden or built.
func files(t *testing.T, folder string) (paths []string) {
	require.NoError(t, fs.WalkDir(os.DirFS(root), folder, func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && name != "." && (name == "bin" || name == "dist" || strings.HasPrefix(name, ".")):
			return fs.SkipDir
		case entry.Type().IsRegular():
			paths = append(paths, name)
		}
		return nil
	}))
	return paths
}

func TestLinksLeadSomewhere(t *testing.T) {
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(prose(t, page), -1) {
			if strings.Contains(match[1], "://") {
				continue
			}
			target := page
			file, anchor, _ := strings.Cut(match[1], "#")
			if file != "" {
				target = path.Join(path.Dir(page), file)
			}
			if _, err := os.Stat(path.Join(root, target)); assert.NoError(t, err, page) && anchor != "" {
				assert.Contains(t, anchors(t, target), anchor, "%s links to %s", page, match[1])
			}
		}
	}
}

func TestSourcesNamePagesThatExist(t *testing.T) {
	mention := regexp.MustCompile(`docs/[a-z-]+\.md`)
	for _, file := range files(t, ".") {
		if slices.Contains([]string{".go", ".yaml", ".service", ".txt"}, path.Ext(file)) && !strings.Contains(file, "zz_generated") {
			for _, page := range mention.FindAllString(read(t, file), -1) {
				assert.FileExists(t, path.Join(root, page), file)
			}
		}
	}
}

func TestIndexHasEveryPage(t *testing.T) {
	const index = "docs/README.md"
	text := read(t, index)
	for _, page := range pages(t) {
		if name, isDoc := strings.CutPrefix(page, "docs/"); isDoc && page != index {
			assert.True(t, strings.Contains(text, "]("+name+")"), "%s lacks %s", index, name)
		}
	}
}

// This catches an example that was added without a test. That a test applies the file it names is for review.
func TestEveryExampleIsNamedByATest(t *testing.T) {
	var tests strings.Builder
	for _, file := range files(t, "e2e") {
		if strings.HasSuffix(file, "_test.go") {
			tests.WriteString(read(t, file))
		}
	}
	for _, example := range files(t, "examples") {
		assert.True(t, strings.Contains(tests.String(), `"`+path.Base(example)+`"`), "no test under e2e/ names %s", example)
	}
}

func TestPagesNameSourcesThatExist(t *testing.T) {
	mention := regexp.MustCompile("`((?:apis|apiserver|controllers|deploy|e2e|examples|hack|internal|master|scheduler|storage)/[\\w./-]*)`")
	sources := "/" + strings.Join(files(t, "."), "\n/")
	for _, page := range pages(t) {
		// A path may begin in the folder that its row is about.
		for _, match := range mention.FindAllStringSubmatch(prose(t, page), -1) {
			assert.True(t, strings.Contains(sources, "/"+match[1]), "%s names %s", page, match[1])
		}
	}
}
