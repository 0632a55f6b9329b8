package overview

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"sluice.dev/sluice/apis/v1alpha1"
)

// NodeGroup is one that the autoscaler grows and shrinks.
type NodeGroup struct {
	Name       string `json:"name"`
	MinSize    int32  `json:"minSize"`
	MaxSize    int32  `json:"maxSize"`
	TargetSize int32  `json:"targetSize"`
	ReadyNodes int32  `json:"readyNodes"`
	// Message says what it is doing. IsStuck says that this is a reason why it cannot grow.
	Message string `json:"message,omitempty"`
	IsStuck bool   `json:"stuck,omitempty"`
}

func (r *reading) listNodeGroups(ctx context.Context) error {
	client, err := groupClient(r.server.Config, v1alpha1.GroupVersion(), func(scheme *runtime.Scheme) error {
		scheme.AddKnownTypes(v1alpha1.GroupVersion(), new(v1alpha1.NodeGroup), new(v1alpha1.NodeGroupList))
		metav1.AddToGroupVersion(scheme, v1alpha1.GroupVersion())
		return nil
	})
	if err != nil {
		return err
	}
	return unlessHidden(r.follow(ctx, collection{client: client, resource: "nodegroups"}))
}

func (o *objects) sortedNodeGroups() (groups []NodeGroup) {
	for _, name := range slices.Sorted(maps.Keys(o.nodeGroups)) {
		spec, status := &o.nodeGroups[name].Spec, &o.nodeGroups[name].Status
		g := NodeGroup{
			Name: name, MinSize: spec.MinSize, MaxSize: ptr.Deref(spec.MaxSize, 0), TargetSize: status.TargetSize, ReadyNodes: status.ReadyNodes,
			Message: status.Message, IsStuck: strings.HasPrefix(status.Message, "Cannot grow"),
		}
		if meta.FindStatusCondition(status.Conditions, v1alpha1.NodeGroupCanGrow) == nil {
			g.Message, g.IsStuck = "No autoscaler has looked at it", true
		}
		groups = append(groups, g)
	}
	return groups
}

var awaitedNodes = regexp.MustCompile(`^Waiting (for \d+ nodes? of group .*)`)

// nodesReason shortens what the built-in autoscaler has told a provisioning check. It is empty for any other message.
func nodesReason(message string) string {
	if match := awaitedNodes.FindStringSubmatch(message); match != nil {
		return "waiting " + match[1]
	}
	if strings.HasPrefix(message, "No node group can grow") {
		return "no node group can grow"
	}
	return ""
}
