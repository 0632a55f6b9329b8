package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func coreObject(kind, name, fields string) string {
	return "# YAML in flow style\n{apiVersion: v1, kind: " + kind + ", metadata: {name: " + name + "}, " + fields + "}"
}

func storageObject(kind, name, fields string) string {
	return strings.Replace(coreObject(kind, name, fields), "v1", "storage.k8s.io/v1", 1)
}

func TestCapacityComesFromManifests(t *testing.T) {
	t.Parallel()
	path := filepath.Join(t.TempDir(), "capacity.yaml")
	write := func(cpu string) {
		require.NoError(t, os.WriteFile(path, []byte(strings.Join([]string{
			coreObject("Node", "box", "status: {capacity: {cpu: "+cpu+", memory: 8Gi}}"),
			coreObject("PersistentVolume", "disk", "spec: {capacity: {storage: 1Gi}, storageClassName: fast, csi: {driver: d.example.com, volumeHandle: h}}"),
			coreObject("PersistentVolumeClaim", "data", "spec: {volumeName: disk, storageClassName: fast}"),
			storageObject("StorageClass", "fast", "provisioner: d.example.com"),
			storageObject("CSIDriver", "d.example.com", "spec: {}"),
			storageObject("CSINode", "box", "spec: {drivers: [{name: d.example.com, nodeID: box, allocatable: {count: 2}}]}"),
			storageObject("VolumeAttachment", "va", "spec: {attacher: d.example.com, nodeName: box, source: {persistentVolumeName: disk}}, status: {attached: true}"),
		}, "\n---\n")), 0o600))
	}
	write("4")
	s := serve(t, "--manifests", path)
	require.Regexp(t, `(?s)node/box +Ready +4 +8Gi +110 .*/disk +1Gi +fast .*/data +disk +fast .*/fast +d.example.com .*csidriver.*/box +1 .*/va +d.example.com +disk +box `,
		s.Kubectl("get", "no,pv,pvc,sc,csidrivers,csinodes,volumeattachments"))
	require.Contains(t, s.Kubectl("explain", "csinode.spec.drivers"), "allocatable")

	s.Kubectl("cordon", "box")
	s.Kubectl("taint", "node", "box", "k=v:NoSchedule")
	s.Kubectl("patch", "node", "box", "--subresource=status", "-p", `{"status":{"conditions":[{"type":"Ready","status":"False"}]}}`)
	write("6")
	s.crash("--manifests", path)
	require.Regexp(t, `box +NotReady,SchedulingDisabled +6 +8Gi +110 `, s.Kubectl("get", "nodes", "--field-selector=spec.unschedulable=true"))
	s.Pipe(coreObject("Node", "box", "spec: {}"), "replace", "-f", "-")
	require.Equal(t, "6", s.Field("node/box", "{.status.allocatable.cpu}"), "a write without a status keeps it")

	refusals := s.Refused(strings.Join([]string{
		coreObject("Node", "bad", "spec: {taints: [{key: k}]}, status: {allocatable: {cpu: -1}, conditions: [{type: Ready, status: 'yes'}]}"),
		coreObject("PersistentVolume", "none", "spec: {nodeAffinity: {}}"),
		coreObject("PersistentVolume", "two", "spec: {cinder: {volumeID: a}, hostPath: {path: /a}}"),
		coreObject("PersistentVolume", "nameless", "spec: {awsElasticBlockStore: {volumeID: ''}, nodeAffinity: {required: {nodeSelectorTerms: [{matchExpressions: [{key: a, operator: Near}]}]}}}"),
		coreObject("PersistentVolumeClaim", "bad", "spec: {volumeName: A_B, resources: {requests: {storage: -1}}}"),
		storageObject("StorageClass", "bad", "provisioner: ''"),
		storageObject("CSINode", "bad", "spec: {drivers: [{name: d, nodeID: a}, {name: d, nodeID: a, allocatable: {count: -1}}]}"),
		storageObject("VolumeAttachment", "bad", "spec: {attacher: d, nodeName: '', source: {}}"),
	}, "\n---\n"), "create", "-f", "-")
	for _, want := range []string{
		"spec.taints[0].effect: Unsupported", "status.allocatable[cpu]: Invalid", "status.conditions[0].status: Unsupported",
		"must specify a volume type", "spec.nodeAffinity.required.nodeSelectorTerms: Required", "more than 1 volume type",
		"spec.awsElasticBlockStore.volumeID: Required", `Unsupported value: "Near"`, "spec.volumeName: Invalid", "requests[storage]: Invalid",
		"provisioner: Required", "spec.drivers[1].name: Duplicate", "spec.drivers[1].allocatable.count: Invalid",
		"spec.nodeName: Required", "spec.source: Invalid",
	} {
		require.Contains(t, refusals, want)
	}
	zonal := storageObject("StorageClass", "zonal", "provisioner: d, allowedTopologies: [{matchLabelExpressions: [{key: zone, values: [a]}]}]")
	require.Contains(t, s.Warned(zonal, "create", "-f", "-"), "allowedTopologies has no effect")
}

