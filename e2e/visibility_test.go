package e2e

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	visibility "sigs.k8s.io/kueue/apis/visibility/v1beta2"
	"sigs.k8s.io/kueue/client-go/clientset/versioned"
)

const visibilityRoot = "/apis/visibility.kueue.x-k8s.io/"

// awaitLine waits until a queue's pending Workloads read as NAME:POSITION/LOCAL-POSITION.
func (s *server) awaitLine(path, want string) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(c *assert.CollectT) {
		stdout, stderr, err := s.Try("", "get", "--raw", visibilityRoot+path)
		require.NoError(c, err, stderr)
		var summary visibility.PendingWorkloadsSummary
		require.NoError(c, json.Unmarshal([]byte(stdout), &summary))
		version, _, _ := strings.Cut(path, "/")
		assert.Equal(c, "visibility.kueue.x-k8s.io/"+version, summary.APIVersion)
		var got []string
		for _, item := range summary.Items {
			got = append(got, fmt.Sprintf("%s:%d/%d", item.Name, item.PositionInClusterQueue, item.PositionInLocalQueue))
		}
		assert.Equal(c, want, strings.Join(got, " "))
	}, patience, poll, path)
}

func TestVisibilityShowsTheOrderOfAdmission(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("1")), manifest("LocalQueue", "name: side", "clusterQueue: q"), workload("running", "1"))
	s.awaitAdmitted("running")
	submit := func(name, spec string) string {
		return manifest("Workload", "name: "+name, spec+", podSets: ["+podSet("", "1")+"]")
	}
	s.Apply(submit("z", "queueName: q"), submit("x", "queueName: side"), submit("w", "queueName: q"), submit("urgent", "queueName: side, priority: 9"))

	for _, version := range []string{"v1beta2", "v1beta1"} {
		s.awaitLine(version+"/clusterqueues/q/pendingworkloads", "urgent:0/0 z:1/0 x:2/1 w:3/1")
		s.awaitLine(version+"/clusterqueues/q/pendingworkloads?offset=1&limit=2", "z:1/0 x:2/1")
		s.awaitLine(version+"/clusterqueues/q/pendingworkloads?offset=3&limit=0", "w:3/1")
		s.awaitLine(version+"/clusterqueues/q/pendingworkloads?offset=9223372036854775807", "")
		s.awaitLine(version+"/namespaces/default/localqueues/q/pendingworkloads", "z:1/0 w:3/1")
		s.awaitLine(version+"/namespaces/default/localqueues/side/pendingworkloads?offset=1", "x:2/1")
	}

	kueue := versioned.NewForConfigOrDie(s.Config)
	summary, err := kueue.VisibilityV1beta2().ClusterQueues().GetPendingWorkloadsSummary(t.Context(), "q", metav1.GetOptions{})
	require.NoError(t, err)
	require.Len(t, summary.Items, 4)
	require.NotZero(t, summary.Items[0].CreationTimestamp)
	require.Equal(t, visibility.PendingWorkload{
		ObjectMeta: metav1.ObjectMeta{Name: "urgent", Namespace: "default", CreationTimestamp: summary.Items[0].CreationTimestamp},
		Priority:   9, LocalQueueName: "side",
	}, summary.Items[0])
	old, err := kueue.VisibilityV1beta1().LocalQueues("default").GetPendingWorkloadsSummary(t.Context(), "side", metav1.GetOptions{})
	require.NoError(t, err)
	require.Len(t, old.Items, 2)

	s.finish("running")
	s.awaitAdmitted("urgent")
	s.crash()
	s.awaitLine("v1beta2/clusterqueues/q/pendingworkloads", "z:0/0 x:1/0 w:2/1")
}

func TestVisibilityRefusesBadRequests(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(queues(cpuQuota("1")))
	const queue = "v1beta2/clusterqueues/q/pendingworkloads"
	for path, want := range map[string]string{
		queue + "?limit=many":                                   `(BadRequest): limit must be a 64-bit integer of 0 or more, not "many"`,
		queue + "?offset=-1":                                    `(BadRequest): offset must be a 64-bit integer of 0 or more, not "-1"`,
		"v1beta1/clusterqueues/none/pendingworkloads":           `(NotFound): clusterqueue.visibility.kueue.x-k8s.io "none" not found`,
		"v1beta2/namespaces/far/localqueues/q/pendingworkloads": `(NotFound): localqueue.visibility.kueue.x-k8s.io "q" not found`,
	} {
		require.Contains(t, s.Refused("", "get", "--raw", visibilityRoot+path), want)
	}
	require.Contains(t, s.Warned("", "get", "--raw", visibilityRoot+queue+"?limit=100001"), "limit was lowered to 100000")

	err := versioned.NewForConfigOrDie(s.Config).VisibilityV1beta2().RESTClient().Get().AbsPath(visibilityRoot+queue).
		SetHeader("Accept", runtime.ContentTypeProtobuf).Do(t.Context()).Error()
	require.True(t, apierrors.IsNotAcceptable(err), "protobuf: %v", err)
}

func TestVisibilityTakesNoNameFromTheQueues(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(queues(cpuQuota("1")))
	for _, name := range []string{"clusterqueues", "clusterqueue", "ClusterQueue", "localqueues", "localqueue"} {
		require.Equal(t, "kueue.x-k8s.io/v1beta2", s.Field(name+"/q", "{.apiVersion}"), name)
	}
	require.Regexp(t, `GROUP: +kueue.x-k8s.io`, s.Kubectl("explain", "localqueues"))
	require.NotContains(t, s.Kubectl("api-resources"), "visibility")
	require.Contains(t, s.Kubectl("get", "--raw", visibilityRoot+"v1beta2"), `"name":"clusterqueues/pendingworkloads"`)
}

func TestVisibilityCanBeTurnedOff(t *testing.T) {
	t.Parallel()
	s := serve(t, "--feature-gates=VisibilityOnDemand=false")
	s.Apply(queues(cpuQuota("1")))
	require.NotContains(t, s.Kubectl("api-versions"), "visibility")
	require.NotContains(t, s.Kubectl("get", "--raw", "/openapi/v3"), "visibility")
	require.Contains(t, s.Refused("", "get", "--raw", visibilityRoot+"v1beta2/clusterqueues/q/pendingworkloads"), "NotFound")
}
