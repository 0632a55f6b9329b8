package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// JobFigures is the outcome of LoadJobs. CPU and memory are summed over the cluster's processes.
type JobFigures struct {
	PeakMiB                  float64
	MedianLatency, Latency99 time.Duration
	Burst                    Rate
}

// LoadJobs is Load's latency and burst with batch Jobs, from their creation until they are unsuspended, on a
// cluster that it has not used before. It fails if a Job is not suspended at its creation.
func LoadJobs(ctx context.Context, config *rest.Config, n int, pids []int) (figures JobFigures, err error) {
	const name = "probe-jobs"
	c, err := Connect(ctx, config, name)
	if err != nil {
		return figures, err
	}
	objects := []json.RawMessage{Flavor(name)}
	for i := range loadQueues {
		objects = append(objects, Queues(fmt.Sprint("roomy", i), name, 10_000_000)...)
	}
	if err := c.Create(ctx, objects...); err != nil {
		return figures, err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return figures, err
	}
	l := &load{n: n, pids: pids, admitted: make(chan string, n+latencySamples), create: func(ctx context.Context, j Job) error {
		job, err := client.BatchV1().Jobs(name).Create(ctx, j.batchJob(), metav1.CreateOptions{})
		if err == nil && !suspended(job) {
			return fmt.Errorf("job %s was not suspended at its creation", job.Name)
		}
		return err
	}}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := watchStarts(ctx, client, l.admitted); err != nil {
		return figures, err
	}
	time.Sleep(3 * time.Second) // So that the set-up's status writes are not measured.
	if figures.MedianLatency, figures.Latency99, err = l.latency(ctx); err != nil {
		return figures, err
	}
	if figures.Burst, err = l.rate(ctx, "burst", "roomy", func(context.Context, string) error { return nil }); err != nil {
		return figures, err
	}
	end, err := measure(pids)
	figures.PeakMiB = end.peakMiB
	return figures, err
}

// watchStarts sends each Job's name once, when it is first seen unsuspended.
func watchStarts(ctx context.Context, client kubernetes.Interface, started chan<- string) error {
	reported := map[string]bool{}
	seen := func(object any) {
		if job := object.(*batchv1.Job); !suspended(job) && !reported[job.Name] {
			reported[job.Name] = true
			started <- job.Name
		}
	}
	factory := informers.NewSharedInformerFactory(client, 0)
	_, err := factory.Batch().V1().Jobs().Informer().AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: seen, UpdateFunc: func(_, job any) { seen(job) }})
	if err != nil {
		return err
	}
	factory.Start(ctx.Done())
	factory.WaitForCacheSync(ctx.Done())
	return ctx.Err()
}

func suspended(job *batchv1.Job) bool { return ptr.Deref(job.Spec.Suspend, false) }

func (j Job) batchJob() *batchv1.Job {
	return &batchv1.Job{
		ObjectMeta: metav1.ObjectMeta{Name: j.Name, Labels: map[string]string{"kueue.x-k8s.io/queue-name": j.Queue}},
		Spec: batchv1.JobSpec{Parallelism: &j.Count, Template: corev1.PodTemplateSpec{Spec: corev1.PodSpec{
			RestartPolicy: corev1.RestartPolicyNever,
			Containers:    []corev1.Container{{Name: "main", Image: "busybox", Resources: corev1.ResourceRequirements{Requests: j.Requests}}},
		}}},
	}
}
