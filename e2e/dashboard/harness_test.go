package dashboard

import (
	"context"
	"flag"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/client-go/clientset/versioned"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/e2e/internal/quotas"
)

const (
	patience = time.Minute
	poll     = 50 * time.Millisecond
)

var (
	binary   = flag.String("sluice", "", "a built sluice; by default the working tree is built")
	chromium = flag.String("chromium", "", "the browser, as a path or a name on PATH")
)

func TestMain(m *testing.M) {
	if flag.Parse(); *binary == "" {
		*binary = "../../bin/e2e/dashboard/sluice"
		if err := lab.BuildSluice(context.Background(), *binary); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	}
	if *chromium != "" {
		stop, err := startBrowser()
		if err != nil {
			fmt.Fprintf(os.Stderr, "starting %s: %v\n", *chromium, err)
			os.Exit(1)
		}
		defer stop()
	}
	m.Run()
}

// server is a Sluice of one test's own.
type server struct {
	*lab.Sluice
	kueue kueueclient.KueueV1beta2Interface
	t     testing.TB
	dir   string
}

// withQueues has the cohort lab, in which the queues vision and speech have four CPUs each, and a tenant quota.
// Each queue has a namespace of its name, with the LocalQueue main.
const withQueues = "--manifests=testdata/queues.yaml"

func serve(t testing.TB, flags ...string) *server {
	s := &server{t: t, dir: t.TempDir()}
	s.start(flags...)
	return s
}

func (s *server) start(flags ...string) {
	started, err := lab.StartSluice(s.t.Context(), *binary, s.dir, flags...)
	require.NoError(s.t, err)
	s.t.Cleanup(started.Kill)
	s.Sluice, s.kueue = started, versioned.NewForConfigOrDie(started.Config).KueueV1beta2()
}

// restart keeps the data and the port.
func (s *server) restart(flags ...string) {
	s.Kill()
	address, err := url.Parse(s.Config.Host)
	require.NoError(s.t, err)
	s.start(append(flags, "--secure-port", address.Port())...)
}

// dashboard is an administrator's, unless the flags name another kubeconfig.
func (s *server) dashboard(flags ...string) *lab.Dashboard {
	d, err := lab.StartDashboard(s.t.Context(), *binary, s.dir, append([]string{"--kubeconfig", s.Kubeconfig}, flags...)...)
	require.NoError(s.t, err)
	s.t.Cleanup(d.Kill)
	return d
}

// newWorkload takes NAMESPACE/NAME, and requests such as "cpu=1,memory=1Gi".
func newWorkload(key, requests string) *kueue.Workload {
	namespace, name, _ := strings.Cut(key, "/")
	pod := corev1.PodSpec{Containers: []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: quotas.Parse(requests)}}}}
	return &kueue.Workload{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       kueue.WorkloadSpec{QueueName: "main", PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: corev1.PodTemplateSpec{Spec: pod}}}},
	}
}

func (s *server) create(ctx context.Context, w *kueue.Workload) error {
	_, err := s.kueue.Workloads(w.Namespace).Create(ctx, w, metav1.CreateOptions{})
	return err
}

func (s *server) submit(key, requests string, edits ...func(*kueue.Workload)) {
	w := newWorkload(key, requests)
	for _, edit := range edits {
		edit(w)
	}
	require.NoError(s.t, s.create(s.t.Context(), w))
}

func lasting(limit time.Duration) func(*kueue.Workload) {
	return func(w *kueue.Workload) { w.Spec.MaximumExecutionTimeSeconds = new(int32(limit.Seconds())) }
}

func (s *server) finish(key, message string) {
	namespace, name, _ := strings.Cut(key, "/")
	require.NoError(s.t, retry.RetryOnConflict(retry.DefaultRetry, func() error {
		w, err := s.kueue.Workloads(namespace).Get(s.t.Context(), name, metav1.GetOptions{})
		if err != nil {
			return err
		}
		meta.SetStatusCondition(&w.Status.Conditions, metav1.Condition{Type: kueue.WorkloadFinished, Status: metav1.ConditionTrue, Reason: "Succeeded", Message: message})
		_, err = s.kueue.Workloads(namespace).UpdateStatus(s.t.Context(), w, metav1.UpdateOptions{})
		return err
	}))
}

func (s *server) delete(key string) {
	namespace, name, _ := strings.Cut(key, "/")
	require.NoError(s.t, s.kueue.Workloads(namespace).Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}
