package member

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"
)

// withStatus takes YAML fields, and after a semicolon conditions: "Admitted" is true, and "!Admitted" false.
func withStatus(t *testing.T, text string) *kueue.Workload {
	fields, names, _ := strings.Cut(strings.ReplaceAll(text, "ADMISSION", "admission: {clusterQueue: q}"), ";")
	var conditions []string
	for name := range strings.FieldsSeq(names) {
		status := "True"
		if name[0] == '!' {
			name, status = name[1:], "False"
		}
		conditions = append(conditions, "{type: "+name+", status: '"+status+"'}")
	}
	w := new(kueue.Workload)
	require.NoError(t, yaml.UnmarshalStrict([]byte("{conditions: ["+strings.Join(conditions, ",")+"], "+fields+"}"), &w.Status))
	return w
}

func TestStatusThatAMemberMayWrite(t *testing.T) {
	const running = "ADMISSION; QuotaReserved Admitted"
	for _, c := range []struct{ name, before, after, refused string }{
		{"ready", running, running + " PodsReady", ""},
		{"finished", running, running + " Finished", ""},
		{"finished by a merge patch", running + " Evicted", "ADMISSION; Finished", ""},
		{"partly finished", running, "reclaimablePods: [{name: main, count: 1}], " + running, ""},
		{"released", running + " Evicted", "accumulatedPastExecutionTimeSeconds: 5; !QuotaReserved !Admitted Evicted Requeued", ""},
		{"released by the admission", running, "; QuotaReserved Admitted", ""},
		{"released by the condition", running, "ADMISSION; !QuotaReserved Admitted", ""},

		{"an admission", "", "ADMISSION", "status.admission"},
		{"an admission while finishing", "", "ADMISSION; Finished", "status.admission"},
		{"reserved", "", "; QuotaReserved", "status.conditions[QuotaReserved]"},
		{"admitted before the checks", "ADMISSION; QuotaReserved", running, "status.conditions[Admitted]"},
		{"a release taken back", "ADMISSION; !QuotaReserved", "ADMISSION", "status.conditions[QuotaReserved]"},
		{"a new start for the deadlines", running, "ADMISSION; QuotaReserved !Admitted", "status.conditions[Admitted]"},
		{"an eviction dropped", running + " Evicted", running, "status.conditions[Evicted]"},
		{"an eviction denied while releasing", running + " Evicted", "; !QuotaReserved !Admitted !Evicted", "status.conditions[Evicted]"},
		{"the end dropped", running + " Finished", running, "status.conditions[Finished]"},
		{"the end denied", running + " Finished", running + " !Finished", "status.conditions[Finished]"},
		{"another condition", running, running + " Preempted", "status.conditions[Preempted]"},
		{"a check", "admissionChecks: [{name: c, state: Pending}]", "admissionChecks: [{name: c, state: Ready}]", "status.admissionChecks"},
		{"a back-off", "requeueState: {count: 3}", "", "status.requeueState"},
		{"time used", "accumulatedPastExecutionTimeSeconds: 5", "accumulatedPastExecutionTimeSeconds: 4", "status.accumulatedPastExecutionTimeSeconds"},
		{"a cluster", "", "clusterName: c", "status.clusterName"},
	} {
		var refused []string
		for _, fault := range checkStatus(withStatus(t, c.after), withStatus(t, c.before)) {
			refused = append(refused, fault.Field)
		}
		assert.Equal(t, c.refused, strings.Join(refused, " "), c.name)
	}
}

func TestSpecThatAMemberMayWrite(t *testing.T) {
	spec := func(text string) *kueue.Workload {
		w := withStatus(t, "ADMISSION")
		require.NoError(t, yaml.UnmarshalStrict([]byte("{"+text+"}"), &w.Spec))
		return w
	}
	for change, claims := range map[[2]string]bool{
		{"", "priority: 0"}:            false,
		{"priority: 5", "priority: 5"}: false,
		{"priority: 5", ""}:            false,
		{"", "priority: 1"}:            true,
		{"", "priority: -1"}:           true,
		{"priority: -5", ""}:           true,
		{"priority: 5, priorityClassRef: {name: a}", "priority: 6, priorityClassRef: {name: a}"}: true,
		{"priority: 5", "priority: 5, queueName: other"}:                                         true,
		{"priority: 5", "priority: 5, podSets: [{name: main, count: 100}]"}:                      true,
		{"priority: 5", "queueName: other"}:                                                      false,
		{"priority: -5", "priority: -5, queueName: other"}:                                       false,
		{"priority: 0", "priority: 0, priorityClassRef: {name: a}"}:                              true,
	} {
		assert.Equal(t, claims, claimsPriority(spec(change[1]), spec(change[0])), "%q", change)
	}
	assert.NotEmpty(t, checkSpec(spec(""), spec("queueName: q")))
	assert.Empty(t, checkSpec(spec("queueName: q"), new(kueue.Workload)))

	const larger = "podSets: [{name: main, count: 100}]"
	assert.Empty(t, checkSpec(spec(larger), withStatus(t, "admissionChecks: [{name: c, state: Pending}]")))
	assert.NotEmpty(t, checkSpec(spec(larger), withStatus(t, "admissionChecks: [{name: c, state: Ready}]")))
}
