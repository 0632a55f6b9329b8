package nodefit

import (
	"fmt"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Plugin is one rule about which nodes take a pod.
type Plugin struct {
	Name string
	// Reads is the resources of which the cluster must be told, for the plugin to be right.
	Reads []schema.GroupVersionResource
	// Prepare is called once for a pod set, and does what is the same for every node. It returns nil if the rule
	// has nothing to say about such pods.
	Prepare func(*Candidate) Check
}

// Check judges whether a node takes count more pods, at least one. What it refuses for one count, it must refuse
// for any greater.
type Check func(node *Node, count int32) Verdict

// Verdict is the answer of a Check. The zero value says that the pods fit.
type Verdict struct {
	Code Code
	// Reasons are counted by node, so they name none: "node(s) were unschedulable".
	Reasons []string
}

// Code is the kind of a Verdict.
type Code uint8

const (
	// Fits lets the pods on the node.
	Fits Code = iota
	// DoesNotFit is for pods that might fit if others left.
	DoesNotFit
	// Unresolvable is for pods that would not fit on the node if it were empty.
	Unresolvable
	// Error means that the plugin cannot judge. It ends the search on all nodes.
	Error
)

func refuse(code Code, reason string) Verdict { return Verdict{Code: code, Reasons: []string{reason}} }

// always gives one verdict for every node.
func always(verdict Verdict) Check { return func(*Node, int32) Verdict { return verdict } }

// only refuses the nodes that do not suit the pod at all, whatever runs on them.
func only(suits func(*Node) bool, reason string) Check {
	refusal := refuse(Unresolvable, reason)
	return func(n *Node, _ int32) Verdict {
		if suits(n) {
			return Verdict{}
		}
		return refusal
	}
}

const maxDisksVariable = "KUBE_MAX_PD_VOLS"

// Plugins returns the built-in plugins, in kube-scheduler's order. They are good to use even with a warning, which
// is about a variable of the environment that they ignore.
func Plugins(getenv func(string) string) (plugins []Plugin, warning error) {
	var maxDisks int64
	if text := getenv(maxDisksVariable); text != "" {
		var err error
		if maxDisks, err = strconv.ParseInt(text, 10, 64); err != nil || maxDisks <= 0 {
			maxDisks, warning = 0, fmt.Errorf("ignoring %s=%q, which is not a positive integer", maxDisksVariable, text)
		}
	}
	type resources = []schema.GroupVersionResource
	core, storage := corev1.SchemeGroupVersion.WithResource, storagev1.SchemeGroupVersion.WithResource
	var (
		nodes, pods          = core("nodes"), core("pods")
		claims, volumes      = core("persistentvolumeclaims"), core("persistentvolumes")
		csiNodes, classes    = storage("csinodes"), storage("storageclasses")
		drivers, attachments = storage("csidrivers"), storage("volumeattachments")
	)
	plugins = []Plugin{
		{"NodeName", resources{nodes}, nodeName},
		{"NodeReady", resources{nodes}, nodeReady},
		{"NodeUnschedulable", resources{nodes}, nodeUnschedulable},
		{"TaintToleration", resources{nodes}, taintToleration},
		{"NodeAffinity", resources{nodes}, nodeAffinity},
		{"NodePorts", resources{nodes, pods}, nodePorts},
		{"NodeResourcesFit", resources{nodes, pods}, nodeResourcesFit},
	}
	for _, kind := range diskKinds() {
		plugins = append(plugins, Plugin{kind.plugin, resources{nodes, pods, csiNodes, volumes, claims, classes}, kind.limits(maxDisks)})
	}
	return append(plugins,
		Plugin{"NodeVolumeLimits", resources{nodes, pods, csiNodes, volumes, claims, classes, drivers, attachments}, nodeVolumeLimits},
		Plugin{"VolumeBinding", resources{nodes, csiNodes, volumes, claims}, volumeBinding},
	), warning
}
