package master_test

import (
	"context"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	"sigs.k8s.io/kueue/client-go/clientset/versioned"

	"sluice.dev/sluice/master"
	"sluice.dev/sluice/scheduler/plugin"
)

// funding admits only the Workloads of namespaces that name a cost center.
type funding struct{ view plugin.View }

func (funding) Judges(*kueue.Workload) bool { return true }

func (f funding) Filter(c plugin.Candidate) plugin.Verdict {
	namespace := plugin.Get[*corev1.Namespace](f.view, "", c.Workload.Namespace)
	if namespace != nil && namespace.Labels["cost-center"] != "" {
		return plugin.Verdict{}
	}
	return plugin.Verdict{Code: plugin.Unresolvable, Reason: "the namespace has no cost-center label", StepsAside: true, Shared: true}
}

// Add a scheduler plugin. Since it reads Namespaces, a change of one has its refusals looked at again.
func Example_plugin() {
	dir, err := os.MkdirTemp("", "sluice")
	check(err)
	defer os.RemoveAll(dir)

	options := master.NewOptions()
	options.DataDir, options.SecurePort, options.Manifests = dir, 0, []string{"../examples/queues.yaml", "../examples/workloads.yaml"}
	options.ExtraPlugins = []plugin.Registration{{
		Name:  "Funding",
		Reads: []plugin.Object{new(corev1.Namespace)},
		New:   func(handle plugin.Handle) (plugin.Plugin, error) { return funding{handle.View}, nil },
	}}
	config, err := options.Config()
	check(err)
	ctx, stop := context.WithCancel(context.Background())
	sluice, err := config.Start(ctx)
	check(err)

	watch, err := versioned.NewForConfigOrDie(sluice.RESTConfig()).KueueV1beta2().Workloads("default").Watch(ctx, metav1.ListOptions{FieldSelector: "metadata.name=first"})
	check(err)
	printOnce := func(status metav1.ConditionStatus) {
		for event := range watch.ResultChan() {
			if c := meta.FindStatusCondition(event.Object.(*kueue.Workload).Status.Conditions, kueue.WorkloadQuotaReserved); c != nil && c.Status == status {
				fmt.Println(c.Message)
				return
			}
		}
	}
	printOnce(metav1.ConditionFalse)
	label := []byte(`{"metadata": {"labels": {"cost-center": "research"}}}`)
	_, err = kubernetes.NewForConfigOrDie(sluice.RESTConfig()).CoreV1().Namespaces().Patch(ctx, "default", types.MergePatchType, label, metav1.PatchOptions{})
	check(err)
	printOnce(metav1.ConditionTrue)

	stop()
	check(sluice.Wait())
	// Output:
	// the namespace has no cost-center label
	// Quota reserved in ClusterQueue shared
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}
