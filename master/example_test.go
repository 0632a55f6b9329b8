package master_test

import (
	"context"
	"fmt"
	"os"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/kueue/client-go/clientset/versioned"

	"sluice.dev/sluice/master"
)

// Run Sluice inside a program, and reach it with Kueue's own client.
func Example() {
	dir, err := os.MkdirTemp("", "sluice")
	check(err)
	defer os.RemoveAll(dir)

	options := master.NewOptions()
	options.DataDir, options.SecurePort, options.Manifests = dir, 0, []string{"../examples/queues.yaml", "../examples/workloads.yaml"}
	config, err := options.Config()
	check(err)
	ctx, stop := context.WithCancel(context.Background())
	sluice, err := config.Start(ctx)
	check(err)

	queue, err := versioned.NewForConfigOrDie(sluice.RESTConfig()).KueueV1beta2().LocalQueues("default").Get(ctx, "main", metav1.GetOptions{})
	check(err)
	fmt.Println(queue.Spec.ClusterQueue)

	stop()
	check(sluice.Wait())
	// Output: shared
}
