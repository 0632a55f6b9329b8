package config

import (
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/validation/field"
)

// Gates is the feature gates that switch something in Sluice.
type Gates struct {
	PartialAdmission   bool
	VisibilityOnDemand bool
	// IgnoreTopology is TopologyAwareScheduling=false: no Workload waits for a topology, and no flavor's turns on node fit.
	IgnoreTopology bool
}

const gateTopology = "TopologyAwareScheduling"

func (g *Gates) switches() map[string]*bool {
	return map[string]*bool{"PartialAdmission": &g.PartialAdmission, "VisibilityOnDemand": &g.VisibilityOnDemand}
}

// set leaves out the gates that switch a setting, and names that ValidateGates refuses.
func (g *Gates) set(values map[string]bool, warnings *Warnings) {
	switches, fixed := g.switches(), fixedGates()
	maps.Copy(fixed, laterGates())
	for _, name := range slices.Sorted(maps.Keys(values)) {
		value, setting := values[name], fmt.Sprintf("%s=%t", name, values[name])
		switch always, isFixed := fixed[name]; {
		case switches[name] != nil:
			*switches[name] = value
		case name == gateTopology && value:
			warnings.add(setting, "Sluice does not place pods by topology yet")
		case name == gateTopology:
			g.IgnoreTopology = true
		case isFixed && value != always:
			warnings.add(setting, fmt.Sprintf("Sluice always behaves as if this feature gate were %t", always))
		}
	}
}

func gateNames() []string {
	return slices.Concat(slices.Sorted(maps.Keys(new(Gates).switches())), []string{gateTopology, gateQuotaCheck, gateNoPodsReady},
		slices.Sorted(maps.Keys(fixedGates())), slices.Sorted(maps.Keys(laterGates())))
}

// ValidateGates refuses the names that no Kueue from v0.17 to v0.19 has. setting is what the errors call them.
func ValidateGates(values map[string]bool, setting string) (errs field.ErrorList) {
	known := gateNames()
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, name) {
			guess, _ := nearest(name, known)
			errs = append(errs, field.Invalid(field.NewPath(setting), name, fmt.Sprintf("unknown feature gate; the nearest name is %q", guess)))
		}
	}
	return errs
}

// fixedGates is the rest of Kueue's gates, each with the value that describes what Sluice does.
func fixedGates() map[string]bool {
	return map[string]bool{
		// On, as in Kueue.
		"AdmissionFairSharing":                        true,
		"AssignQueueLabelsForPods":                    true,
		"CleanupProvisioningRequestsOnEviction":       true,
		"FairSharingPreemptWithinNominal":             true,
		"FairSharingPrioritizeNonBorrowing":           true,
		"FlavorFungibility":                           true,
		"HierarchicalCohorts":                         true,
		"LendingLimit":                                true,
		"LocalQueueDefaulting":                        true,
		"LocalQueueMetrics":                           true,
		"ManagedJobsNamespaceSelectorAlwaysRespected": true,
		"MultiKueue":                                  true,
		"MultiKueueBatchJobWithManagedBy":             true,
		"MultiKueueRedoAdmissionOnEvictionInWorker":   true,
		"MultiKueueWaitForWorkloadAdmitted":           true,
		"ObjectRetentionPolicies":                     true,
		"PrioritySortingWithinCohort":                 true,
		"PropagateBatchJobLabelsToWorkload":           true,
		"ReclaimablePods":                             true,
		"RemoveFinalizersWithStrictPatch":             true,
		"SparkApplicationIntegration":                 true,
		"SanitizePodSets":                             true,

		// Off, as in Kueue.
		"AdmissionGatedBy":                      false,
		"CustomMetricLabels":                    false,
		"FinishOrphanedWorkloads":               false,
		"PriorityBoost":                         false,
		"RejectUpdatesToCQWithInvalidOnFlavors": false,
		"SchedulerLongRequeueInterval":          false,
		"SchedulerTimestampPreemptionBuffer":    false,
		"SchedulingEquivalenceHashing":          false,
		"WorkloadRequestUseMergePatch":          false,

		// Sluice has no topology-aware scheduling.
		"SkipReassignmentForPodOwnedWorkloads":        false,
		"TASBalancedPlacement":                        false,
		"TASCacheNodeMatchResults":                    false,
		"TASCachingRemainingResources":                false,
		"TASFailedNodeReplacement":                    false,
		"TASFailedNodeReplacementFailFast":            false,
		"TASHandleOverlappingFlavors":                 false,
		"TASMultiLayerTopology":                       false,
		"TASProfileMixed":                             false,
		"TASRecomputeAssignmentWithinSchedulingCycle": false,
		"TASReplaceNodeDueToNotReadyOverFixedTime":    false,
		"TASReplaceNodeOnNodeTaints":                  false,
		"TASReplaceNodeOnPodTermination":              false,
		"VectorizedResourceRequests":                  false,

		// Nor these parts of MultiKueue.
		"MultiKueueAdaptersForCustomJobs":    false,
		"MultiKueueAllowInsecureKubeconfigs": false,
		"MultiKueueClusterProfile":           false,
		"MultiKueueOrchestratedPreemption":   false,

		// Nor these ways with Jobs and Pods.
		"DeferRayServiceFinalizationForRedisCleanup": false,
		"FailureRecoveryPolicy":                      false,
		"FastQuotaReleaseInPodIntegration":           false,
		"ShortWorkloadNames":                         false,
		"SkipFinalizersForPodsSuspendedByParent":     false,
		"WorkloadIdentifierAnnotations":              false,

		// Nor these.
		"DRAExtendedResources":                false,
		"DynamicResourceAllocation":           false,
		"ElasticJobsViaWorkloadSlices":        false,
		"ElasticJobsViaWorkloadSlicesWithTAS": false,
		"TLSOptions":                          false,
	}
}
