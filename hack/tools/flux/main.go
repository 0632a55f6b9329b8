// Flux does to the objects on its standard input what Flux's kustomize-controller would, with that controller's library.
// It prints what became of each, and reaches the cluster of $KUBECONFIG.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/fluxcd/cli-utils/pkg/kstatus/polling"
	"github.com/fluxcd/pkg/ssa"
	"github.com/fluxcd/pkg/ssa/normalize"
	"github.com/fluxcd/pkg/ssa/utils"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client" //nolint:depguard // Flux's library takes this client.
)

var errUsage = errors.New("usage: flux apply|force|diff|wait|prune < OBJECTS")

func main() {
	if err := run(context.Background()); err != nil {
		fmt.Fprintln(os.Stderr, "flux:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context) error {
	if len(os.Args) != 2 {
		return errUsage
	}
	objects, err := utils.ReadObjects(os.Stdin)
	if err != nil {
		return err
	}
	if err := normalize.UnstructuredList(objects); err != nil {
		return err
	}
	manager, err := connect()
	if err != nil {
		return err
	}
	manager.SetOwnerLabels(objects, "queues", "flux-system")
	changes, err := carryOut(ctx, manager, os.Args[1], objects)
	if err == nil {
		fmt.Println(changes)
	}
	return err
}

func connect() (*ssa.ResourceManager, error) {
	config, err := clientcmd.BuildConfigFromFlags("", os.Getenv(clientcmd.RecommendedConfigPathEnvVar))
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	c, err := client.New(config, client.Options{})
	if err != nil {
		return nil, err
	}
	owner := ssa.Owner{Field: "kustomize-controller", Group: "kustomize.toolkit.fluxcd.io"}
	return ssa.NewResourceManager(c, polling.NewStatusPoller(c, c.RESTMapper(), polling.Options{}), owner), nil
}

func carryOut(ctx context.Context, manager *ssa.ResourceManager, verb string, objects []*unstructured.Unstructured) (*ssa.ChangeSet, error) {
	wait, changes := ssa.WaitOptions{Interval: 200 * time.Millisecond, Timeout: 2 * time.Minute, FailFast: true}, ssa.NewChangeSet()
	switch verb {
	case "apply", "force":
		// Flux takes over the fields that kubectl wrote, and so undoes edits by hand.
		cleanup := ssa.ApplyCleanupOptions{FieldManagers: []ssa.FieldManager{{Name: "kubectl", OperationType: metav1.ManagedFieldsOperationUpdate}}}
		return manager.ApplyAllStaged(ctx, objects, ssa.ApplyOptions{Force: verb == "force", Cleanup: cleanup, WaitInterval: wait.Interval, WaitTimeout: wait.Timeout})
	case "diff":
		for _, object := range objects {
			change, _, _, err := manager.Diff(ctx, object, ssa.DefaultDiffOptions())
			if err != nil {
				return nil, err
			}
			changes.Add(*change)
		}
		return changes, nil
	case "wait":
		return changes, manager.Wait(objects, wait)
	case "prune":
		changes, err := manager.DeleteAll(ctx, objects, ssa.DefaultDeleteOptions())
		return changes, errors.Join(err, manager.WaitForTermination(objects, wait))
	}
	return nil, errUsage
}
