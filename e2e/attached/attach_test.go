package attached

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/pki"
)

// openQueue is a ClusterQueue named after the namespace, with room for all, and the LocalQueue "main".
func openQueue(namespace string) string {
	return fmt.Sprintf(`
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: %[1]s}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: %[1]s}
spec:
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  resourceGroups: [{coveredResources: [cpu], flavors: [{name: %[1]s, resources: [{name: cpu, nominalQuota: 100}]}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main, namespace: %[1]s}, spec: {clusterQueue: %[1]s}}`, namespace)
}

func bareWorkload(meta metav1.ObjectMeta) *kueue.Workload {
	return &kueue.Workload{ObjectMeta: meta, Spec: kueue.WorkloadSpec{
		QueueName: "main", PodSets: []kueue.PodSet{{Name: "main", Count: 1, Template: corev1.PodTemplateSpec{Spec: directedPodSpec("10m")}}},
	}}
}

func (c *cluster) createBareWorkload(meta metav1.ObjectMeta) *kueue.Workload {
	c.t.Helper()
	w, err := c.kueue.Workloads(c.namespace).Create(c.t.Context(), bareWorkload(meta), metav1.CreateOptions{})
	require.NoError(c.t, err)
	return w
}

func (c *cluster) awaitBareWorkload(name string, check func(*assert.CollectT, *kueue.Workload)) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		w, err := c.kueue.Workloads(c.namespace).Get(c.t.Context(), name, metav1.GetOptions{})
		require.NoError(t, err)
		check(t, w)
	})
}

func hasAdmission(t *assert.CollectT, w *kueue.Workload) { assert.NotNil(t, w.Status.Admission) }

