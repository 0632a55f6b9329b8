package e2e

import (
	"context"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// failToServe returns what a server prints that must not start.
func failToServe(t *testing.T, dir string, flags ...string) string {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	command := exec.CommandContext(ctx, sluiceBinary, append([]string{"serve", "--data-dir", filepath.Join(dir, "data"), "--secure-port=0"}, flags...)...)
	output, _ := command.CombinedOutput()
	require.Equal(t, 1, command.ProcessState.ExitCode(), "%s", output)
	return string(output)
}

func TestRefusesToStartAndSaysWhy(t *testing.T) {
	t.Parallel()
	s := serve(t)
	address, err := url.Parse(s.Config.Host)
	require.NoError(t, err)
	require.Equal(t, "127.0.0.1", address.Hostname())
	require.Regexp(t, "starting storage: data directory .* is in use by another server", failToServe(t, s.dir))
	require.Regexp(t, "starting API server: .*"+address.Port()+".*address already in use", failToServe(t, t.TempDir(), "--secure-port", address.Port()))
	require.Contains(t, failToServe(t, t.TempDir(), "--controllers=*,-nonesuch"), `unknown controller "nonesuch"`)
	require.Contains(t, failToServe(t, t.TempDir(), "--bind-address=here"), "--bind-address")
	require.Contains(t, failToServe(t, t.TempDir(), "--log_file=unused"), "--log-file has no effect without --logtostderr=false")
	s.Kubectl("get", "namespace", "default")

	require.NoError(t, s.Signal(syscall.SIGTERM))
	require.NoError(t, os.Truncate(filepath.Join(s.dir, "data", "sluice.db"), 9000))
	require.Contains(t, failToServe(t, s.dir), "sluice.db is damaged")
}

func TestStopsInReverseOnSIGTERM(t *testing.T) {
	t.Parallel()
	s := serve(t, "-v=1")
	open, err := metadata.NewForConfigOrDie(s.Config).Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}).Watch(t.Context(), metav1.ListOptions{})
	require.NoError(t, err)
	defer open.Stop()
	require.NoError(t, s.Signal(syscall.SIGTERM))
	var stopped []string
	for line := range strings.Lines(s.Output()) {
		if _, part, found := strings.Cut(line, `"Stopped" part=`); found {
			stopped = append(stopped, strings.Trim(part, "\"\n"))
		}
	}
	require.Equal(t, []string{"controllers", "scheduler", "quotas", "events", "cache", "leader", "API server", "storage"}, stopped)
}

func TestOnlyHealthChecksNeedNoCredentials(t *testing.T) {
	t.Parallel()
	s := serve(t)
	info, err := os.Stat(s.Kubeconfig)
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), info.Mode())
	status := func(config *rest.Config, path string) int {
		client, err := rest.HTTPClientFor(config)
		require.NoError(t, err)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.Config.Host+path, nil)
		require.NoError(t, err)
		response, err := client.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		return response.StatusCode
	}
	anonymous := rest.AnonymousClientConfig(s.Config)
	for _, path := range []string{"/healthz", "/livez", "/readyz"} {
		require.Equal(t, http.StatusOK, status(anonymous, path), path)
	}
	for _, path := range []string{"/", "/version", "/apis", "/metrics", "/openapi/v2", "/api/v1/namespaces", "/apis/kueue.x-k8s.io/v1beta2/workloads"} {
		require.Equal(t, http.StatusUnauthorized, status(anonymous, path), path)
		require.Equal(t, http.StatusOK, status(s.Config, path), path)
	}
	require.Contains(t, s.Refused("", "get", "--raw=/api/v1/namespaces", "--as=somebody"), "only administrators")

	stranger, other := rest.CopyConfig(s.Config), serve(t).Config
	stranger.CertData, stranger.KeyData = other.CertData, other.KeyData
	require.Equal(t, http.StatusUnauthorized, status(stranger, "/apis"), "another server's administrator")

	earlier := s.Config
	s.crash()
	require.Equal(t, http.StatusOK, status(earlier, "/apis"), "credentials outlive a restart")
}

func TestManifestsApplyWholeOrNotAtAll(t *testing.T) {
	t.Parallel()
	s, files := &server{t: t, dir: t.TempDir()}, t.TempDir()
	write := func(name, content string) {
		require.NoError(t, os.WriteFile(filepath.Join(files, name), []byte(content), 0o600))
	}
	write("1.yaml", flavor("f")+"---\n"+queues(cpuQuota("1"))+"---\n"+manifest("LocalQueue", "name: early, namespace: team", ""))
	write("3.json", `{"apiVersion":"v1","kind":"Namespace","metadata":{"name":"team"}}`)
	for want, bad := range map[string]string{
		"spec.stopPolicy: Unsupported value": manifest("LocalQueue", "name: x, namespace: team", "stopPolicy: Pause"),
		`namespaces "nowhere" not found`:     manifest("LocalQueue", "name: x, namespace: nowhere", ""),
		"spec.parent":                        manifest("Cohort", "name: x", "parent: p"),
		"the limit is":                       manifest("Workload", "name: x", "podSets: [{template: {spec: {containers: [{name: c, image: "+strings.Repeat("x", 1<<21)+"}]}}}]"),
		"no kind Job":                        "apiVersion: batch/v1\nkind: Job\nmetadata: {name: x}",
		"is also in":                         flavor("f"),
		"yaml: line":                         "kind: [\n}",
	} {
		write("2.yaml", workload("b", "1")+"---\n"+bad)
		output := failToServe(t, s.dir, "--manifests", files)
		require.Contains(t, output, filepath.Join(files, "2.yaml")+", document 2: ")
		require.Contains(t, output, want)
	}
	s.start()
	require.Equal(t, "namespace/default\n", s.Kubectl("get", "ns,rf,cq,lq,workloads", "-A", "-o", "name"))

	write("2.yaml", workload("b", "1")+"---\n"+workload("a", "1"))
	s.crash("--manifests", files)
	s.awaitAdmitted("b")
	s.Await("cq/q", counts, "1 1 1 1")
	s.Kubectl("get", "lq", "early", "-n", "team")
	const unchanged = "{.metadata.uid} {.metadata.generation} {.metadata.annotations} {.status}"
	before := s.Field("workload/b", unchanged)
	s.crash("--manifests", files)
	require.Equal(t, before, s.Field("workload/b", unchanged))

	// A stop in the middle of deleting a namespace must not keep the server from starting.
	s.crash("--controllers=*,-namespace")
	s.Kubectl("delete", "--wait=false", "namespace", "team")
	s.Kubectl("delete", "lq", "early", "-n", "team")
	s.crash("--manifests", files)
	s.AwaitGone("namespace/team")
}
