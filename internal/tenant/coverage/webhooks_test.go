package coverage

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/internal/host"
)

func quotaOn(name corev1.ResourceName, selector quotav1.ClusterResourceQuotaSelector) *quotav1.ClusterResourceQuota {
	return &quotav1.ClusterResourceQuota{Spec: quotav1.ClusterResourceQuotaSpec{
		Selector: selector, Quota: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{name: resource.MustParse("1")}},
	}}
}

func byLabel(key, value string) quotav1.ClusterResourceQuotaSelector {
	return quotav1.ClusterResourceQuotaSelector{LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{key: value}}}
}

func intercepts(t *testing.T, webhooks []host.Webhook, namespace *corev1.Namespace, resource corev1.ResourceName) bool {
	return slices.ContainsFunc(webhooks, func(w host.Webhook) bool {
		selector, err := metav1.LabelSelectorAsSelector(w.NamespaceSelector)
		require.NoError(t, err)
		return selector.Matches(labels.Set(namespace.Labels)) && slices.ContainsFunc(w.Rules, func(r admissionregistrationv1.RuleWithOperations) bool {
			return r.Operations[0] == admissionregistrationv1.Create && r.Resources[0] == string(resource)
		})
	})
}

func TestCoversExactlyWhatIsLimited(t *testing.T) {
	names := []corev1.ResourceName{"pods", "secrets"}
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		pairs := func() map[string]string {
			all := map[string]string{}
			for range random.IntN(3) {
				all[fmt.Sprint("key", random.IntN(2))] = fmt.Sprint(random.IntN(3))
			}
			return all
		}
		var quotas []*quotav1.ClusterResourceQuota
		for range 6 {
			selector := quotav1.ClusterResourceQuotaSelector{LabelSelector: &metav1.LabelSelector{MatchLabels: pairs()}}
			switch random.IntN(4) {
			case 0:
				selector.AnnotationSelector = pairs()
			case 1:
				selector.LabelSelector.MatchExpressions = []metav1.LabelSelectorRequirement{{Key: "key0", Operator: metav1.LabelSelectorOpNotIn, Values: []string{"2", "1"}}}
			}
			quotas = append(quotas, quotaOn(names[random.IntN(2)], selector))
		}
		var namespaces []*corev1.Namespace
		for i := range 12 {
			meta := metav1.ObjectMeta{Name: fmt.Sprint("n", i), Labels: pairs(), Annotations: pairs()}
			meta.Labels[corev1.LabelMetadataName] = meta.Name
			namespaces = append(namespaces, &corev1.Namespace{ObjectMeta: meta})
		}
		const seen = 8
		webhooks := webhooksFor(quotas, namespaces[:seen])
		for i, namespace := range namespaces {
			for _, name := range names {
				limited := slices.ContainsFunc(quotas, func(q *quotav1.ClusterResourceQuota) bool {
					_, limits := q.Spec.Quota.Hard[name]
					return limits && anyOf(q.Spec.Selector)(namespace)
				})
				// A namespace that Sluice has not seen may be covered needlessly.
				if limited || i < seen {
					require.Equal(t, limited, intercepts(t, webhooks, namespace, name), "seed %d: %s in %s", seed, name, namespace.Name)
				}
			}
		}
		slices.Reverse(quotas)
		slices.Reverse(namespaces[:seen])
		require.Equal(t, webhooks, webhooksFor(quotas, namespaces[:seen]), "seed %d: the order must not matter", seed)
	}
}

func TestTeamsShareWebhooks(t *testing.T) {
	var quotas []*quotav1.ClusterResourceQuota
	for i := range 100 {
		quotas = append(quotas, quotaOn("secrets", byLabel("team", fmt.Sprint(i))),
			quotaOn("secrets", quotav1.ClusterResourceQuotaSelector{AnnotationSelector: map[string]string{"owner": fmt.Sprint(i)}}))
	}
	require.Len(t, webhooksFor(quotas, nil), 2)
}

func TestNoWebhookForWhatTheHostDoesNotStore(t *testing.T) {
	for _, name := range []corev1.ResourceName{"count/workloads.kueue.x-k8s.io", "sluice.dev/pending-workloads", "count/events", "example.com/unknown"} {
		require.Empty(t, webhooksFor([]*quotav1.ClusterResourceQuota{quotaOn(name, byLabel("team", "a"))}, nil), name)
	}
}
