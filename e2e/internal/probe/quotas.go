package probe

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/e2e/internal/quotas"
)

const (
	// fewNamespaces is the size that the full one is compared with.
	fewNamespaces = 10
	lagSamples    = 20
	// contentionRounds take turns, so that no side has the emptier cluster.
	contentionRounds = 3

	tenant     = "tenant"
	roomForAll = "pods=1000000,requests.cpu=1000000"
)

// QuotaLoad is the size of LoadQuotas.
type QuotaLoad struct {
	// Namespaces and Pods are under the one quota.
	Namespaces, Pods int
	// Count is the creates in each timed phase, which come from that many Clients.
	Count, Clients int
}

// QuotaFigures is the outcome of LoadQuotas.
type QuotaFigures struct {
	Few, Many DecisionCost
	// MedianLag and LongestLag are from the answer to a create or a delete until a watch shows the new total.
	MedianLag, LongestLag time.Duration
	// Unlimited, Sluice and Host are creates in one namespace: under no quota, a ClusterResourceQuota and a ResourceQuota.
	Unlimited, Sluice, Host Contention
	PeakMiB                 float64
}

// DecisionCost is all the CPU time of Sluice's process, for each create.
type DecisionCost struct {
	Namespaces int
	// Refused is the review alone. Allowed also has the stored charge, the watch event and a share of the status writes.
	Refused, Allowed time.Duration
}

// Contention counts only the creates that succeed. One that gets a 409 is repeated.
type Contention struct {
	PerSecond float64
	Conflicts int64
}

type quotaLoad struct {
	QuotaLoad
	kube             kubernetes.Interface
	quotas           *quotas.Client
	sluice           []int
	namespaces, pods int
}

// LoadQuotas measures tenant quotas on a cluster that it has not used before, with kube-controller-manager and
// without a scheduler. It fails if a verdict is wrong.
func LoadQuotas(ctx context.Context, config *rest.Config, size QuotaLoad, sluicePID int) (figures QuotaFigures, err error) {
	l := &quotaLoad{QuotaLoad: size, sluice: []int{sluicePID}}
	if l.kube, err = kubernetes.NewForConfig(config); err != nil {
		return figures, err
	}
	if l.quotas, err = quotas.NewClient(config); err != nil {
		return figures, err
	}
	for _, step := range []func() error{
		func() error { return quotas.AwaitServed(ctx, l.quotas) },
		func() error { return l.enforce(ctx, tenant) },
		func() error { return l.grow(ctx, fewNamespaces, 0) },
		func() error { return l.decisions(ctx, &figures.Few) },
		func() error { return l.grow(ctx, l.Namespaces, l.Pods-l.Count) },
		func() error { return l.decisions(ctx, &figures.Many) },
		func() error { return l.lag(ctx, &figures) },
		func() error { return l.contention(ctx, &figures) },
	} {
		if err := step(); err != nil {
			return figures, err
		}
	}
	end, err := measure(l.sluice)
	figures.PeakMiB = end.peakMiB
	return figures, err
}

func (l *quotaLoad) enforce(ctx context.Context, team string) error {
	_, err := l.quotas.Create(ctx, quotas.OfTeam(team, quotas.Parse(roomForAll)), metav1.CreateOptions{})
	if err != nil {
		return err
	}
	return l.await(ctx, team, func(status quotav1.ClusterResourceQuotaStatus) bool { return status.Total.Hard != nil })
}

func (l *quotaLoad) watch(ctx context.Context, team string) (watch.Interface, error) {
	return l.quotas.Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + team, TimeoutSeconds: new(int64(300))})
}

func (l *quotaLoad) await(ctx context.Context, team string, holds func(quotav1.ClusterResourceQuotaStatus) bool) error {
	versions, err := l.watch(ctx, team)
	if err != nil {
		return err
	}
	defer versions.Stop()
	return awaitStatus(versions, holds)
}

func awaitStatus(versions watch.Interface, holds func(quotav1.ClusterResourceQuotaStatus) bool) error {
	for event := range versions.ResultChan() {
		if quota, ok := event.Object.(*quotav1.ClusterResourceQuota); ok && holds(quota.Status) {
			return quotas.CheckSum(quota.Status)
		}
	}
	return errors.New("the quota's status did not become true")
}

func (l *quotaLoad) isTrue(status quotav1.ClusterResourceQuotaStatus) bool {
	return len(status.Namespaces) == l.namespaces && status.Total.Used.Pods().Value() == int64(l.pods)
}

func (l *quotaLoad) createNamespace(ctx context.Context, name, team string) error {
	meta := metav1.ObjectMeta{Name: name, Labels: map[string]string{quotas.TeamLabel: team}}
	_, err := l.kube.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
	return err
}

func (l *quotaLoad) createPod(ctx context.Context, namespace, name, cpu string) error {
	_, err := l.kube.CoreV1().Pods(namespace).Create(ctx, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PodSpec{
		Containers: []corev1.Container{{Name: "main", Image: "busybox", Resources: corev1.ResourceRequirements{Requests: quotas.Parse("cpu=" + cpu)}}},
	}}, metav1.CreateOptions{})
	return err
}

func (l *quotaLoad) namespaceFor(pod int) string { return fmt.Sprint(tenant, pod%l.namespaces) }

