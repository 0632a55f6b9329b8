package e2e

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTopology(t *testing.T) {
	t.Parallel()
	const warning = "Warning: Sluice does not place pods by topology yet"
	s := serve(t)
	topology := func(labels ...string) string {
		return manifest("Topology", "name: racks", "levels: [{nodeLabel: '"+strings.Join(labels, "'}, {nodeLabel: '")+"'}]")
	}
	for object, want := range map[string]string{
		manifest("Topology", "name: racks", "levels: []"):   "spec.levels",
		topology("rack", "rack"):                            "spec.levels[1].nodeLabel: Invalid value: \"rack\": must be unique",
		topology("kubernetes.io/hostname", "rack"):          "can only be the lowest level",
		topology("a rack"):                                  "spec.levels[0].nodeLabel",
		topology(strings.Split("abcdefghijklmnopq", "")...): "16",
	} {
		assert.Contains(t, s.Refused(object, "create", "-f", "-"), want)
	}
	assert.Contains(t, s.Warned(v1beta1(topology("rack", "kubernetes.io/hostname")), "create", "-f", "-"), warning)
	assert.Contains(t, s.Refused(topology("rack"), "apply", "--server-side", "--force-conflicts", "-f", "-"), "immutable")
	assert.Contains(t, s.Warned(manifest("ResourceFlavor", "name: f", "topologyName: racks, nodeLabels: {pool: a}"), "create", "-f", "-"), warning)
	s.Apply(queues(cpuQuota("4")))

	for name, request := range map[string]string{"strict": "required", "easy": "preferred"} {
		w := manifest("Workload", "name: "+name, "queueName: q, podSets: ["+podSet("name: main, topologyRequest: {"+request+": rack}, ", "1")+"]")
		assert.Contains(t, s.Warned(w, "create", "-f", "-"), warning)
	}
	s.Await("workload/strict", waitMessage, `Sluice does not place pods by topology yet, and pod set main requires "rack"; it can start if it only prefers that`)
	s.Await("workload/easy", `{.status.conditions[?(@.type=="QuotaReserved")].reason}`, "Pending")
	s.Apply(`{apiVersion: v1, kind: Node, metadata: {name: a, labels: {pool: a}}, status: {allocatable: {cpu: 4, pods: 9}}}`)
	s.awaitAdmitted("easy")

	s.Kubectl("delete", "topology/racks", "--wait=false")
	s.Await("events", `{.items[?(@.involvedObject.kind=="Topology")].message}`, "Deletion waits until no ResourceFlavor names this Topology; f does")
	s.Kubectl("delete", "workloads,clusterqueues,resourceflavors", "--all")
	s.AwaitGone("topology/racks")
}
