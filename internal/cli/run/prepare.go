package run

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/apimachinery/pkg/util/validation"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/localqueue"
	"sluice.dev/sluice/internal/machine"
)

const (
	// startTime is how long a run waits for a server that was started just before it.
	startTime = 10 * time.Second
	// loginTime leaves room for a credential plugin that asks a person.
	loginTime = 2 * time.Minute
)

// prepare returns the Workload to submit, or what would keep the command from ever running.
func prepare(ctx context.Context, o *options, args []string, dial *dialer) (*kueue.Workload, error) {
	if faults := validation.IsDNS1123Subdomain(o.name); o.name != "" && len(faults) > 0 {
		return nil, fmt.Errorf("--name %q: %s", o.name, strings.Join(faults, "; "))
	}
	if o.gpus > 0 {
		if _, err := listGPUs(ctx, int(o.gpus)); err != nil {
			return nil, err
		}
	}
	w := o.workload(args[0])
	began, told := time.Now(), false
	for {
		err := o.resolve(ctx, w, dial)
		if !mayBeStarting(err) || time.Since(began) > startTime {
			return w, err
		}
		if !told && time.Since(began) > 2*time.Second {
			fmt.Fprintf(os.Stderr, "sluice: no server answers; waiting %s in all for one that is starting\n", startTime)
			told = true
		}
		time.Sleep(retryInterval / 5)
	}
}

func mayBeStarting(err error) bool {
	return connect.IsNoServer(err) || errors.Is(err, syscall.ECONNREFUSED) || apierrors.IsServiceUnavailable(err)
}

func (o *options) workload(program string) *kueue.Workload {
	requests := corev1.ResourceList{}
	for name, amount := range (corev1.ResourceList{
		corev1.ResourceCPU: resource.Quantity(o.cpu), corev1.ResourceMemory: resource.Quantity(o.memory),
		machine.GPUResource: *resource.NewQuantity(int64(o.gpus), resource.DecimalSI),
	}) {
		if !amount.IsZero() {
			requests[name] = amount
		}
	}
	set := kueue.PodSet{Name: kueue.DefaultPodSetName, Count: 1}
	set.Template.Spec.Containers = []corev1.Container{{Name: "main", Resources: corev1.ResourceRequirements{Requests: requests}}}
	w := &kueue.Workload{ObjectMeta: metav1.ObjectMeta{Name: cmp.Or(o.name, nameFor(program))}, Spec: kueue.WorkloadSpec{PodSets: []kueue.PodSet{set}}}
	if o.time > 0 {
		w.Spec.MaximumExecutionTimeSeconds = new(int32((o.time + time.Second - 1) / time.Second))
	}
	return w
}

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// nameFor chooses the name here, so that a create which got no answer can be looked up.
func nameFor(program string) string {
	const stemLength, endingLength = 24, 6
	stem := notInNames.ReplaceAllString(strings.ToLower(filepath.Base(program)), "-")
	return cmp.Or(strings.Trim(stem[:min(len(stem), stemLength)], "-"), "run") + "-" + rand.String(endingLength)
}

// resolve fills in what only the server knows.
func (o *options) resolve(ctx context.Context, w *kueue.Workload, dial *dialer) error {
	server, err := dial.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, loginTime)
	defer cancel()
	w.Namespace = server.Namespace
	// A server makes its queues after it has begun to answer, and before it is ready.
	wasReady := server.Kube.Discovery().RESTClient().Get().AbsPath("/readyz").Do(ctx).Error()
	queues, err := server.Kueue.KueueV1beta2().LocalQueues(w.Namespace).List(ctx, metav1.ListOptions{})
	if err != nil {
		return server.Explain(err)
	}
	if w.Spec.QueueName, err = chooseQueue(o.queue, w.Namespace, queues.Items); err != nil {
		if apierrors.IsInternalError(wasReady) {
			return apierrors.NewServiceUnavailable("the server is not ready, and " + err.Error())
		}
		return err
	}
	if o.priorityClass == "" {
		return nil
	}
	class, err := server.Kueue.KueueV1beta2().WorkloadPriorityClasses().Get(ctx, o.priorityClass, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("there is no WorkloadPriorityClass %q; 'kubectl get workloadpriorityclasses' lists them", o.priorityClass)
	} else if err != nil {
		return server.Explain(err)
	}
	w.Spec.Priority, w.Spec.PriorityClassRef = &class.Value, kueue.NewWorkloadPriorityClassRef(class.Name)
	return nil
}

func chooseQueue(named, namespace string, queues []kueue.LocalQueue) (kueue.LocalQueueName, error) {
	var names []string
	for _, queue := range queues {
		names = append(names, queue.Name)
	}
	switch wanted := cmp.Or(named, localqueue.DefaultQueue); {
	case slices.Contains(names, wanted):
		return kueue.LocalQueueName(wanted), nil
	case len(names) == 0:
		return "", fmt.Errorf("the namespace %s has no LocalQueue: name another with --namespace, apply one, or start the server with --local-queue", namespace)
	case named != "":
		return "", fmt.Errorf("the namespace %s has no LocalQueue %q, but has: %s", namespace, named, strings.Join(names, ", "))
	case len(names) > 1:
		return "", fmt.Errorf("the namespace %s has no default queue; choose with --queue among: %s", namespace, strings.Join(names, ", "))
	}
	return kueue.LocalQueueName(names[0]), nil
}
