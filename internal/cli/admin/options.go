// Package admin is what the commands that change a cluster on an administrator's behalf have in common.
package admin

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"sluice.dev/sluice/internal/host"
)

// Options are the flags of such a command.
type Options struct {
	kubeconfig string
	overrides  clientcmd.ConfigOverrides
	namespace  string
	yes        bool
	timeout    time.Duration
}

// AddFlags binds kubectl's connection flags too.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.kubeconfig, clientcmd.RecommendedConfigPathFlag, "",
		"`FILE` with an administrator's credentials. (default as for kubectl, or the pod's ServiceAccount)")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	// The context's namespace is where the user works, which says nothing about where Sluice is.
	names.ContextOverrideFlags.Namespace = clientcmd.FlagInfo{}
	clientcmd.BindOverrideFlags(&o.overrides, flags, names)
	flags.StringVarP(&o.namespace, "namespace", "n", host.DefaultNamespace, "Sluice's own namespace.")
	flags.BoolVarP(&o.yes, "yes", "y", false, "Go ahead without asking.")
	flags.DurationVar(&o.timeout, "timeout", 10*time.Minute, "How long to wait for any one thing.")
}

// Connect returns the cluster that the flags name, and the command's side of the conversation.
func (o *Options) Connect(command *cobra.Command) (*Cluster, *Console, error) {
	if faults := validation.IsDNS1123Label(o.namespace); len(faults) > 0 {
		return nil, nil, fmt.Errorf("--namespace %q: %s", o.namespace, strings.Join(faults, "; "))
	}
	if o.timeout <= 0 {
		return nil, nil, errors.New("--timeout must be more than 0")
	}
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, &o.overrides).ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, nil, errors.New("no cluster is named: pass --kubeconfig, or set KUBECONFIG")
	} else if err != nil {
		return nil, nil, err
	}
	// Each bounds the load instead.
	config.QPS = -1
	config.WarningHandler = rest.NewWarningWriter(command.ErrOrStderr(), rest.WarningWriterOptions{Deduplicate: true})
	cluster := &Cluster{Address: config.Host, Namespace: o.namespace}
	if cluster.Typed, err = kubernetes.NewForConfig(config); err != nil {
		return nil, nil, err
	}
	if cluster.Dynamic, err = dynamic.NewForConfig(config); err != nil {
		return nil, nil, err
	}
	return cluster, &Console{in: command.InOrStdin(), out: command.OutOrStdout(), yes: o.yes, timeout: o.timeout}, nil
}
