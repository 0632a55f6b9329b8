package attached

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/internal/host"
)

// ownNamespace is not the default, to show that the configuration's counts.
const ownNamespace = "queueing"

const topologyDefinition = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: topologies.kueue.x-k8s.io}
spec:
  group: kueue.x-k8s.io
  scope: Cluster
  names: {plural: topologies, kind: Topology}
  versions: [{name: v1alpha1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]`

func (c *cluster) fileWith(content string) string {
	path := filepath.Join(c.t.TempDir(), "file.yaml")
	require.NoError(c.t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

func (c *cluster) awaitLogged(text string) {
	c.t.Helper()
	c.eventually(func(t *assert.CollectT) {
		assert.True(t, strings.Contains(c.sluice.Output(), text), "no %q in the log", text)
	})
}

// startFully is attach, and the wait until the first term has begun.
func (c *cluster) startFully(flags ...string) {
	c.t.Helper()
	c.attach(flags...)
	c.awaitLogged("export KUBECONFIG=" + c.kubeconfig)
}

func (c *cluster) readiness() int {
	code, _ := c.direct(ownNamespace, rest.Config{}, http.MethodGet, "/readyz", "", http.Header{})
	return code
}

// TestAttachment is one story, because a control plane is dear. Each step leaves Sluice to the next.
func TestAttachment(t *testing.T) {
	t.Parallel()
	c := bareCluster(t).in("team")
	config := "--config=" + c.fileWith("apiVersion: sluice.dev/v1alpha1\nkind: Configuration\nnamespace: "+ownNamespace)
	for _, step := range []func(*cluster, string){
		refusesKueue, appliesManifests, repairsRegistration, standsBy, sweepsLeftovers, rotatesAuthority, givesWay, namesMissingPermissions,
	} {
		step(c, config)
	}
}

func refusesKueue(c *cluster, config string) {
	c.Apply(topologyDefinition)
	c.launch(config)
	require.Error(c.t, c.sluice.Wait())
	require.Regexp(c.t, `topologies.kueue.x-k8s.io.*sluice migrate`, c.sluice.Output())
	require.Contains(c.t, c.Refused("", "get", "namespace", ownNamespace), "not found")
	c.Warned(topologyDefinition, "delete", "-f", "-")
}

func appliesManifests(c *cluster, config string) {
	c.startFully(config, "--manifests", c.fileWith(openQueue("team")+"\n---\n{apiVersion: v1, kind: Namespace, metadata: {name: team}}"))
	require.Equal(c.t, http.StatusOK, c.readiness())
	require.Equal(c.t, "ExternalName localhost", c.in(ownNamespace).Field("service/sluice", "{.spec.type} {.spec.externalName}"))
	require.NoFileExists(c.t, filepath.Join(c.dir, "data", "admin.kubeconfig"))
	c.createBareWorkload(metav1.ObjectMeta{Name: "first"})
	c.awaitBareWorkload("first", hasAdmission)
}

func repairsRegistration(c *cluster, _ string) {
	const apiService = "apiservice/v1beta2.kueue.x-k8s.io"
	require.NoError(c.t, c.kube.CoreV1().Services(ownNamespace).Delete(c.t.Context(), host.Name, metav1.DeleteOptions{}))
	require.NoError(c.t, c.kube.AdmissionregistrationV1().MutatingWebhookConfigurations().Delete(c.t.Context(), host.Name, metav1.DeleteOptions{}))
	c.Kubectl("patch", apiService, "--type", "merge", "--patch", `{"spec": {"service": {"name": "other"}}}`)
	c.Await("mutatingwebhookconfiguration/sluice", "{.webhooks[0].clientConfig.service.namespace}", ownNamespace)
	c.Await(apiService, "{.spec.service.name} {.status.conditions[0].status}", "sluice True")
	c.awaitBareWorkload("first", hasAdmission)
}

func standsBy(c *cluster, config string) {
	own := c.in(ownNamespace)
	// That a Workload waits can only be seen against time: here, that of a restart.
	own.Kubectl("create", "configmap", host.PauseConfigMap)
	c.awaitLogged("Standing by")
	c.createBareWorkload(metav1.ObjectMeta{Name: "paused"})
	c.startFully(config)
	require.Equal(c.t, http.StatusOK, c.readiness())
	require.Empty(c.t, c.Field("workload/paused", "{.status.conditions}"))
	own.Kubectl("delete", "configmap", host.PauseConfigMap)
	c.awaitBareWorkload("paused", hasAdmission)

	c.Apply(topologyDefinition)
	own.Await("events", "{.items[?(@.reason=='StandingBy')].type}", corev1.EventTypeWarning)
	c.createBareWorkload(metav1.ObjectMeta{Name: "contested"})
	require.Equal(c.t, http.StatusInternalServerError, c.readiness())
	require.Empty(c.t, c.Field("workload/contested", "{.status.conditions}"))
	c.Warned(topologyDefinition, "delete", "-f", "-")
	c.awaitBareWorkload("contested", hasAdmission)
	require.Equal(c.t, http.StatusOK, c.readiness())
}

func sweepsLeftovers(c *cluster, config string) {
	ctx, namespaces := c.t.Context(), c.kube.CoreV1().Namespaces()
	create := func(name string) {
		_, err := namespaces.Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
		require.NoError(c.t, err)
	}
	for _, name := range []string{"gone", "again"} {
		create(name)
		c.in(name).createBareWorkload(metav1.ObjectMeta{Name: "leftover", Finalizers: []string{kueue.ResourceInUseFinalizerName}})
	}
	c.sluice.Kill()
	for _, name := range []string{"gone", "again"} {
		require.NoError(c.t, namespaces.Delete(ctx, name, metav1.DeleteOptions{}))
		c.eventually(func(t *assert.CollectT) {
			namespace, err := namespaces.Get(ctx, name, metav1.GetOptions{})
			if err == nil {
				namespace.Spec.Finalizers = nil
				_, err = namespaces.Finalize(ctx, namespace, metav1.UpdateOptions{})
			}
			assert.True(t, apierrors.IsNotFound(err), err)
		})
	}
	create("again")
	c.startFully(config)
	require.Equal(c.t, "contested first paused", c.Kubectl("get", "workloads", "--all-namespaces", "-o", "jsonpath={.items[*].metadata.name}"))
}

// servedAuthority verifies a new connection with the published bundle, and returns the authority that did it.
func (c *cluster) servedAuthority() (authority string, published int) {
	bundle := c.publishedBundle(ownNamespace)
	certificates, err := cert.ParseCertsPEM(bundle)
	require.NoError(c.t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	dialer := tls.Dialer{Config: &tls.Config{RootCAs: roots, ServerName: "sluice." + ownNamespace + ".svc"}}
	connection, err := dialer.DialContext(c.t.Context(), "tcp", fmt.Sprint("127.0.0.1:", c.port))
	require.NoError(c.t, err)
	defer connection.Close()
	return connection.(*tls.Conn).ConnectionState().VerifiedChains[0][1].SerialNumber.String(), len(certificates)
}

func rotatesAuthority(c *cluster, config string) {
	before := c.publishedBundle(ownNamespace)
	original, published := c.servedAuthority()
	require.Equal(c.t, 1, published, "restarts keep the authority")

	c.sluice.Kill()
	require.NoError(c.t, os.RemoveAll(filepath.Join(c.dir, "data")))
	c.startFully(config)
	wiped, published := c.servedAuthority()
	require.NotEqual(c.t, original, wiped)
	require.Equal(c.t, 2, published)
	require.Contains(c.t, string(c.publishedBundle(ownNamespace)), string(before))

	// All through a rotation, new connections verify and the API answers.
	c.startFully(config, "--ca-rotation-period=20s")
	rotated, deadline := wiped, time.Now().Add(patience)
	for ticks := time.Tick(poll); rotated == wiped || published > 1; <-ticks {
		require.True(c.t, time.Now().Before(deadline), "the rotation does not end")
		rotated, published = c.servedAuthority()
		_, err := c.kueue.ClusterQueues().List(c.t.Context(), metav1.ListOptions{})
		require.NoError(c.t, err)
	}
	c.startFully(config)
	stored, _ := c.servedAuthority()
	require.Equal(c.t, rotated, stored)
}

func givesWay(c *cluster, config string) {
	earlier := c.sluice
	defer earlier.Kill()
	c.sluice = nil
	c.launch(config, "--data-dir", c.t.TempDir(), "--secure-port=0", "--feature-gates=VisibilityOnDemand=false")
	require.Error(c.t, earlier.Wait())
	require.Contains(c.t, earlier.Output(), "another Sluice, which started at")
	c.awaitLogged("export KUBECONFIG=")
	require.Equal(c.t, "v1.quota.openshift.io v1alpha1.sluice.dev v1beta1.kueue.x-k8s.io v1beta2.kueue.x-k8s.io",
		c.Kubectl("get", "apiservices", "--selector", "app.kubernetes.io/name=sluice", "-o", "jsonpath={.items[*].metadata.name}"))
}

func namesMissingPermissions(c *cluster, _ string) {
	// Without its role it cannot put the Service back, and does not try for ever.
	c.in(ownNamespace).Kubectl("delete", "--wait=false", "rolebinding/sluice")
	c.eventually(func(t *assert.CollectT) {
		_, err := c.as("system:serviceaccount:"+ownNamespace+":sluice").kube.CoreV1().ConfigMaps(ownNamespace).Get(c.t.Context(), host.CAConfigMap, metav1.GetOptions{})
		assert.True(t, apierrors.IsForbidden(err), err)
	})
	c.in(ownNamespace).Kubectl("delete", "--wait=false", "service/sluice")
	require.Error(c.t, c.sluice.Wait())

	// With its own account's credentials it sets nothing up, as in a pod.
	text, err := lab.Kubeconfig(c.as("system:serviceaccount:" + ownNamespace + ":sluice").config)
	require.NoError(c.t, err)
	c.launch("--kubeconfig", c.fileWith(string(text)))
	require.Error(c.t, c.sluice.Wait())
	require.Contains(c.t, c.sluice.Output(), "lacks these permissions:")
	require.Contains(c.t, c.sluice.Output(), "\n  patch services/sluice --namespace "+ownNamespace+"\n")
	require.NotContains(c.t, c.sluice.Output(), "apiservices")
}
