package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/lab"
	workloadrules "sluice.dev/sluice/internal/workload"
)

// trap kills the manager at one of its requests to a member, before that is made or before it is answered.
type trap struct {
	site, method string
	made         bool
	spring       func()
}

// trapped adds a member whose requests pass the trap, if one is set.
func (f *fleet) trapped(name, cpu string, set *atomic.Pointer[trap]) *site {
	s := f.newSite(name, cpu)
	target, err := url.Parse(s.Config.Host)
	require.NoError(f.t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.Transport, err = rest.TransportFor(s.Config)
	require.NoError(f.t, err)
	// It would report each connection that a kill breaks.
	proxy.ErrorLog = log.New(io.Discard, "", 0)
	front := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		t := set.Load()
		if t == nil || t.site != name || t.method != r.Method {
			proxy.ServeHTTP(w, r)
			return
		}
		if t.made {
			proxy.ServeHTTP(httptest.NewRecorder(), r)
		}
		t.spring()
	}))
	f.t.Cleanup(front.Close)
	authority := pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: front.Certificate().Raw})
	kubeconfig, err := lab.Kubeconfig(&rest.Config{Host: front.URL, TLSClientConfig: rest.TLSClientConfig{CAData: authority}})
	require.NoError(f.t, err)
	f.writeKubeconfig(name, kubeconfig)
	return s
}

// Each of the manager's own writes lies between two of these requests. The dispatcher's TestInvariants
// stops between any two of those.
func TestManagerIsKilledAtEachStepOfADelivery(t *testing.T) {
	t.Parallel()
	f, set := newFleet(t, ""), new(atomic.Pointer[trap])
	winner, loser := f.trapped("winner", "1", set), f.trapped("loser", "0", set)
	f.open()
	// The fronts do not close before the manager's watches have.
	t.Cleanup(func() { f.Kill() })
	steps := []struct{ name, site, method string }{
		{"copy", "winner", http.MethodPost}, {"other-copy", "loser", http.MethodPost},
		{"remove-other", "loser", http.MethodDelete}, {"start", "winner", http.MethodPut},
		{"see-end", "winner", http.MethodGet}, {"remove", "winner", http.MethodDelete},
	}
	for _, step := range steps {
		for _, made := range []bool{false, true} {
			name, manager, sprung := fmt.Sprintf("%s-%t", step.name, made), f.Process, make(chan struct{})
			// Until the step, all goes on as usual.
			arm := func(phase ...string) func(meanwhile ...func()) {
				if !slices.Contains(phase, step.name) {
					return func(...func()) {}
				}
				set.Store(&trap{step.site, step.method, made, sync.OnceFunc(func() { manager.Kill(); close(sprung) })})
				return func(meanwhile ...func()) {
					select {
					case <-sprung:
					case <-time.After(patience):
						require.Fail(t, "the step was not taken", name)
					}
					set.Store(nil)
					for _, do := range meanwhile {
						do()
					}
					f.restart()
				}
			}
			// The winner has room only once the loser has its copy, so that each step is taken.
			block := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: "block"}, Spec: cpuSpec("1")}
			_, err := winner.workloadClient().Create(t.Context(), block, metav1.CreateOptions{})
			require.NoError(t, err)
			recoverFrom := arm("copy", "other-copy")
			// The kill may come before the answer.
			_, _ = f.workloadClient().Create(t.Context(), &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: cpuSpec("1")}, metav1.CreateOptions{})
			recoverFrom()
			loser.awaitOnly(name)

			recoverFrom = arm("remove-other", "start")
			require.NoError(t, winner.workloadClient().Delete(t.Context(), block.Name, metav1.DeleteOptions{}))
			// A manager that chose anew after its restart would now have a second member to start the work on.
			recoverFrom(func() {
				loser.setQuota("1")
				require.Eventually(t, func() bool {
					w, err := loser.workloadClient().Get(t.Context(), name, metav1.GetOptions{})
					return apierrors.IsNotFound(err) || err == nil && w.Status.Admission != nil
				}, patience, poll)
			})
			winner.awaitWorkload(name, isStarted)
			loser.awaitOnly()
			loser.setQuota("0")

			recoverFrom = arm("see-end", "remove")
			winner.end(name, "Succeeded")
			recoverFrom()
			require.Zero(t, workloadrules.Evictions(f.awaitWorkload(name, hasEnded("Succeeded"))), name)
			winner.awaitOnly()
			f.awaitStarts(name, 1)
		}
	}
	f.awaitNothingLeft()
}

func (s *site) setQuota(cpu string) {
	patch := `[{"op": "replace", "path": "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota", "value": "` + cpu + `"}]`
	_, err := kueueclient.NewForConfigOrDie(s.Config).ClusterQueues().Patch(s.t.Context(), "q", types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(s.t, err)
}

// cpuSpec is of one pod in the queue q.
func cpuSpec(cpu string) kueue.WorkloadSpec {
	container := corev1.Container{Name: "main", Resources: corev1.ResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse(cpu)}}}
	return kueue.WorkloadSpec{QueueName: "q", PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{Containers: []corev1.Container{container}}}}}}
}
