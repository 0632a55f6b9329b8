package e2e

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/retry"
	"k8s.io/utils/ptr"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/e2e/internal/lab"
)

// fleet is a manager and its members, each a process. All have a queue q.
type fleet struct {
	*server
	flags       []string
	kubeconfigs string
	sites       []*site
}

// site is a member, and the network between it and the manager.
type site struct {
	*server
	name  string
	relay *lab.Relay
	// agent is nil for a member that is pushed to.
	agent *lab.Process

	lock sync.Mutex
	// started has every copy that was ever told to run, by name.
	started map[string]sets.Set[types.UID]
}

// newFleet takes the insides of the manager's multiKueue block.
func newFleet(t *testing.T, settings string) *fleet {
	f := &fleet{server: &server{t: t, dir: t.TempDir()}, kubeconfigs: t.TempDir()}
	f.flags = []string{"--member-kubeconfig-dir", f.kubeconfigs, f.settingsFlag("multiKueue: {" + settings + "}")}
	f.start(f.flags...)
	return f
}

func (f *fleet) newSite(name, cpu string) *site {
	relay, err := lab.StartRelay(f.t.Context())
	require.NoError(f.t, err)
	s := &site{server: serve(f.t), name: name, relay: relay, started: map[string]sets.Set[types.UID]{}}
	s.Apply(flavor("f"), queues(cpuQuota(cpu)))
	starts, err := s.workloadClient().Watch(f.t.Context(), metav1.ListOptions{LabelSelector: v1alpha1.StartLabel})
	require.NoError(f.t, err)
	go func() {
		for event := range starts.ResultChan() {
			if w, ok := event.Object.(*kueue.Workload); ok {
				s.lock.Lock()
				s.started[w.Name] = s.started[w.Name].Union(sets.New(w.UID))
				s.lock.Unlock()
			}
		}
	}()
	f.sites = append(f.sites, s)
	return s
}

// push adds a member that the manager connects to.
func (f *fleet) push(name, cpu string) *site {
	s := f.newSite(name, cpu)
	kubeconfig, err := s.relay.Front(s.Kubeconfig)
	require.NoError(f.t, err)
	f.writeKubeconfig(name, kubeconfig)
	return s
}

func (f *fleet) writeKubeconfig(name string, text []byte) {
	// The manager reads the file at any time.
	draft := filepath.Join(f.kubeconfigs, "draft")
	require.NoError(f.t, os.WriteFile(draft, text, 0o600))
	require.NoError(f.t, os.Rename(draft, filepath.Join(f.kubeconfigs, name)))
}

// pull adds a member with an agent.
func (f *fleet) pull(name, cpu string) *site {
	s := f.newSite(name, cpu)
	f.startAgent(s)
	return s
}

// startAgent gives it new credentials.
func (f *fleet) startAgent(s *site) {
	kubeconfig, err := s.relay.Front(f.addUser(s.name, "--agent-of", s.name).Kubeconfig)
	require.NoError(f.t, err)
	path := filepath.Join(s.dir, "manager.kubeconfig")
	require.NoError(f.t, os.WriteFile(path, kubeconfig, 0o600))
	agent, err := lab.StartAgent(f.t.Context(), sluiceBinary, s.dir, "--cluster-name", s.name, "--manager-kubeconfig", path, "--kubeconfig", s.Kubeconfig,
		"--cluster-status-update-frequency", "200ms", "--gc-interval", "200ms")
	require.NoError(f.t, err)
	s.agent = agent
	f.t.Cleanup(func() {
		if agent.Kill(); f.t.Failed() {
			f.t.Log(agent.Output())
		}
	})
}

func pushedCluster(name, location string) string {
	return manifest("MultiKueueCluster", "name: "+name, fmt.Sprintf("clusterSource: {kubeConfig: {locationType: Path, location: %q}}", location))
}

