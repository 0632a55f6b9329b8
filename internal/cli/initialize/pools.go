package initialize

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// productLabels name a Node's accelerator: those of the vendors' discovery, and then of the clouds.
var productLabels = []string{
	"nvidia.com/gpu.product", "amd.com/gpu.product-name",
	"cloud.google.com/gke-accelerator", "cloud.google.com/gke-tpu-accelerator",
	"karpenter.k8s.aws/instance-gpu-name", "eks.amazonaws.com/instance-gpu-name", "k8s.amazonaws.com/accelerator", "accelerator",
}

// groupLabels are likely to be on the Nodes that join a group later, too.
var groupLabels = []string{
	"cloud.google.com/gke-nodepool", "eks.amazonaws.com/nodegroup", "karpenter.sh/nodepool", "kubernetes.azure.com/agentpool",
	"nvidia.com/gpu.present", corev1.LabelInstanceTypeStable,
}

var acceleratorName = regexp.MustCompile(`/(.*gpu.*|mig-.*|tpu|neuron.*|gaudi|i915|xe)$`)

// passingTaint is one that tells of a Node's state, and not of its purpose.
var passingTaint = regexp.MustCompile(`^(node\.kubernetes\.io/|node\.cloudprovider\.kubernetes\.io/|karpenter\.sh/)|ClusterAutoscaler$`)

// pool is Nodes of one kind, which become one flavor.
type pool struct {
	product      string
	accelerators []corev1.ResourceName
	taints       []corev1.Taint
	nodes        []*corev1.Node
}

func (p *pool) isPlain() bool { return len(p.accelerators)+len(p.taints) == 0 }

// whyUnusable is empty for a Node that takes pods.
func whyUnusable(node *corev1.Node) string {
	switch {
	case slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == "node-role.kubernetes.io/control-plane" && t.Effect != corev1.TaintEffectPreferNoSchedule
	}):
		return "kept for the control plane"
	case node.Spec.Unschedulable || node.DeletionTimestamp != nil:
		return "cordoned"
	case slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == corev1.NodeReady && c.Status != corev1.ConditionTrue
	}):
		return "not ready"
	}
	return ""
}

// poolsOf puts first the pools that a Workload should try first: those without accelerators, and without taints.
func poolsOf(nodes []*corev1.Node) []*pool {
	byKind := map[string]*pool{}
	for _, node := range nodes {
		p := kindOf(node)
		key := fmt.Sprint(p.product, p.accelerators, p.taints)
		if byKind[key] == nil {
			byKind[key] = p
		}
		byKind[key].nodes = append(byKind[key].nodes, node)
	}
	var pools []*pool
	for _, key := range slices.Sorted(maps.Keys(byKind)) {
		pools = append(pools, byKind[key])
	}
	slices.SortStableFunc(pools, func(a, b *pool) int {
		return cmp.Or(cmp.Compare(min(len(a.accelerators), 1), min(len(b.accelerators), 1)), cmp.Compare(len(a.taints), len(b.taints)))
	})
	return pools
}

func kindOf(node *corev1.Node) *pool {
	p := new(pool)
	for name, quantity := range node.Status.Allocatable {
		if acceleratorName.MatchString(string(name)) && !quantity.IsZero() {
			p.accelerators = append(p.accelerators, name)
		}
	}
	slices.Sort(p.accelerators)
	if len(p.accelerators) > 0 {
		for _, label := range append(slices.Clip(productLabels), corev1.LabelInstanceTypeStable) {
			p.product = cmp.Or(p.product, node.Labels[label])
		}
	}
	for _, taint := range node.Spec.Taints {
		if taint.Effect != corev1.TaintEffectPreferNoSchedule && !passingTaint.MatchString(taint.Key) {
			p.taints = append(p.taints, corev1.Taint{Key: taint.Key, Value: taint.Value, Effect: taint.Effect})
		}
	}
	slices.SortFunc(p.taints, func(a, b corev1.Taint) int { return cmp.Compare(a.ToString(), b.ToString()) })
	return p
}

// selector finds labels that all the pool's Nodes have. It is exact if no other Node has them all.
func (p *pool) selector(all []*corev1.Node) (chosen map[string]string, isExact bool) {
	const mostLabels = 8
	common := maps.Clone(p.nodes[0].Labels)
	own := map[*corev1.Node]bool{}
	for _, node := range p.nodes {
		maps.DeleteFunc(common, func(key, value string) bool { return !hasLabel(node, key, value) })
		own[node] = true
	}
	others := slices.DeleteFunc(slices.Clone(all), func(node *corev1.Node) bool { return own[node] })
	candidates := slices.SortedFunc(maps.Keys(common), func(a, b string) int { return cmp.Or(cmp.Compare(p.rank(a), p.rank(b)), cmp.Compare(a, b)) })

	chosen = map[string]string{}
	// The product keeps the flavor's meaning when other Nodes join.
	if len(candidates) > 0 && slices.Contains(productLabels, candidates[0]) {
		chosen[candidates[0]] = common[candidates[0]]
	}
	fallback := maps.Clone(chosen)
	for _, key := range candidates {
		before := len(others)
		if others = slices.DeleteFunc(others, func(node *corev1.Node) bool { return !hasLabel(node, key, common[key]) }); len(others) < before {
			chosen[key] = common[key]
		}
	}
	if len(others) > 0 || len(chosen) > mostLabels {
		return fallback, false
	}
	return chosen, true
}

func hasLabel(node *corev1.Node, key, value string) bool {
	actual, has := node.Labels[key]
	return has && actual == value
}

// rank is low for a label that says why its Nodes are in the pool, and high for one that they share by chance.
func (p *pool) rank(label string) int {
	preferred := slices.Clone(productLabels)
	for _, taint := range p.taints {
		preferred = append(preferred, taint.Key)
	}
	preferred = append(preferred, groupLabels...)
	switch i := slices.Index(preferred, label); {
	case i >= 0:
		return i
	case label == corev1.LabelHostname:
		return len(preferred) + 2
	case strings.Contains(label, "kubernetes.io/") && !strings.HasPrefix(label, "node-role."):
		return len(preferred) + 1
	}
	return len(preferred)
}

var notInName = regexp.MustCompile(`[^a-z0-9]+`)

// name is not yet unique.
func (p *pool) name() string {
	words := []string{"cpu"}
	if len(p.accelerators) > 0 {
		vendor, _, _ := strings.Cut(string(p.accelerators[0]), ".")
		_, device, _ := strings.Cut(string(p.accelerators[0]), "/")
		words[0] = cmp.Or(p.product, vendor+"-"+device)
	}
	for _, taint := range p.taints {
		switch key := taint.Key[strings.LastIndexByte(taint.Key, '/')+1:]; {
		case slices.Contains(p.accelerators, corev1.ResourceName(taint.Key)):
		case taint.Value == "" || taint.Value == "true":
			words = append(words, key)
		default:
			words = append(words, taint.Value)
		}
	}
	const longest = 60
	name := notInName.ReplaceAllString(strings.ToLower(strings.Join(words, "-")), "-")
	return strings.Trim(name[:min(len(name), longest)], "-")
}
