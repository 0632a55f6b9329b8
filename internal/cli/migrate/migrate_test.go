package migrate

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/workload"
)

func parse(t *testing.T, texts ...string) (objects []*unstructured.Unstructured) {
	for _, text := range texts {
		object := new(unstructured.Unstructured)
		require.NoError(t, yaml.Unmarshal([]byte(text), &object.Object))
		object.SetAPIVersion("kueue.x-k8s.io/v1beta2")
		objects = append(objects, object)
	}
	return objects
}

func TestObstacles(t *testing.T) {
	const (
		ofJob  = `ownerReferences: [{apiVersion: batch/v1, kind: Job, name: train, controller: true}]`
		placed = `admission: {clusterQueue: q, podSetAssignments: [{name: main, topologyAssignment: {levels: [rack]}}]}`
	)
	var s scope
	s.Integrations.ExternalFrameworks = []string{"PipelineRun.v1.tekton.dev"}
	var found []string
	for _, o := range s.obstacles(parse(t,
		`{kind: Reservation, metadata: {name: tomorrow}}`,
		`{kind: Topology, metadata: {name: racks}}`,
		`{kind: LocalQueue, metadata: {namespace: a, name: q, ownerReferences: [{apiVersion: example.com/v1, kind: Team, name: a}]}}`,
		`{kind: Workload, metadata: {namespace: a, name: plain}}`,
		`{kind: Workload, metadata: {namespace: a, name: job, `+ofJob+`}}`,
		`{kind: Workload, metadata: {namespace: a, name: volcano, ownerReferences: [{apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: train}]}}`,
		`{kind: Workload, metadata: {namespace: a, name: ray, ownerReferences: [{apiVersion: ray.io/v1, kind: RayJob, name: train}]}}`,
		`{kind: Workload, metadata: {namespace: a, name: outside, ownerReferences: [{apiVersion: tekton.dev/v1, kind: PipelineRun, name: build}]}}`,
		`{kind: Workload, metadata: {namespace: a, name: placed, `+ofJob+`}, status: {`+placed+`}}`,
		`{kind: Workload, metadata: {namespace: a, name: done, `+ofJob+`}, status: {`+placed+`, conditions: [{type: Finished, status: "True"}]}}`,
		`{kind: Workload, metadata: {namespace: a, name: pod, ownerReferences: [{apiVersion: v1, kind: Pod, name: p}]}, status: {`+placed+`}}`,
	)) {
		found = append(found, o.String())
	}
	assert.Equal(t, []string{
		"Reservation tomorrow: Sluice does not serve this kind",
		"Workload a/volcano: Sluice has no adapter for its owner, a Job.batch.volcano.sh",
		"Workload a/placed: Kueue has placed it by topology, and a pod that it made later would wait for Kueue for ever",
	}, found)
}

func TestSluiceUnderKueuesNamesIsNotStopped(t *testing.T) {
	var labelled []appsv1.Deployment
	require.NoError(t, yaml.Unmarshal([]byte(`
- {metadata: {namespace: old}, spec: {template: {spec: {volumes: [{name: cert}, {name: manager-config, configMap: {name: c}}]}}}}
- {metadata: {namespace: new, labels: {app.kubernetes.io/part-of: sluice}}, spec: {template: {spec: {volumes: [{name: config, configMap: {name: c}}]}}}}`), &labelled))
	var found installation
	found.addDeployments(labelled)
	assert.Equal(t, labelled[:1], found.deployments)
	assert.Equal(t, []admin.Ref{{Kind: admin.ConfigMap, Namespace: "new", Name: "c"}, {Kind: admin.ConfigMap, Namespace: "old", Name: "c"}}, found.configurations)
}

