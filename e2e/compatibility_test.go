package e2e

import (
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"
	configv1beta1 "sigs.k8s.io/kueue/apis/config/v1beta1"
	configv1beta2 "sigs.k8s.io/kueue/apis/config/v1beta2"
	kueuev1beta1 "sigs.k8s.io/kueue/apis/kueue/v1beta1"
	kueuev1beta2 "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	visibilityv1beta1 "sigs.k8s.io/kueue/apis/visibility/v1beta1"
	visibilityv1beta2 "sigs.k8s.io/kueue/apis/visibility/v1beta2"
)

// kueueFields returns the fields of Kueue's types as KIND.PATH, down to plain values and Kubernetes' own types.
func kueueFields() []string {
	fields := sets.New[string]()
	var walk func(t reflect.Type, path string)
	walk = func(t reflect.Type, path string) {
		for t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice || t.Kind() == reflect.Map {
			t = t.Elem()
		}
		if t.Kind() != reflect.Struct || !strings.HasPrefix(t.PkgPath(), "sigs.k8s.io/kueue/") {
			fields.Insert(path)
			return
		}
		for field := range t.Fields() {
			name, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			walk(field.Type, strings.TrimSuffix(path+"."+name, "."))
		}
	}
	for _, object := range []any{
		kueuev1beta2.AdmissionCheck{}, kueuev1beta1.AdmissionCheck{},
		kueuev1beta2.ClusterQueue{}, kueuev1beta1.ClusterQueue{},
		kueuev1beta2.Cohort{}, kueuev1beta1.Cohort{},
		kueuev1beta2.LocalQueue{}, kueuev1beta1.LocalQueue{},
		kueuev1beta2.MultiKueueCluster{}, kueuev1beta1.MultiKueueCluster{},
		kueuev1beta2.MultiKueueConfig{}, kueuev1beta1.MultiKueueConfig{},
		kueuev1beta2.ProvisioningRequestConfig{}, kueuev1beta1.ProvisioningRequestConfig{},
		kueuev1beta2.ResourceFlavor{}, kueuev1beta1.ResourceFlavor{},
		kueuev1beta2.Topology{}, kueuev1beta1.Topology{},
		kueuev1beta2.Workload{}, kueuev1beta1.Workload{},
		kueuev1beta2.WorkloadPriorityClass{}, kueuev1beta1.WorkloadPriorityClass{},
		visibilityv1beta2.PendingWorkloadsSummary{}, visibilityv1beta1.PendingWorkloadsSummary{},
		visibilityv1beta2.PendingWorkloadOptions{}, visibilityv1beta1.PendingWorkloadOptions{},
		configv1beta2.Configuration{}, configv1beta1.Configuration{},
	} {
		t := reflect.TypeOf(object)
		walk(t, t.Name())
		// Every object has these: the inlined apiVersion and kind, and metadata.
		fields.Delete(t.Name(), t.Name()+".metadata")
	}
	return sets.List(fields)
}

// namesIn returns what a cell has in backticks, with a.{b, c} spelled out as a.b and a.c.
func namesIn(cell string) (names []string) {
	for _, match := range regexp.MustCompile("`(.*?)(?:{(.*?)})?`").FindAllStringSubmatch(cell, -1) {
		for last := range strings.SplitSeq(match[2], ", ") {
			names = append(names, match[1]+last)
		}
	}
	return names
}

func TestCompatibilityTableHasEveryField(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../docs/compatibility.md")
	require.NoError(t, err)
	_, table, found := strings.Cut(string(page), "| In | Fields | Status |\n|---|---|---|\n")
	require.True(t, found, "the table is missing")
	table, _, _ = strings.Cut(table, "\n\n")

	fields, rows := kueueFields(), map[string]int{}
	for row := range strings.Lines(table) {
		cells := strings.Split(row, "|")
		require.Len(t, cells, 5, row)
		status := strings.TrimSpace(cells[3])
		assert.Regexp(t, `^(works|not yet|(works|differs|not yet): .+)$`, status)
		for _, parent := range namesIn(cells[1]) {
			for _, name := range namesIn(cells[2]) {
				path, whole := strings.CutSuffix(parent+"."+name, ".*")
				// Otherwise a field that Kueue adds would count as working.
				assert.False(t, whole && strings.HasPrefix(status, "works"), "%s works, so its fields must be spelled out", path)
				matched := false
				for _, field := range fields {
					if whole && strings.HasPrefix(field, path+".") || !whole && field == path {
						rows[field]++
						matched = true
					}
				}
				assert.True(t, matched, "%s.%s is not a field of Kueue's that holds a value", parent, name)
			}
		}
	}
	for _, field := range fields {
		assert.Equal(t, 1, rows[field], "the number of rows for %s", field)
	}
}
