package config

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/equality"
	kueueconfigv1beta1 "sigs.k8s.io/kueue/apis/config/v1beta1"
	"sigs.k8s.io/randfill"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
)

func header(apiVersion string) string { return "apiVersion: " + apiVersion + "\nkind: Configuration\n" }

// load takes the text of a file, and flags.
func load(t *testing.T, text string, args ...string) (*Settings, Warnings, error) {
	options := Options{File: filepath.Join(t.TempDir(), "config.yaml")}
	require.NoError(t, os.WriteFile(options.File, []byte(text), 0o600))
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	options.AddFlags(flags)
	require.NoError(t, flags.Parse(args))
	return options.Load()
}

// mustLoad returns the names of the settings that were warned of.
func mustLoad(t *testing.T, text string, args ...string) (_ *Settings, warned []string) {
	t.Helper()
	settings, warnings, err := load(t, text, args...)
	require.NoError(t, err)
	for _, warning := range warnings {
		warned = append(warned, warning.Setting)
	}
	return settings, warned
}

func printed(t *testing.T, settings *Settings) string {
	var text strings.Builder
	require.NoError(t, settings.Print(&text))
	return text.String()
}

func assertYAML(t *testing.T, want string, value any) {
	t.Helper()
	text, err := yaml.Marshal(value)
	require.NoError(t, err)
	assert.YAMLEq(t, want, string(text))
}

func kueueFile(t *testing.T, path string) string {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-m", "-f", "{{.Dir}}", "sigs.k8s.io/kueue").Output()
	require.NoError(t, err)
	text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(dir)), path))
	require.NoError(t, err)
	return string(text)
}

// everything sets all that Sluice acts on.
const everything = `
multiKueue: {origin: hub, gcInterval: 0s, workerLostTimeout: 1m, dispatcherName: example.com/own}
waitForPodsReady:
  timeout: 90s
  recoveryTimeout: 0s
  blockAdmission: true
  requeuingStrategy: {timestamp: Creation, backoffLimitCount: 0, backoffBaseSeconds: 0, backoffMaxSeconds: 7}
fairSharing: {preemptionStrategies: [LessThanInitialShare]}
admissionFairSharing: {usageHalfLifeTime: 168h, usageSamplingInterval: 1s, resourceWeights: {cpu: 0, example.com/gpu: 2.5}}
resources:
  excludeResourcePrefixes: [example.com/]
  transformations: [{input: a, strategy: Replace, multiplyBy: b, outputs: {c: 0.5, d: 5Gi}}]
objectRetentionPolicies: {workloads: {afterFinished: 0s, afterDeactivatedByKueue: 1h}}
metrics: {enableClusterQueueResources: true, localQueueMetrics: {enable: true, localQueueSelector: {matchLabels: {a: b}}}}
pprofBindAddress: localhost:7
featureGates: {PartialAdmission: false, VisibilityOnDemand: false}
`

func TestDefaults(t *testing.T) {
	const strategy = "requeuingStrategy: {timestamp: Eviction, backoffBaseSeconds: 60, backoffMaxSeconds: 3600}"
	for _, version := range []string{v1alpha1.APIVersion, kueueV1beta2, kueueV1beta1} {
		s, warned := mustLoad(t, header(version)+"waitForPodsReady:\nwebhook:\nmetrics:\n")
		assert.Equal(t, Default(), s)
		assert.Empty(t, warned)

		s, _ = mustLoad(t, header(version)+"admissionFairSharing: {}\nresources: {transformations: [{input: a}]}")
		assert.Equal(t, 5*time.Minute, s.AdmissionFairSharing.UsageSamplingInterval.Duration)
		assertYAML(t, "transformations: [{input: a, strategy: Retain}]", s.Resources)
		assertYAML(t, "localQueueMetrics: {enable: true}", s.Metrics)
	}

	s, _ := mustLoad(t, header(kueueV1beta2)+"waitForPodsReady: {timeout: 1m}\nfairSharing: {}")
	assertYAML(t, "preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]", s.FairSharing)
	assertYAML(t, "{timeout: 1m0s, recoveryTimeout: 1m0s, blockAdmission: false, "+strategy+"}", s.WaitForPodsReady)

	s, _ = mustLoad(t, header(kueueV1beta1)+"waitForPodsReady: {enable: true}\nfairSharing: {enable: true}")
	assertYAML(t, "{timeout: 5m0s, recoveryTimeout: 5m0s, blockAdmission: true, "+strategy+"}", s.WaitForPodsReady)
	assertYAML(t, "preemptionStrategies: [LessThanOrEqualToFinalShare, LessThanInitialShare]", s.FairSharing)

	s, _ = mustLoad(t, header(kueueV1beta1)+"waitForPodsReady: {enable: true, blockAdmission: false}")
	assert.False(t, *s.WaitForPodsReady.BlockAdmission)
}

