package run

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/watch"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/machine"
	"sluice.dev/sluice/internal/runs"
	"sluice.dev/sluice/internal/workload"
)

const (
	retryInterval  = 500 * time.Millisecond
	requestTimeout = 30 * time.Second
	// maxRefusals outlasts a kube-apiserver that has yet to read its roles.
	maxRefusals = 20
)

// ticket is a run's Workload.
type ticket struct {
	record
	dial *dialer
	// sightings has every version of the Workload. seen is the last that was taken from it.
	sightings chan sighting
	seen      sighting
	// isAnswered says that a write has been made on what was seen, so that a newer version is due.
	isAnswered bool
}

// sighting is what the server has under the Workload's name.
type sighting struct {
	at     time.Time
	server *connect.Server
	// w is nil if there is none. With isDeleted, it is the last version of one whose removal was watched.
	w         *kueue.Workload
	isDeleted bool
	// err is why the server cannot be asked.
	err error
}

func (t *ticket) workloads(server *connect.Server) kueueclient.WorkloadInterface {
	return server.Kueue.KueueV1beta2().Workloads(t.template.Namespace)
}

// submit creates the Workload, and follows it until ctx ends.
func (t *ticket) submit(ctx context.Context) error {
	server, err := t.dial.connect()
	if err != nil {
		return err
	}
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if t.last, err = t.workloads(server).Create(request, t.run.Mark(t.template), metav1.CreateOptions{}); apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("%w; choose another --name, or remove that one with 'kubectl delete workload %s'", err, t.template.Name)
	} else if err != nil {
		return server.Explain(err)
	}
	t.seen, t.sightings = sighting{at: time.Now(), server: server, w: t.last}, make(chan sighting)
	go func() {
		for ctx.Err() == nil {
			if err := t.watch(ctx); err != nil {
				t.publish(ctx, sighting{err: err})
			}
			time.Sleep(retryInterval)
		}
	}()
	return nil
}

func (t *ticket) publish(ctx context.Context, s sighting) {
	s.at = time.Now()
	select {
	case t.sightings <- s:
	case <-ctx.Done():
	}
}

// watch returns nil when an established watch ends. Whether the server is away shows at the next try.
func (t *ticket) watch(ctx context.Context) error {
	server, err := t.dial.connect()
	if err != nil {
		return err
	}
	options := metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector(metav1.ObjectNameField, t.template.Name).String()}
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := t.workloads(server).List(request, options)
	if err != nil {
		return err
	}
	first := sighting{server: server}
	if len(list.Items) > 0 {
		first.w = &list.Items[0]
	}
	t.publish(ctx, first)
	options.ResourceVersion = list.ResourceVersion
	events, err := t.workloads(server).Watch(ctx, options)
	if err != nil {
		return err
	}
	defer events.Stop()
	for event := range events.ResultChan() {
		w, isWorkload := event.Object.(*kueue.Workload)
		if !isWorkload {
			break
		}
		t.publish(ctx, sighting{server: server, w: w, isDeleted: event.Type == watch.Deleted})
	}
	return nil
}

// current is the run's Workload as the rules take it.
func (t *ticket) current() *kueue.Workload {
	switch w := t.seen.w; {
	case w == nil || !t.owns(w) || t.seen.isDeleted && w.UID == t.discarded:
		return nil
	case t.seen.isDeleted && w.DeletionTimestamp == nil:
		w = workload.Edit(w)
		w.DeletionTimestamp = &metav1.Time{Time: t.seen.at}
		return w
	default:
		return w
	}
}

// drive applies a rule to each sighting, and again now and then, until it ends the phase or ctx does. It tells
// trouble, again and again, why the server does not know the truth, and nil while it does.
func (t *ticket) drive(ctx context.Context, rule func(*kueue.Workload) step, trouble func(error)) step {
	tick := time.NewTicker(retryInterval)
	defer tick.Stop()
	for {
		if t.seen.err != nil {
			trouble(t.seen.err)
		} else if !t.isAnswered {
			switch s := rule(t.current()); {
			case s.start || s.stop != nil:
				return s
			case s.verb == leave:
				trouble(nil)
			default:
				if err := t.answer(ctx, s); err != nil {
					trouble(err)
				}
			}
		}
		select {
		case t.seen = <-t.sightings:
			t.isAnswered = false
		case <-tick.C:
		case <-ctx.Done():
			return step{}
		}
	}
}

