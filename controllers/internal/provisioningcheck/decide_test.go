package provisioningcheck

import (
	"cmp"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/provisioning"
	"sluice.dev/sluice/internal/workload"
)

func parsed[T any](t *testing.T, text string) *T {
	object := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), object))
	return object
}

// reserved is a Workload with quota for a driver, two equal sets of GPU workers, and a set of none.
func reserved(t *testing.T, config string) facts {
	return facts{
		now: time.Unix(1e9, 0),
		w: parsed[kueue.Workload](t, `
metadata: {name: w, namespace: n, uid: u}
spec:
  podSets:
  - {name: driver, count: 1, template: {spec: {containers: [{name: c, resources: {requests: {cpu: 1}}}]}}}
  - {name: a, count: 4, template: {spec: {containers: [{name: a, resources: {limits: {example.com/gpu: 1}}}]}}}
  - {name: b, count: 2, template: {spec: {containers: [{name: b, resources: {limits: {example.com/gpu: 1}}}]}}}
  - {name: none, count: 0, template: {spec: {containers: [{name: c}]}}}
status:
  admission:
    clusterQueue: q
    podSetAssignments:
    - {name: driver, flavors: {cpu: plain}}
    - {name: a, count: 3, flavors: {example.com/gpu: big}}
    - {name: b, flavors: {example.com/gpu: big}}
    - {name: none}
  admissionChecks: [{name: other, state: Pending}, {name: grow, state: Pending}]`),
		configs: map[kueue.AdmissionCheckReference]*kueue.ProvisioningRequestConfig{"grow": parsed[kueue.ProvisioningRequestConfig](t,
			"spec: {provisioningClassName: c, retryStrategy: {backoffLimitCount: 3, backoffBaseSeconds: 60, backoffMaxSeconds: 1800}, "+config+"}")},
		flavor: func(name string) *kueue.ResourceFlavor {
			return &kueue.ResourceFlavor{Spec: kueue.ResourceFlavorSpec{NodeLabels: map[string]string{"pool": name}}}
		},
		runtimeClass: func(string) *nodev1.RuntimeClass { return nil },
	}
}

func (f facts) state() *kueue.AdmissionCheckState { return &f.w.Status.AdmissionChecks[1] }

// answer puts what is ordered on the host, with some conditions true.
func (f *facts) answer(conditions ...string) {
	o := decide(*f).orders[0]
	f.requests, f.templates = []*provisioning.Request{o.request}, o.templates
	f.setConditions(conditions...)
}

func (f facts) setConditions(conditions ...string) {
	for _, c := range conditions {
		f.requests[0].Status.Conditions = append(f.requests[0].Status.Conditions, metav1.Condition{Type: c, Status: metav1.ConditionTrue, Message: "about " + c})
	}
}

// settle stores the new states, and checks that they are final.
func (f facts) settle(t *testing.T) string {
	if p := decide(f); p.states != nil {
		assert.Equal(t, f.w.Status.AdmissionChecks[0], p.states[0], "another controller's check")
		f.w.Status.AdmissionChecks = p.states
	}
	assert.Nil(t, decide(f).states)
	return fmt.Sprintf("%s: %s", f.state().State, f.state().Message)
}

func (f facts) set(condition string) {
	workload.SetCondition(f.w, f.now, metav1.Condition{Type: condition, Status: metav1.ConditionTrue})
}

func TestAnswers(t *testing.T) {
	for _, c := range []struct{ conditions, before, after string }{
		{"", "Pending: No autoscaler has answered the ProvisioningRequest w-grow-1 yet", ""},
		{"Accepted", "Pending: An autoscaler has accepted the ProvisioningRequest w-grow-1", ""},
		{"Provisioned", "Ready: about Provisioned", ""},
		{"Provisioned BookingExpired", "Retry: Retrying after booking expired: about BookingExpired", ""},
		{"Provisioned BookingExpired CapacityRevoked", "Rejected: about CapacityRevoked", "Rejected: about CapacityRevoked"},
		{"CapacityRevoked Failed", "Retry: Retrying after failure: about Failed", "Retry: Retrying after failure: about Failed"},
	} {
		f := reserved(t, "")
		f.answer(strings.Fields(c.conditions)...)
		assert.Equal(t, c.before, f.settle(t))

		f = reserved(t, "")
		f.answer(provisioning.Provisioned)
		f.settle(t)
		f.set(kueue.WorkloadAdmitted)
		f.setConditions(strings.Fields(c.conditions)...)
		assert.Equal(t, cmp.Or(c.after, "Ready: about Provisioned"), f.settle(t), "admitted")
	}
}

func TestFourthFailureRejects(t *testing.T) {
	for earlier, want := range []string{"w-grow-1 Retry 60", "w-grow-2 Retry 120", "w-grow-3 Retry 240", "w-grow-4 Rejected 0"} {
		f := reserved(t, "")
		f.state().RetryCount = new(int32(earlier))
		f.answer(provisioning.Failed)
		f.settle(t)
		assert.Equal(t, want, fmt.Sprintf("%s %s %d", f.requests[0].Name, f.state().State, ptr.Deref(f.state().RequeueAfterSeconds, 0)))
		assert.Empty(t, decide(f).orders)
	}
}

