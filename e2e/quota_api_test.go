package e2e

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

// clusterQuota and resourceQuota take the insides of YAML maps.
func clusterQuota(name, selector, quota string) string {
	return fmt.Sprintf("apiVersion: quota.openshift.io/v1\nkind: ClusterResourceQuota\nmetadata: {name: %s}\nspec: {selector: {%s}, quota: {%s}}\n", name, selector, quota)
}

func resourceQuota(metadata, spec string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: ResourceQuota\nmetadata: {%s}\nspec: {%s}\n", metadata, spec)
}

func namespace(metadata string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Namespace\nmetadata: {%s}\n", metadata)
}

const ofTeam = "labels: {matchLabels: {team: a}}"

// exportedQuota has the nulls and the empty status that `oc create clusterquota --dry-run=client -o yaml` prints.
const exportedQuota = `
apiVersion: quota.openshift.io/v1
kind: ClusterResourceQuota
metadata: {name: for-user, creationTimestamp: null}
spec:
  quota: {hard: {pods: "10", requests.cpu: 0.0001}}
  selector:
    annotations: {openshift.io/requester: ann}
    labels: null
status: {namespaces: null, total: {}}
`

func TestQuotaAPI(t *testing.T) {
	t.Parallel()
	s := serve(t)
	require.Contains(t, s.Kubectl("explain", "clusterresourcequota.spec.selector.annotations"), "exactly these values")
	for range 2 {
		s.Apply(exportedQuota)
	}
	s.Pipe(exportedQuota, "apply", "--server-side", "--force-conflicts", "-f", "-")
	require.Equal(t, "1 1m", s.Field("clusterresourcequota/for-user", `{.metadata.generation} {.spec.quota.hard.requests\.cpu}`))

	s.Apply(clusterQuota("team", ofTeam, "hard: {pods: 1}"))
	s.Apply(clusterQuota("team", ofTeam, "hard: {pods: 2}, scopes: [BestEffort]"))
	require.Equal(t, "2", s.Field("clusterresourcequota/team", "{.metadata.generation}"))
	s.Apply(resourceQuota("name: own", "hard: {pods: 1}"))

	scope := func(expression string) string { return "scopeSelector: {matchExpressions: [{" + expression + "}]}" }
	for manifest, want := range map[string]string{
		clusterQuota("bad", "", ""):                                                         "spec.selector: Required value: must restrict the selected projects",
		clusterQuota("bad", "labels: {}, annotations: {a: b}", ""):                          "spec.selector.labels: Invalid value: {}: must restrict the selected projects",
		clusterQuota("bad", "labels: {matchLabels: {a: 'b c'}}", ""):                        `spec.selector.labels.matchLabels: Invalid value: "b c"`,
		clusterQuota("bad", "annotations: {'a b': c}", ""):                                  `spec.selector.annotations: Invalid value: "a b"`,
		clusterQuota("bad", "label: {}, "+ofTeam, ""):                                       `unknown field "spec.selector.label"`,
		clusterQuota("bad", ofTeam, "hard: {gpus: 1}"):                                      `spec.quota.hard[gpus]: Invalid value: "gpus": must be a standard resource for quota`,
		clusterQuota("bad", ofTeam, "hard: {cpu: -1}"):                                      "must be greater than or equal to 0",
		clusterQuota("bad", ofTeam, "hard: {count/jobs.batch: 1500m}"):                      "must be an integer",
		clusterQuota("bad", ofTeam, "hard: {cpu: '1e999999999'}"):                           "spec.quota.hard",
		clusterQuota("bad", ofTeam, "scopes: [Some]"):                                       "unsupported scope",
		clusterQuota("bad", ofTeam, "hard: {cpu: 1}, scopes: [BestEffort]"):                 "unsupported scope applied to resource cpu",
		clusterQuota("bad", ofTeam, "scopes: [Terminating, NotTerminating]"):                "conflicting scopes",
		clusterQuota("bad", ofTeam, scope("scopeName: PriorityClass, operator: In")):        "must be at least one value",
		clusterQuota("bad", ofTeam, scope("scopeName: BestEffort, operator: DoesNotExist")): "must be 'Exists'",
		resourceQuota("name: bad", "hard: {services: 0.5}"):                                 "spec.hard[services]: Invalid value: \"500m\": must be an integer",
		resourceQuota("name: own", "hard: {pods: 1}, scopes: [BestEffort]"):                 "field is immutable",
	} {
		require.Contains(t, s.Refused(manifest, "apply", "-f", "-"), want, manifest)
	}

	s.Apply(namespace("name: both, labels: {team: a}, annotations: {openshift.io/requester: ann}"), namespace("name: one, labels: {team: a}"))
	applied := func(flags ...string) string {
		return s.Kubectl(append([]string{"get", "appliedclusterresourcequotas", "-o", "jsonpath={.items[*].metadata.name}"}, flags...)...)
	}
	require.Equal(t, "for-user team", applied("-n", "both"))
	require.Equal(t, "team", applied("-n", "both", "--field-selector=metadata.name=team"))
	require.Empty(t, applied("-n", "both", "-l", "some=label"))
	require.Equal(t, "team", applied("-n", "one"))
	require.Empty(t, applied())
	require.Regexp(t, `NAME +LABELS SELECTOR +ANNOTATIONS SELECTOR +USED +HARD +AGE\nteam +team=a +<none> `, s.Kubectl("get", "appliedclusterresourcequota/team", "-n", "one"))
	require.Contains(t, s.Refused("", "get", "appliedclusterresourcequota/for-user", "-n", "one"), "NotFound")
	require.Contains(t, s.Refused("", "get", "appliedclusterresourcequotas", "-A"), "namespace is required")
	require.Contains(t, s.Refused("", "delete", "appliedclusterresourcequota/team", "-n", "one"), "MethodNotAllowed")
}