// direct sends a request to Sluice past the host, and trusts only what Sluice has published there.
func (c *cluster) direct(own string, as rest.Config, method, path, body string, header http.Header) (int, string) {
	c.t.Helper()
	as.CAData, as.ServerName = c.publishedBundle(own), "sluice."+own+".svc"
	client, err := rest.HTTPClientFor(&as)
	require.NoError(c.t, err)
	request, err := http.NewRequestWithContext(c.t.Context(), method, fmt.Sprint("https://127.0.0.1:", c.port, path), strings.NewReader(body))
	require.NoError(c.t, err)
	request.Header = header
	response, err := client.Do(request)
	require.NoError(c.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(c.t, err)
	return response.StatusCode, string(text)
}

func (c *cluster) publishedBundle(own string) []byte {
	c.t.Helper()
	published, err := c.kube.CoreV1().ConfigMaps(own).Get(c.t.Context(), host.CAConfigMap, metav1.GetOptions{})
	require.NoError(c.t, err)
	return []byte(published.Data["ca.crt"])
}

func freshAuthority(t *testing.T) *pki.Authority {
	encoded, err := pki.NewAuthority()
	require.NoError(t, err)
	authority, err := pki.ParseAuthority(encoded)
	require.NoError(t, err)
	return authority
}

func TestAttachedSchemas(t *testing.T) {
	c := sharedCluster(t)
	// The host fetches the schemas in the background.
	c.eventually(func(t *assert.CollectT) {
		stdout, stderr, _ := c.Try("", "explain", "clusterqueue.spec.preemption")
		assert.Contains(t, stdout, "reclaimWithinCohort", stderr)
	})
	c.eventually(func(t *assert.CollectT) {
		text, err := c.kube.Discovery().RESTClient().Get().AbsPath("/openapi/v2").SetHeader("Accept", "application/json").DoRaw(c.t.Context())
		require.NoError(t, err)
		var spec struct{ Definitions map[string]json.RawMessage }
		require.NoError(t, json.Unmarshal(text, &spec))
		require.Contains(t, spec.Definitions, "io.k8s.sigs.kueue.apis.kueue.v1beta2.Workload")
		require.Contains(t, spec.Definitions, "io.k8s.api.batch.v1.Job")
		for _, reference := range regexp.MustCompile(`"\$ref":\s*"#/definitions/([^"]+)"`).FindAllSubmatch(text, -1) {
			require.NotNil(t, spec.Definitions[string(reference[1])], "%s is not defined", reference[1])
		}
	})
	// kubectl validates a List itself, against the merged schema.
	c.Pipe(`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "listed"}}]}`, "create", "-f", "-")

	queue := func(policy string) string {
		return `{"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "LocalQueue", "metadata": {"name": "main"}, "spec": {"clusterQueue": "none", "stopPolicy": "` + policy + `"}}`
	}
	c.Warned(queue("Hold"), "apply", "--server-side", "--field-manager", "one", "-f", "-")
	require.Contains(t, c.Refused(queue("None"), "apply", "--server-side", "--field-manager", "two", "-f", "-"), `conflict with "one"`)
	require.Equal(t, "Hold kueue.x-k8s.io/v1beta2", c.Field("localqueues/main", "{.spec.stopPolicy} {.apiVersion}"))
}

func TestAttachedDeletion(t *testing.T) {
	c, empty, ctx := sharedCluster(t), sharedCluster(t), t.Context()
	c.Apply(openQueue(c.namespace))
	workloads := c.kueue.Workloads(c.namespace)
	ownedBy := func(apiVersion, kind string, owner metav1.Object) []metav1.OwnerReference {
		return []metav1.OwnerReference{{APIVersion: apiVersion, Kind: kind, Name: owner.GetName(), UID: owner.GetUID(), BlockOwnerDeletion: new(true)}}
	}
	family := func(name string, finalizers ...string) {
		owner := c.createBareWorkload(metav1.ObjectMeta{Name: name})
		c.createBareWorkload(metav1.ObjectMeta{Name: name + "-child", Finalizers: finalizers, OwnerReferences: ownedBy(kueue.GroupVersion.String(), "Workload", owner)})
	}
	family("foreground", "example.com/hold")
	family("orphan")
	owner, err := c.kube.CoreV1().ConfigMaps(c.namespace).Create(ctx, &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: "owner"}}, metav1.CreateOptions{})
	require.NoError(t, err)
	c.createBareWorkload(metav1.ObjectMeta{Name: "background", OwnerReferences: ownedBy("v1", "ConfigMap", owner)})

	// Once this one is collected, the collector has seen the earlier ones too.
	c.Kubectl("delete", "configmap/owner")
	c.AwaitGone("workload/background")

	require.NoError(t, workloads.Delete(ctx, "foreground", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}))
	c.awaitBareWorkload("foreground-child", func(t *assert.CollectT, w *kueue.Workload) { assert.NotNil(t, w.DeletionTimestamp) })
	require.Contains(t, c.Field("workload/foreground", "{.metadata.finalizers}"), metav1.FinalizerDeleteDependents)
	_, err = workloads.Patch(ctx, "foreground-child", types.MergePatchType, []byte(`{"metadata": {"finalizers": null}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	c.AwaitGone("workload/foreground")

	c.Kubectl("delete", "workload/orphan", "--cascade=orphan")
	c.awaitBareWorkload("orphan-child", func(t *assert.CollectT, w *kueue.Workload) {
		assert.Empty(t, w.OwnerReferences)
		hasAdmission(t, w)
	})
	c.eventually(func(t *assert.CollectT) {
		events, err := c.kube.CoreV1().Events(c.namespace).List(ctx, metav1.ListOptions{FieldSelector: "involvedObject.kind=Workload,involvedObject.name=orphan-child,reason=Admitted"})
		require.NoError(t, err)
		assert.Len(t, events.Items, 1)
	})

	c.Warned("", "delete", "namespace", c.namespace, empty.namespace, "--timeout", patience.String())
	left, err := workloads.List(ctx, metav1.ListOptions{})
	require.NoError(t, err)
	require.Empty(t, left.Items)
	c.Await("clusterqueue/"+c.namespace, "{.status.reservingWorkloads}", "0")
	c.eventually(func(t *assert.CollectT) {
		_, err := workloads.Create(ctx, bareWorkload(metav1.ObjectMeta{Name: "late"}), metav1.CreateOptions{})
		assert.ErrorContains(t, err, fmt.Sprintf("namespaces %q not found", c.namespace))
	})
}

func TestAttachedAccess(t *testing.T) {
	c, ctx := sharedCluster(t), t.Context()
	w := c.createBareWorkload(metav1.ObjectMeta{Name: "w"})
	_, err := c.as("nobody").kueue.Workloads(c.namespace).List(ctx, metav1.ListOptions{})
	require.True(t, apierrors.IsForbidden(err), err)

	for _, role := range []string{"view", "edit", "admin"} {
		c.Kubectl("create", "rolebinding", role, "--clusterrole", role, "--user", role)
		workloads := c.as(role).kueue.Workloads(c.namespace)
		c.eventually(func(t *assert.CollectT) {
			_, err := workloads.Get(ctx, w.Name, metav1.GetOptions{})
			assert.NoError(t, err)
		})
		_, created := workloads.Create(ctx, bareWorkload(metav1.ObjectMeta{Name: role}), metav1.CreateOptions{})
		_, updated := workloads.Update(ctx, w, metav1.UpdateOptions{})
		_, admitted := workloads.UpdateStatus(ctx, w, metav1.UpdateOptions{})
		for _, err := range []error{created, updated, admitted, workloads.Delete(ctx, w.Name, metav1.DeleteOptions{})} {
			require.True(t, apierrors.IsForbidden(err), "%s: %v", role, err)
		}
	}

	skipOnTarget(t, "it reaches Sluice directly")
	c.Kubectl("create", "serviceaccount", "plain")
	token := strings.TrimSpace(c.Kubectl("create", "token", "plain"))
	proxy, err := freshAuthority(t).Client("front-proxy")
	require.NoError(t, err)
	forged := http.Header{"X-Remote-User": {"admin"}, "X-Remote-Group": {"system:masters"}}
	const list = "/apis/kueue.x-k8s.io/v1beta2/workloads"
	for name, test := range map[string]struct {
		as   rest.Config
		path string
		want int
	}{
		"no credentials":              {path: list, want: http.StatusUnauthorized},
		"no credentials, for metrics": {path: "/metrics", want: http.StatusUnauthorized},
		"no credentials, for health":  {path: "/readyz", want: http.StatusOK},
		"a made-up proxy":             {rest.Config{TLSClientConfig: rest.TLSClientConfig{CertData: proxy.Certificate, KeyData: proxy.Key}}, list, http.StatusUnauthorized},
		"a made-up token":             {rest.Config{BearerToken: "made-up"}, list, http.StatusUnauthorized},
		"a token without permission":  {rest.Config{BearerToken: token}, list, http.StatusForbidden},
		"an administrator":            {rest.Config{TLSClientConfig: c.config.TLSClientConfig}, list, http.StatusOK},
		"the core group":              {rest.Config{TLSClientConfig: c.config.TLSClientConfig}, "/api/v1/namespaces", http.StatusNotFound},
		"a path beside the webhooks":  {path: "/webhooks/.." + list, want: http.StatusMethodNotAllowed},
	} {
		code, body := c.direct(host.DefaultNamespace, test.as, http.MethodGet, test.path, "", forged)
		assert.Equal(t, test.want, code, "%s: %s", name, body)
	}
	for review, want := range map[string]string{"{": "reading the AdmissionReview", "{}": "has no request", `{"request": {"uid": "1"}}`: `"allowed":false`} {
		_, body := c.direct(host.DefaultNamespace, rest.Config{}, http.MethodPost, "/webhooks/unknown", review, http.Header{})
		assert.Contains(t, body, want)
	}
}

// serveSigningWebhook annotates each object with its writer, and returns its port and authority.
func serveSigningWebhook(t *testing.T, name string) (port int, bundle []byte) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, request *http.Request) {
		var review admissionv1.AdmissionReview
		if !assert.NoError(t, json.NewDecoder(request.Body).Decode(&review)) {
			return
		}
		review.Response = &admissionv1.AdmissionResponse{
			UID: review.Request.UID, Allowed: true, PatchType: new(admissionv1.PatchTypeJSONPatch),
			Patch: fmt.Appendf(nil, `[{"op": "add", "path": "/metadata/annotations/writer", "value": "%s in %s"}]`, review.Request.UserInfo.Username, review.Request.Kind.Version),
		}
		assert.NoError(t, json.NewEncoder(response).Encode(review))
	}))
	authority := freshAuthority(t)
	pair, err := authority.Server([]string{name})
	require.NoError(t, err)
	certificate, err := tls.X509KeyPair(pair.Certificate, pair.Key)
	require.NoError(t, err)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{certificate}}
	server.StartTLS()
	t.Cleanup(server.Close)
	bundle, err = authority.Bundle()
	require.NoError(t, err)
	return server.Listener.Addr().(*net.TCPAddr).Port, bundle
}

func TestAttachedAdmission(t *testing.T) {
	skipOnTarget(t, "Sluice has to reach the test's webhook")
	c, ctx := sharedCluster(t), t.Context()
	port, bundle := serveSigningWebhook(t, "signer."+c.namespace+".svc")
	encoded, err := json.Marshal(bundle)
	require.NoError(t, err)
	c.Apply(fmt.Sprintf(`
apiVersion: v1
kind: Service
metadata: {name: signer}
spec: {type: ExternalName, externalName: localhost}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: signer.example.com
  clientConfig: {service: {namespace: %[1]s, name: signer, port: %[2]d}, caBundle: %[3]s}
  namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
  rules: [{apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta1], resources: [workloads], operations: [UPDATE]}]
  sideEffects: None
  admissionReviewVersions: [v1]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [workloads], operations: [CREATE]}]
  validations: [{expression: "object.spec.queueName != 'main'", message: main is closed}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec:
  policyName: %[1]s
  validationActions: [Deny]
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: %[1]s}, value: 1}`, c.namespace, port, encoded))

	workloads, w := c.kueue.Workloads(c.namespace), bareWorkload(metav1.ObjectMeta{Name: "w"})
	c.eventually(func(t *assert.CollectT) {
		_, err := workloads.Create(ctx, w, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		assert.ErrorContains(t, err, "main is closed")
	})
	w.Spec.QueueName, w.Spec.Priority, w.Spec.PriorityClassRef = "other", new(int32(1)), kueue.NewWorkloadPriorityClassRef(c.namespace)
	_, err = workloads.Create(ctx, w, metav1.CreateOptions{})
	require.NoError(t, err)
	c.eventually(func(t *assert.CollectT) {
		patched, err := workloads.Patch(ctx, w.Name, types.MergePatchType, []byte(`{"metadata": {"labels": {"a": "b"}}}`), metav1.PatchOptions{})
		require.NoError(t, err)
		assert.Equal(t, "admin in v1beta1", patched.Annotations["writer"])
	})

	// A controller's write takes no HTTP request, and passes the webhook all the same.
	c.Kubectl("patch", "workloadpriorityclass", c.namespace, "--type", "merge", "--patch", `{"value": 2}`)
	c.Await("workload/w", "{.spec.priority} by {.metadata.annotations.writer}", "2 by system:serviceaccount:sluice-system:sluice in v1beta1")
}

func TestAttachedMutatingPolicy(t *testing.T) {
	c := sharedCluster(t)
	if !strings.Contains(c.Kubectl("get", "--raw", "/apis/admissionregistration.k8s.io/v1"), "mutatingadmissionpolicies") {
		t.Skip("the host has no MutatingAdmissionPolicy")
	}
	c.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [kueue.x-k8s.io], apiVersions: [v1beta2], resources: [workloads], operations: [CREATE]}]
  reinvocationPolicy: Never
  mutations:
  - {patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object{metadata: Object.metadata{labels: {"team": "red"}}}'}}
  - {patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "add", path: "/spec/active", value: false}]'}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec:
  policyName: %[1]s
  matchResources: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}}`, c.namespace))
	t.Cleanup(func() {
		ctx, policies := context.WithoutCancel(t.Context()), c.kube.AdmissionregistrationV1()
		assert.NoError(t, policies.MutatingAdmissionPolicyBindings().Delete(ctx, c.namespace, metav1.DeleteOptions{}))
		assert.NoError(t, policies.MutatingAdmissionPolicies().Delete(ctx, c.namespace, metav1.DeleteOptions{}))
	})
	isMutated := func(w *kueue.Workload) bool { return w.Labels["team"] == "red" && !*w.Spec.Active }
	c.eventually(func(collect *assert.CollectT) {
		w, err := c.kueue.Workloads(c.namespace).Create(t.Context(), bareWorkload(metav1.ObjectMeta{Name: "w"}), metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(collect, err)
		assert.True(collect, isMutated(w), "%+v", w)
	})
	// Sluice creates this one in process.
	c.awaitJobWorkload(c.submitJob("job"), isMutated)
}

