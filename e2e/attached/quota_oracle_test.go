package attached

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"regexp"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/e2e/internal/quotas"
)

// twins are two namespaces that get the same writes: one under the host's ResourceQuota, and one under a
// ClusterResourceQuota of the same name and spec.
type twins struct {
	theirs, ours *cluster
	random       *rand.Rand
}

func theHostsQuotaAgrees(c *cluster) {
	c.Apply("{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: gold}, value: 2}",
		"{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: silver}, value: 1}",
		"{apiVersion: node.k8s.io/v1, kind: RuntimeClass, metadata: {name: boxed}, handler: boxed, overhead: {podFixed: {cpu: 50m, memory: 16Mi}}}")
	for seed := *quotaSeed; seed < *quotaSeed+*quotaSeeds; seed++ {
		name := fmt.Sprint("oracle", seed)
		w := twins{
			theirs: c.createNamespace(metav1.ObjectMeta{Name: name + "-host"}),
			ours:   c.createNamespace(metav1.ObjectMeta{Name: name, Labels: map[string]string{quotas.TeamLabel: name}}),
			random: rand.New(rand.NewPCG(seed, 0)),
		}
		const rounds, objects = 10, 20
		refused := 0
		for round := range rounds {
			quota := quotas.OfTeam(name, nil)
			quota.Name, quota.Spec.Quota = fmt.Sprint(name, "-", round), w.randomLimits()
			w.impose(quota)
			for i := range objects {
				write := w.randomWrite(fmt.Sprint("o", round*objects+i))
				verdict := verdictOf(write(w.theirs))
				require.Equal(c.t, verdict, verdictOf(write(w.ours)), "%s, object %d, under %+v", quota.Name, i, quota.Spec.Quota)
				if verdict != "" {
					require.Regexp(c.t, "is forbidden: (exceeded|failed) quota", verdict)
					refused++
				}
			}
			w.awaitSameUsed(quota.Name)
			w.lift(quota.Name)
		}
		c.t.Logf("seed %d: both refused %d of %d objects", seed, refused, rounds*objects)
		require.True(c.t, 10 < refused && refused < 190, "the limits must matter, and must not refuse everything")
		for _, twin := range []*cluster{w.theirs, w.ours} {
			twin.Kubectl("delete", "services", "--all", "--wait=false") // The host has few addresses.
		}
	}
}

var webhookPrefix = regexp.MustCompile(`^admission webhook "[^"]*" denied the request: `)

func verdictOf(err error) string {
	if err == nil {
		return ""
	}
	return webhookPrefix.ReplaceAllString(err.Error(), "")
}

func (w twins) impose(quota *quotav1.ClusterResourceQuota) {
	c := w.theirs
	create := func(name string, spec corev1.ResourceQuotaSpec) {
		_, err := c.kube.CoreV1().ResourceQuotas(c.namespace).Create(c.t.Context(), &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}, metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
	create(quota.Name, quota.Spec.Quota)
	w.ours.enforce(quota)
	w.awaitSameUsed(quota.Name)
	// The host admits from a cache. Once that has a later quota, it has this one's status too.
	later := quota.Name + "-later"
	create(later, corev1.ResourceQuotaSpec{Hard: quotas.Parse("configmaps=0")})
	c.eventually(func(t *assert.CollectT) {
		probe := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "probe"}}
		_, err := c.kube.CoreV1().ConfigMaps(c.namespace).Create(c.t.Context(), probe, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.ErrorContains(t, err, later)
	})
}