func TestInstanceTypeLimitsEBSVolumes(t *testing.T) {
	t.Parallel()
	withDisks := func(name string, disks int) string {
		var volumes []string
		for i := range disks {
			volumes = append(volumes, fmt.Sprintf("{name: v%d, awsElasticBlockStore: {volumeID: vol-%s-%d}}", i, name, i))
		}
		return strings.Replace(workload(name, "1m"), "containers:", "volumes: ["+strings.Join(volumes, ", ")+"], containers:", 1)
	}
	s := serve(t)
	s.Apply(manifest("ResourceFlavor", `name: f, annotations: {sluice.dev/node-fit: "true"}`, ""), queues(cpuQuota("100")))
	for _, instance := range []struct {
		kind  string
		limit int
	}{{"m5.large", 25}, {"m4.large", 39}} {
		s.Apply(
			coreObject("Node", "box, labels: {node.kubernetes.io/instance-type: "+instance.kind+"}", "status: {capacity: {cpu: 2}}"),
			withDisks("most", instance.limit-1), withDisks("last", 1), withDisks("extra", 1),
		)
		s.awaitAdmitted("most")
		s.awaitAdmitted("last")
		s.Await("workload/extra", waitMessage, "couldn't assign flavors to pod set main: flavor f: 0/1 nodes are available: 1 node(s) exceed max volume count")
		s.finish("last")
		s.awaitAdmitted("extra")
		s.Kubectl("delete", "workloads", "--all")
	}
}

// Together the nodes have 12 CPUs free. Later the quota is short too, so that without node fit there would be an eviction.
func TestFreeCPUsOnSeveralNodesAdmitNoLargerPod(t *testing.T) {
	t.Parallel()
	s := serve(t)
	for _, name := range []string{"a", "b", "c"} {
		s.Apply(coreObject("Node", name, "status: {capacity: {cpu: 4}}"))
	}
	const preempts = ", preemption: {withinClusterQueue: LowerPriority}"
	s.Apply(manifest("ResourceFlavor", `name: f, annotations: {sluice.dev/node-fit: "true"}`, ""), queues(cpuQuota("1000")+preempts), workloadIn("q", "large", 9, "5"))
	const refusal = "couldn't assign flavors to pod set main: flavor f: 0/3 nodes are available: 3 Insufficient cpu"
	s.Await("workload/large", waitMessage, refusal)

	s.Apply(queues(cpuQuota("5")+preempts), workloadIn("q", "low", 0, "1"))
	s.awaitAdmitted("low")
	s.Apply(workloadIn("q", "urgent", 10, "5"))
	s.Await("workload/urgent", waitMessage, refusal)
	const evicted = `{.status.conditions[?(@.type=="Evicted")].reason}`
	require.Empty(t, s.Field("workload/low", evicted))

	s.Apply(coreObject("Node", "d", "status: {capacity: {cpu: 5}}"))
	s.Await("workload/low", evicted, "Preempted")
}

func TestPluginsFlagSelectsFilters(t *testing.T) {
	t.Parallel()
	s := serve(t, "--plugins=*,-NodeUnschedulable")
	s.Apply(coreObject("Node", "box", "spec: {unschedulable: true}, status: {capacity: {cpu: 1}}"),
		manifest("ResourceFlavor", `name: f, annotations: {sluice.dev/node-fit: "true"}`, ""), queues(cpuQuota("100")), workload("one", "1"), workload("two", "1"))
	s.awaitAdmitted("one")
	s.Await("workload/two", waitMessage, "couldn't assign flavors to pod set main: flavor f: 0/1 nodes are available: 1 Insufficient cpu")

	require.Contains(t, failToServe(t, t.TempDir(), "--plugins=*,-EBSLimit"), `--plugins: unknown plugin "EBSLimit"; the plugins are `)
	help, err := exec.CommandContext(t.Context(), sluiceBinary, "serve", "--help").Output()
	require.NoError(t, err)
	require.Regexp(t, `(?s)--plugins .*TenantQuota,.*NodeName,.*EBSLimits,.*VolumeBinding`, string(help))
}
