package coverage

import (
	"fmt"
	"maps"
	"slices"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/tenant/evaluator"
)

// costChanges lets all other updates work while Sluice is away: the removal of a finalizer, the binding of a claim.
const costChanges = `request.resource.resource == 'pods' ? has(object.spec.activeDeadlineSeconds) != has(oldObject.spec.activeDeadlineSeconds)` +
	` : request.resource.resource == 'services' ? object.spec != oldObject.spec` +
	` : object.spec.resources != oldObject.spec.resources || object.spec.?storageClassName != oldObject.spec.?storageClassName` +
	` || object.spec.?volumeAttributesClassName != oldObject.spec.?volumeAttributesClassName`

// group is quotas that can share a webhook. The host tries every webhook on every write, so there should be few.
type group struct {
	resources []schema.GroupResource
	// requirements is the label selector. If it is a single In, it has the values of all the quotas.
	requirements []metav1.LabelSelectorRequirement
	// annotated has the whole selectors, if they go by annotations too.
	annotated []quotav1.ClusterResourceQuotaSelector
}

// webhooksFor covers the kinds that the quotas limit, in the namespaces that they select.
func webhooksFor(quotas []*quotav1.ClusterResourceQuota, namespaces []*corev1.Namespace) (webhooks []host.Webhook) {
	groups := groupsOf(quotas)
	for i, key := range slices.Sorted(maps.Keys(groups)) {
		g := groups[key]
		writes := host.Webhook{Name: fmt.Sprint("quota-", i), Route: Route, NamespaceSelector: g.selector(namespaces)}
		updates := writes
		updates.Name += "-updates"
		updates.MatchConditions = []admissionregistrationv1.MatchCondition{{Name: "cost-changes", Expression: costChanges}}
		for _, resource := range g.resources {
			writes.Rules = append(writes.Rules, rule(admissionregistrationv1.Create, resource))
			if resource == evaluator.Pods() {
				writes.Rules = append(writes.Rules, rule(admissionregistrationv1.Update, corev1.Resource("pods/resize")))
			}
			if !evaluator.For(resource).NeedsOnlyMetadata() {
				updates.Rules = append(updates.Rules, rule(admissionregistrationv1.Update, resource))
			}
		}
		if webhooks = append(webhooks, writes); updates.Rules != nil {
			webhooks = append(webhooks, updates)
		}
	}
	return webhooks
}

func groupsOf(quotas []*quotav1.ClusterResourceQuota) map[string]*group {
	groups := map[string]*group{}
	for _, quota := range quotas {
		resources := slices.DeleteFunc(evaluator.Limited(quota.Spec.Quota.Hard), isOwn)
		if len(resources) == 0 {
			continue
		}
		requirements, annotated := requirementsOf(quota.Spec.Selector.LabelSelector), len(quota.Spec.Selector.AnnotationSelector) > 0
		key := fmt.Sprint(resources, annotated, requirements)
		merges := !annotated && len(requirements) == 1 && requirements[0].Operator == metav1.LabelSelectorOpIn
		if merges {
			key = fmt.Sprint(resources, requirements[0].Key)
		}
		if g := groups[key]; g == nil {
			groups[key] = &group{resources: resources, requirements: requirements}
		} else if merges {
			g.requirements[0].Values = append(g.requirements[0].Values, requirements[0].Values...)
		}
		if annotated {
			groups[key].annotated = append(groups[key].annotated, quota.Spec.Selector)
		}
	}
	return groups
}

// isOwn is true of Sluice's resources, which it checks in process.
func isOwn(resource schema.GroupResource) bool {
	return slices.ContainsFunc(host.GroupVersions(), func(own schema.GroupVersion) bool { return own.Group == resource.Group })
}

// requirementsOf returns a copy.
func requirementsOf(selector *metav1.LabelSelector) (requirements []metav1.LabelSelectorRequirement) {
	if selector == nil {
		return nil
	}
	for _, key := range slices.Sorted(maps.Keys(selector.MatchLabels)) {
		requirements = append(requirements, metav1.LabelSelectorRequirement{Key: key, Operator: metav1.LabelSelectorOpIn, Values: []string{selector.MatchLabels[key]}})
	}
	return append(requirements, selector.DeepCopy().MatchExpressions...)
}

// selector cannot mention annotations, so for those it names the namespaces that are known not to match. A list of
// those that do would let the first objects of a new namespace slip past.
func (g *group) selector(namespaces []*corev1.Namespace) *metav1.LabelSelector {
	selector := &metav1.LabelSelector{MatchExpressions: g.requirements}
	if exempt := g.exempt(namespaces); exempt != nil {
		selector.MatchExpressions = append(selector.MatchExpressions,
			metav1.LabelSelectorRequirement{Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: exempt})
	}
	for i, requirement := range selector.MatchExpressions {
		slices.Sort(requirement.Values)
		selector.MatchExpressions[i].Values = slices.Compact(requirement.Values)
	}
	return selector
}

func (g *group) exempt(namespaces []*corev1.Namespace) (names []string) {
	if g.annotated == nil {
		return nil
	}
	hasLabels, selected := anyOf(quotav1.ClusterResourceQuotaSelector{LabelSelector: g.annotated[0].LabelSelector}), anyOf(g.annotated...)
	for _, namespace := range namespaces {
		// The name of one that is being deleted may come back with annotations.
		if namespace.DeletionTimestamp == nil && hasLabels(namespace) && !selected(namespace) {
			names = append(names, namespace.Name)
		}
	}
	return names
}

func anyOf(selectors ...quotav1.ClusterResourceQuotaSelector) func(metav1.Object) bool {
	var matchers []func(metav1.Object) bool
	for _, selector := range selectors {
		// Validation has refused any selector that could fail here.
		if matches, err := selector.Matcher(); err == nil {
			matchers = append(matchers, matches)
		}
	}
	return func(namespace metav1.Object) bool {
		return slices.ContainsFunc(matchers, func(matches func(metav1.Object) bool) bool { return matches(namespace) })
	}
}

func rule(operation admissionregistrationv1.OperationType, resource schema.GroupResource) admissionregistrationv1.RuleWithOperations {
	return admissionregistrationv1.RuleWithOperations{
		Operations: []admissionregistrationv1.OperationType{operation},
		Rule: admissionregistrationv1.Rule{
			APIGroups: []string{resource.Group}, APIVersions: []string{"*"}, Resources: []string{resource.Resource},
			Scope: new(admissionregistrationv1.NamespacedScope),
		},
	}
}
