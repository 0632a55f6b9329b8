package jobs

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/workload"
)

// defaultQueue is the LocalQueue of the objects that name none, where it exists.
const defaultQueue = "default"

// A webhook's name is its adapter's, one of these two, and perhaps one of the others.
const (
	holdSuffix       = "-hold"
	guardSuffix      = "-guard"
	unlabelledSuffix = "-unlabelled"
	markedSuffix     = "-marked"
	annotatedSuffix  = "-annotated"
)

func withoutVariant(name string) string {
	for _, variant := range []string{unlabelledSuffix, markedSuffix, annotatedSuffix} {
		name = strings.TrimSuffix(name, variant)
	}
	return name
}

// editExpression is false for the removal of a finalizer or an owner, which must work while Sluice is away.
const editExpression = `request.operation != 'UPDATE' || object.spec != oldObject.spec` +
	` || object.metadata.?labels.orValue({}) != oldObject.metadata.?labels.orValue({})` +
	` || object.metadata.?annotations.orValue({}) != oldObject.metadata.?annotations.orValue({})`

// ConcernsQueueing is CEL for a write that creates an object, or edits its spec or a label or annotation of
// Kueue's or Sluice's.
func ConcernsQueueing() string {
	editsOurs := func(field string) string {
		now, before := "object.metadata.?"+field+".orValue({})", "oldObject.metadata.?"+field+".orValue({})"
		return fmt.Sprintf(`[%[1]s, %[2]s].exists(m, m.exists(k, (k.startsWith('kueue.x-k8s.io/') || k.startsWith('sluice.dev/')) && `+
			`!(k in %[1]s && k in %[2]s && %[1]s[k] == %[2]s[k])))`, now, before)
	}
	return `request.operation == 'CREATE' || object.spec != oldObject.spec || ` + editsOurs("labels") + " || " + editsOurs("annotations")
}

// Webhooks implements host.Webhooks. It lasts for the process, and needs no term.
type Webhooks struct {
	*Scope
	cache    *client.Cache
	arrivals workload.ArrivalClock
}

var _ host.Webhooks = (*Webhooks)(nil)

// NewWebhooks needs a cache that has the host's namespaces.
func NewWebhooks(scope *Scope, cache *client.Cache) *Webhooks {
	h := &Webhooks{Scope: scope, cache: cache}
	for _, w := range client.ListAll[*kueue.Workload](cache) {
		h.arrivals.Observe(w)
	}
	return h
}

// Listen implements host.Webhooks.
func (h *Webhooks) Listen(listener func()) {
	h.cache.Listen(func(changes []client.Change) {
		if slices.ContainsFunc(changes, changesNamespaces) {
			listener()
		}
	})
}

// changesNamespaces reports whether a change can alter which namespaces are listed.
func changesNamespaces(change client.Change) bool {
	switch object := change.Latest().(type) {
	case *kueue.LocalQueue:
		return object.Name == defaultQueue && (change.Old == nil || change.New == nil)
	case *corev1.Namespace:
		return change.Old == nil || change.New == nil || !maps.Equal(change.Old.GetLabels(), object.Labels)
	}
	return false
}

// List implements host.Webhooks. The webhooks fail closed, so they match only labelled objects, and
// namespaces by name: one that Sluice has never seen works without it.
func (h *Webhooks) List() (webhooks []host.Webhook) {
	const create, update = admissionregistrationv1.Create, admissionregistrationv1.Update
	listed := h.listedNamespaces()
	for _, adapter := range h.adapters {
		kind := adapter.Kind()
		hold, guard := h.webhook(kind, holdSuffix, create, update), h.webhook(kind, guardSuffix, update)
		for _, subresource := range kind.Subresources {
			guard.Rules[0].Resources = append(guard.Rules[0].Resources, kind.Resource+"/"+subresource)
		}
		if webhooks = append(webhooks, hold, guard); kind.Marker != "" {
			webhooks = append(webhooks, marked(hold, kind), marked(guard, kind))
		}
		if _, holds := adapter.(Holder); holds {
			webhooks = append(webhooks, annotated(h.webhook(kind, holdSuffix, create), kind))
		}
		switch {
		case len(listed) == 0:
		case h.settings.ManageJobsWithoutQueueName:
			webhooks = append(webhooks, unlabelled(hold, listed), unlabelled(guard, listed))
		default:
			webhooks = append(webhooks, unlabelled(h.webhook(kind, holdSuffix, create), listed))
		}
	}
	return webhooks
}