// grow brings the tenant to at least that size, and waits for its status.
func (l *quotaLoad) grow(ctx context.Context, namespaces, pods int) error {
	err := parallel(ctx, namespaces-l.namespaces, l.Clients, func(ctx context.Context, i int) error {
		return l.createNamespace(ctx, fmt.Sprint(tenant, l.namespaces+i), tenant)
	})
	if err != nil {
		return err
	}
	l.namespaces, pods = namespaces, max(pods, l.pods)
	err = parallel(ctx, pods-l.pods, l.Clients, func(ctx context.Context, i int) error {
		return l.createPod(ctx, l.namespaceFor(l.pods+i), fmt.Sprint("p", l.pods+i), "100m")
	})
	if l.pods = pods; err != nil {
		return err
	}
	return l.await(ctx, tenant, l.isTrue)
}

func (l *quotaLoad) decisions(ctx context.Context, cost *DecisionCost) (err error) {
	cost.Namespaces = l.namespaces
	cost.Refused, err = l.cpuForEach(func() error {
		return parallel(ctx, l.Count, l.Clients, func(ctx context.Context, i int) error {
			if err := l.createPod(ctx, l.namespaceFor(i), fmt.Sprint("huge", i), "1000001"); !apierrors.IsForbidden(err) {
				return errors.Join(errors.New("a Pod above the limit got no 403"), err)
			}
			return nil
		})
	})
	if err == nil {
		cost.Allowed, err = l.cpuForEach(func() error { return l.grow(ctx, l.namespaces, l.pods+l.Count) })
	}
	return err
}

func (l *quotaLoad) cpuForEach(phase func() error) (time.Duration, error) {
	time.Sleep(2 * time.Second) // So that the last phase's writes do not count against this one.
	before, beforeErr := measure(l.sluice)
	err := phase()
	after, afterErr := measure(l.sluice)
	return (after.cpu - before.cpu) / time.Duration(l.Count), errors.Join(beforeErr, err, afterErr)
}

// lag makes each change right after a status write, which is when the next is furthest away.
func (l *quotaLoad) lag(ctx context.Context, figures *QuotaFigures) error {
	versions, err := l.watch(ctx, tenant)
	if err != nil {
		return err
	}
	defer versions.Stop()
	if err := awaitStatus(versions, l.isTrue); err != nil {
		return err
	}
	samples := make([]time.Duration, lagSamples)
	for i := range samples {
		if namespace := l.namespaceFor(i / 2); i%2 == 0 {
			l.pods, err = l.pods+1, l.createPod(ctx, namespace, "lag", "100m")
		} else {
			l.pods, err = l.pods-1, l.kube.CoreV1().Pods(namespace).Delete(ctx, "lag", metav1.DeleteOptions{})
		}
		start := time.Now()
		if err == nil {
			err = awaitStatus(versions, l.isTrue)
		}
		if samples[i] = time.Since(start); err != nil {
			return err
		}
	}
	slices.Sort(samples)
	figures.MedianLag, figures.LongestLag = samples[lagSamples/2], samples[lagSamples-1]
	return nil
}

// contention has all clients write to one namespace, since a ResourceQuota has no more. Sluice's is the big tenant's.
func (l *quotaLoad) contention(ctx context.Context, figures *QuotaFigures) error {
	const unlimited, ofHost = "unlimited", "host"
	if err := errors.Join(l.createNamespace(ctx, unlimited, unlimited), l.createNamespace(ctx, ofHost, ofHost), l.enforceOnHost(ctx, ofHost)); err != nil {
		return err
	}
	sides := []struct {
		namespace string
		figures   *Contention
		elapsed   time.Duration
	}{{namespace: unlimited, figures: &figures.Unlimited}, {namespace: l.namespaceFor(0), figures: &figures.Sluice}, {namespace: ofHost, figures: &figures.Host}}
	each := l.Count / contentionRounds
	for round := range contentionRounds {
		for s := range sides {
			side := &sides[(s+round)%len(sides)]
			time.Sleep(time.Second) // So that the last side's writes do not count against this one.
			start := time.Now()
			err := parallel(ctx, each, l.Clients, func(ctx context.Context, i int) error {
				for {
					if err := l.createPod(ctx, side.namespace, fmt.Sprint("rush", round*each+i), "100m"); !apierrors.IsConflict(err) {
						return err
					}
					atomic.AddInt64(&side.figures.Conflicts, 1)
				}
			})
			if err != nil {
				return err
			}
			side.elapsed += time.Since(start)
			side.figures.PerSecond = float64((round+1)*each) / side.elapsed.Seconds()
		}
	}
	return nil
}

func (l *quotaLoad) enforceOnHost(ctx context.Context, namespace string) error {
	client := l.kube.CoreV1().ResourceQuotas(namespace)
	quota := &corev1.ResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: namespace}, Spec: corev1.ResourceQuotaSpec{Hard: quotas.Parse(roomForAll)}}
	if _, err := client.Create(ctx, quota, metav1.CreateOptions{}); err != nil {
		return err
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		quota, err := client.Get(ctx, namespace, metav1.GetOptions{})
		return err == nil && quota.Status.Used != nil, err
	})
}
