package attached

import (
	"fmt"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/e2e/internal/kubelet"
	"sluice.dev/sluice/e2e/internal/quotas"
	"sluice.dev/sluice/internal/host"
)

func claimOf(name, size string) *corev1.PersistentVolumeClaim {
	return &corev1.PersistentVolumeClaim{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: quotas.Parse("storage=" + size)},
	}}
}

func (c *cluster) tryClaim(claim *corev1.PersistentVolumeClaim) error {
	_, err := c.kube.CoreV1().PersistentVolumeClaims(c.namespace).Create(c.t.Context(), claim, metav1.CreateOptions{})
	return err
}

func aRepeatedCreateCostsNothing(c *cluster) {
	c = c.team("repeat", 1, "requests.storage=800Mi")[0]
	require.NoError(c.t, c.tryClaim(claimOf("data", "200Mi")))
	for range 10 {
		err := c.tryClaim(claimOf("data", "200Mi"))
		require.True(c.t, apierrors.IsAlreadyExists(err), err)
	}
	c.requireRefusal(c.tryClaim(claimOf("rest", "601Mi")), "used: requests.storage=200Mi")
	require.NoError(c.t, c.tryClaim(claimOf("rest", "600Mi")))
}

func theTotalIsAlwaysTheSum(c *cluster) {
	ctx, team := c.t.Context(), c.team("sum", 3, "secrets=50")
	versions, err := c.quotas().Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=sum", TimeoutSeconds: new(int64(patience.Seconds()))})
	require.NoError(c.t, err)
	defer versions.Stop()
	checkUntil := func(used string) {
		for event := range versions.ResultChan() {
			status := event.Object.(*quotav1.ClusterResourceQuota).Status
			require.NoError(c.t, quotas.CheckSum(status))
			if quotas.Format(status.Total.Used) == used {
				return
			}
		}
		require.Fail(c.t, "the total never came to "+used)
	}
	var writes errgroup.Group
	for i := range 50 {
		writes.Go(func() error {
			secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{GenerateName: "s"}}
			_, err := c.kube.CoreV1().Secrets(team[i%3].namespace).Create(ctx, secret, metav1.CreateOptions{})
			return err
		})
	}
	require.NoError(c.t, writes.Wait())
	checkUntil("secrets=50")
	for _, member := range team {
		writes.Go(func() error {
			return c.kube.CoreV1().Secrets(member.namespace).DeleteCollection(ctx, metav1.DeleteOptions{}, metav1.ListOptions{})
		})
	}
	require.NoError(c.t, writes.Wait())
	checkUntil("secrets=0")
}

func namespacesTakeTheirUsageAlong(c *cluster) {
	team := c.team("leave", 2, "pods=10")
	for i := range 10 {
		team[i/6].createPods(idlePod(fmt.Sprint("p", i), "10m"))
	}
	awaitOnlyTheSecond := func() {
		c.awaitQuota("leave", func(t *assert.CollectT, status quotav1.ClusterResourceQuotaStatus) {
			require.Len(t, status.Namespaces, 1)
			assert.Equal(t, "leave-1 pods=4", status.Namespaces[0].Namespace+" "+quotas.Format(status.Total.Used))
		})
	}
	c.awaitUsed("leave", "pods=10")
	team[0].patchNamespace(`{"metadata":{"labels":{"team":null}}}`)
	awaitOnlyTheSecond()
	team[0].patchNamespace(`{"metadata":{"labels":{"team":"leave"}}}`)
	c.awaitUsed("leave", "pods=10")
	require.NoError(c.t, c.kube.CoreV1().Namespaces().Delete(c.t.Context(), "leave-0", metav1.DeleteOptions{}))
	awaitOnlyTheSecond()
}

func anUnreadableKindStopsNoOther(c *cluster) {
	const account = "system:serviceaccount:" + host.DefaultNamespace + ":" + host.Name
	c.Kubectl("delete", "clusterrolebinding", host.CountingRole)
	c.eventually(func(t *assert.CollectT) {
		_, err := c.as(account).kube.AppsV1().StatefulSets("").List(c.t.Context(), metav1.ListOptions{})
		assert.True(t, apierrors.IsForbidden(err), err)
	})
	c = c.team("stall", 1, "pods=5,count/statefulsets.apps=5")[0]
	for round := range 7 {
		name := fmt.Sprint("p", round)
		c.createPods(idlePod(name, "10m"))
		c.deletePods(name)
	}
	c.awaitUsed("stall", "pods=0")
	c.eventually(func(t *assert.CollectT) {
		events, err := c.kube.CoreV1().Events("").List(c.t.Context(), metav1.ListOptions{FieldSelector: "involvedObject.name=stall,type=Warning"})
		require.NoError(t, err)
		assert.Contains(t, events.String(), "statefulsets.apps")
	})
	c.Kubectl("create", "clusterrolebinding", host.CountingRole, "--clusterrole", host.CountingRole, "--user", account)
	c.awaitUsed("stall", "count/statefulsets.apps=0,pods=0")
}

func aStuckPodStopsCosting(c *cluster) {
	c = c.team("stuck", 1, "requests.cpu=2")[0]
	pod := idlePod("stuck", "2")
	pod.Annotations, pod.Spec.NodeName, pod.Spec.TerminationGracePeriodSeconds = map[string]string{kubelet.StayTerminating: ""}, "node", new(int64(1))
	c.createPods(pod)
	c.awaitRunning("", 1)
	c.awaitUsed("stuck", "requests.cpu=2")
	c.deletePods("stuck")
	c.awaitUsed("stuck", "requests.cpu=0")
	require.Equal(c.t, corev1.PodRunning, c.getPod("stuck").Status.Phase)
	c.createPods(idlePod("next", "2"))
}
