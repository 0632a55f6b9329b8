package migrate

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	admission "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/frameworks"
)

// The guard stands in for webhooks while neither Kueue's nor Sluice's are there. It is an admission policy,
// which the host enforces by itself, so it holds for as long as a migration is left unfinished.

const (
	refusal = "the cluster is moving from Kueue to Sluice; try again when sluice migrate has finished"
	creates = "request.operation == 'CREATE'"
)

func policyRef() admin.Ref {
	return admin.Ref{Kind: admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicy"), Name: host.PauseConfigMap}
}

func bindingRef() admin.Ref {
	return admin.Ref{Kind: admissionv1.SchemeGroupVersion.WithKind("ValidatingAdmissionPolicyBinding"), Name: host.PauseConfigMap}
}

func all(conditions ...string) string { return "(" + strings.Join(conditions, ") && (") + ")" }

func inNamespaces(names ...string) string {
	var quoted []string
	for _, name := range names {
		quoted = append(quoted, strconv.Quote(name))
	}
	return "request.namespace in [" + strings.Join(quoted, ", ") + "]"
}

// queuedWork is CEL for the writes to a kind that Sluice's webhooks would have to see, given the namespaces that they
// would list. So nothing new gets past its queue, and nothing starts, stops, grows or changes its marks.
func (m *migration) queuedWork(kind jobs.Kind, listed []string) string {
	keys := []string{jobs.QueueLabel}
	if label, _, has := strings.Cut(kind.Marker, "="); has {
		keys = append(keys, label)
	}
	managed := inNamespaces(listed...)
	if !m.scope.ManageJobsWithoutQueueName {
		managed = all(managed, creates)
	}
	for _, key := range keys {
		managed += fmt.Sprintf(" || object.metadata.?labels[?%[1]q].hasValue() || !(%[2]s) && oldObject.metadata.?labels[?%[1]q].hasValue()", key, creates)
	}
	if kind.Marker != "" {
		// The Pod of a queued StatefulSet gets its labels from a webhook.
		managed += fmt.Sprintf(" || object.metadata.?annotations[?%q].hasValue()", jobs.ParentAnnotation)
	}
	// The host must be able to start Sluice, or Kueue again.
	exempt := []string{metav1.NamespaceSystem, m.Namespace}
	for _, deployment := range m.kueue.deployments {
		exempt = append(exempt, deployment.Namespace)
	}
	conditions := []string{
		fmt.Sprintf("request.resource.group == %q && request.resource.resource == %q", kind.Group, kind.Resource),
		managed, "!(" + inNamespaces(exempt...) + ")", jobs.ConcernsQueueing(),
	}
	for _, condition := range kind.MatchConditions {
		conditions = append(conditions, condition.Expression)
	}
	return all(conditions...)
}

func (m *migration) policy(listed []string) *admission.ValidatingAdmissionPolicyApplyConfiguration {
	writes := func(group, resource string) *admission.NamedRuleWithOperationsApplyConfiguration {
		return admission.NamedRuleWithOperations().WithOperations(admissionv1.Create, admissionv1.Update).
			WithAPIGroups(group).WithAPIVersions("*").WithResources(resource)
	}
	// The user alone would not do, since a Kueue outside the cluster may have the same credentials.
	others := fmt.Sprintf("request.userInfo.username != %q || !has(request.options.fieldManager) || request.options.fieldManager != %q", m.user, fieldManager)
	spec := admission.ValidatingAdmissionPolicySpec().WithMatchConstraints(admission.MatchResources()).
		WithMatchConditions(admission.MatchCondition().WithName("others").WithExpression(others))
	prohibit := func(rule *admission.NamedRuleWithOperationsApplyConfiguration, expression string) {
		spec.MatchConstraints.WithResourceRules(rule)
		spec.WithValidations(admission.Validation().WithExpression("!(" + expression + ")").WithMessage(refusal).WithReason(metav1.StatusReasonForbidden))
	}
	// This is how guardIsUp can tell.
	prohibit(writes(corev1.GroupName, "configmaps").WithResourceNames(host.PauseConfigMap), "request.resource.resource == 'configmaps' && request.dryRun")
	// What is saved stays as it is. The garbage collector has to finish deletions.
	prohibit(writes(kueue.GroupVersion.Group, "*/*"),
		all(fmt.Sprintf("request.resource.group == %q", kueue.GroupVersion.Group), creates+" || !has(oldObject.metadata.deletionTimestamp)"))
	for _, adapter := range frameworks.Enabled(m.scope.Integrations.Frameworks) {
		kind := adapter.Kind()
		rule := writes(kind.Group, kind.Resource)
		for _, subresource := range kind.Subresources {
			rule.WithResources(kind.Resource + "/" + subresource)
		}
		prohibit(rule, m.queuedWork(kind, listed))
	}
	return admission.ValidatingAdmissionPolicy(host.PauseConfigMap).WithLabels(host.Labels()).WithSpec(spec)
}

func (m *migration) raiseGuard(ctx context.Context) error {
	listed, err := m.listedNamespaces(ctx)
	if err != nil {
		return err
	}
	client, options := m.Typed.AdmissionregistrationV1(), metav1.ApplyOptions{FieldManager: fieldManager, Force: true}
	if _, err := client.ValidatingAdmissionPolicies().Apply(ctx, m.policy(listed), options); err != nil {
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