func TestBlocksThatNeedEnable(t *testing.T) {
	s, warned := mustLoad(t, header(kueueV1beta1)+`
waitForPodsReady: {timeout: 1m}
fairSharing: {enable: false, preemptionStrategies: [LessThanInitialShare]}
metrics: {localQueueMetrics: {localQueueSelector: {}}}`)
	assert.Nil(t, s.WaitForPodsReady)
	assert.Nil(t, s.FairSharing)
	assert.False(t, s.Metrics.LocalQueueMetrics.Enable)
	assert.ElementsMatch(t, []string{"waitForPodsReady", "fairSharing", "metrics.localQueueMetrics"}, warned)

	s, warned = mustLoad(t, header(kueueV1beta1)+"waitForPodsReady: {enable: false}")
	assert.Nil(t, s.WaitForPodsReady)
	assert.Empty(t, warned)
}

func TestPrintLoadsAgain(t *testing.T) {
	for _, text := range []string{
		header(kueueV1beta2),
		header(kueueV1beta2) + everything,
		header(kueueV1beta2) + "metrics: {localQueueMetrics: {enable: false}}\nresources: {deviceClassMappings: []}",
		header(kueueV1beta1) + "waitForPodsReady: {enable: true}\nfairSharing: {enable: true}\nwebhook: {port: 1}",
	} {
		first, _ := mustLoad(t, text)
		second, warned := mustLoad(t, printed(t, first))
		assert.True(t, equality.Semantic.DeepEqual(first, second), "%s\nbecame\n%s", text, printed(t, second))
		assert.Empty(t, warned)
	}
}

func TestFileAsEditorsSaveIt(t *testing.T) {
	plain := header(kueueV1beta2) + everything
	want, _ := mustLoad(t, plain)
	asJSON, err := yaml.YAMLToJSON([]byte(plain))
	require.NoError(t, err)
	for name, text := range map[string]string{
		"byte order mark": "\ufeff" + plain,
		"CRLF":            strings.ReplaceAll(plain, "\n", "\r\n"),
		"comments":        "# Ours.\n---\n" + strings.ReplaceAll(plain, "\n", " # why\n") + "---\n# The end.\n",
		"JSON":            "\ufeff" + string(asJSON),
	} {
		got, _ := mustLoad(t, text)
		assert.Equal(t, printed(t, want), printed(t, got), name)
	}
}

func TestBadFiles(t *testing.T) {
	for text, want := range map[string]string{
		"# Nothing.":                            "it has 0 documents",
		"a: 1\n---\nb: 2":                       "it has 2 documents",
		"[1]":                                   "it is not an object",
		"kind: [\n}":                            "yaml: line",
		"kind: Configuration":                   "apiVersion: Required value",
		"apiVersion: v1\nkind: ConfigMap":       `kind: Unsupported value: "ConfigMap"`,
		"apiVersion: v1\nkind: [Configuration]": "kind: Unsupported value",
		header("kueue.x-k8s.io/v1beta2"):        `apiVersion: Unsupported value: "kueue.x-k8s.io/v1beta2"`,
		header(kueueV1beta1) + "waitForPodsReady: {enable: true, timeout: soon}": `waitForPodsReady.timeout: Invalid value: "soon"`,
	} {
		_, _, err := load(t, text)
		assert.ErrorContains(t, err, "config.yaml", text)
		assert.ErrorContains(t, err, want, text)
	}
}