// lift also deletes the Pods of about half of the rounds, so that the next limits find some usage and some room.
func (w twins) lift(name string) {
	ctx, t := w.ours.t.Context(), w.ours.t
	require.NoError(t, w.theirs.kube.CoreV1().ResourceQuotas(w.theirs.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
	require.NoError(t, w.ours.quotas().Delete(ctx, name, metav1.DeleteOptions{}))
	if w.random.IntN(2) == 0 {
		for _, c := range []*cluster{w.theirs, w.ours} {
			require.NoError(t, c.kube.CoreV1().Pods(c.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		}
	}
}

func (w twins) awaitSameUsed(name string) {
	w.ours.t.Helper()
	w.ours.awaitQuota(name, func(t *assert.CollectT, ours quotav1.ClusterResourceQuotaStatus) {
		theirs, err := w.theirs.kube.CoreV1().ResourceQuotas(w.theirs.namespace).Get(w.ours.t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		require.Len(t, theirs.Status.Used, len(theirs.Spec.Hard))
		assert.Equal(t, quotas.Format(theirs.Status.Used), quotas.Format(ours.Total.Used), "%s: %+v", name, theirs.Spec)
	})
}

func (w twins) chance(oneIn int) bool { return w.random.IntN(oneIn) == 0 }

// randomLimits has every name that its scope allows, so that all are counted, and makes a few of them tight.
func (w twins) randomLimits() (spec corev1.ResourceQuotaSpec) {
	const (
		pods    = "pods=14,count/pods=18,requests.example.com/gpu=6"
		compute = ",cpu=8,requests.cpu=8,limits.cpu=14,memory=2Gi,requests.memory=2Gi,limits.memory=4Gi"
		claims  = "persistentvolumeclaims=30,requests.storage=10Gi,count/persistentvolumeclaims=30," +
			"fast.storageclass.storage.k8s.io/persistentvolumeclaims=10,fast.storageclass.storage.k8s.io/requests.storage=4Gi"
		others = ",ephemeral-storage=1Gi,requests.ephemeral-storage=1Gi,limits.ephemeral-storage=2Gi,hugepages-2Mi=16Mi,requests.hugepages-2Mi=16Mi," +
			"services=30,count/services=30,services.nodeports=30,services.loadbalancers=12,"
	)
	byClass := func(scope corev1.ResourceQuotaScope) *corev1.ScopeSelector {
		expression := corev1.ScopedResourceSelectorRequirement{ScopeName: scope, Operator: pick(w.random,
			corev1.ScopeSelectorOpIn, corev1.ScopeSelectorOpNotIn, corev1.ScopeSelectorOpExists, corev1.ScopeSelectorOpDoesNotExist)}
		if expression.Operator == corev1.ScopeSelectorOpIn || expression.Operator == corev1.ScopeSelectorOpNotIn {
			expression.Values = []string{"gold"}
		}
		return &corev1.ScopeSelector{MatchExpressions: []corev1.ScopedResourceSelectorRequirement{expression}}
	}
	limits := pods + compute
	switch w.random.IntN(8) {
	case 0:
		limits, spec.Scopes = pods, []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeBestEffort}
	case 1:
		limits, spec.ScopeSelector = claims, byClass(corev1.ResourceQuotaScopeVolumeAttributesClass)
	case 2:
		spec.ScopeSelector = byClass(corev1.ResourceQuotaScopePriorityClass)
	case 3, 4:
		spec.Scopes = []corev1.ResourceQuotaScope{
			pick(w.random, corev1.ResourceQuotaScopeTerminating, corev1.ResourceQuotaScopeNotTerminating),
			pick(w.random, corev1.ResourceQuotaScopeNotBestEffort, corev1.ResourceQuotaScopeCrossNamespacePodAffinity),
		}[w.random.IntN(2):]
	default:
		limits += others + claims
	}
	spec.Hard = quotas.Parse(limits)
	// A limit on CPU or memory refuses every Pod that does not state it, which would hide all other verdicts.
	withCompute, computeNames := w.chance(2), quotas.Parse(compute[1:])
	for _, name := range slices.Sorted(maps.Keys(spec.Hard)) {
		limit := spec.Hard[name]
		if _, isCompute := computeNames[name]; isCompute && (!withCompute || w.chance(3)) {
			delete(spec.Hard, name)
		} else if w.chance(4) {
			spec.Hard[name] = *resource.NewQuantity(limit.Value()/int64(2+w.random.IntN(4)), limit.Format)
		} else {
			spec.Hard[name] = *resource.NewQuantity(limit.Value()*10, limit.Format)
		}
	}
	return spec
}

func (w twins) randomWrite(name string) func(*cluster) error {
	switch w.random.IntN(5) {
	case 0:
		service := w.randomService(name)
		return func(c *cluster) error {
			_, err := c.kube.CoreV1().Services(c.namespace).Create(c.t.Context(), service, metav1.CreateOptions{})
			return err
		}
	case 1:
		claim := claimOf(name, pick(w.random, "100Mi", "512Mi", "1Gi"))
		claim.Spec.StorageClassName = pick(w.random, nil, new("fast"), new("slow"))
		claim.Spec.VolumeAttributesClassName = pick(w.random, nil, new("gold"), new("silver"))
		return func(c *cluster) error { return c.tryClaim(claim) }
	}
	pod := w.randomPod(name)
	return func(c *cluster) error {
		_, err := c.tryPod(pod)
		return err
	}
}

func (w twins) randomService(name string) *corev1.Service {
	service := &corev1.Service{ObjectMeta: metav1.ObjectMeta{Name: name}}
	service.Spec.Type = pick(w.random, corev1.ServiceTypeClusterIP, corev1.ServiceTypeNodePort, corev1.ServiceTypeLoadBalancer)
	if service.Spec.Type == corev1.ServiceTypeLoadBalancer {
		service.Spec.AllocateLoadBalancerNodePorts = new(w.chance(2))
	}
	for i := range 1 + w.random.Int32N(3) {
		service.Spec.Ports = append(service.Spec.Ports, corev1.ServicePort{Name: fmt.Sprint("p", i), Port: 80 + i})
	}
	return service
}

func (w twins) randomPod(name string) *corev1.Pod {
	pod := idlePod(name, "1")
	spec, bestEffort := &pod.Spec, w.chance(5)
	containers := func(prefix string, n int) (all []corev1.Container) {
		for i := range n {
			all = append(all, corev1.Container{Name: fmt.Sprint(prefix, i), Image: "busybox", Resources: w.randomResources(bestEffort)})
		}
		return all
	}
	spec.Containers, spec.InitContainers = containers("main", 1+w.random.IntN(2)), containers("init", w.random.IntN(3))
	for i := range spec.InitContainers {
		spec.InitContainers[i].RestartPolicy = pick(w.random, nil, new(corev1.ContainerRestartPolicyAlways))
	}
	if !bestEffort && w.chance(6) {
		spec.Resources = &corev1.ResourceRequirements{Requests: quotas.Parse("cpu=2,memory=512Mi"), Limits: pick(w.random, nil, quotas.Parse("cpu=4,memory=1Gi"))}
	}
	spec.ActiveDeadlineSeconds = pick(w.random, nil, new(int64(3600)))
	spec.PriorityClassName = pick(w.random, "", "gold", "silver")
	spec.RuntimeClassName = pick(w.random, nil, nil, new("boxed"))
	if w.chance(2) {
		term := corev1.PodAffinityTerm{TopologyKey: "zone", LabelSelector: new(metav1.LabelSelector), Namespaces: pick(w.random, nil, []string{"other"}, []string{"other"})}
		spec.Affinity = pick(w.random,
			&corev1.Affinity{PodAffinity: &corev1.PodAffinity{RequiredDuringSchedulingIgnoredDuringExecution: []corev1.PodAffinityTerm{term}}},
			&corev1.Affinity{PodAntiAffinity: &corev1.PodAntiAffinity{
				PreferredDuringSchedulingIgnoredDuringExecution: []corev1.WeightedPodAffinityTerm{{Weight: 1, PodAffinityTerm: term}},
			}})
	}
	return pod
}

func (w twins) randomResources(bestEffort bool) (resources corev1.ResourceRequirements) {
	if bestEffort {
		resources.Limits = pick(w.random, nil, quotas.Parse("example.com/gpu=1"), quotas.Parse("ephemeral-storage=64Mi"))
		return resources
	}
	resources.Requests = quotas.Parse(pick(w.random, "cpu=100m,memory=32Mi", "cpu=250m,memory=64Mi,ephemeral-storage=64Mi", "cpu=500m,memory=128Mi"))
	if !w.chance(10) {
		resources.Limits = quotas.Parse("cpu=750m,memory=128Mi" + pick(w.random, "", ",example.com/gpu=1", ",hugepages-2Mi=4Mi", ",ephemeral-storage=128Mi"))
	}
	return resources
}
