package nodegroup

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/controllers/internal/nodegroup/plan"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/provisioning"
)

const (
	eventSource = "sluice-autoscaler"
	writers     = 16
	// actTimeout keeps a host or a webhook that hangs from holding up the next plan for long.
	actTimeout = 30 * time.Second
)

// carryOut goes on after a failure, since the groups do not depend on each other.
func (c *controller) carryOut(ctx context.Context, p plan.Plan) error {
	ctx, cancel := context.WithTimeout(ctx, actTimeout)
	defer cancel()
	for _, g := range p.Groups {
		if g.IsChanged {
			c.overwritten.Insert(g.Group.ResourceVersion)
		}
	}
	err := errors.Join(forEach(ctx, p.Groups, c.act), forEach(ctx, p.Answers, c.answer), forEach(ctx, p.Nodes, c.taint))
	c.tell(p.Notices)
	return err
}

// forEach tries all, and returns the first failure that is no race.
func forEach[T any](ctx context.Context, items []T, do func(context.Context, T) error) error {
	var group errgroup.Group
	group.SetLimit(writers)
	for _, item := range items {
		group.Go(func() error { return unlessRace(do(ctx, item)) })
	}
	return group.Wait()
}

// act stores the status first, which a leader that has been deposed cannot do. Each write to the host then names the
// version or the UID that the plan saw, so one that is late changes nothing.
func (c *controller) act(ctx context.Context, g plan.GroupPlan) error {
	t := c.targets.known[g.Group.UID]
	if g.IsChanged {
		if err := c.Client.UpdateStatus(ctx, g.Group); err != nil {
			return fmt.Errorf("storing the status of the group %s: %w", g.Group.Name, err)
		}
	}
	t.refusal = ""
	for _, decision := range g.Decisions {
		c.record(ctx, g.Group, g.Group.Name, decision)
	}
	toggle := func(ctx context.Context, m *plan.Machine) error { return c.targets.machines.toggle(ctx, t.ref, m) }
	return errors.Join(unlessRace(c.resize(ctx, g, t)), forEach(ctx, g.Nodes, c.taint), forEach(ctx, g.Evictions, c.evict), forEach(ctx, g.Machines, toggle))
}

func (c *controller) resize(ctx context.Context, g plan.GroupPlan, t *target) error {
	if g.Resize == nil {
		return nil
	}
	if err := forEach(ctx, g.Resize.Vacated, c.requireEmpty); err != nil {
		return err
	}
	if err := t.resize(ctx, g.Resize.To); err != nil {
		return fmt.Errorf("resizing the %s: %w", t, err)
	}
	c.record(ctx, g.Group, g.Group.Name, g.Resize.Decision)
	return nil
}

// requireEmpty asks the host itself before the one step that cannot be undone. The watch may be behind.
func (c *controller) requireEmpty(ctx context.Context, node string) error {
	pods, err := c.Host.Client.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	if err != nil {
		return fmt.Errorf("listing the Pods of the node %s: %w", node, err)
	}
	if i := slices.IndexFunc(pods.Items, func(pod corev1.Pod) bool { return plan.NewPod(&pod).Occupies(time.Now()) }); i >= 0 {
		return fmt.Errorf("the node %s has got the Pod %s since it was drained", node, klog.KObj(&pods.Items[i]))
	}
	return nil
}

func (c *controller) taint(ctx context.Context, node *corev1.Node) error {
	taints, err := json.Marshal(node.Spec.Taints)
	if err != nil {
		return err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q},"spec":{"taints":%s,"unschedulable":%t}}`, node.ResourceVersion, taints, node.Spec.Unschedulable)
	_, err = c.Host.Client.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: host.Name})
	return err
}

func (c *controller) evict(ctx context.Context, e plan.Eviction) error {
	// The typed client would wait and try again by itself when a budget refuses, and hold up every other group.
	err := c.Host.Client.CoreV1().RESTClient().Post().MaxRetries(0).Namespace(e.Pod.Namespace).Resource("pods").Name(e.Pod.Name).SubResource("eviction").Body(&policyv1.Eviction{
		ObjectMeta:    metav1.ObjectMeta{Namespace: e.Pod.Namespace, Name: e.Pod.Name},
		DeleteOptions: &metav1.DeleteOptions{GracePeriodSeconds: &e.GraceSeconds, Preconditions: &metav1.Preconditions{UID: &e.Pod.UID}},
	}).Do(ctx).Error()
	switch {
	case err == nil:
		c.record(ctx, referenceTo(e.Pod), e.Group, plan.Decision{Reason: "ScaleDown", Message: "Evicted, so that the node " + e.Pod.Node + " can be removed"})
	case apierrors.IsTooManyRequests(err):
		return nil
	}
	return err
}

func (c *controller) answer(ctx context.Context, a plan.Answer) error {
	if _, err := c.watched.requestClient.In(a.Request.Namespace).UpdateStatus(ctx, a.Request, metav1.UpdateOptions{FieldManager: host.Name}); err != nil {
		return fmt.Errorf("answering the ProvisioningRequest %s: %w", klog.KObj(a.Request), err)
	}
	if a.Decision.Reason != "" {
		a.Request.SetGroupVersionKind(provisioning.Resource().GroupVersion().WithKind(provisioning.Kind))
		c.record(ctx, a.Request, "", a.Decision)
	}
	return nil
}

func (c *controller) record(ctx context.Context, object client.Object, group string, d plan.Decision) {
	log := klog.FromContext(ctx)
	if group == "" {
		log = log.V(2)
	}
	log.Info(d.Message, "reason", d.Reason, "object", klog.KObj(object))
	c.Events.Record(object, events.Event{Warning: d.IsFailure, Source: eventSource, Reason: d.Reason, Message: d.Message})
	c.Autoscaling.Decided(group, d.Reason, d.Nodes)
}

type notice struct {
	pod     types.UID
	message string
}

// tell records the notices that the last plan did not have.
func (c *controller) tell(notices []plan.Notice) {
	told := make(sets.Set[notice], len(notices))
	for _, n := range notices {
		key := notice{n.Pod.UID, n.Message}
		if told.Insert(key); !c.told.Has(key) {
			c.Events.Record(referenceTo(n.Pod), events.Event{Source: eventSource, Reason: n.Reason, Message: n.Message})
			c.Autoscaling.Decided("", n.Reason, 0)
		}
	}
	c.told = told
}

func referenceTo(pod *plan.Pod) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name, UID: pod.UID}}
}
