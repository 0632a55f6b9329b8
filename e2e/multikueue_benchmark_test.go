package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/dynamic"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/e2e/internal/lab"
)

// BenchmarkDispatchBesideASilentMember times a burst of Workloads until each has its cluster. It compares nine members
// with the same nine and a tenth that has just fallen silent, which is the worst case: the manager still sends to it.
func BenchmarkDispatchBesideASilentMember(b *testing.B) {
	const members, burst = 10, 50
	ctx, kubeconfigs := b.Context(), b.TempDir()
	start := func(documents string, flags ...string) *lab.Sluice {
		dir := b.TempDir()
		require.NoError(b, os.WriteFile(filepath.Join(dir, "objects.yaml"), []byte(documents), 0o600))
		s, err := lab.StartSluice(ctx, sluiceBinary, dir, append(flags, "--manifests", filepath.Join(dir, "objects.yaml"))...)
		require.NoError(b, err)
		b.Cleanup(s.Kill)
		return s
	}
	var names, documents []string
	var last *lab.Relay
	for i := range members {
		name, member := fmt.Sprint("m", i), start(flavor("f")+"---\n"+queues(cpuQuota("1000")))
		relay, err := lab.StartRelay(ctx)
		require.NoError(b, err)
		kubeconfig, err := relay.Front(member.Kubeconfig)
		require.NoError(b, err)
		require.NoError(b, os.WriteFile(filepath.Join(kubeconfigs, name), kubeconfig, 0o600))
		names, documents, last = append(names, name), append(documents, pushedCluster(name, name)), relay
	}
	manager := start(strings.Join(append(documents, sendingQueue(names...)), "---\n"), "--member-kubeconfig-dir", kubeconfigs)
	api := kueueclient.NewForConfigOrDie(manager.Config)
	workloads := api.Workloads(metav1.NamespaceDefault)
	deliveries := dynamic.NewForConfigOrDie(manager.Config).Resource(v1alpha1.GroupVersion().WithResource("deliveries"))

	dispatch := func(clusters []string, link lab.Link) time.Duration {
		config, err := api.MultiKueueConfigs().Get(ctx, "all", metav1.GetOptions{})
		require.NoError(b, err)
		config.Spec.Clusters = clusters
		_, err = api.MultiKueueConfigs().Update(ctx, config, metav1.UpdateOptions{})
		require.NoError(b, err)
		require.EventuallyWithT(b, func(c *assert.CollectT) {
			left, err := deliveries.List(ctx, metav1.ListOptions{Limit: 1})
			require.NoError(c, err)
			require.Empty(c, left.Items)
			check, err := api.AdmissionChecks().Get(ctx, "send", metav1.GetOptions{})
			require.NoError(c, err)
			require.True(c, len(check.Status.Conditions) == 1 && check.Status.Conditions[0].Reason == "Active")
		}, patience, poll)
		if link != lab.Up {
			last.Set(link)
		}
		began, creations := time.Now(), new(errgroup.Group)
		for i := range burst {
			creations.Go(func() error {
				_, err := workloads.Create(ctx, &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("w", i)}, Spec: cpuSpec("1")}, metav1.CreateOptions{})
				return err
			})
		}
		require.NoError(b, creations.Wait())
		for placed := sets.New[string](); len(placed) < burst; {
			// The server ends a watch that falls behind.
			changes, err := workloads.Watch(ctx, metav1.ListOptions{})
			require.NoError(b, err)
			for change := range changes.ResultChan() {
				if w, ok := change.Object.(*kueue.Workload); ok && w.Status.ClusterName != nil && len(placed.Insert(w.Name)) == burst {
					break
				}
			}
			changes.Stop()
		}
		took := time.Since(began)
		if link != lab.Up {
			last.Set(lab.Up)
		}
		require.NoError(b, workloads.DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{}))
		return took
	}
	dispatch(names, lab.Up)
	var nine, silent, ten []time.Duration
	for b.Loop() {
		nine, silent, ten = append(nine, dispatch(names[:members-1], lab.Up)), append(silent, dispatch(names, lab.Silent)), append(ten, dispatch(names, lab.Up))
	}
	median := func(times []time.Duration) float64 {
		return slices.Sorted(slices.Values(times))[len(times)/2].Seconds() * 1000
	}
	b.Log("nine:", nine, "and one silent:", silent, "ten:", ten)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(median(nine), "ms-nine")
	b.ReportMetric(median(silent), "ms-nine-and-silent")
	b.ReportMetric(median(ten), "ms-ten")
	b.ReportMetric(100*(median(silent)/median(nine)-1), "%-slower-than-nine")
}
