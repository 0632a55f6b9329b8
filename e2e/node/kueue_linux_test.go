package node

import (
	"encoding/base64"
	"os"
	"slices"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

// standInForKueue installs the chart with Kueue's values, namespace and names, and uses those as Kueue's users do.
func (n *node) standInForKueue() {
	require.NoError(n.t, os.Mkdir(n.path("kueue-disk"), 0o700))
	n.Kubectl("apply", "-f", n.configure("kueue-cluster.yaml"))
	n.Await("crd/servicemonitors.monitoring.coreos.com", `{.status.conditions[?(@.type=="Established")].status}`, "True")
	helm := func(args ...string) {
		n.run(*helmBinary, slices.Concat(args, []string{"--kubeconfig", n.plane.Kubeconfig, "--namespace", "kueue-system", "--wait"})...)
	}
	helm("install", "kueue", chart, "--create-namespace", "--values", "testdata/kueue-values.yaml", "--set", "kueueNames=true")
	own := n.With("--namespace", "kueue-system")
	own.Kubectl("wait", "--for=condition=Available", "deployment/kueue-controller-manager", "apiservice/v1beta2.kueue.x-k8s.io")
	own.Kubectl("wait", "--for=condition=Ready", "pods", "--selector=app.kubernetes.io/name=kueue,control-plane=controller-manager")
	assert.Contains(n.t, own.Field("configmap/kueue-manager-config", `{.data.controller_manager_config\.yaml}`), "enableClusterQueueResources: true")
	assert.Contains(n.t, own.Kubectl("logs", "deployment/kueue-controller-manager", "--container", "manager"), `setting="webhook"`)
	n.Kubectl("apply", "-f", "testdata/queue.yaml")

	// The Prometheus Operator goes from the ServiceMonitor by the Service's labels to its endpoints.
	const monitor, service = "servicemonitor/kueue-controller-manager-metrics-monitor", "kueue-controller-manager-metrics-service"
	assert.Equal(n.t, own.Field(monitor, "{.spec.selector.matchLabels.app\\.kubernetes\\.io/component} {.spec.endpoints[0].port}"),
		own.Field("service/"+service, "{.metadata.labels.app\\.kubernetes\\.io/component} {.spec.ports[0].name}"))
	require.EventuallyWithT(n.t, func(c *assert.CollectT) {
		address := own.Kubectl("get", "endpointslices", "--selector=kubernetes.io/service-name="+service, "-o", "jsonpath={..addresses[*]}:{..ports[*].port}")
		require.Regexp(c, `^[\d.]+:\d+$`, address)
		token, err := base64.StdEncoding.DecodeString(own.Field("secret/"+own.Field(monitor, "{..credentials.name}"), "{.data.token}"))
		require.NoError(c, err)
		prometheus, err := kubernetes.NewForConfig(&rest.Config{Host: "https://" + address, BearerToken: string(token), TLSClientConfig: rest.TLSClientConfig{
			ServerName: own.Field(monitor, "{..serverName}"), CAData: []byte(own.Field("configmap/"+own.Field(monitor, "{..ca.configMap.name}"), `{.data.ca\.crt}`)),
		}})
		require.NoError(c, err)
		metrics, err := prometheus.Discovery().RESTClient().Get().AbsPath("/metrics").DoRaw(n.t.Context())
		require.NoError(c, err)
		assert.Contains(c, string(metrics), `kueue_cluster_queue_nominal_quota{cluster_queue="one"`)
	}, patience, poll)

	helm("uninstall", "kueue")
	assert.NotRegexp(n.t, "sluice|kueue", n.Kubectl("get", "apiservices,clusterroles,mutatingwebhookconfigurations", "-o", "name"))
}