func TestBadFields(t *testing.T) {
	const podsReady = "waitForPodsReady: {timeout: 1m, "
	for _, c := range [][2]string{
		{"waitForPodReady: {}", `waitForPodReady: Forbidden: unknown field; did you mean "waitForPodsReady"?`},
		{"waitForPodsReady: {Timeout: 1m}", `waitForPodsReady.Timeout: Forbidden: unknown field; did you mean "timeout"?`},
		{"webhook: {prot: 1}", `did you mean "port"?`},
		{"resources: {transformations: [{imput: a}]}", `resources.transformations[0].imput: Forbidden: unknown field; did you mean "input"?`},
		{"fairSharing: {timeout: 1m}", "the fields here are preemptionStrategies"},
		{"fairSharing: {enable: true}", "fairSharing.enable: Forbidden: unknown field; only v1beta1 has it"},
		{podsReady + "timeout: 2m}", `"timeout" already defined`},
		{"waitForPodsReady: {timeout: 5}", "waitForPodsReady.timeout: Invalid value: 5: must be a duration"},
		{"waitForPodsReady: {timeout: {minutes: 5}}", "must be a duration"},
		{"waitForPodsReady: {timeout: null}", "waitForPodsReady.timeout: Invalid value: null: must be a duration"},
		{"waitForPodsReady: {timeout: -1s}", `waitForPodsReady.timeout: Invalid value: "-1s": must not be negative`},
		{"waitForPodsReady: true", "waitForPodsReady: Invalid value: true: must be an object"},
		{podsReady + "recoveryTimeout: -1s}", "waitForPodsReady.recoveryTimeout: Invalid value"},
		{podsReady + "blockAdmission: 'true'}", "must be true or false"},
		{podsReady + "requeuingStrategy: {timestamp: eviction}}", "requeuingStrategy.timestamp: Unsupported value"},
		{podsReady + "requeuingStrategy: {backoffLimitCount: -1}}", "backoffLimitCount: Invalid value: -1"},
		{podsReady + "requeuingStrategy: {backoffBaseSeconds: -1}}", "backoffBaseSeconds: Invalid value: -1"},
		{podsReady + "requeuingStrategy: {backoffMaxSeconds: -1}}", "backoffMaxSeconds: Invalid value: -1"},
		{podsReady + "requeuingStrategy: {backoffMaxSeconds: 4294967296}}", "fits in 32 bits"},
		{"fairSharing: {preemptionStrategies: [LessThanInitialShare, LessThanOrEqualToFinalShare]}", "fairSharing.preemptionStrategies: Invalid value"},
		{"admissionFairSharing: {usageHalfLifeTime: 7d}", "the largest unit is h"},
		{"admissionFairSharing: {usageHalfLifeTime: -1h}", "admissionFairSharing.usageHalfLifeTime: Invalid value"},
		{"admissionFairSharing: {usageSamplingInterval: -1h}", "admissionFairSharing.usageSamplingInterval: Invalid value"},
		{"admissionFairSharing: {resourceWeights: {cpu: -1}}", "resourceWeights[cpu]: Invalid value"},
		{"resources: {excludeResourcePrefixes: [null]}", "excludeResourcePrefixes[0]: Required value"},
		{"resources: {transformations: [{}]}", "transformations[0].input: Required value"},
		{"resources: {transformations: [{input: a}, {input: a}]}", "transformations[1].input: Duplicate value"},
		{"resources: {transformations: [{input: a, strategy: Keep}]}", "transformations[0].strategy: Unsupported value"},
		{"resources: {transformations: [{input: a, outputs: {b: 5GB}}]}", `outputs[b]: Invalid value: "5GB": must be a quantity`},
		{"resources: {transformations: [{input: a, outputs: {b: -1}}]}", `outputs[b]: Invalid value: "-1"`},
		{"objectRetentionPolicies: {workloads: {afterFinished: -1s}}", "workloads.afterFinished: Invalid value"},
		{"objectRetentionPolicies: {workloads: {afterDeactivatedByKueue: -1s}}", "workloads.afterDeactivatedByKueue: Invalid value"},
		{"metrics: {localQueueMetrics: {localQueueSelector: {matchExpressions: [{key: a, operator: Is}]}}}", "localQueueSelector.matchExpressions[0].operator"},
		{"managedJobsNamespaceSelector: {matchExpressions: [{key: a, operator: Is}]}", "managedJobsNamespaceSelector.matchExpressions[0].operator"},
		{"pprofBindAddress: localhost", "pprofBindAddress: Invalid value"},
		{"featureGates: {PartialAdmision: true}", `the nearest name is "PartialAdmission"`},
		{"featureGates: {PartialAdmission: }", "featureGates[PartialAdmission]: Required value"},
	} {
		for _, version := range []string{v1alpha1.APIVersion, kueueV1beta2} {
			_, _, err := load(t, header(version)+c[0])
			assert.ErrorContains(t, err, c[1], c[0])
		}
	}
}

