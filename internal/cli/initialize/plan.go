package initialize

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/dustin/go-humanize/english"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	corev1apply "k8s.io/client-go/applyconfigurations/core/v1"
	metav1apply "k8s.io/client-go/applyconfigurations/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	apply "sigs.k8s.io/kueue/client-go/applyconfiguration/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/overview"
)

// What the API allows a resource group, and a flavor.
const (
	maxFlavors, maxResources, maxQuotas = 64, 64, 512
	maxTaints                           = 8
)

// document is an object with the comments above it. An apply configuration has no empty fields to print.
type document struct {
	remarks []string
	object  any
}

// plan makes one resource group of all flavors, so that a pod's CPUs are counted on the Nodes that have its GPUs.
func plan(all []*corev1.Node, name, namespace string) (documents []document, err error) {
	nodes, leftOut := usable(all)
	if len(nodes) == 0 {
		return nil, fmt.Errorf("no Node takes pods; see 'kubectl get nodes'\n%s", strings.Join(leftOut, "\n"))
	}
	pools, covered := poolsOf(nodes), coveredResources(nodes)
	if len(covered) == 0 {
		return nil, errors.New("no Node reports allocatable resources; see 'kubectl describe nodes'")
	}
	if len(pools) > maxFlavors || len(covered) > maxResources || len(pools)*len(covered) > maxQuotas {
		return nil, fmt.Errorf("%d kinds of Nodes with %d resources are too many for one ClusterQueue; write one for each part of the cluster", len(pools), len(covered))
	}
	group, taken := apply.ResourceGroup().WithCoveredResources(covered...), map[string]bool{}
	for _, p := range pools {
		flavor := p.name()
		for n := 2; taken[flavor]; n++ {
			flavor = fmt.Sprintf("%s-%d", p.name(), n)
		}
		taken[flavor] = true
		total, quotas := p.total(covered), apply.FlavorQuotas().WithName(kueue.ResourceFlavorReference(flavor))
		for _, name := range covered {
			quotas.WithResources(apply.ResourceQuota().WithName(name).WithNominalQuota(total[name]))
		}
		group.WithFlavors(quotas)
		documents = append(documents, p.flavor(flavor, total, nodes))
	}
	return append(documents,
		document{
			append([]string{"Open to all namespaces. A Workload gets the first flavor that suits it and has room."}, leftOut...),
			apply.ClusterQueue(name).WithSpec(apply.ClusterQueueSpec().WithNamespaceSelector(metav1apply.LabelSelector()).WithResourceGroups(group)),
		},
		document{
			[]string{"Label a Job with kueue.x-k8s.io/queue-name: " + name + ". Each namespace needs a LocalQueue."},
			apply.LocalQueue(name, namespace).WithSpec(apply.LocalQueueSpec().WithClusterQueue(kueue.ClusterQueueReference(name))),
		},
	), nil
}

func usable(all []*corev1.Node) (nodes []*corev1.Node, leftOut []string) {
	byReason := map[string][]*corev1.Node{}
	for _, node := range all {
		byReason[whyUnusable(node)] = append(byReason[whyUnusable(node)], node)
	}
	for _, reason := range slices.Sorted(maps.Keys(byReason)) {
		if reason != "" {
			leftOut = append(leftOut, "Left out as "+reason+": "+namesOf(byReason[reason])+".")
		}
	}
	return byReason[""], leftOut
}

func namesOf(nodes []*corev1.Node) string {
	const most = 3
	var names []string
	for _, node := range nodes[:min(len(nodes), most)] {
		names = append(names, node.Name)
	}
	if len(nodes) > most {
		names = append(names, fmt.Sprintf("%d more", len(nodes)-most))
	}
	return english.WordSeries(names, "and")
}

// coveredResources is all that a pod could ask for, because a queue never admits a request that it does not cover.
func coveredResources(nodes []*corev1.Node) []corev1.ResourceName {
	covered := map[corev1.ResourceName]bool{}
	for _, node := range nodes {
		for name, quantity := range node.Status.Allocatable {
			if name != corev1.ResourcePods && !strings.HasPrefix(string(name), corev1.ResourceAttachableVolumesPrefix) && !quantity.IsZero() {
				covered[name] = true
			}
		}
	}
	return slices.SortedFunc(maps.Keys(covered), overview.CompareResources)
}

func (p *pool) total(covered []corev1.ResourceName) corev1.ResourceList {
	total := corev1.ResourceList{}
	for _, name := range covered {
		var sum resource.Quantity
		for _, node := range p.nodes {
			sum.Add(node.Status.Allocatable[name])
		}
		if name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage {
			sum = roundDown(sum)
		}
		total[name] = sum
	}
	return total
}

// roundDown makes bytes easy to edit, and loses less than 1%.
func roundDown(bytes resource.Quantity) resource.Quantity {
	for _, unit := range []int64{1 << 30, 1 << 20} {
		if units := bytes.Value() / unit; units >= 100 {
			return *resource.NewQuantity(units*unit, resource.BinarySI)
		}
	}
	return bytes
}

func (p *pool) flavor(name string, total corev1.ResourceList, all []*corev1.Node) document {
	flavor, spec := apply.ResourceFlavor(name), apply.ResourceFlavorSpec()
	maps.DeleteFunc(total, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return name != corev1.ResourceCPU && name != corev1.ResourceMemory && !slices.Contains(p.accelerators, name)
	})
	d := document{[]string{overview.Requests(total) + " on " + namesOf(p.nodes) + "."}, flavor}
	// Plain Nodes have nothing in common that the next one is sure to have.
	if p.isPlain() {
		return d
	}
	labels, isExact := p.selector(all)
	if !isExact {
		d.remarks = append(d.remarks, "No label sets these Nodes apart. Give them one, and add it to nodeLabels.")
	}
	for _, taint := range p.taints[:min(len(p.taints), maxTaints)] {
		configured := corev1apply.Taint().WithKey(taint.Key).WithEffect(taint.Effect)
		if taint.Value != "" {
			configured.WithValue(taint.Value)
		}
		spec.WithNodeTaints(configured)
	}
	if len(p.taints) > 0 {
		d.remarks = append(d.remarks, "Only for Workloads that tolerate the taints. To open it to all, add tolerations here.")
	}
	flavor.WithSpec(spec.WithNodeLabels(labels))
	return d
}