func TestAttachedWebhooksKeepUp(t *testing.T) {
	c, ctx := sharedCluster(t), t.Context()
	queue := &kueue.LocalQueue{ObjectMeta: metav1.ObjectMeta{Name: "default"}, Spec: kueue.LocalQueueSpec{ClusterQueue: "none"}}
	job := &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "unlabelled"}, Spec: batchv1.JobSpec{Template: corev1.PodTemplateSpec{Spec: directedPodSpec("10m")}}}
	isHeld := func(t require.TestingT) bool {
		created, err := c.kube.BatchV1().Jobs(c.namespace).Create(ctx, job, metav1.CreateOptions{DryRun: []string{metav1.DryRunAll}})
		require.NoError(t, err)
		return *created.Spec.Suspend
	}
	for range 3 {
		_, err := c.kueue.LocalQueues(c.namespace).Create(ctx, queue, metav1.CreateOptions{})
		require.NoError(t, err)
		require.True(t, isHeld(t), "the very next Job is queued")
		require.NoError(t, c.kueue.LocalQueues(c.namespace).Delete(ctx, queue.Name, metav1.DeleteOptions{}))
		c.eventually(func(t *assert.CollectT) {
			assert.False(t, isHeld(t))
			configuration, err := c.kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Get(ctx, host.Name, metav1.GetOptions{})
			require.NoError(t, err)
			assert.NotContains(t, configuration.String(), c.namespace)
		})
	}
}