// answer makes a write on what was seen. Losing a race is no error, since the winner's version is then on its way.
func (t *ticket) answer(ctx context.Context, s step) error {
	switch err := t.write(ctx, t.seen.server, s); {
	case s.isOptional && apierrors.IsForbidden(err):
		t.isAnswered = true
		return errors.New("its admission was lost, and a member gets that back only from the queue")
	case err == nil, apierrors.IsConflict(err), s.verb != create && apierrors.IsNotFound(err):
		t.isAnswered = true
		return nil
	default:
		return err
	}
}

// write is not interrupted, so that nothing of it arrives after the run has been settled.
func (t *ticket) write(ctx context.Context, server *connect.Server, s step) (err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	switch workloads := t.workloads(server); s.verb {
	case create:
		if _, err = workloads.Create(ctx, s.object, metav1.CreateOptions{}); apierrors.IsForbidden(err) {
			_, err = workloads.Create(ctx, s.asMember, metav1.CreateOptions{})
		}
	case update:
		_, err = workloads.Update(ctx, s.object, metav1.UpdateOptions{})
	case updateStatus:
		_, err = workloads.UpdateStatus(ctx, s.object, metav1.UpdateOptions{})
	case remove:
		err = workloads.Delete(ctx, s.object.Name, *metav1.NewPreconditionDeleteOptions(string(s.object.UID)))
	}
	return err
}

// settle records the end, which frees the quota. It tries until ctx ends, or the user is plainly not let in.
func (t *ticket) settle(ctx context.Context, end outcome) error {
	for refusals := 0; ; {
		server, err := t.dial.connect()
		if err == nil {
			err = t.close(ctx, server, t.template.Name, func(w *kueue.Workload) step {
				if !t.owns(w) {
					return step{}
				}
				return conclude(w, time.Now(), end.reason(), end.Summary, end.Withdrawn)
			})
		}
		if apierrors.IsUnauthorized(err) || apierrors.IsForbidden(err) {
			refusals++
		}
		if err == nil || refusals == maxRefusals {
			return err
		}
		select {
		case <-time.After(retryInterval):
		case <-ctx.Done():
			return err
		}
	}
}

// close applies a rule to the stored Workload until it has nothing more to write.
func (t *ticket) close(ctx context.Context, server *connect.Server, name string, rule func(*kueue.Workload) step) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	for {
		w, err := t.workloads(server).Get(ctx, name, metav1.GetOptions{})
		// A cluster also answers 404 while Sluice's API is not registered.
		if apierrors.IsNotFound(err) && !apierrors.IsUnexpectedServerError(err) {
			return nil
		} else if err != nil {
			return err
		}
		s := rule(w)
		if s.verb == leave {
			return nil
		}
		if err := t.write(ctx, server, s); err != nil && !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
			return err
		}
	}
}

// sweep frees the quota of this machine's dead runs in the namespace. A server elsewhere cannot see that they are dead.
func (t *ticket) sweep(ctx context.Context, server *connect.Server, self machine.Process) error {
	request, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	list, err := t.workloads(server).List(request, metav1.ListOptions{LabelSelector: runs.MachineLabel + "=" + self.Machine})
	if err != nil {
		return err
	}
	ifLost := func(w *kueue.Workload) step {
		if run, isRun := runs.Of(w); isRun {
			if loss := run.Loss(self, w.CreationTimestamp.Time); loss != "" {
				return conclude(w, time.Now(), runs.ReasonLost, loss, false)
			}
		}
		return step{}
	}
	for i := range list.Items {
		if w := &list.Items[i]; ifLost(w).verb != leave {
			err = errors.Join(err, t.close(ctx, server, w.Name, ifLost))
		}
	}
	return err
}

// place counts from 1. It is 0 if the server does not say, or the Workload is far back.
func (t *ticket) place(ctx context.Context) int32 {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	queues := t.seen.server.Kueue.VisibilityV1beta2().LocalQueues(t.template.Namespace)
	pending, err := queues.GetPendingWorkloadsSummary(ctx, string(t.last.Spec.QueueName), metav1.GetOptions{})
	if err != nil {
		return 0
	}
	for _, item := range pending.Items {
		if item.Name == t.template.Name {
			return item.PositionInClusterQueue + 1
		}
	}
	return 0
}

// serverPort is empty unless the kubeconfig has one.
func (t *ticket) serverPort() string {
	address, err := url.Parse(t.seen.server.Config.Host)
	if err != nil {
		return ""
	}
	return address.Port()
}
