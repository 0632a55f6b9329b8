package migrate

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	admission "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/jobs"
)

// The guard stands in for webhooks while neither Kueue's nor Sluice's are there. It is an admission policy,
// which the host enforces by itself, so it holds for as long as a migration is left unfinished.

const refusal = "the cluster is moving from Kueue to Sluice; try again when sluice migrate has finished"

func policyRef() admin.Ref {
	return admin.Ref{Kind: admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy"), Name: host.PauseConfigMap}
}

func bindingRef() admin.Ref {
	return admin.Ref{Kind: admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"), Name: host.PauseConfigMap}
}

// prohibitions are CEL expressions, any of which refuses a write.
func prohibitions(defaultQueues []string) []string {
	label := func(key string) string { return fmt.Sprintf("object.metadata.?labels[?%q].hasValue()", key) }
	changed := func(field string) string { return fmt.Sprintf("object.%[1]s != oldObject.%[1]s", field) }
	gated := func(object string) string {
		return fmt.Sprintf("%s.spec.?schedulingGates.orValue([]).exists(gate, gate.name == %q)", object, jobs.SchedulingGate)
	}
	all := func(conditions ...string) string { return "(" + strings.Join(conditions, ") && (") + ")" }
	var namespaces []string
	for _, namespace := range defaultQueues {
		namespaces = append(namespaces, strconv.Quote(namespace))
	}
	const (
		creates, updates = "request.operation == 'CREATE'", "request.operation == 'UPDATE'"
		job, pod         = "request.resource.resource == 'jobs'", "request.resource.resource == 'pods'"
	)
	queued := fmt.Sprintf("%s || request.namespace in [%s]", label(jobs.QueueLabel), strings.Join(namespaces, ", "))
	return []string{
		// This is how guardIsUp can tell.
		"request.resource.resource == 'configmaps' && request.dryRun",
		// What is saved stays as it is. The garbage collector has to finish deletions.
		all(fmt.Sprintf("request.resource.group == %q", kueue.GroupVersion.Group), creates+" || !has(oldObject.metadata.deletionTimestamp)"),
		// Nothing new gets past its queue. A running Job may replace its pods.
		all(creates, job, queued),
		all(creates, pod, label(jobs.QueueLabel), "!"+label(batchv1.ControllerUidLabel)+" || !"+label(jobs.PodSetLabel)),
		// Nothing starts or stops, changes its queue, or claims to have been admitted.
		all(updates, job, queued, changed("spec.?suspend.orValue(false)")),
		all(updates, pod, gated("oldObject"), "!"+gated("object")),
		all(updates, job+" || "+pod, changed(fmt.Sprintf("metadata.?labels[?%q].orValue('')", jobs.QueueLabel))),
		all(updates, job+" || "+pod, changed(fmt.Sprintf("metadata.?annotations[?%q].orValue('')", jobs.RecordAnnotation))),
	}
}

func (m *migration) policy() *admission.ValidatingAdmissionPolicyApplyConfiguration {
	writes := func(group, resource string) *admission.NamedRuleWithOperationsApplyConfiguration {
		return admission.NamedRuleWithOperations().WithOperations(admissionv1.Create, admissionv1.Update).
			WithAPIGroups(group).WithAPIVersions("*").WithResources(resource)
	}
	// The user alone would not do, since a Kueue outside the cluster may have the same credentials.
	others := fmt.Sprintf("request.userInfo.username != %q || !has(request.options.fieldManager) || request.options.fieldManager != %q", m.user, fieldManager)
	spec := admission.ValidatingAdmissionPolicySpec().
		WithMatchConstraints(admission.MatchResources().WithResourceRules(
			writes(kueue.GroupVersion.Group, "*/*"), writes(batchv1.GroupName, "jobs"), writes(corev1.GroupName, "pods"),
			writes(corev1.GroupName, "configmaps").WithResourceNames(host.PauseConfigMap))).
		WithMatchConditions(admission.MatchCondition().WithName("others").WithExpression(others))
	for _, prohibition := range prohibitions(namespacesWithDefaultQueue(m.objects)) {
		spec.WithValidations(admission.Validation().WithExpression("!(" + prohibition + ")").WithMessage(refusal).WithReason(metav1.StatusReasonForbidden))
	}
	return admission.ValidatingAdmissionPolicy(host.PauseConfigMap).WithLabels(host.Labels()).WithSpec(spec)
}

// namespacesWithDefaultQueue are those where a Job is queued without a label.
func namespacesWithDefaultQueue(objects []*unstructured.Unstructured) (namespaces []string) {
	for _, object := range objects {
		if object.GetKind() == "LocalQueue" && object.GetName() == "default" {
			namespaces = append(namespaces, object.GetNamespace())
		}
	}
	return namespaces
}

func (m *migration) raiseGuard(ctx context.Context) error {
	client, options := m.Typed.AdmissionregistrationV1(), metav1.ApplyOptions{FieldManager: fieldManager, Force: true}
	if _, err := client.ValidatingAdmissionPolicies().Apply(ctx, m.policy(), options); err != nil {
		return fmt.Errorf("applying %s: %w", policyRef(), err)
	}
	binding := admission.ValidatingAdmissionPolicyBinding(host.PauseConfigMap).WithLabels(host.Labels()).WithSpec(
		admission.ValidatingAdmissionPolicyBindingSpec().WithPolicyName(host.PauseConfigMap).WithValidationActions(admissionv1.Deny))
	if _, err := client.ValidatingAdmissionPolicyBindings().Apply(ctx, binding, options); err != nil {
		return fmt.Errorf("applying %s: %w", bindingRef(), err)
	}
	return m.Await(ctx, policyRef().String()+" to take effect", func(ctx context.Context) error {
		up, err := m.guardIsUp(ctx)
		if err == nil && !up {
			return errors.New("the cluster does not enforce it yet")
		}
		return err
	})
}

func (m *migration) lowerGuard(ctx context.Context) error {
	if err := m.Delete(ctx, bindingRef(), policyRef()); err != nil {
		return err
	}
	return m.Await(ctx, policyRef().String()+" to be lifted", func(ctx context.Context) error {
		up, err := m.guardIsUp(ctx)
		if up {
			return errors.New("the cluster still enforces it")
		}
		return err
	})
}

// guardIsUp tries a write that only the guard looks at. A Job would go to the webhooks first, whose server may be away.
func (m *migration) guardIsUp(ctx context.Context) (bool, error) {
	_, err := m.For(m.Pause()).Patch(ctx, host.PauseConfigMap, types.MergePatchType, []byte("{}"), metav1.PatchOptions{DryRun: []string{metav1.DryRunAll}})
	if err != nil && strings.Contains(err.Error(), refusal) {
		return true, nil
	}
	return false, err
}
