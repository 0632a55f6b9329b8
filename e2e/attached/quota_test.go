package attached

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/e2e/internal/quotas"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/tenant/coverage"
)

// TestTenantQuotas shares one control plane among its steps, each of which has namespaces of its own.
func TestTenantQuotas(t *testing.T) {
	t.Parallel()
	c := ownCluster(t)
	c.awaitLogged("export KUBECONFIG=")
	run := func(name string, step func(*cluster)) {
		t.Run(name, func(t *testing.T) { step(connect(t, c.testHost, c.kubeconfig)) })
	}
	// The wait for its lapse passes during the other steps, and their restarts.
	run("a failed create is charged", aFailedCreateIsCharged)
	run("concurrent creates are exact (fault 24)", concurrentCreatesAreExact)
	run("the host's quota agrees", theHostsQuotaAgrees)
	run("updates are charged and dry runs are not", updatesAreChargedAndDryRunsAreNot)
	run("Sluice's own kinds are limited", ownKindsAreLimited)
	run("an infeasible resize excuses no other", anInfeasibleResizeExcusesNoOther)
	run("a Job's replacements cannot pass the limit", aJobsReplacementsCannotPassTheLimit)
	run("a restart lets no refused Job in", aRestartLetsNoRefusedJobIn)
	run("strangers stay out", strangersStayOut)
	run("a repeated create costs nothing (fault 21)", aRepeatedCreateCostsNothing)
	run("the total is always the sum (fault 22)", theTotalIsAlwaysTheSum)
	run("namespaces take their usage along (fault 23)", namespacesTakeTheirUsageAlong)
	run("an unreadable kind stops no other (fault 25)", anUnreadableKindStopsNoOther)
	run("a stuck Pod stops costing (fault 26)", aStuckPodStopsCosting)
	run("random histories add up", randomHistoriesAddUp)
	run("only limited writes need Sluice", onlyLimitedWritesNeedSluice)
	run("a crash admits no more", aCrashAdmitsNoMore)
	run("a failed create's charge lapses", itsChargeLapses)
	run("a running Job is adopted above the limit", aRunningJobIsAdoptedAboveTheLimit)
	run("the host's own group is left alone", theHostsGroupIsLeftAlone)
}

func (c *cluster) quotas() *quotas.Client {
	client, err := quotas.NewClient(c.config)
	require.NoError(c.t, err)
	return client
}

func (c *cluster) createNamespace(meta metav1.ObjectMeta) *cluster {
	c.t.Helper()
	_, err := c.kube.CoreV1().Namespaces().Create(c.t.Context(), &corev1.Namespace{ObjectMeta: meta}, metav1.CreateOptions{})
	require.NoError(c.t, err)
	return c.in(meta.Name)
}

// team makes namespaces, and returns them once their quota is enforced.
func (c *cluster) team(name string, namespaces int, hard string) (members []*cluster) {
	c.t.Helper()
	for i := range namespaces {
		members = append(members, c.createNamespace(metav1.ObjectMeta{Name: fmt.Sprint(name, "-", i), Labels: map[string]string{quotas.TeamLabel: name}}))
	}
	c.enforce(quotas.OfTeam(name, quotas.Parse(hard)))
	return members
}

func (c *cluster) enforce(quota *quotav1.ClusterResourceQuota) {
	c.t.Helper()
	_, err := c.quotas().Create(c.t.Context(), quota, metav1.CreateOptions{})
	require.NoError(c.t, err)
	c.awaitQuota(quota.Name, func(t *assert.CollectT, status quotav1.ClusterResourceQuotaStatus) {
		assert.NotEmpty(t, status.Total.Hard)
	})
}

func (c *cluster) awaitQuota(name string, check func(*assert.CollectT, quotav1.ClusterResourceQuotaStatus)) {
	c.t.Helper()
	client := c.quotas()
	c.eventually(func(t *assert.CollectT) {
		quota, err := client.Get(c.t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		check(t, quota.Status)
	})
}

func (c *cluster) awaitUsed(name, want string) {
	c.t.Helper()
	c.awaitQuota(name, func(t *assert.CollectT, status quotav1.ClusterResourceQuotaStatus) {
		assert.Equal(t, want, quotas.Format(status.Total.Used))
		assert.NoError(t, quotas.CheckSum(status))
	})
}

// idlePod is never scheduled, so it goes as soon as it is deleted.
func idlePod(name, cpu string) *corev1.Pod {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: directedPodSpec(cpu)}
	pod.Spec.SchedulerName = "none"
	return pod
}

