package config

import (
	"reflect"
	"regexp"
	"slices"
	"strings"
	"time"

	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueueconfig "sigs.k8s.io/kueue/apis/config/v1beta2"
)

// This file has what Kueue's Configuration gained after the release whose Go types Sluice uses, up to v0.19.

const (
	blockUndeclared  = "BlockUndeclared"
	ignoreUndeclared = "IgnoreUndeclared"

	gateQuotaCheck  = "QuotaCheckStrategy"
	gateNoPodsReady = "DisableWaitForPodsReady"

	// podsReadyTimeout is v0.19's default. Before that, the field was required.
	podsReadyTimeout = 30 * time.Minute
)

type laterField struct {
	// in is the dotted path of its block, without the indexes of lists.
	in, name string
	shape    reflect.Type
	// unused is why Sluice does not act on it, or empty if it does.
	unused string
}

type deviceSource struct {
	Name           string                    `json:"name"`
	Driver         string                    `json:"driver"`
	DeviceSelector resourcev1.DeviceSelector `json:"deviceSelector"`
}

type deviceSources struct {
	Counter  *deviceSource `json:"counter"`
	Capacity *deviceSource `json:"capacity"`
}

type incrementalDispatcher struct {
	StepSize *int32 `json:"stepSize"`
}

func laterFields() []laterField {
	return []laterField{
		{"metrics.customLabels", "sourceKind", reflect.TypeFor[*string](), noCustomLabels},
		{"metrics.customLabels", "trackedValues", reflect.TypeFor[[]string](), noCustomLabels},
		{"multiKueue", "incrementalDispatcherConfig", reflect.TypeFor[*incrementalDispatcher](), "the incremental dispatcher always adds three clusters at a time"},
		{"multiKueue.clusterProfile", "accessProviders", reflect.TypeFor[[]kueueconfig.ClusterProfileCredentialsProvider](), onlyKubeconfigs},
		{"resources", "quotaCheckStrategy", reflect.TypeFor[*string](), ""},
		{"resources.deviceClassMappings", "sources", reflect.TypeFor[[]deviceSources](), noDRA},
		{"tls", "curvePreferences", reflect.TypeFor[[]int32](), "Sluice uses Go's default key exchanges"},
	}
}

var listIndex = regexp.MustCompile(`\[\d+]`)

// laterFieldsAt is fieldsOf for the fields that the Go type at a path lacks.
func laterFieldsAt(path *field.Path) map[string]reflect.Type {
	fields := map[string]reflect.Type{}
	for _, f := range laterFields() {
		if f.in == listIndex.ReplaceAllString(path.String(), "") {
			fields[f.name] = f.shape
		}
	}
	return fields
}

// unusedLaterIn is unusedIn for these fields.
func unusedLaterIn(document map[string]any) (warnings Warnings) {
	for _, f := range laterFields() {
		block := valueAt(document, f.in)
		blocks, isList := block.([]any)
		if !isList {
			blocks = []any{block}
		}
		isSet := slices.ContainsFunc(blocks, func(block any) bool {
			fields, _ := block.(map[string]any)
			return fields[f.name] != nil
		})
		if isSet && f.unused != "" {
			warnings.add(f.in+"."+f.name, f.unused)
		}
	}
	return warnings
}

// valueAt is nil below a parent that is null, which sets nothing either.
func valueAt(document map[string]any, setting string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(document, strings.Split(setting, ".")...)
	return value
}

// setQuotaCheck reads resources.quotaCheckStrategy from a well-formed file.
func (s *Settings) setQuotaCheck(document map[string]any, gates map[string]bool, warnings *Warnings) field.ErrorList {
	path := field.NewPath("resources", "quotaCheckStrategy")
	strategy, given := valueAt(document, path.String()).(string)
	switch on, named := gates[gateQuotaCheck]; {
	case !given || strategy == blockUndeclared:
	case strategy != ignoreUndeclared:
		return validateChoice(strategy, path, blockUndeclared, ignoreUndeclared)
	case named && !on:
		warnings.add(path.String(), "the feature gate "+gateQuotaCheck+" is false")
	case s.Resources != nil && len(s.Resources.ExcludeResourcePrefixes) > 0:
		return field.ErrorList{field.Invalid(path, strategy, "cannot be combined with excludeResourcePrefixes; leave those resources out of the ClusterQueues instead")}
	default:
		s.IgnoreUndeclared = true
	}
	return nil
}

// gatePodsReady follows the gate with which v0.19 turns off what it has on by default.
func (s *Settings) gatePodsReady(gates map[string]bool, warnings *Warnings) {
	switch off, named := gates[gateNoPodsReady]; {
	case off && s.WaitForPodsReady != nil:
		s.WaitForPodsReady = nil
		warnings.add("waitForPodsReady", "the feature gate "+gateNoPodsReady+" is true")
	case named && !off && s.WaitForPodsReady == nil:
		warnings.add(gateNoPodsReady+"=false", "Sluice waits for pods only if the Configuration has the block waitForPodsReady, which may be {}")
	}
}

// laterGates is fixedGates for those that v0.18 and v0.19 added.
func laterGates() map[string]bool {
	return map[string]bool{
		"MetricsForCohorts":                  true,
		"MultiKueueKubeConfigPathValidation": true,

		"ConcurrentAdmission":                               false,
		"KueueDRAIntegration":                               false,
		"KueueDRAIntegrationConsumableCapacity":             false,
		"KueueDRAIntegrationExtendedResource":               false,
		"KueueDRAIntegrationPartitionableDevices":           false,
		"KueueDRARejectWorkloadsWhenDRADisabled":            false,
		"MetricForWorkloadCreationLatency":                  false,
		"MultiKueueIncrementalDispatcherConfig":             false,
		"MultiKueueIncrementalDispatcherRespectConfigOrder": false,
		"MultiKueueManagerQuotaAutomation":                  false,
		"SchedulerLibraryIntegration":                       false,
		"TASAssignmentsEncodingByHostnamePrefix":            false,
		"TASRespectNodeAffinityPreferred":                   false,
		"UnadmittedWorkloadsExplicitStatus":                 false,
		"UnadmittedWorkloadsObservability":                  false,
		"WorkloadPriorityClassDefaulting":                   false,
	}
}
