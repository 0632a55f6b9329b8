package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// ownManifest is an object of Sluice's group. Metadata and spec are the insides of YAML maps.
func ownManifest(kind, metadata, spec string) string {
	return fmt.Sprintf("apiVersion: sluice.dev/v1alpha1\nkind: %s\nmetadata: {%s}\nspec: {%s}\n", kind, metadata, spec)
}

func TestPlacementAPI(t *testing.T) {
	t.Parallel()
	s := serve(t, "--controllers=namespace")
	policy := func(spec string) string { return ownManifest("PlacementPolicy", "name: p", spec) }
	member := func(spec string) string { return ownManifest("MemberCluster", "name: m", spec) }
	divided := func(shares string) string {
		return ownManifest("Placement", "name: w", "workloadUID: u, type: Divided, replicas: 5, shares: ["+shares+"]")
	}
	require.Contains(t, s.Kubectl("explain", "placementpolicy.spec.replicaScheduling.weightPreference"), "AvailableReplicas")

	s.Apply(policy("replicaScheduling: {}"), member("region: north"), divided("{id: 1, cluster: a, replicas: 2}, {id: 2, cluster: b, replicas: 3, firstReplica: 2}"))
	s.Pipe(policy("replicaScheduling: {replicaSchedulingType: Duplicated}"), "apply", "--server-side", "--force-conflicts", "-f", "-")
	s.Kubectl("patch", "membercluster/m", "--subresource=status", "--type=merge", "-p", `{"status":{"resourceSummary":{"allocatable":{"cpu":8},"allocated":{"cpu":"500m"}}}}`)
	table := s.Kubectl("get", "placementpolicies,memberclusters,placements")
	require.Regexp(t, `(?s)p +Duplicated +0 +default-scheduler.*m +Push +Unknown +north +500m/8.*w +Divided +Unknown +a=2,b=3`, table)
	s.Apply(divided("{id: 1, cluster: a, replicas: 2}"))

	warnings := s.Warned(member("taints: [{key: k, effect: NoExecute}]")+"---\n"+policy("clusterTolerations: [{key: k, effect: NoExecute, tolerationSeconds: 5}]"), "apply", "-f", "-")
	require.Contains(t, warnings, "NoExecute acts as NoSchedule")
	require.Contains(t, warnings, "spec.clusterTolerations[0].tolerationSeconds has no effect")

	for manifest, wants := range map[string][]string{
		policy("schedulerName: 'a b', workloadSelector: {namespaces: [a, a]}, clusterAffinity: {exclude: [''], fieldSelector: {matchExpressions: [{key: planet, operator: Gt}]}}"): {
			`spec.schedulerName: Invalid value: "a b"`, `namespaces[1]: Duplicate value: "a"`, "exclude[0]: Required value",
			`key: Unsupported value: "planet"`, `operator: Unsupported value: "Gt"`, "values: Required value",
		},
		policy("spreadConstraints: [{maxGroups: 1, minGroups: 2}, {spreadByField: region, minGroups: 3}, {spreadByLabel: rack}]"): {
			"must not be less than minGroups", "the work goes to one cluster", "more than the maxGroups of clusters", "spreadConstraints[2]: Forbidden",
		},
		policy("replicaScheduling: {replicaSchedulingType: Duplicated, replicaDivisionPreference: Weighted, weightPreference: {staticWeightList: [{targetCluster: {}, weight: 0}]}}"): {
			"replicaDivisionPreference: Forbidden", "weightPreference: Forbidden", "weight: Invalid value: 0",
		},
		member("syncMode: Pull, estimatorAddress: 'https://x', taints: [{key: k, effect: PreferNoSchedule}]"): {
			"field is immutable", "must be a host name or an IP address", `Unsupported value: "PreferNoSchedule"`,
		},
		divided("{id: 1, cluster: b, replicas: 2}, {id: 2, cluster: b, replicas: 3, firstReplica: 1}"): {
			"replica 1 is in two shares", "shares[0]: Forbidden: a share cannot change", "must be above lastShareID, 2",
		},
		divided("{id: 3, cluster: a, replicas: 6}"): {"between 0 and spec.replicas"},
	} {
		refusal := s.Refused(manifest, "apply", "-f", "-")
		for _, want := range wants {
			assert.Contains(t, refusal, want)
		}
	}
}