// webhookPrefix leaves room for the suffixes in a DNS label.
func (k Kind) webhookPrefix() string {
	const limit = validation.DNS1123LabelMaxLength - len(guardSuffix+unlabelledSuffix)
	prefix := strings.NewReplacer("/", "-", ".", "-").Replace(k.Framework)
	if len(prefix) > limit {
		return strings.ReplaceAll(WorkloadName(k.GroupKind(), k.Group, "", limit), ".", "-")
	}
	return prefix
}

func (h *Webhooks) webhook(kind Kind, suffix string, operations ...admissionregistrationv1.OperationType) host.Webhook {
	return host.Webhook{
		Name: kind.webhookPrefix() + suffix, Mutating: suffix == holdSuffix,
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: operations,
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{kind.Group}, APIVersions: []string{kind.Version}, Resources: []string{kind.Resource}},
		}},
		ObjectSelector: requiring(QueueLabel, metav1.LabelSelectorOpExists), NamespaceSelector: h.settings.ManagedJobsNamespaceSelector.DeepCopy(),
		MatchConditions: append([]admissionregistrationv1.MatchCondition{
			{Name: "not-by-sluice", Expression: "request.userInfo.username != " + strconv.Quote(h.host.User)},
			{Name: "more-than-finalizers", Expression: editExpression},
		}, kind.MatchConditions...),
	}
}

func unlabelled(webhook host.Webhook, namespaces []string) host.Webhook {
	webhook.Name += unlabelledSuffix
	webhook.ObjectSelector = requiring(QueueLabel, metav1.LabelSelectorOpDoesNotExist)
	webhook.NamespaceSelector = requiring(corev1.LabelMetadataName, metav1.LabelSelectorOpIn, namespaces...)
	return webhook
}

func marked(webhook host.Webhook, kind Kind) host.Webhook {
	label, value, _ := strings.Cut(kind.Marker, "=")
	webhook.Name += markedSuffix
	webhook.ObjectSelector = requiring(QueueLabel, metav1.LabelSelectorOpDoesNotExist)
	webhook.ObjectSelector.MatchLabels = map[string]string{label: value}
	return webhook
}

// annotated is for the objects that only ParentAnnotation tells from any other.
func annotated(webhook host.Webhook, kind Kind) host.Webhook {
	marker, _, _ := strings.Cut(kind.Marker, "=")
	webhook.Name += annotatedSuffix
	webhook.ObjectSelector = requiring(QueueLabel, metav1.LabelSelectorOpDoesNotExist)
	webhook.ObjectSelector.MatchExpressions = append(webhook.ObjectSelector.MatchExpressions, metav1.LabelSelectorRequirement{Key: marker, Operator: metav1.LabelSelectorOpDoesNotExist})
	// The host works out every condition, for every Pod.
	webhook.MatchConditions = []admissionregistrationv1.MatchCondition{{
		Name: "has-a-parent", Expression: fmt.Sprintf(`%q in object.metadata.?annotations.orValue({}) && !('system:nodes' in request.userInfo.?groups.orValue([]))`, ParentAnnotation),
	}}
	return webhook
}

func requiring(label string, operator metav1.LabelSelectorOperator, values ...string) *metav1.LabelSelector {
	return &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{{Key: label, Operator: operator, Values: values}}}
}

// listedNamespaces is those in which an object is managed without a label.
func (h *Webhooks) listedNamespaces() (names []string) {
	for _, namespace := range client.List[*corev1.Namespace](h.cache, "") {
		if h.selects(namespace) && (h.settings.ManageJobsWithoutQueueName || h.hasDefaultQueue(namespace.Name)) {
			names = append(names, namespace.Name)
		}
	}
	slices.Sort(names)
	return names
}

func (h *Webhooks) hasDefaultQueue(namespace string) bool {
	return client.Get[*kueue.LocalQueue](h.cache, namespace, defaultQueue) != nil
}
