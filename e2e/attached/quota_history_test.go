package attached

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/json"
	quotamath "k8s.io/apiserver/pkg/quota/v1"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/e2e/internal/quotas"
)

var (
	quotaSeed  = flag.Uint64("quota-seed", 1, "first seed of the random tests of tenant quotas")
	quotaSeeds = flag.Uint64("quota-seeds", 1, "how many seeds they try")
)

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

// history is three quotas that overlap, on namespaces that come, change and go. Its names have its prefix.
type history struct {
	*cluster
	random     *rand.Rand
	prefix     string
	namespaces []*cluster
	made       int
}

const historyQuotas = 3

func randomHistoriesAddUp(c *cluster) {
	for seed := *quotaSeed; seed < *quotaSeed+*quotaSeeds; seed++ {
		h := &history{cluster: c, random: rand.New(rand.NewPCG(seed, 0)), prefix: fmt.Sprint("seed", seed, "-")}
		for range 4 {
			h.addNamespace()
		}
		for i := range historyQuotas {
			c.enforce(&quotav1.ClusterResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint(h.prefix, i)}, Spec: h.randomSpec()})
		}
		for round := range 4 {
			for step := range 50 {
				if round%2 == 1 && step == 25 {
					h.crashAndGoOn()
				}
				h.step()
			}
			c.eventually(h.check)
		}
		for i := range historyQuotas {
			require.NoError(c.t, c.quotas().Delete(c.t.Context(), fmt.Sprint(h.prefix, i), metav1.DeleteOptions{}))
		}
	}
}

func (h *history) newName() string {
	h.made++
	return fmt.Sprint(h.prefix, h.made)
}

// randomMarks serves for both labels and annotations.
func (h *history) randomMarks() map[string]string {
	return map[string]string{h.prefix + "a": pick(h.random, "x", "x", "y"), h.prefix + "b": pick(h.random, "x", "x", "y")}
}

func (h *history) addNamespace() {
	h.namespaces = append(h.namespaces, h.createNamespace(metav1.ObjectMeta{Name: h.newName(), Labels: h.randomMarks(), Annotations: h.randomMarks()}))
}

func (h *history) randomSpec() (spec quotav1.ClusterResourceQuotaSpec) {
	mark := map[string]string{h.prefix + pick(h.random, "a", "b"): "x"}
	if h.random.IntN(3) == 0 {
		spec.Selector.AnnotationSelector = mark
	} else {
		spec.Selector.LabelSelector = &metav1.LabelSelector{MatchLabels: mark}
	}
	spec.Quota.Hard = quotas.Parse(fmt.Sprintf("pods=%d,%s", 5+h.random.IntN(25), pick(h.random, "requests.cpu=4", "count/pods=30", "count/configmaps=6")))
	if h.random.IntN(3) == 0 {
		spec.Quota.Scopes = []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating}
	}
	return spec
}

func (h *history) step() {
	ctx, at := h.t.Context(), h.random.IntN(len(h.namespaces))
	c := h.namespaces[at]
	var err error
	switch kind := h.random.IntN(24); {
	case kind < 11:
		pod := idlePod(h.newName(), pick(h.random, "100m", "250m", "1"))
		pod.Spec.ActiveDeadlineSeconds = pick(h.random, nil, new(int64(3600)))
		_, err = c.tryPod(pod)
	case kind < 14:
		_, err = c.kube.CoreV1().ConfigMaps(c.namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: h.newName()}}, metav1.CreateOptions{})
	case kind < 19:
		h.endPod(c)
	case kind < 21:
		patch, _ := json.Marshal(corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Labels: h.randomMarks(), Annotations: h.randomMarks()}})
		c.patchNamespace(string(patch))
	case kind < 23:
		spec, _ := json.Marshal(h.randomSpec())
		_, err = c.quotas().Patch(ctx, fmt.Sprint(h.prefix, h.random.IntN(historyQuotas)), types.JSONPatchType,
			fmt.Appendf(nil, `[{"op":"replace","path":"/spec","value":%s}]`, spec), metav1.PatchOptions{})
	default:
		err = c.kube.CoreV1().Namespaces().Delete(ctx, c.namespace, metav1.DeleteOptions{})
		h.namespaces = slices.Delete(h.namespaces, at, at+1)
		h.addNamespace()
	}
	if err != nil {
		require.True(h.t, apierrors.IsForbidden(err), "%s: %v", h.prefix, err)
	}
}

