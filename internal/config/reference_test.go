package config

import (
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/manual"
)

const referencePage = "docs/configuration.md"

// everyBlock turns each feature on and sets nothing else, so that all defaults show.
const everyBlock = `
waitForPodsReady: {}
fairSharing: {}
admissionFairSharing: {}
resources: {transformations: [{input: any}]}
clusterAutoscaler: {enabled: true}
`

func TestReference(t *testing.T) {
	settings := settingsBelow(reflect.TypeFor[v1alpha1.Configuration](), "")
	defaults, _ := mustLoad(t, header(v1alpha1.APIVersion)+everyBlock)
	var document map[string]any
	require.NoError(t, yaml.Unmarshal([]byte(printed(t, defaults)), &document))
	for _, part := range []string{"clusterAutoscaler.", "jobKinds[].", ""} {
		manual.Generate(t, referencePage, part+"*", func(old string) string {
			rows := [][]string{{"Field", "Type", "Default", "Meaning"}}
			for _, path := range slices.Sorted(maps.Keys(settings)) {
				if name, isBelow := strings.CutPrefix(path, part); isBelow {
					rows = append(rows, []string{manual.Code(name), settings[path], defaultOf(document, path), meaningOf(t, old, name)})
					delete(settings, path)
				}
			}
			return manual.Table(rows...)
		})
	}
	manual.Generate(t, referencePage, "without effect", func(string) string {
		rows := [][]string{{"Setting", "Why"}}
		for _, unused := range allUnused() {
			rows = append(rows, []string{manual.Code(unused.Setting), unused.Reason})
		}
		return manual.Table(rows...)
	})
	manual.Generate(t, referencePage, "fixed gates", func(string) string {
		gates, names := fixedGates(), map[bool][]string{}
		maps.Copy(gates, laterGates())
		for _, name := range slices.Sorted(maps.Keys(gates)) {
			names[gates[name]] = append(names[gates[name]], manual.Code(name))
		}
		return manual.Table([]string{"As if", "Gates"}, []string{"`true`", strings.Join(names[true], ", ")}, []string{"`false`", strings.Join(names[false], ", ")})
	})
}

func allUnused() Warnings {
	unused := unusedSettings()
	for _, f := range laterFields() {
		if f.unused != "" && !slices.ContainsFunc(unused, func(w Warning) bool { return w.Setting == f.in }) {
			unused.add(f.in+"."+f.name, f.unused)
		}
	}
	slices.SortFunc(unused, func(a, b Warning) int { return strings.Compare(a.Setting, b.Setting) })
	return unused
}

// settingsBelow names the type of each field that Sluice acts on, by its path.
func settingsBelow(block reflect.Type, prefix string) map[string]string {
	fields, settings := fieldsOf(block), map[string]string{}
	for _, f := range laterFields() {
		if f.in+"." == prefix {
			fields[f.name] = f.shape
		}
	}
	for name, t := range fields {
		path := prefix + name
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		switch {
		case path == "apiVersion", path == "kind", slices.ContainsFunc(allUnused(), func(w Warning) bool { return w.Setting == path }):
		case typeName(t) != "":
			settings[path] = typeName(t)
		case t.Kind() == reflect.Slice:
			maps.Copy(settings, settingsBelow(t.Elem(), path+"[]."))
		default:
			maps.Copy(settings, settingsBelow(t, path+"."))
		}
	}
	return settings
}

// typeName is empty for a block, and for a list of them.
func typeName(t reflect.Type) string {
	switch t {
	case reflect.TypeFor[metav1.Duration]():
		return "duration"
	case reflect.TypeFor[resource.Quantity]():
		return "quantity"
	case reflect.TypeFor[metav1.LabelSelector]():
		return "label selector"
	}
	switch t.Kind() {
	case reflect.Struct:
		return ""
	case reflect.Slice:
		if typeName(t.Elem()) == "" {
			return ""
		}
		return "list of " + typeName(t.Elem())
	case reflect.Map:
		return "map to " + typeName(t.Elem())
	default:
		return t.Kind().String()
	}
}

func defaultOf(document map[string]any, path string) string {
	if list, field, isInList := strings.Cut(path, "[]."); isInList {
		items, _ := valueAt(document, list).([]any)
		// The input is what everyBlock had to give.
		if len(items) == 0 || field == "input" {
			return ""
		}
		return defaultOf(items[0].(map[string]any), field)
	}
	switch value := valueAt(document, path).(type) {
	case nil, map[string]any:
		return ""
	case []any:
		var items []string
		for _, item := range value {
			items = append(items, manual.Code(fmt.Sprint(item)))
		}
		return strings.Join(items, ", ")
	default:
		if path == "clusterAutoscaler.enabled" {
			value = Default().ClusterAutoscaler != nil
		}
		return manual.Code(fmt.Sprint(value))
	}
}

// meaningOf keeps the one column that is written on the page itself.
func meaningOf(t *testing.T, table, name string) string {
	row := regexp.MustCompile(`(?m)^\| ` + regexp.QuoteMeta(manual.Code(name)) + ` \|[^|]*\|[^|]*\| (.+) \|$`).FindStringSubmatch(table)
	if !assert.NotNil(t, row, "say what %s means, in its row of %s", name, referencePage) {
		return ""
	}
	return row[1]
}

func TestConfigurationsInTheDocsLoad(t *testing.T) {
	fields, loaded := fieldsOf(reflect.TypeFor[v1alpha1.Configuration]()), 0
	for _, block := range manual.Blocks(t, "yaml") {
		// A page may show some blocks without their file. Any other YAML has another kind, or other fields.
		document := map[string]any{}
		require.NoError(t, yaml.Unmarshal([]byte(block.Text), &document), block.Page)
		isPart := document["kind"] == nil && slices.ContainsFunc(slices.Collect(maps.Keys(document)), func(name string) bool { return fields[name] != nil })
		if isPart {
			document["apiVersion"], document["kind"] = v1alpha1.APIVersion, kind
		}
		if document["kind"] == kind {
			_, warnings, errs := Parse(document, nil)
			assert.Empty(t, errs, block.Page)
			assert.Empty(t, warnings, block.Page)
			loaded++
		}
	}
	assert.NotZero(t, loaded)
}
