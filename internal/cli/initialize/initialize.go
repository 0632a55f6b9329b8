// Package initialize is `sluice init`, which derives a first set of queues from a cluster's Nodes.
package initialize

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	resourcehelpers "k8s.io/component-helpers/resource"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/output"
)

// NewCommand returns `sluice init`.
func NewCommand() *cobra.Command {
	var name string
	command := &cobra.Command{
		Use:   "init",
		Short: "Print flavors and queues that match a cluster's Nodes",
		Long: "Print a ResourceFlavor for each kind of Node, a ClusterQueue with all that those can give to pods, and a LocalQueue in the namespace. " +
			"Nodes differ in kind by their GPUs and their taints.\n" +
			"It changes nothing, and works before Sluice is installed.",
		Example: "  sluice init > queues.yaml\n" +
			"  sluice init --namespace vision | kubectl apply -f -",
		Args: cobra.NoArgs,
		PreRunE: func(*cobra.Command, []string) error {
			if faults := validation.IsDNS1123Label(name); len(faults) > 0 {
				return fmt.Errorf("--name %q: %s", name, strings.Join(faults, "; "))
			}
			return nil
		},
	}
	format := output.YAML
	format.AddFlag(command)
	command.Flags().StringVar(&name, "name", "main", "`NAME` of both queues. A LocalQueue named default takes all of its namespace's Jobs and Pods.")
	command.RunE = connect.AddFlags(command).RunE(func(command *cobra.Command, server *connect.Server, _ []string) error {
		nodes, remarks, err := readNodes(command.Context(), server)
		if err != nil {
			return err
		}
		documents, err := plan(nodes, name, server.Namespace)
		if err != nil {
			return err
		}
		documents[0].remarks = append(remarks, documents[0].remarks...)
		if format == output.JSON {
			return printList(command.OutOrStdout(), command.ErrOrStderr(), documents)
		}
		return printDocuments(command.OutOrStdout(), documents)
	})
	return command
}

// readNodes takes from each Node's allocatable resources what the pods ask for that are always there.
func readNodes(ctx context.Context, server *connect.Server) (nodes []*corev1.Node, remarks []string, err error) {
	byName := map[string]*corev1.Node{}
	err = connect.Each(ctx, server.Kube.CoreV1().Nodes().List, metav1.ListOptions{}, func(node *corev1.Node) {
		nodes, byName[node.Name] = append(nodes, node), node
	})
	if err != nil {
		return nil, nil, err
	}
	if len(nodes) == 0 {
		return nil, nil, errors.New("this server has no Nodes; for a queue with this machine's CPUs and GPUs, start it with 'sluice serve --local-queue'")
	}
	unfinished := metav1.ListOptions{FieldSelector: "status.phase!=Succeeded,status.phase!=Failed"}
	err = connect.Each(ctx, server.Kube.CoreV1().Pods(metav1.NamespaceAll).List, unfinished, func(pod *corev1.Pod) {
		if byName[pod.Spec.NodeName] != nil && isResident(pod) {
			subtract(byName[pod.Spec.NodeName].Status.Allocatable, resourcehelpers.PodRequests(pod, resourcehelpers.PodResourcesOptions{}))
		}
	})
	switch {
	case apierrors.IsForbidden(err):
		return nodes, []string{"You may not list all Pods, so the quotas include what DaemonSets take."}, nil
	// A standalone server has Nodes, and no Pods.
	case apierrors.IsNotFound(err):
		return nodes, nil, nil
	}
	return nodes, nil, err
}

// isResident recognizes a DaemonSet's pod, and a static one.
func isResident(pod *corev1.Pod) bool {
	controller := metav1.GetControllerOf(pod)
	return controller != nil && (controller.Kind == "DaemonSet" || controller.Kind == "Node")
}

func subtract(from, taken corev1.ResourceList) {
	for name, quantity := range from {
		if quantity.Sub(taken[name]); quantity.Sign() < 0 {
			quantity.Set(0)
		}
		from[name] = quantity
	}
}

func printDocuments(out io.Writer, documents []document) error {
	t := output.NewTerminal(out)
	for i, d := range documents {
		if i > 0 {
			t.Printf("---\n")
		}
		for _, remark := range d.remarks {
			t.Printf("# %s\n", remark)
		}
		if err := output.YAML.Encode(out, d.object); err != nil {
			return err
		}
	}
	return t.Err()
}

// printList puts aside the remarks that JSON has no place for.
func printList(out, aside io.Writer, documents []document) error {
	list := struct {
		metav1.TypeMeta `json:",inline"`
		Items           []any `json:"items"`
	}{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}}
	for _, d := range documents {
		list.Items = append(list.Items, d.object)
		for _, remark := range d.remarks {
			output.NewTerminal(aside).Wrap("", output.Dim(remark))
		}
	}
	return output.JSON.Encode(out, list)
}
