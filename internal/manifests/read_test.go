package manifests

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const (
	yamlA = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: a\n"
	yamlB = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: b\n"
	jsonA = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "a"}}`
	jsonB = `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "b"}}`
	clean = yamlA + "---\n" + yamlB
)

func read(t *testing.T, content string) ([]Manifest, error) {
	path := filepath.Join(t.TempDir(), "file.yaml")
	require.NoError(t, os.WriteFile(path, []byte(content), 0o600))
	return Read([]string{path})
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want, err := read(t, clean)
	require.NoError(t, err)
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for name, content := range map[string]string{
		"byte order mark":           "\ufeff" + clean,
		"mark before a separator":   "\ufeff---\n" + clean,
		"mark before JSON":          "\ufeff" + jsonA + "\n" + jsonB,
		"UTF-16":                    utf16,
		"CRLF":                      strings.ReplaceAll(clean, "\n", "\r\n"),
		"no last newline":           strings.TrimSpace(clean),
		"comments, empty documents": "# a\n---\n" + yamlA + "--- # b\n\n---\n# c\n---\n" + yamlB + "---\n",
		"JSON stream":               jsonA + jsonB,
		"JSON documents":            jsonA + "\n---\n" + jsonB,
		"flow style":                "{apiVersion: v1, kind: Namespace, metadata: {name: a}}\n---\n" + yamlB,
		"List":                      `{"apiVersion": "v1", "kind": "List", "items": [` + jsonA + "," + jsonB + "]}",
		"typed list":                "apiVersion: v1\nkind: NamespaceList\nitems: [{metadata: {name: a}}, {metadata: {name: b}}]",
		"anchors":                   "apiVersion: v1\nkind: List\nitems:\n- &a " + jsonA + "\n- <<: *a\n  metadata: {name: b}",
		"empty List":                "apiVersion: v1\nkind: List\nitems: []\n---\n" + clean,
		"output of kubectl get":     yamlA + "  uid: x\n  resourceVersion: '7'\n---\n" + yamlB,
	} {
		got, err := read(t, content)
		require.NoError(t, err, name)
		require.Len(t, got, len(want), name)
		for i := range want {
			require.Equal(t, want[i].Object, got[i].Object, name)
		}
	}
}

func TestErrorsNameFileAndDocument(t *testing.T) {
	for content, want := range map[string]string{
		yamlA + yamlB:                           `file.yaml, document 2: line 10: mapping key "apiVersion" already defined`,
		"apiVersion: v1\nkind: List\nItems: []": "file.yaml, document 2: a List needs a list of items",
		"just text":                             "file.yaml, document 2: it is not an object",
		"kind: Namespace":                       "file.yaml, document 2: it needs an apiVersion and a kind",
		"apiVersion: v1\nkind: Namespace":       "file.yaml, document 2: it needs a metadata.name",
		"a:\n\tb: c":                            "file.yaml, document 2: error converting YAML",
		"apiVersion: v1\nkind: List\nitems: [" + jsonB + ", 7]": "file.yaml, document 2, item 2: it is not an object",
	} {
		_, err := read(t, yamlA+"---\n"+content)
		require.ErrorContains(t, err, want)
	}
	_, err := Read([]string{"absent.yaml"})
	require.ErrorContains(t, err, "absent.yaml: no such file")
}

func TestFoldersAreReadInOrder(t *testing.T) {
	dir := t.TempDir()
	for name, content := range map[string]string{"2/a.YML": yamlA, "1.json": jsonB, "notes.txt": "no", ".draft.yaml": "no", "..data/a.yaml": "no"} {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600))
	}
	require.NoError(t, os.Symlink("2", filepath.Join(dir, "0")))
	got, err := Read([]string{dir})
	require.NoError(t, err)
	var names []string
	for _, m := range got {
		names = append(names, m.Object.GetName())
	}
	require.Equal(t, []string{"a", "b", "a"}, names)
}
