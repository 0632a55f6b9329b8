package robustness

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/e2e/internal/traffic"
)

// objectsAt returns every stored object as it was at a revision, by resource, and without its resource version.
func (s *server) objectsAt(revision string) map[string][]json.RawMessage {
	config := *s.Config
	config.QPS = -1
	lists, err := discovery.NewDiscoveryClientForConfigOrDie(&config).ServerPreferredResources()
	require.NoError(s.t, err)
	resources, err := discovery.GroupVersionResources(discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"create", "list", "watch"}}, lists))
	require.NoError(s.t, err)
	all, client := map[string][]json.RawMessage{}, dynamic.NewForConfigOrDie(&config)
	for resource := range resources {
		list, err := client.Resource(resource).List(s.t.Context(), metav1.ListOptions{ResourceVersion: revision, ResourceVersionMatch: metav1.ResourceVersionMatchExact})
		require.NoError(s.t, err, resource)
		objects := []json.RawMessage{}
		for _, item := range list.Items {
			item.SetResourceVersion("")
			object, err := json.Marshal(item.Object)
			require.NoError(s.t, err)
			objects = append(objects, object)
		}
		all[resource.GroupResource().String()] = objects
	}
	return all
}

// revisionIn returns the last that a command has printed.
func revisionIn(t *testing.T, output string) string {
	found := regexp.MustCompile(`revision (\d+)`).FindAllStringSubmatch(output, -1)
	require.NotEmpty(t, found, output)
	return found[len(found)-1][1]
}

func TestBackupUnderLoadRestoresItsRevision(t *testing.T) {
	t.Parallel()
	ports, err := lab.FreePorts(t.Context(), 1)
	require.NoError(t, err)
	s := newServer(t, "--secure-port", fmt.Sprint(ports[0]))
	s.start()
	require.NoError(t, traffic.Prepare(t.Context(), s.Client))
	client := dynamic.NewForConfigOrDie(s.Config)
	informers := dynamicinformer.NewDynamicSharedInformerFactory(client, 0)
	watched := []schema.GroupVersionResource{kueue.GroupVersion.WithResource("workloads"), kueue.GroupVersion.WithResource("workloadpriorityclasses")}
	for _, resource := range watched {
		informers.ForResource(resource)
	}
	informers.Start(t.Context().Done())
	informers.WaitForCacheSync(t.Context().Done())

	round, err := traffic.Start(t.Context(), traffic.Servers{s.Client}, *seed)
	require.NoError(t, err)
	defer round.Stop()
	goOn := func() {
		for range 30 {
			strike{server: s, round: round}.awaitPublication()
		}
	}
	goOn()
	file := filepath.Join(s.dir, "my backup")
	require.NoError(t, os.WriteFile(file, []byte("sluice-backup\nan earlier one, for all to read"), 0o644))
	output := s.run("backup", file)
	require.Contains(t, output, "(100%)")
	info, err := os.Stat(file)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	goOn()
	round.Stop()
	require.NoError(t, s.Submit(t.Context(), "after-the-backup", 1, ""))
	want, seen := s.objectsAt(revisionIn(t, output)), s.metrics("sluice_storage_revision")[0]
	require.NotEmpty(t, want["events"])
	require.Contains(t, s.refused("restore", file, "--data-dir", s.data), "in use by another server")
	s.Kill()
	require.Contains(t, s.refused("backup", file), "connection refused")
	require.Contains(t, s.run("db", "check", file), "is whole", "a backup that fails leaves the last one")

	database := filepath.Join(s.data, "sluice.db")
	require.Contains(t, s.refused("restore", database, "--data-dir", s.data), database+" is not a backup")
	output = s.run("restore", file, "--data-dir", s.data)
	require.Contains(t, output, "its users stay in force")
	require.Contains(t, s.run("db", "defrag", "--data-dir", s.data), "went from")
	revision := revisionIn(t, output)
	require.Equal(t, revision, revisionIn(t, s.run("db", "check", "--data-dir", s.data)))
	restored, err := strconv.ParseFloat(revision, 64)
	require.NoError(t, err)
	require.Greater(t, restored, seen)
	s.start()
	require.Equal(t, want, s.objectsAt(revision))

	for _, resource := range watched {
		require.EventuallyWithT(t, func(t *assert.CollectT) {
			list, err := client.Resource(resource).List(s.t.Context(), metav1.ListOptions{})
			require.NoError(t, err)
			var held []unstructured.Unstructured
			for _, object := range informers.ForResource(resource).Informer().GetStore().List() {
				held = append(held, *object.(*unstructured.Unstructured))
			}
			assert.ElementsMatch(t, list.Items, held)
		}, 2*patience, 250*time.Millisecond, "the informer of %s", resource.Resource)
	}
}

func TestPeriodicBackupBringsBackADamagedDatabase(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--backup-interval=1s", "--backup-keep=2")
	require.Contains(t, s.refused("serve", "--data-dir", s.data, "--backup-keep=2"), "no effect without --backup-interval")
	require.Contains(t, s.refused("serve", "--data-dir", s.data, "--storage-quota=500"), "at least 1Mi")
	s.start()
	require.NoError(t, traffic.Prepare(t.Context(), s.Client))
	var files, ever []string
	// The first may be from before the queues, and is gone when there is a third.
	s.await("three backups", poll, func() bool {
		files, _ = filepath.Glob(filepath.Join(s.data, "backups", "sluice-*.backup"))
		ever = slices.Compact(slices.Sorted(slices.Values(append(ever, files...))))
		return len(ever) >= 3 && len(files) == 2
	})
	require.Positive(t, s.metrics("sluice_storage_last_backup_timestamp_seconds")[0])
	s.Kill()
	files, _ = filepath.Glob(filepath.Join(s.data, "backups", "sluice-*.backup"))

	require.NoError(t, os.Truncate(filepath.Join(s.data, "sluice.db"), 9000))
	require.Regexp(t, "sluice.db is damaged.*sluice restore", s.refused("db", "check", "--data-dir", s.data))
	require.Contains(t, s.run("restore", files[len(files)-1], "--data-dir", s.data), "Anybody who was removed since the backup is back")
	former := s.Config
	s.start()
	former.Host = s.Config.Host
	client, err := traffic.NewClient(former)
	require.NoError(t, err)
	require.NoError(t, client.Submit(t.Context(), "again", 1, ""), "the backup has the authority")
	require.NoError(t, client.AwaitAdmission(t.Context(), "again"))

	// A server that has lost its database makes an authority of its own, which a restore must not keep in silence.
	s.Kill()
	require.NoError(t, os.Remove(filepath.Join(s.data, "sluice.db")))
	files, _ = filepath.Glob(filepath.Join(s.data, "backups", "sluice-*.backup"))
	s.start()
	require.Contains(t, s.Output(), "The database is gone")
	s.Kill()
	require.Contains(t, s.run("restore", files[0], "--data-dir", s.data), "move sluice.db away and restore again")
}