func TestKeepOrderGoesBySecondThenByUID(t *testing.T) {
	inOrder := parse(t,
		`{kind: Workload, metadata: {creationTimestamp: "2026-01-01T00:00:00Z", uid: 00000000-ffff}}`,
		`{kind: Workload, metadata: {creationTimestamp: "2026-01-01T00:00:00Z", uid: 9fff0000-0000, annotations: {sluice.dev/queued-at: forged}}}`,
		`{kind: Workload, metadata: {creationTimestamp: "2026-01-01T00:00:00Z", uid: a0000000-0000}}`,
		`{kind: Workload, metadata: {creationTimestamp: "2026-01-01T00:00:00Z", uid: ffffffff-ffff}}`,
		`{kind: Workload, metadata: {creationTimestamp: "2026-01-01T00:00:01Z", uid: 00000000-0000}}`,
	)
	keepOrder(inOrder)
	var stamps []string
	for _, w := range inOrder {
		stamps = append(stamps, w.GetAnnotations()[workload.QueuedAtAnnotation])
	}
	assert.IsIncreasing(t, stamps)
	assert.Equal(t, "2026-01-01T00:00:00.625000000Z", stamps[2])
}

func TestOnlyThisMigrationsFileIsUsed(t *testing.T) {
	objects := parse(t,
		`{kind: LocalQueue, metadata: {name: q, generation: 9007199254740993, annotations: {a: "---\nno", b: "010"}}, status: {conditions: []}}`,
		`{kind: Workload, metadata: {name: w, creationTimestamp: "2026-01-01T00:00:00Z"}}`)
	path := filepath.Join(t.TempDir(), "saved.yaml")
	require.NoError(t, writeFile(path, "first", objects))
	load := func(file, pause string) ([]*unstructured.Unstructured, bool, error) {
		m := migration{Cluster: new(admin.Cluster), file: file, kueue: installation{crds: objects}}
		if pause != "" {
			m.pause = parse(t, pause)[0]
		}
		return m.load()
	}

	// Interrupted between the file and the note of it, or later.
	for _, pause := range []string{`{metadata: {uid: first}}`, `{metadata: {uid: first}, data: {file: /moved}}`} {
		loaded, saved, err := load(path, pause)
		require.NoError(t, err)
		assert.True(t, saved)
		assert.Equal(t, objects, loaded)
	}
	// The way past a refused object is to edit the file, with whatever editor.
	clean, err := os.ReadFile(path)
	require.NoError(t, err)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().Bytes(clean)
	require.NoError(t, err)
	for name, text := range map[string]string{
		"CRLF": strings.ReplaceAll(string(clean), "\n", "\r\n"), "CR": strings.ReplaceAll(string(clean), "\n", "\r"),
		"BOM": "\ufeff" + string(clean), "UTF-16": string(wide), "a note above": "# Edited.\n\n" + string(clean),
	} {
		require.NoError(t, os.WriteFile(path+".edited", []byte(text), 0o600))
		loaded, _, err := load(path+".edited", `{metadata: {uid: first}, data: {file: /moved}}`)
		require.NoError(t, err, name)
		assert.Equal(t, objects, loaded, name)
	}
	_, saved, err := load(path+".new", `{metadata: {uid: first}}`)
	require.NoError(t, err)
	assert.False(t, saved)

	_, _, err = load(path, "")
	assert.ErrorContains(t, err, "is not from this migration")
	_, _, err = load(path, `{metadata: {uid: second}}`)
	assert.ErrorContains(t, err, "is not from this migration")
	_, _, err = load(path+".new", `{metadata: {uid: first}, data: {file: /moved}}`)
	assert.ErrorContains(t, err, "was saved as /moved")

	require.NoError(t, os.WriteFile(path, []byte(header("first")+"\n{apiVersion: v1, kind: Pod, metadata: {name: p}}"), 0o600))
	_, _, err = load(path, `{metadata: {uid: first}}`)
	assert.ErrorContains(t, err, "document 1: it needs a name, and a kind")
	require.NoError(t, os.WriteFile(path, []byte(strings.Replace(string(clean), "01T00", "01 00", 1)), 0o600))
	_, _, err = load(path, `{metadata: {uid: first}}`)
	assert.ErrorContains(t, err, "a Workload needs a creationTimestamp")
}
