package check

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/internal/yamlfile"
)

// concernsKueue picks the files of a folder, which may be a whole repository.
var concernsKueue = regexp.MustCompile(`(?i)kueue|quota\.openshift\.io|sluice\.dev`)

// ReadFiles takes files, folders, and "-" for stdin.
func ReadFiles(paths []string, stdin io.Reader) (s Setup, _ error) {
	for _, path := range paths {
		if err := s.readPath(path, stdin); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (s *Setup) readPath(path string, stdin io.Reader) error {
	if path == "-" {
		content, err := io.ReadAll(stdin)
		if err != nil {
			return fmt.Errorf("reading the standard input: %w", err)
		}
		return s.addFile("the standard input", content)
	}
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return s.readFolder(path)
	}
	content, err := yamlfile.Text(path)
	if err != nil {
		return err
	}
	return s.addFile(path, content)
}

func (s *Setup) readFolder(root string) error {
	return fs.WalkDir(os.DirFS(root), ".", func(below string, entry fs.DirEntry, err error) error {
		path := filepath.Join(root, below)
		if err == nil && entry.Name() == ".git" && entry.IsDir() {
			return fs.SkipDir
		}
		if err == nil && (entry.IsDir() || !isScript(path) && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(filepath.Ext(path)))) {
			return nil
		}
		var content []byte
		if err == nil {
			content, err = yamlfile.Text(path)
		}
		if err != nil {
			s.Report.Add(Unchecked, path, "It cannot be read: "+err.Error(), "")
		} else if concernsKueue.MatchString(below) || concernsKueue.Match(content) {
			if err := s.addFile(path, content); err != nil {
				s.Report.Add(Unchecked, path, "It is not plain YAML: "+err.Error(), "If it is a template, render it: helm template CHART | sluice migrate --check -f -")
				s.Texts = append(s.Texts, Text{path, string(content)})
			}
		}
		return nil
	})
}

func isScript(path string) bool {
	name := strings.ToLower(filepath.Base(path))
	return slices.Contains([]string{".sh", ".bash", ".ps1", ".py", ".mk", ".tf"}, filepath.Ext(name)) || name == "makefile" || name == "justfile"
}

func (s *Setup) addFile(path string, content []byte) error {
	if isScript(path) || bytes.HasPrefix(content, []byte("#!")) {
		s.Texts = append(s.Texts, Text{path, string(content)})
		return nil
	}
	documents, err := yamlfile.Parse(path, content)
	if err != nil {
		return err
	}
	for _, document := range documents {
		if len(documents) == 1 {
			document.Source = path
		}
		s.addDocument(document.Source, document.Content)
	}
	return nil
}

// addDocument takes lists apart: Kubernetes' own, and others such as playbooks.
func (s *Setup) addDocument(source string, content any) {
	object := new(unstructured.Unstructured)
	items, isList := content.([]any)
	if object.Object, _ = content.(map[string]any); object.GetKind() != "" && object.IsList() {
		items, isList = object.Object["items"].([]any)
	}
	switch {
	case isList:
		for i, item := range items {
			// The API leaves the type out of the items of a typed list.
			if item, ok := item.(map[string]any); ok && object.Object != nil && item["kind"] == nil && item["apiVersion"] == nil {
				item["apiVersion"], item["kind"] = object.GetAPIVersion(), strings.TrimSuffix(object.GetKind(), "List")
			}
			s.addDocument(fmt.Sprintf("%s, item %d", source, i+1), item)
		}
	case object.Object != nil:
		s.Objects = append(s.Objects, Object{object, source})
	default:
		s.Texts = append(s.Texts, Text{source, fmt.Sprint(content)})
	}
}