// endPod deletes or completes one, if there is one.
func (h *history) endPod(c *cluster) {
	pods, err := c.kube.CoreV1().Pods(c.namespace).List(h.t.Context(), metav1.ListOptions{})
	require.NoError(h.t, err)
	which, phase := h.random.Int(), pick(h.random, "", "", corev1.PodSucceeded, corev1.PodFailed)
	if len(pods.Items) == 0 {
		return
	}
	if pod := pods.Items[which%len(pods.Items)]; phase == "" || pod.Status.Phase != corev1.PodPending {
		c.deletePods(pod.Name)
	} else {
		require.NoError(h.t, c.patchPod(pod.Name, fmt.Sprintf(`{"status":{"phase":%q}}`, phase), "status"))
	}
}

// crashAndGoOn makes changes that Sluice does not see happen.
func (h *history) crashAndGoOn() {
	h.sluice.Kill()
	for _, c := range h.namespaces {
		h.endPod(c)
	}
	h.namespaces[0].patchNamespace(fmt.Sprintf(`{"metadata":{"labels":{"%sa":%q}}}`, h.prefix, pick(h.random, "x", "y")))
	h.startFully()
}

func (h *history) check(t *assert.CollectT) {
	ctx := h.t.Context()
	namespaces, err := h.kube.CoreV1().Namespaces().List(ctx, metav1.ListOptions{LabelSelector: h.prefix + "a"})
	require.NoError(t, err)
	for i := range historyQuotas {
		quota, err := h.quotas().Get(ctx, fmt.Sprint(h.prefix, i), metav1.GetOptions{})
		require.NoError(t, err)
		require.Equal(t, quotas.Format(quota.Spec.Quota.Hard), quotas.Format(quota.Status.Total.Hard), quota.Name)
		require.NoError(t, quotas.CheckSum(quota.Status), quota.Name)
		want, got := map[string]string{}, map[string]string{}
		for _, namespace := range namespaces.Items {
			if hasMark(namespace, quota.Spec.Selector) {
				want[namespace.Name] = quotas.Format(h.recount(t, namespace.Name, quota.Spec.Quota))
			}
		}
		for _, part := range quota.Status.Namespaces {
			got[part.Namespace] = quotas.Format(quotamath.RemoveZeros(part.Status.Used))
		}
		require.Equal(t, want, got, quota.Name)
	}
}

func hasMark(namespace corev1.Namespace, selector quotav1.ClusterResourceQuotaSelector) bool {
	marks, wanted := namespace.Annotations, selector.AnnotationSelector
	if selector.LabelSelector != nil {
		marks, wanted = namespace.Labels, selector.LabelSelector.MatchLabels
	}
	for key, value := range wanted {
		if marks[key] != value {
			return false
		}
	}
	return true
}

// recount shares no code with Sluice's evaluators.
func (h *history) recount(t *assert.CollectT, namespace string, spec corev1.ResourceQuotaSpec) (used corev1.ResourceList) {
	pods, err := h.kube.CoreV1().Pods(namespace).List(h.t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	configMaps, err := h.kube.CoreV1().ConfigMaps(namespace).List(h.t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	if spec.Scopes == nil {
		used = quotas.Parse(fmt.Sprint("count/configmaps=", len(configMaps.Items)))
	}
	for _, pod := range pods.Items {
		if spec.Scopes != nil && pod.Spec.ActiveDeadlineSeconds == nil {
			continue
		}
		used = quotamath.Add(used, quotas.Parse("count/pods=1"))
		if pod.Status.Phase == corev1.PodPending {
			used = quotamath.Add(used, quotas.Parse("pods=1,requests.cpu="+pod.Spec.Containers[0].Resources.Requests.Cpu().String()))
		}
	}
	return quotamath.RemoveZeros(quotamath.Mask(used, quotamath.ResourceNames(spec.Hard)))
}
