package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestNodeGroupAPI(t *testing.T) {
	t.Parallel()
	s := serve(t)
	const group = `{apiVersion: sluice.dev/v1alpha1, kind: NodeGroup, metadata: {name: gpu}, spec: {
  scaleTargetRef: {apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineDeployment, namespace: default, name: gpu}, minSize: 1, maxSize: 4, nodeSelector: {pool: gpu},
  template: {allocatable: {cpu: 4}, labels: {zone: a}, taints: [{key: gpu, effect: NoSchedule}], volumeLimits: {ebs.csi.aws.com: 25}}}}`
	assert.Contains(t, s.Warned(group, "apply", "-f", "-"), "a NodeGroup has no effect on a standalone server")
	assert.Regexp(t, `NAME +MIN +MAX +TARGET +READY +AGE +MESSAGE\ngpu +1 +4 +0 +0 `, s.Kubectl("get", "nodegroups"))
	for want, edit := range map[string][2]string{
		"spec.maxSize: Required":                               {"maxSize: 4, ", ""},
		"spec.maxSize: Invalid value: 0: must be from minSize": {"maxSize: 4", "maxSize: 0"},
		"must be from minSize to 10000":                        {"maxSize: 4", "maxSize: 10001"},
		"spec.minSize: Invalid value: -1":                      {"minSize: 1", "minSize: -1"},
		"spec.nodeSelector: Required":                          {"nodeSelector: {pool: gpu},", ""},
		"must be a group and a version":                        {"cluster.x-k8s.io/v1beta2", "a/b/c"},
		"spec.scaleTargetRef.kind: Required":                   {"kind: MachineDeployment, ", ""},
		"spec.scaleTargetRef.name: Invalid":                    {"default, name: gpu", "default, name: ../gpu"},
		"field is immutable":                                   {"namespace: default", "namespace: other"},
		"must agree with spec.nodeSelector":                    {"zone: a", "pool: cpu"},
		"spec.template.allocatable[cpu]: Invalid":              {"cpu: 4", "cpu: -4"},
		"spec.template.taints[0].effect: Unsupported":          {"NoSchedule", "Never"},
		"spec.template.volumeLimits[ebs.csi.aws.com]: Invalid": {": 25", ": -1"},
	} {
		assert.Contains(t, s.Refused(strings.Replace(group, edit[0], edit[1], 1), "apply", "-f", "-"), want)
	}
}