// sendingQueue is a queue q that sends its work to these clusters.
func sendingQueue(clusters ...string) string {
	return strings.Join([]string{
		manifest("MultiKueueConfig", "name: all", "clusters: ["+strings.Join(clusters, ", ")+"]"),
		manifest("AdmissionCheck", "name: send", "controllerName: kueue.x-k8s.io/multikueue, parameters: {apiGroup: kueue.x-k8s.io, kind: MultiKueueConfig, name: all}"),
		flavor("f"), queues(cpuQuota("100000") + ", admissionChecksStrategy: {admissionChecks: [{name: send}]}"),
	}, "---\n")
}

// open tells the manager of its members, and waits until it has reached them all.
func (f *fleet) open() {
	var names, documents []string
	for _, s := range f.sites {
		document := pushedCluster(s.name, s.name)
		if s.agent != nil {
			document = ownManifest("MemberCluster", "name: "+s.name, "syncMode: Pull")
		}
		names, documents = append(names, s.name), append(documents, document)
	}
	f.Apply(append(documents, sendingQueue(names...))...)
	f.Await("admissioncheck/send", activeReason, "Active")
}

// restart starts a manager on the data of the last one, which must have been killed.
func (f *fleet) restart() {
	f.start(f.flags...)
	for _, s := range f.sites {
		if s.agent != nil {
			_, err := s.relay.Front(f.Kubeconfig)
			require.NoError(f.t, err)
		}
	}
}

// awaitWorkload costs far less than Await.
func (s *server) awaitWorkload(name string, holds func(*kueue.Workload) bool) (w *kueue.Workload) {
	s.t.Helper()
	workloads := s.workloadClient()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		var err error
		w, err = workloads.Get(s.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.True(c, holds(w), "%v %+v", w.Labels, w.Status)
	}, patience, poll, name)
	return w
}

func isOn(cluster string) func(*kueue.Workload) bool {
	return func(w *kueue.Workload) bool { return ptr.Deref(w.Status.ClusterName, "") == cluster }
}

func isStarted(w *kueue.Workload) bool { return w.Labels[v1alpha1.StartLabel] == "true" }

func checkSays(text string) func(*kueue.Workload) bool {
	return func(w *kueue.Workload) bool {
		return slices.ContainsFunc(w.Status.AdmissionChecks, func(state kueue.AdmissionCheckState) bool { return strings.Contains(state.Message, text) })
	}
}

// awaitOnly waits until a server has exactly these Workloads.
func (s *server) awaitOnly(names ...string) {
	s.t.Helper()
	workloads := s.workloadClient()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		list, err := workloads.List(s.t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		var got []string
		for _, w := range list.Items {
			got = append(got, w.Name)
		}
		assert.ElementsMatch(c, names, got)
	}, patience, poll)
}

// awaitNothingLeft is for when all work has ended.
func (f *fleet) awaitNothingLeft() {
	f.t.Helper()
	for _, s := range f.sites {
		s.awaitOnly()
	}
	f.Await("deliveries", "{.items[*].metadata.name}", "")
}

// end is what runs a copy, once that has been started.
func (s *site) end(name, reason string) {
	s.t.Helper()
	s.awaitWorkload(name, isStarted)
	require.NoError(s.t, retry.RetryOnConflict(retry.DefaultRetry, func() error { return s.tryEnd(s.t.Context(), name, reason) }))
}

func (s *site) tryEnd(ctx context.Context, name, reason string) error {
	workloads := s.workloadClient()
	w, err := workloads.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	w.Status.Conditions = append(w.Status.Conditions, metav1.Condition{
		Type: kueue.WorkloadFinished, Status: metav1.ConditionTrue, Reason: reason, Message: "It ended on " + s.name, LastTransitionTime: metav1.Now(),
	})
	_, err = workloads.UpdateStatus(ctx, w, metav1.UpdateOptions{})
	return err
}

// awaitStarts waits until the members have seen exactly n copies of that name start.
func (f *fleet) awaitStarts(name string, n int) {
	f.t.Helper()
	require.EventuallyWithT(f.t, func(c *assert.CollectT) {
		count := 0
		for _, s := range f.sites {
			s.lock.Lock()
			count += len(s.started[name])
			s.lock.Unlock()
		}
		assert.Equal(c, n, count)
	}, patience, poll, "starts of %s", name)
}
