package e2e

import (
	"bytes"
	"io"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

const configurationHeader = "apiVersion: config.kueue.x-k8s.io/v1beta2\nkind: Configuration\n"

// flagForConfig stores the text of a Configuration, and returns the flag that names it.
func flagForConfig(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "config.yaml")
	require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
	return "--config=" + path
}

func runConfigCommand(t *testing.T, args ...string) (stdout, stderr string, err error) {
	command := exec.CommandContext(t.Context(), sluiceBinary, append([]string{"config"}, args...)...)
	var out, errOut bytes.Buffer
	command.Stdout, command.Stderr = &out, &errOut
	err = command.Run()
	return out.String(), errOut.String(), err
}

func TestConfigPrint(t *testing.T) {
	t.Parallel()
	file := flagForConfig(t, "\ufeff# From the old cluster.\r\napiVersion: config.kueue.x-k8s.io/v1beta1\r\nkind: Configuration\r\n"+
		"waitForPodsReady: {enable: true}\r\nintegrations: {frameworks: [batch/job]}\r\nwebhook: {port: 9443}\r\nfeatureGates: {PartialAdmission: false, VisibilityOnDemand: false}\r\n")
	printed, log, err := runConfigCommand(t, "print", file, "--feature-gates=VisibilityOnDemand=true")
	require.NoError(t, err, log)
	require.YAMLEq(t, `
apiVersion: sluice.dev/v1alpha1
kind: Configuration
featureGates: {PartialAdmission: false, VisibilityOnDemand: true}
metrics: {enableClusterQueueResources: false, localQueueMetrics: {enable: true}}
integrations: {frameworks: [batch/job]}
multiKueue: {dispatcherName: kueue.x-k8s.io/multikueue-dispatcher-all-at-once, gcInterval: 1m0s, origin: multikueue, workerLostTimeout: 15m0s}
manageJobsWithoutQueueName: false
waitForPodsReady:
  timeout: 5m0s
  recoveryTimeout: 5m0s
  blockAdmission: true
  requeuingStrategy: {timestamp: Eviction, backoffBaseSeconds: 60, backoffMaxSeconds: 3600}`, printed)
	require.Contains(t, log, `setting="webhook"`)

	again, log, err := runConfigCommand(t, "print", flagForConfig(t, printed))
	require.NoError(t, err, log)
	require.Equal(t, printed, again)
	require.Empty(t, log)

	_, log, err = runConfigCommand(t, "prnit")
	require.Error(t, err)
	require.Contains(t, log, `unknown command "prnit"`)
}

func TestBadConfigStopsTheStart(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for flag, want := range map[string]string{
		flagForConfig(t, configurationHeader+"waitForPodsReady: {timeuot: 1m}"): `waitForPodsReady.timeuot: Forbidden: unknown field; did you mean "timeout"?`,
		flagForConfig(t, configurationHeader+"waitForPodsReady: {timeout: 60}"): "waitForPodsReady.timeout: Invalid value: 60: must be a duration",
		flagForConfig(t, configurationHeader+"webhook: {}\nwebhook: {}"):        `line 4: mapping key "webhook" already defined at line 3`,
		flagForConfig(t, flavor("f")):                                           `kind: Unsupported value: "ResourceFlavor"`,
		"--config=" + filepath.Join(dir, "absent.yaml"):                         "absent.yaml: no such file",
		"--feature-gates=PartialAdmision=false":                                 `the nearest name is "PartialAdmission"`,
		"--profiling-bind-address=6060":                                         "--profiling-bind-address: Invalid value",
	} {
		require.Contains(t, failToServe(t, dir, flag), want)
	}
	require.NoDirExists(t, filepath.Join(dir, "data"))
}

func TestServesWithSettingsThatHaveNoEffect(t *testing.T) {
	t.Parallel()
	s := serve(t, flagForConfig(t, configurationHeader+"webhook: {port: 9443}\nclientConnection: {qps: 0.001, burst: 1}"),
		"--feature-gates=TopologyAwareScheduling=true,LendingLimit=true", "--rate-limiter-qps=0", "--rate-limiter-max-delay=1s")
	var warned []string
	for _, match := range regexp.MustCompile(`setting="(.*?)"`).FindAllStringSubmatch(s.Output(), -1) {
		warned = append(warned, match[1])
	}
	require.Equal(t, []string{"clientConnection", "webhook", "TopologyAwareScheduling=true", "--rate-limiter-qps"}, warned)
	require.NotContains(t, s.Output(), "Serving profiles")

	s.Apply(flavor("f"), queues(cpuQuota("3")), workload("a", "1"), workload("b", "1"), workload("c", "1"))
	s.Await("cq/q", counts, "0 3 3 3")
}

func TestProfilesHaveTheirOwnListener(t *testing.T) {
	t.Parallel()
	for _, flags := range [][]string{
		{"--enable-pprof", "--profiling-bind-address=127.0.0.1:0"},
		{flagForConfig(t, configurationHeader+"pprofBindAddress: 127.0.0.1:0")},
	} {
		s := serve(t, flags...)
		profiles, err := url.Parse(regexp.MustCompile(`http://127.0.0.1:\d+/debug/pprof/`).FindString(s.Output()))
		require.NoError(t, err)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, profiles.String()+"goroutine?debug=1", nil)
		require.NoError(t, err)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		stacks, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		require.NoError(t, response.Body.Close())
		require.True(t, strings.HasPrefix(string(stacks), "goroutine profile"), "%s", stacks)

		require.Contains(t, s.Refused("", "get", "--raw=/debug/pprof/"), "NotFound")
		require.Regexp(t, "starting profiling: .*address already in use", failToServe(t, t.TempDir(), "--enable-pprof", "--profiling-bind-address="+profiles.Host))
		require.NoError(t, s.Signal(syscall.SIGTERM))
	}
}
