package migrate

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/frameworks"
)

func TestAwaitingNodes(t *testing.T) {
	found := awaitingNodes(parse(t,
		`{kind: AdmissionCheck, metadata: {name: grow}, spec: {controllerName: kueue.x-k8s.io/provisioning-request}}`,
		`{kind: AdmissionCheck, metadata: {name: budget}, spec: {controllerName: example.com/budget}}`,
		`{kind: Workload, metadata: {name: in-line}, status: {admissionChecks: [{name: grow}]}}`,
		`{kind: Workload, metadata: {name: for-nodes}, status: {admission: {}, admissionChecks: [{name: grow}]}}`,
		`{kind: Workload, metadata: {name: for-money}, status: {admission: {}, admissionChecks: [{name: budget}]}}`,
		`{kind: Workload, metadata: {name: runs}, status: {admission: {}, admissionChecks: [{name: grow}], conditions: [{type: Admitted, status: "True"}]}}`,
	))
	require.Len(t, found, 1)
	assert.Equal(t, "Workload for-nodes", found[0].ref.String())
}

func TestExcess(t *testing.T) {
	const template = `template: {spec: {containers: [{name: ray}]}}`
	w := holders(parse(t, `{kind: Workload, spec: {podSets: [{name: head, count: 1}, {name: small, count: 1}]}, status: {admission: {}}}`))[0]
	for sizes, want := range map[string]string{
		"replicas: 1, minReplicas: 1": "",
		"replicas: 1, minReplicas: 2": "Sluice counts 2 pods in its set small, where Kueue admitted 1, and would stop it",
	} {
		job := parse(t, `{kind: RayCluster, spec: {headGroupSpec: {`+template+`}, workerGroupSpecs: [{groupName: small, `+sizes+`, `+template+`}]}}`)[0]
		assert.Equal(t, want, excess(frameworks.Enabled([]string{"ray.io/raycluster"})[0].(jobs.Queuer), job, w))
	}
}