func (c *cluster) dryRunPod(pod *corev1.Pod) error {
	_, err := c.kube.CoreV1().Pods(c.namespace).Create(c.t.Context(), pod, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
	return err
}

func (c *cluster) patchPod(name, patch string, subresource ...string) error {
	_, err := c.kube.CoreV1().Pods(c.namespace).Patch(c.t.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	return err
}

func (c *cluster) patchNamespace(patch string) {
	c.t.Helper()
	_, err := c.kube.CoreV1().Namespaces().Patch(c.t.Context(), c.namespace, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(c.t, err)
}

func (c *cluster) requireRefusal(err error, text string) {
	c.t.Helper()
	require.True(c.t, apierrors.IsForbidden(err), "not a 403: %v", err)
	require.ErrorContains(c.t, err, text)
}

// createAtOnce sends 100 Pods from some clients, calls created after each success, and counts the answers by their
// HTTP status.
func createAtOnce(team []*cluster, prefix string, clients int, created func()) map[int32]int {
	var (
		all     sync.WaitGroup
		turns   = make(chan struct{}, clients)
		lock    sync.Mutex
		answers = map[int32]int{}
	)
	for i := range 100 {
		turns <- struct{}{}
		all.Go(func() {
			defer func() { <-turns }()
			code := int32(http.StatusCreated)
			if _, err := team[i%len(team)].tryPod(idlePod(fmt.Sprint(prefix, i), "10m")); err == nil {
				created()
			} else if status, ok := err.(apierrors.APIStatus); ok {
				code = status.Status().Code
			} else {
				code = 0
			}
			lock.Lock()
			defer lock.Unlock()
			answers[code]++
		})
	}
	all.Wait()
	return answers
}

func countPods(team []*cluster) (n int) {
	for _, c := range team {
		pods, err := c.kube.CoreV1().Pods(c.namespace).List(c.t.Context(), metav1.ListOptions{})
		require.NoError(c.t, err)
		n += len(pods.Items)
	}
	return n
}

func concurrentCreatesAreExact(c *cluster) {
	team := c.team("rush", 5, "pods=60")
	// With a second webhook for the same namespaces, the host asks twice about each Pod.
	wider := quotas.OfTeam("rush", quotas.Parse("pods=80,services=1"))
	wider.Name = "rush-wider"
	c.enforce(wider)
	require.Equal(c.t, map[int32]int{http.StatusCreated: 60, http.StatusForbidden: 40}, createAtOnce(team, "p", 100, func() {}))
	require.Equal(c.t, 60, countPods(team))
	c.awaitUsed("rush", "pods=60")
	c.awaitUsed("rush-wider", "pods=60,services=0")
	c.requireRefusal(team[0].dryRunPod(idlePod("more", "10m")), `pods "more" is forbidden: exceeded quota: rush, requested: pods=1, used: pods=60, limited: pods=60`)
}

func aCrashAdmitsNoMore(c *cluster) {
	team := c.team("crash", 5, "pods=60")
	var created atomic.Int32
	// With more clients, the limit would be reached before the first had its answer, and so before the crash.
	before := createAtOnce(team, "before", 25, func() {
		if created.Add(1) == 10 {
			c.sluice.Kill()
		}
	})
	c.startFully()
	after := createAtOnce(team, "after", 100, func() {})
	c.t.Logf("answers before the crash: %v; after it: %v", before, after)
	require.Equal(c.t, 100, after[http.StatusCreated]+after[http.StatusForbidden])
	require.Equal(c.t, before[http.StatusCreated]+after[http.StatusCreated], countPods(team))
	require.LessOrEqual(c.t, countPods(team), 60)
}

func aFailedCreateIsCharged(c *cluster) {
	c = c.team("lapse", 1, "pods=1")[0]
	// The host's own quotas come after webhooks.
	c.Kubectl("create", "quota", "none", "--hard=pods=0")
	c.Await("quota/none", "{.status.used.pods}", "0")
	c.eventually(func(t *assert.CollectT) {
		assert.ErrorContains(t, c.dryRunPod(idlePod("failed", "10m")), "exceeded quota: none")
	})
	_, err := c.tryPod(idlePod("failed", "10m"))
	c.requireRefusal(err, "exceeded quota: none")
	c.Kubectl("delete", "quota", "none")
	c.startFully()
	c.requireRefusal(c.dryRunPod(idlePod("other", "10m")), "exceeded quota: lapse")
}

func itsChargeLapses(c *cluster) {
	c.awaitUsed("lapse", "pods=0")
	c.in("lapse-0").createPods(idlePod("other", "10m"))
}

func updatesAreChargedAndDryRunsAreNot(c *cluster) {
	c = c.team("edits", 1, "requests.cpu=1,services.nodeports=0,count/deployments.apps=0")[0]
	for _, name := range []string{"one", "another"} {
		require.NoError(c.t, c.dryRunPod(idlePod(name, "1")))
	}
	c.createPods(idlePod("p", "500m"))
	resize := func(cpu string) error {
		return c.patchPod("p", `{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"`+cpu+`"}}}]}}`, "resize")
	}
	c.requireRefusal(resize("2"), "requested: requests.cpu=1500m, used: requests.cpu=500m, limited: requests.cpu=1")
	require.NoError(c.t, resize("1"))
	c.awaitUsed("edits", "count/deployments.apps=0,requests.cpu=1,services.nodeports=0")

	timed := quotas.OfTeam("edits", quotas.Parse("pods=0"))
	timed.Name, timed.Spec.Quota.Scopes = "edits-timed", []corev1.ResourceQuotaScope{corev1.ResourceQuotaScopeTerminating}
	c.enforce(timed)
	c.requireRefusal(c.patchPod("p", `{"spec":{"activeDeadlineSeconds":60}}`), "exceeded quota: edits-timed")

	c.Kubectl("create", "service", "clusterip", "s", "--tcp=80")
	require.Contains(c.t, c.Refused("", "patch", "service", "s", "-p", `{"spec":{"type":"NodePort"}}`), "requested: services.nodeports=1")
	require.Contains(c.t, c.Refused("", "create", "deployment", "d", "--image=busybox"), "requested: count/deployments.apps=1")

	const unserved = "{apiVersion: quota.openshift.io/v1, kind: ClusterResourceQuota, metadata: {name: unserved}," +
		" spec: {selector: {labels: {matchLabels: {team: edits}}}, quota: {hard: {count/imagestreams.image.openshift.io: 0, pods: 9}}}}"
	require.Contains(c.t, c.Warned(unserved, "apply", "-f", "-"), "imagestreams.image.openshift.io")
	c.Await("clusterresourcequota/unserved", "{.status.total.used.pods}", "1")
	c.deletePods("p")
	c.eventually(func(t *assert.CollectT) { assert.NoError(t, c.dryRunPod(idlePod("next", "1"))) })
}

func anInfeasibleResizeExcusesNoOther(c *cluster) {
	c = c.team("infeasible", 1, "requests.cpu=1")[0]
	c.createPods(idlePod("p", "500m"))
	require.NoError(c.t, c.patchPod("p", `{"status":{
		"conditions":[{"type":"PodResizePending","status":"True","reason":"Infeasible","observedGeneration":1}],
		"containerStatuses":[{"name":"main","resources":{"requests":{"cpu":"500m"}}}]}}`, "status"))
	err := c.patchPod("p", `{"spec":{"containers":[{"name":"main","resources":{"requests":{"cpu":"2"}}}]}}`, "resize")
	c.requireRefusal(err, "requested: requests.cpu=1500m")
}

func ownKindsAreLimited(c *cluster) {
	team := c.team("own", 2, "count/workloads.kueue.x-k8s.io=3")
	try := func(c *cluster, name string) error {
		_, err := c.kueue.Workloads(c.namespace).Create(c.t.Context(), bareWorkload(metav1.ObjectMeta{Name: name}), metav1.CreateOptions{})
		return err
	}
	team[0].Kubectl("create", "quota", "waiting", "--hard=sluice.dev/pending-workloads=1,pods=5")
	team[0].Await("quota/waiting", `{.status.used.sluice\.dev/pending-workloads} {.status.used.pods}`, "0 0")
	require.NoError(c.t, try(team[0], "a"))
	c.requireRefusal(try(team[0], "b"), "exceeded quota: waiting, requested: sluice.dev/pending-workloads=1")
	team[0].Await("quota/waiting", `{.status.used.sluice\.dev/pending-workloads} {.status.used.pods}`, "1 0")
	require.NoError(c.t, try(team[1], "b"))
	require.NoError(c.t, try(team[1], "c"))
	c.requireRefusal(try(team[1], "d"), "exceeded quota: own, requested: count/workloads.kueue.x-k8s.io=1")
}

func strangersStayOut(c *cluster) {
	c = c.team("private", 1, "pods=1")[0]
	const review = `{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","request":{"uid":"1","operation":"CREATE",` +
		`"resource":{"version":"v1","resource":"pods"},"namespace":"private-0","name":"p","object":{"metadata":{"name":"p","uid":"2"}}}}`
	c.Kubectl("create", "serviceaccount", "member")
	c.Kubectl("create", "rolebinding", "member", "--clusterrole=admin", "--serviceaccount=private-0:member")
	token := strings.TrimSpace(c.Kubectl("create", "token", "member"))
	for want, as := range map[int]rest.Config{http.StatusUnauthorized: {}, http.StatusForbidden: {BearerToken: token}} {
		code, body := c.direct(host.DefaultNamespace, as, http.MethodPost, coverage.Route, review, http.Header{})
		require.Equal(c.t, want, code, body)
	}
	_, body := c.direct(host.DefaultNamespace, rest.Config{}, http.MethodPost, host.WebhookPath+"quota-0", review, http.Header{})
	require.Contains(c.t, body, `"allowed":false`)
	member := c.as("system:serviceaccount:private-0:member")
	require.Contains(c.t, member.Refused(review, "create", "--raw", coverage.Route, "-f", "-"), "Forbidden")
	c.createPods(idlePod("real", "10m"))

	c.awaitUsed("private", "pods=1")
	member.Await("appliedclusterresourcequotas", "{.items[*].metadata.name}", "private")
	require.Regexp(c.t, `private +team=private +<none> +pods=1 +pods=1 `, member.Kubectl("get", "appliedclusterresourcequotas"))
	require.Contains(c.t, member.Refused("", "get", "clusterresourcequotas"), "Forbidden")
	require.Contains(c.t, member.in("default").Refused("", "get", "appliedclusterresourcequotas"), "Forbidden")
}

func onlyLimitedWritesNeedSluice(c *cluster) {
	const owner = "openshift.io/requester"
	outside, joiner := c.createNamespace(metav1.ObjectMeta{Name: "outside"}), c.createNamespace(metav1.ObjectMeta{Name: "joiner"})
	inside := c.team("inside", 1, "pods=5,requests.storage=1Gi")[0]
	inside.createPods(idlePod("p", "10m"))
	require.NoError(c.t, inside.tryClaim(claimOf("c", "1Mi")))
	byOwner := quotas.OfTeam("ann", quotas.Parse("pods=0"))
	byOwner.Spec.Selector = quotav1.ClusterResourceQuotaSelector{AnnotationSelector: map[string]string{owner: "ann"}}
	c.enforce(byOwner)
	born := c.createNamespace(metav1.ObjectMeta{Name: "born", Annotations: map[string]string{owner: "ann"}})
	c.requireRefusal(born.dryRunPod(idlePod("first", "10m")), "exceeded quota: ann")
	joiner.patchNamespace(`{"metadata":{"annotations":{"` + owner + `":"ann"}}}`)
	c.awaitQuota("ann", func(t *assert.CollectT, status quotav1.ClusterResourceQuotaStatus) {
		assert.Len(t, status.Namespaces, 2)
	})
	c.requireRefusal(joiner.dryRunPod(idlePod("first", "10m")), "exceeded quota: ann")

	c.sluice.Kill()
	for _, limited := range []*cluster{inside, born, joiner} {
		require.ErrorContains(c.t, limited.dryRunPod(idlePod("new", "10m")), "failed calling webhook")
	}
	for _, free := range []*cluster{outside, c.in(metav1.NamespaceSystem), c.in(host.DefaultNamespace)} {
		require.NoError(c.t, free.dryRunPod(idlePod("new", "10m")))
	}
	require.NoError(c.t, inside.patchPod("p", `{"metadata":{"labels":{"colour":"blue"}}}`))
	inside.Kubectl("patch", "pvc", "c", "-p", `{"spec":{"volumeName":"v"}}`)
	inside.Kubectl("create", "configmap", "unlimited")
	inside.deletePods("p")
	c.startFully()
	c.awaitUsed("inside", "pods=0,requests.storage=1Mi")
	require.NoError(c.t, c.quotas().Delete(c.t.Context(), "ann", metav1.DeleteOptions{}))
}

func theHostsGroupIsLeftAlone(c *cluster) {
	c.sluice.Kill()
	c.Apply(`
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: clusterresourcequotas.quota.openshift.io}
spec:
  group: quota.openshift.io
  scope: Cluster
  names: {plural: clusterresourcequotas, kind: ClusterResourceQuota}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`)
	const apiService = "apiservice/v1.quota.openshift.io"
	c.startFully()
	c.Await(apiService, "{.status.conditions[0].reason}", "Local")
	uid := c.Field(apiService, "{.metadata.uid}")
	c.startFully()
	require.Contains(c.t, c.sluice.Output(), "The host serves this group already")
	require.NotContains(c.t, c.Field("validatingwebhookconfiguration/sluice", "{.webhooks[*].name}"), "quota")
	c.in("rush-0").createPods(idlePod("unlimited", "10m"))
	c.in("own-1").createBareWorkload(metav1.ObjectMeta{Name: "unlimited"})
	require.NotContains(c.t, c.succeeds("uninstall", "--yes"), "quota.openshift.io")
	require.Equal(c.t, uid, c.Field(apiService, "{.metadata.uid}"))
}
