package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/yamlfile"
)

// header ties a file to one migration, by the UID of its pause ConfigMap.
func header(migration types.UID) string {
	return fmt.Sprintf("# Kueue's objects, saved by sluice migrate. Keep this line: %s", migration)
}

// save writes the file once. A later run finds it, and never looks at what is left in the cluster.
func (m *migration) save(ctx context.Context) (err error) {
	if !m.saved {
		if m.objects, err = m.collect(ctx); err != nil {
			return err
		}
		if err := writeFile(m.file, m.pause.GetUID(), m.objects); err != nil {
			return err
		}
		m.Say("Saved %s to %s.", count(m.objects), m.file)
	}
	return m.noteFile(ctx)
}

// load returns what an earlier run of this migration saved, if it came that far.
func (m *migration) load() (_ []*unstructured.Unstructured, saved bool, _ error) {
	text, err := yamlfile.Text(m.file)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return nil, false, fmt.Errorf("--file: %w", err)
	case m.pause != nil && bytes.Contains(text, []byte(header(m.pause.GetUID()))):
		objects, err := readFile(m.file)
		return objects, true, err
	case m.notedFile() != "":
		return nil, false, fmt.Errorf("%s is not the file of the migration that is under way, which was saved as %s and has the line %q; name that with --file",
			m.file, m.notedFile(), header(m.pause.GetUID()))
	case err == nil:
		return nil, false, fmt.Errorf("%s exists, and is not from this migration; move it, or name another with --file", m.file)
	case len(m.kueue.crds) == 0:
		return nil, false, fmt.Errorf("%s exists, but Kueue's CRDs went before anything was saved; delete it to let Sluice work", m.Pause())
	}
	return nil, false, nil
}

func checkWritable(path string) error {
	pending, err := renameio.NewPendingFile(path, renameio.WithTempDir(filepath.Dir(path)))
	if err != nil {
		return fmt.Errorf("--file: cannot write %s: %w", path, err)
	}
	return pending.Cleanup()
}

// writeFile returns once the file and its name are on the disk: it will be the only copy.
func writeFile(path string, migration types.UID, objects []*unstructured.Unstructured) error {
	text := []byte(header(migration) + "\n")
	for _, object := range objects {
		document, err := yaml.Marshal(object.Object)
		if err != nil {
			return fmt.Errorf("encoding %s: %w", admin.RefTo(object), err)
		}
		text = append(append(text, "---\n"...), document...)
	}
	// Pod templates may hold secrets.
	if err := renameio.WriteFile(path, text, 0o600, renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return err
	}
	directory, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}

// readFile checks what it reads, since the way past an object that Sluice refuses is to edit the file.
func readFile(path string) (objects []*unstructured.Unstructured, err error) {
	documents, err := yamlfile.Read(path)
	if err != nil {
		return nil, err
	}
	for _, document := range documents {
		content, _ := document.Content.(map[string]any)
		object := &unstructured.Unstructured{Object: content}
		if object.GetAPIVersion() != kueue.GroupVersion.String() || !slices.Contains(servedKinds(), object.GetKind()) || object.GetName() == "" {
			return nil, fmt.Errorf("%s: it needs a name, and a kind of %s that Sluice serves", document.Source, kueue.GroupVersion)
		}
		if object.GetKind() == workloadKind && object.GetCreationTimestamp().Time.IsZero() {
			return nil, fmt.Errorf("%s: a Workload needs a creationTimestamp such as 2026-01-01T00:00:00Z, which is its place in line", document.Source)
		}
		objects = append(objects, object)
	}
	return objects, nil
}

// count reads as "the objects (ClusterQueue: 1, Workload: 2)".
func count(objects []*unstructured.Unstructured) string {
	byKind := map[string]int{}
	for _, object := range objects {
		byKind[object.GetKind()]++
	}
	var parts []string
	for _, kind := range servedKinds() {
		if byKind[kind] > 0 {
			parts = append(parts, fmt.Sprintf("%s: %d", kind, byKind[kind]))
		}
	}
	if len(parts) == 0 {
		return "no objects"
	}
	return fmt.Sprintf("the objects (%s)", strings.Join(parts, ", "))
}