func TestEverySettingIsKeptOrWarnedOf(t *testing.T) {
	var file v1alpha1.Configuration
	randfill.NewWithSeed(1).NilChance(0).NumElements(1, 1).SkipFieldsWithPattern(regexp.MustCompile("^ExecConfig$")).
		Funcs(func(b *bool, _ randfill.Continue) { *b = true }, func(s *string, _ randfill.Continue) { *s = "x" }).Fill(&file)
	file.ClusterAutoscaler.Mode = v1alpha1.AutoscalerExternal
	var given, kept map[string]any
	require.NoError(t, convert(file, &given))
	require.NoError(t, yaml.Unmarshal([]byte(printed(t, newSettings(&file))), &kept))
	warned := map[string]bool{}
	for _, warning := range unusedIn(given) {
		warned[warning.Setting] = true
	}
	var compare func(prefix string, given, kept map[string]any)
	compare = func(prefix string, given, kept map[string]any) {
		for name, value := range given {
			assert.NotEqual(t, warned[prefix+name], kept[name] != nil, prefix+name)
			if inner, ok := kept[name].(map[string]any); ok && name != "featureGates" {
				compare(prefix+name+".", value.(map[string]any), inner)
			}
		}
	}
	compare("", given, kept)

	for name := range fieldsOf(reflect.TypeFor[kueueconfigv1beta1.Configuration]()) {
		if given[name] == nil {
			assert.Len(t, unusedIn(map[string]any{name: true}), 1, "%s is only in v1beta1", name)
		}
	}
}

func TestKueuesStockFile(t *testing.T) {
	s, warned := mustLoad(t, kueueFile(t, "config/components/manager/controller_manager_config.yaml"))
	assert.Subset(t, s.Integrations.Frameworks, []string{"batch/job", "pod", "jobset.x-k8s.io/jobset"})
	assert.Len(t, s.NeedingHost(), 1)
	s.Integrations = Default().Integrations
	assert.Equal(t, Default(), s)
	assert.Equal(t, []string{"clientConnection", "controller", "health", "leaderElection", "metrics.bindAddress", "webhook"}, warned)
}

func TestGates(t *testing.T) {
	s, warned := mustLoad(t,
		header(kueueV1beta2)+"featureGates: {PartialAdmission: false, VisibilityOnDemand: false, MultiKueue: false, LendingLimit: true, PriorityBoost: true}",
		"--feature-gates=VisibilityOnDemand=true,PriorityBoost=false", "--feature-gates=FlavorFungibility=false")
	assert.Equal(t, Gates{VisibilityOnDemand: true}, s.Gates)
	assert.Equal(t, []string{"FlavorFungibility=false", "MultiKueue=false"}, warned)
	assert.Equal(t, Gates{PartialAdmission: true, VisibilityOnDemand: true}, Default().Gates)

	_, _, err := load(t, header(kueueV1beta2), "--feature-gates=multiqueue=true")
	assert.EqualError(t, err, `--feature-gates: Invalid value: "multiqueue": unknown feature gate; the nearest name is "MultiKueue"`)
}

func TestKnowsAllOfKueuesGates(t *testing.T) {
	names := map[string]bool{}
	for _, match := range regexp.MustCompile(`featuregate.Feature = "(\w+)"`).FindAllStringSubmatch(kueueFile(t, "pkg/features/kube_features.go"), -1) {
		names[match[1]] = true
	}
	assert.ElementsMatch(t, slices.Concat(slices.Collect(maps.Keys(names)), slices.Collect(maps.Keys(laterGates())), []string{gateQuotaCheck, gateNoPodsReady}), gateNames())
}

func TestProfilingFlagsWinOverTheFile(t *testing.T) {
	for _, c := range []struct {
		file, flags, want string
		warns             bool
	}{
		{},
		{file: "0"},
		{file: "localhost:1", want: "localhost:1"},
		{file: "localhost:1", flags: "--enable-pprof", want: "localhost:1"},
		{file: "localhost:1", flags: "--enable-pprof=false"},
		{file: "localhost:1", flags: "--profiling-bind-address=localhost:2", want: "localhost:2"},
		{flags: "--enable-pprof", want: "127.0.0.1:6060"},
		{flags: "--profiling-bind-address=localhost:2", warns: true},
	} {
		s, warned := mustLoad(t, header(kueueV1beta2)+"pprofBindAddress: '"+c.file+"'", strings.Fields(c.flags)...)
		assert.Equal(t, c.want, s.PprofBindAddress, c)
		assert.Equal(t, c.warns, len(warned) > 0, c)
	}
}

func TestRateLimiterFallsBackToDefaults(t *testing.T) {
	var warnings Warnings
	got := RateLimiter{BaseDelay: -time.Second, MaxDelay: time.Second, QPS: 0.5}.OrDefaults(&warnings)
	assert.Equal(t, RateLimiter{BaseDelay: 5 * time.Millisecond, MaxDelay: time.Second, QPS: 0.5, BucketSize: 100}, got)
	assert.Equal(t, Warnings{
		{"--rate-limiter-base-delay", "-1s is not positive, so the default of 5ms applies"},
		{"--rate-limiter-bucket-size", "0 is not positive, so the default of 100 applies"},
	}, warnings)
}
