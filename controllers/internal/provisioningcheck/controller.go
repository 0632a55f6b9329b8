// Package provisioningcheck answers the admission checks of kueue.x-k8s.io/provisioning-request. It asks the host's
// autoscaler for the nodes of each Workload that has quota, and passes the answer on.
package provisioningcheck

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/events"
	"sluice.dev/sluice/internal/provisioning"
	"sluice.dev/sluice/internal/workload"
)

const (
	eventSource = "kueue-provisioning-request-controller"
	// consumedInterval is how often to look whether the Pods of a request without a Workload have ended.
	consumedInterval = 30 * time.Second
)

type controller struct {
	reconcile.Env
	queue   *reconcile.Queue
	onHost  *onHost
	leftKey client.Key
}

// Start sets the controller up. Nothing on the host is installed or watched until a check names it.
func Start(env reconcile.Env, queue *reconcile.Queue) reconcile.Func {
	c := &controller{Env: env, queue: queue, leftKey: client.KeyFor[*provisioning.Request]("", "left over")}
	c.onHost = &onHost{host: env.Host, launch: queue.Go, changed: func(namespace, workload string) { queue.Add(client.KeyFor[*kueue.Workload](namespace, workload)) }}
	queue.Add(c.leftKey)
	reconcile.OnChange(env.Cache, func(key client.Key, old, now *kueue.Workload) {
		if c.hasOurCheck(old) || c.hasOurCheck(now) || c.onHost.hasAnyFor(key) {
			queue.Add(key)
		}
	})
	reconcile.OnChange(env.Cache, func(key client.Key, old, now *kueue.AdmissionCheck) {
		if isOurs(old) || isOurs(now) {
			c.reconsider(key.Name)
		}
	})
	reconcile.OnChange(env.Cache, func(key client.Key, _, _ *kueue.ProvisioningRequestConfig) {
		for _, check := range client.List[*kueue.AdmissionCheck](env.Cache, "") {
			if isOurs(check) && check.Spec.Parameters != nil && check.Spec.Parameters.Name == key.Name {
				c.reconsider(check.Name)
			}
		}
	})
	return func(ctx context.Context, key client.Key) error {
		switch key {
		case c.leftKey:
			// The last check may have gone while Sluice was away, and its requests stayed.
			return reconcile.Retried(c.onHost.watchIfServed(ctx))
		case client.KeyFor[*kueue.AdmissionCheck]("", key.Name):
			return c.reportActive(ctx, client.Get[*kueue.AdmissionCheck](env.Cache, "", key.Name))
		}
		return c.provision(ctx, key)
	}
}

func isOurs(check *kueue.AdmissionCheck) bool {
	return check != nil && check.Spec.ControllerName == kueue.ProvisioningRequestControllerName
}

func (c *controller) hasOurCheck(w *kueue.Workload) bool {
	return w != nil && w.Status.Admission != nil && slices.ContainsFunc(w.Status.AdmissionChecks, func(state kueue.AdmissionCheckState) bool {
		return isOurs(client.Get[*kueue.AdmissionCheck](c.Cache, "", string(state.Name)))
	})
}

// reconsider queues a check, and the Workloads with quota that have it.
func (c *controller) reconsider(check string) {
	c.queue.Add(client.KeyFor[*kueue.AdmissionCheck]("", check))
	for _, w := range client.ListAll[*kueue.Workload](c.Cache) {
		if w.Status.Admission != nil && slices.ContainsFunc(w.Status.AdmissionChecks, func(s kueue.AdmissionCheckState) bool { return string(s.Name) == check }) {
			c.queue.Add(client.KeyOf(w))
		}
	}
}

// configOf says what is wrong if a check has none.
func (c *controller) configOf(check *kueue.AdmissionCheck) (_ *kueue.ProvisioningRequestConfig, problem string) {
	const kind = "ProvisioningRequestConfig"
	ref := check.Spec.Parameters
	if ref == nil || ref.APIGroup != kueue.GroupVersion.Group || ref.Kind != kind {
		return nil, fmt.Sprintf("spec.parameters must name a %s of the group %s", kind, kueue.GroupVersion.Group)
	}
	if config := client.Get[*kueue.ProvisioningRequestConfig](c.Cache, "", ref.Name); config != nil {
		return config, ""
	}
	return nil, fmt.Sprintf("The %s %q does not exist", kind, ref.Name)
}