func TestWithoutARequest(t *testing.T) {
	f := reserved(t, "managedResources: [example.com/tpu]")
	assert.Equal(t, "Ready: the provisioning request is not needed", f.settle(t))
	assert.Empty(t, decide(f).orders)
	f.configs["grow"] = nil
	assert.Equal(t, "Pending: the check is not active", f.settle(t))

	f = reserved(t, "")
	f.w.Spec.PodSets[0].Template.Spec.NodeSelector = map[string]string{"pool": "mine"}
	assert.Equal(t, `Pending: Cannot ask for nodes: the admission needs the node selector pool=plain, but it is already "mine"`, f.settle(t))
}

func TestPodSets(t *testing.T) {
	const similar = "podSetMergePolicy: IdenticalWorkloadSchedulingRequirements"
	sameName := func(w *kueue.Workload) { w.Spec.PodSets[2].Template.Spec.Containers[0].Name = "a" }
	otherFlavor := func(w *kueue.Workload) { w.Status.Admission.PodSetAssignments[2].Flavors["example.com/gpu"] = "small" }
	for _, c := range []struct {
		config        string
		edit          func(*kueue.Workload)
		asked, update string
	}{
		{"", sameName, "1 driver on plain, 3 a on big, 2 b on big", "driver a b"},
		{"managedResources: [example.com/gpu]", nil, "3 a on big, 2 b on big", "a b"},
		{"podSetMergePolicy: IdenticalPodTemplates", nil, "1 driver on plain, 3 a on big, 2 b on big", "driver a b"},
		{"podSetMergePolicy: IdenticalPodTemplates", sameName, "1 driver on plain, 5 a on big", "driver a b"},
		{similar, nil, "1 driver on plain, 5 a on big", "driver a b"},
		{similar, otherFlavor, "1 driver on plain, 3 a on big, 2 b on small", "driver a b"},
	} {
		f := reserved(t, c.config)
		if c.edit != nil {
			c.edit(f.w)
		}
		f.answer(provisioning.Provisioned)
		f.settle(t)
		var asked, updated []string
		for i, set := range f.requests[0].Spec.PodSets {
			require.Equal(t, set.Template.Name, f.templates[i].Name)
			asked = append(asked, fmt.Sprintf("%d %s on %s", set.Count, strings.TrimPrefix(set.Template.Name, "ppt-w-grow-1-"), f.templates[i].Template.Spec.NodeSelector["pool"]))
		}
		for _, update := range f.state().PodSetUpdates {
			updated = append(updated, string(update.Name))
		}
		assert.Equal(t, c.asked, strings.Join(asked, ", "), c.config)
		assert.Equal(t, c.update, strings.Join(updated, " "), c.config)
	}
}

func TestTemplatesCostWhatPodsWill(t *testing.T) {
	f := reserved(t, "")
	f.limitRanges = []*corev1.LimitRange{parsed[corev1.LimitRange](t, "spec: {limits: [{type: Container, defaultRequest: {cpu: 2}}]}")}
	f.answer()
	assert.Equal(t, *parsed[corev1.ResourceList](t, "{cpu: 2, example.com/gpu: 1}"), f.templates[1].Template.Spec.Containers[0].Resources.Requests)
}

func TestWhatBecomesObsolete(t *testing.T) {
	const all = 4
	for name, c := range map[string]struct {
		change func(*facts)
		want   int
	}{
		"nothing":            {func(*facts) {}, 0},
		"the retry strategy": {func(f *facts) { f.configs["grow"].Spec.RetryStrategy.BackoffLimitCount = new(int32(9)) }, 0},
		"a wipe under running work": {func(f *facts) {
			f.set(kueue.WorkloadAdmitted)
			f.w.UID, f.w.Status.AdmissionChecks, f.configs = "recovered", nil, nil
		}, 0},
		"the class":      {func(f *facts) { f.configs["grow"].Spec.ProvisioningClassName = "d" }, all},
		"the flavor":     {func(f *facts) { f.w.Status.Admission.PodSetAssignments[0].Flavors["cpu"] = "spot" }, all},
		"a namesake":     {func(f *facts) { f.w.UID = "later" }, all},
		"a later turn":   {func(f *facts) { f.set(kueue.WorkloadQuotaReserved) }, all},
		"the check goes": {func(f *facts) { f.w.Status.AdmissionChecks = nil }, all},
		"an eviction":    {func(f *facts) { f.set(kueue.WorkloadEvicted) }, all},
		"the end":        {func(f *facts) { f.set(kueue.WorkloadFinished) }, all},
		"a deletion":     {func(f *facts) { f.w = nil }, all},
	} {
		f := reserved(t, "")
		f.answer(provisioning.Provisioned)
		f.settle(t)
		c.change(&f)
		assert.Len(t, decide(f).obsolete, c.want, name)
	}
}

func TestReadyCheckAsksAgainForALostRequest(t *testing.T) {
	f := reserved(t, "")
	f.answer(provisioning.Provisioned)
	f.settle(t)
	f.requests = nil
	assert.Equal(t, "Pending: ", f.settle(t))
	assert.Empty(t, f.state().PodSetUpdates)
	assert.Len(t, decide(f).orders, 1)
}

func TestLongNamesStayApartAndValid(t *testing.T) {
	long := strings.Repeat("a", 246) + ".bcdefg"
	assert.NotEqual(t, objectName(long+"-1"), objectName(long+"-2"))
	assert.Empty(t, validation.IsDNS1123Subdomain(objectName(long+"-1")))
}
