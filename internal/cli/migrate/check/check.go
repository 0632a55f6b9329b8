// Package check says what would become of a Kueue setup under Sluice.
//
// It keeps no second list of what is supported. Configurations go through the server's own reader, kinds of work are
// looked up in the table of adapters, and Kueue's objects are offered to a scratch server as dry runs.
package check

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/config"
)

// Setup is what there is to check, from files or from a cluster.
type Setup struct {
	Objects []Object
	// Texts are scripts and the like, which are only searched for the names of Kueue's installation.
	Texts []Text
	// Report has what was found in gathering these.
	Report Report
}

// Object has no kind if it is a file of Helm values.
type Object struct {
	*unstructured.Unstructured
	// Source is its place in a file, or empty in a cluster.
	Source string
}

func (o Object) String() string {
	name := strings.TrimSpace(admin.RefTo(o.Unstructured).String() + o.namePattern())
	switch {
	case name == "":
		return o.Source
	case o.Source == "":
		return name
	}
	return fmt.Sprintf("%s (%s)", name, o.Source)
}

func (o Object) namePattern() string {
	if o.GetName() != "" || o.GetGenerateName() == "" {
		return ""
	} else if o.GetNamespace() != "" {
		return "/" + o.GetGenerateName() + "*"
	}
	return o.GetGenerateName() + "*"
}

// Text is the content of a file.
type Text struct{ Source, Content string }

// review is one run of Check.
type review struct {
	Report
	installation
	// settings are those of the first valid Configuration, or else the defaults.
	settings *config.Settings
}

// Check changes nothing but a temporary directory.
func (s Setup) Check(ctx context.Context) (_ Report, err error) {
	r := &review{Report: s.Report}
	var served, others []Object
	for _, o := range s.Objects {
		switch {
		case r.takeInstallation(o):
		case isServed(o):
			served = append(served, o)
		default:
			others = append(others, o)
		}
	}
	r.checkConfigurations()
	for _, o := range others {
		r.checkWork(o)
		r.checkNamesIn(o)
	}
	for _, text := range s.Texts {
		r.checkNamesByLine(text)
	}
	if len(served) > 0 {
		server, err := startScratch(ctx)
		if err != nil {
			return Report{}, fmt.Errorf("starting a scratch server to try the objects on: %w", err)
		}
		if err := errors.Join(r.checkServed(ctx, server, served), server.stop()); err != nil {
			return Report{}, err
		}
	}
	return r.sorted(), nil
}

// visit calls found for each field, at any depth, whose value is of type T.
func visit[T any](value any, name string, found func(T)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			visit(item, name, found)
		}
	case map[string]any:
		if field, ok := value[name].(T); ok {
			found(field)
		}
		for _, field := range value {
			visit(field, name, found)
		}
	}
}