func (c *controller) reportActive(ctx context.Context, check *kueue.AdmissionCheck) error {
	if !isOurs(check) {
		return nil
	}
	active := metav1.Condition{
		Type: kueue.AdmissionCheckActive, Status: metav1.ConditionTrue, Reason: "Active", Message: "The admission check is active", ObservedGeneration: check.Generation,
	}
	hostErr := c.onHost.watch(ctx)
	if _, problem := c.configOf(check); problem != "" {
		active.Status, active.Reason, active.Message = metav1.ConditionFalse, "BadParametersRef", problem
	} else if hostErr != nil {
		active.Status, active.Reason, active.Message = metav1.ConditionFalse, "ProvisioningRequestsNotServed", hostErr.Error()
	}
	edited := client.ShallowCopy(check)
	if edited.Status.Conditions = reconcile.WithCondition(check.Status.Conditions, active); !equality.Semantic.DeepEqual(edited.Status, check.Status) {
		if err := c.Client.UpdateStatus(ctx, edited); err != nil {
			return err
		}
	}
	return reconcile.Retried(hostErr)
}

func (c *controller) provision(ctx context.Context, key client.Key) error {
	w := client.Get[*kueue.Workload](c.Cache, key.Namespace, key.Name)
	if err := c.onHost.watch(ctx); err != nil {
		return reconcile.Retried(err)
	}
	f := c.factsOf(key, w)
	p := decide(f)
	if p.states != nil {
		return c.writeStates(ctx, w, p.states)
	}
	if len(p.obsolete) > 0 {
		// What the cache has not heard of yet may be wanted after all. If so, the key comes again.
		if stored, err := c.Client.Get(ctx, key); !isSame(w, stored, err) {
			return err
		}
		// After a loss of data, work that no adapter recovers runs on without a Workload.
		if w == nil {
			if inUse, err := c.onHost.isConsumed(ctx, key.Namespace, f.requests); inUse || err != nil {
				c.queue.AddAfter(key, consumedInterval)
				return reconcile.Retried(err)
			}
		}
		return reconcile.Retried(c.onHost.remove(ctx, p.obsolete))
	}
	for _, o := range p.orders {
		created, err := c.onHost.place(ctx, o)
		if err != nil && ctx.Err() == nil {
			return errors.Join(c.reportFailure(ctx, f, o.check, err), reconcile.Retried(err))
		}
		if created {
			c.Events.Record(w, events.Event{Source: eventSource, Reason: "ProvisioningRequestCreated", Message: fmt.Sprintf("Created ProvisioningRequest: %q", o.request.Name)})
		}
	}
	return nil
}

func isSame(cached *kueue.Workload, stored client.Object, err error) bool {
	if err != nil {
		return cached == nil && apierrors.IsNotFound(err)
	}
	return cached != nil && cached.ResourceVersion == stored.GetResourceVersion()
}

func (c *controller) factsOf(key client.Key, w *kueue.Workload) facts {
	f := facts{
		w: w, now: time.Now(), configs: map[kueue.AdmissionCheckReference]*kueue.ProvisioningRequestConfig{},
		limitRanges:  client.List[*corev1.LimitRange](c.Cache, key.Namespace),
		flavor:       func(name string) *kueue.ResourceFlavor { return client.Get[*kueue.ResourceFlavor](c.Cache, "", name) },
		runtimeClass: func(name string) *nodev1.RuntimeClass { return client.Get[*nodev1.RuntimeClass](c.Cache, "", name) },
	}
	f.requests, f.templates = c.onHost.madeFor(key)
	for _, check := range client.List[*kueue.AdmissionCheck](c.Cache, "") {
		if isOurs(check) {
			f.configs[kueue.AdmissionCheckReference(check.Name)], _ = c.configOf(check)
		}
	}
	return f
}

func (c *controller) writeStates(ctx context.Context, w *kueue.Workload, states []kueue.AdmissionCheckState) error {
	edited := workload.Edit(w)
	edited.Status.AdmissionChecks = states
	if err := c.Client.UpdateStatus(ctx, edited); err != nil {
		return err
	}
	for i, after := range states {
		if before := w.Status.AdmissionChecks[i]; before.State != after.State {
			c.Events.Record(w, events.Event{
				Source: eventSource, Reason: "AdmissionCheckUpdated",
				Message: fmt.Sprintf("Admission check %s updated state from %s to %s with message: %s", after.Name, before.State, after.State, after.Message),
			})
		}
	}
	return nil
}

// reportFailure leaves the host's words where the user looks for why the Workload waits.
func (c *controller) reportFailure(ctx context.Context, f facts, check kueue.AdmissionCheckReference, failure error) error {
	states, message := slices.Clone(f.w.Status.AdmissionChecks), workload.Truncate(failure.Error())
	c.Events.Record(f.w, events.Event{Warning: true, Source: eventSource, Reason: "FailedCreate", Message: message})
	state := &states[slices.IndexFunc(states, func(s kueue.AdmissionCheckState) bool { return s.Name == check })]
	// Each write brings the key back at once, and some errors never have the same text twice.
	step, _, _ := strings.Cut(message, ": ")
	if strings.HasPrefix(state.Message, step) || slices.ContainsFunc(f.requests, func(r *provisioning.Request) bool { return checkOf(r) == check }) {
		return nil
	}
	state.Message = message
	return c.writeStates(ctx, f.w, states)
}
