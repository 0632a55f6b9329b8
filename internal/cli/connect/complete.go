package connect

import (
	"context"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/client-go/metadata"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// completionTimeout is how long a shell may hang on a server that is away.
const completionTimeout = 5 * time.Second

// CompleteFlag panics if the command lacks the flag.
func CompleteFlag(command *cobra.Command, flag string, complete cobra.CompletionFunc) {
	utilruntime.Must(command.RegisterFlagCompletionFunc(flag, complete))
}

// LocalQueues completes the names of those in the namespace.
func (f *Flags) LocalQueues(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return f.names(true, kueue.GroupVersion.WithResource("localqueues"))(command, args, prefix)
}

// ClusterQueues completes their names.
func (f *Flags) ClusterQueues(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return f.names(false, kueue.GroupVersion.WithResource("clusterqueues"))(command, args, prefix)
}

// PriorityClasses completes the names of WorkloadPriorityClasses.
func (f *Flags) PriorityClasses(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return f.names(false, kueue.GroupVersion.WithResource("workloadpriorityclasses"))(command, args, prefix)
}

// Namespaces completes their names.
func (f *Flags) Namespaces(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return f.names(false, corev1.SchemeGroupVersion.WithResource("namespaces"))(command, args, prefix)
}

// Workloads completes what FindWorkloads takes.
func (f *Flags) Workloads(command *cobra.Command, args []string, prefix string) ([]string, cobra.ShellCompDirective) {
	return f.Completion(func(ctx context.Context, s *Server) (names []string, err error) {
		objects, err := s.listMetadata(ctx, kueue.GroupVersion.WithResource("workloads"), s.Namespace)
		for _, object := range objects {
			names = append(names, object.Name)
			for _, owner := range workload.Owners(&object) {
				names = append(names, strings.ToLower(owner.Kind)+"/"+owner.Name)
			}
		}
		return names, err
	})(command, args, prefix)
}

func (f *Flags) contexts(_ *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
	config, _ := f.kubectl.ToRawKubeConfigLoader().RawConfig()
	return matching(slices.Collect(maps.Keys(config.Contexts)), prefix)
}

// Completion offers the names that a server has. A shell has no place for an error, so then it offers none.
func (f *Flags) Completion(list func(context.Context, *Server) ([]string, error)) cobra.CompletionFunc {
	return func(command *cobra.Command, _ []string, prefix string) ([]string, cobra.ShellCompDirective) {
		ctx, cancel := context.WithTimeout(command.Context(), completionTimeout)
		defer cancel()
		var names []string
		server, err := f.Connect(command)
		if err == nil {
			names, err = list(ctx, server)
		}
		if err != nil {
			cobra.CompDebugln(err.Error(), false)
		}
		return matching(names, prefix)
	}
}

func (f *Flags) names(namespaced bool, resource schema.GroupVersionResource) cobra.CompletionFunc {
	return f.Completion(func(ctx context.Context, s *Server) (names []string, err error) {
		namespace := metav1.NamespaceAll
		if namespaced {
			namespace = s.Namespace
		}
		objects, err := s.listMetadata(ctx, resource, namespace)
		for _, object := range objects {
			names = append(names, object.Name)
		}
		return names, err
	})
}

func (s *Server) listMetadata(ctx context.Context, resource schema.GroupVersionResource, namespace string) (objects []metav1.PartialObjectMetadata, err error) {
	client, err := metadata.NewForConfig(s.Config)
	if err != nil {
		return nil, err
	}
	err = Each(ctx, client.Resource(resource).Namespace(namespace).List, metav1.ListOptions{}, func(object *metav1.PartialObjectMetadata) {
		objects = append(objects, *object)
	})
	return objects, err
}

// plainName needs no quoting. An owner's name can be any text, and some shells expand what a completion offers.
var plainName = regexp.MustCompile(`^[\w@:/.+-]+$`)

func matching(names []string, prefix string) ([]string, cobra.ShellCompDirective) {
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, prefix) || !plainName.MatchString(name) })
	slices.Sort(names)
	return slices.Compact(names), cobra.ShellCompDirectiveNoFileComp
}
