// Package connect is how a command reaches its server: the one that kubectl would reach, or else the local one.
package connect

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/kueue/client-go/clientset/versioned"

	"sluice.dev/sluice/internal/datadir"
)

// Flags are kubectl's connection flags, on one command.
type Flags struct {
	kubectl *genericclioptions.ConfigFlags
	// local is where a local server with the default data directory puts its kubeconfig.
	local       string
	clusterOnly bool
	// With these two, cli-runtime would prompt for credentials that a kubeconfig lacks.
	username, password string
}

// AddFlags gives a command kubectl's connection flags.
func AddFlags(command *cobra.Command) *Flags {
	f := AddServerFlags(command)
	f.kubectl.Namespace = command.Flags().StringP(clientcmd.FlagNamespace, "n", "", "The `NAMESPACE` to work in. (default the context's)")
	CompleteFlag(command, clientcmd.FlagNamespace, f.Namespaces)
	return f
}

// AddOverviewFlags is AddFlags for a command that shows all namespaces unless it is given one.
func AddOverviewFlags(command *cobra.Command) *Flags {
	f := AddFlags(command)
	command.Flags().Lookup(clientcmd.FlagNamespace).Usage = "The one `NAMESPACE` to show. (default all that you may read)"
	return f
}

// AddServerFlags leaves out --namespace, for a command that has no use for it or gives it a meaning of its own.
func AddServerFlags(command *cobra.Command) *Flags {
	f := new(Flags)
	if dir := datadir.Default(); dir != "" {
		f.local = datadir.Kubeconfig(dir)
	}
	flags := f.flagSet()
	// The others would bury a command's own flags. `sluice options` lists them.
	shown := map[string]string{
		clientcmd.RecommendedConfigPathFlag: "`FILE` that names the server. See 'sluice options'.",
		clientcmd.FlagContext:               "`NAME` of the kubeconfig's context to use.",
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		flag.Usage, flag.Hidden = cmp.Or(shown[flag.Name], flag.Usage), shown[flag.Name] == ""
	})
	command.Flags().AddFlagSet(flags)
	CompleteFlag(command, clientcmd.FlagContext, f.contexts)
	return f
}

func (f *Flags) flagSet() *pflag.FlagSet {
	f.kubectl = genericclioptions.NewConfigFlags(false)
	// No command caches discovery.
	f.kubectl.CacheDir, f.kubectl.Namespace = nil, nil
	flags := new(pflag.FlagSet)
	f.kubectl.AddFlags(flags)
	flags.StringVar(&f.username, clientcmd.FlagUsername, "", "Name for basic authentication")
	flags.StringVar(&f.password, clientcmd.FlagPassword, "", "Password for basic authentication")
	return flags
}

// Usage describes all of the flags.
func Usage(columns int) string { return new(Flags).flagSet().FlagUsagesWrapped(columns) }

// ClusterOnly keeps the local server from standing in, for a command that makes no sense without a cluster.
func (f *Flags) ClusterOnly() *Flags {
	f.local, f.clusterOnly = "", true
	return f
}

// Server is a standalone Sluice or a cluster, with the caller's credentials.
type Server struct {
	Config *rest.Config
	// Namespace is the one that --namespace gives, or else the context's.
	Namespace      string
	NamespaceGiven bool

	Kube    kubernetes.Interface
	Kueue   versioned.Interface
	Dynamic dynamic.Interface

	// local is the local server's kubeconfig, if there is one.
	local string
}

// RunE makes a cobra command's function of one that needs a server, and explains its errors.
func (f *Flags) RunE(run func(command *cobra.Command, server *Server, args []string) error) func(*cobra.Command, []string) error {
	return func(command *cobra.Command, args []string) error {
		server, err := f.Connect(command)
		if err != nil {
			return err
		}
		return server.Explain(run(command, server, args))
	}
}

// Connect sends no request. A later call reads the kubeconfig anew, and keeps to the same context.
func (f *Flags) Connect(command *cobra.Command) (*Server, error) {
	s := new(Server)
	if _, err := os.Stat(f.local); err == nil {
		s.local = f.local
	}
	config, loader, err := f.load()
	// No server stands in for one that the caller has named.
	if errors.Is(err, errNoServer) && s.local != "" && cmp.Or(f.namedFile(), *f.kubectl.ClusterName) == "" {
		*f.kubectl.KubeConfig = s.local
		config, loader, err = f.load()
	}
	if err != nil {
		return nil, err
	}
	if s.Namespace, s.NamespaceGiven, err = loader.Namespace(); err != nil {
		return nil, err
	}
	if faults := validation.IsDNS1123Label(s.Namespace); len(faults) > 0 {
		return nil, fmt.Errorf("%q cannot be a namespace: %s", s.Namespace, strings.Join(faults, "; "))
	}
	config.Username, config.Password = cmp.Or(f.username, config.Username), cmp.Or(f.password, config.Password)
	// Commands bound their own concurrency.
	config.QPS = -1
	// client-go drops a warning that has control characters.
	config.WarningHandler = rest.NewWarningWriter(command.ErrOrStderr(), rest.WarningWriterOptions{Deduplicate: true})
	s.Config = config
	return s, s.makeClients()
}

func (s *Server) makeClients() (err error) {
	if s.Kube, err = kubernetes.NewForConfig(s.Config); err != nil {
		return err
	}
	if s.Kueue, err = versioned.NewForConfig(s.Config); err != nil {
		return err
	}
	s.Dynamic, err = dynamic.NewForConfig(s.Config)
	return err
}

var errNoServer = errors.New("no server is named")

// IsNoServer reports that Connect has found no kubeconfig, or one without a server.
func IsNoServer(err error) bool { return errors.Is(err, errNoServer) }

func (f *Flags) namedFile() string {
	return cmp.Or(*f.kubectl.KubeConfig, os.Getenv(clientcmd.RecommendedConfigPathEnvVar))
}

func (f *Flags) load() (*rest.Config, clientcmd.ClientConfig, error) {
	loader := f.kubectl.ToRawKubeConfigLoader()
	raw, err := loader.RawConfig()
	if err != nil {
		return nil, nil, fmt.Errorf("reading the kubeconfig: %w", err)
	}
	config, err := loader.ClientConfig()
	if err != nil && !clientcmd.IsEmptyConfig(err) {
		return nil, nil, fmt.Errorf("%w; 'kubectl config get-contexts' shows what the kubeconfig has", err)
	}
	// With nothing to go by, cli-runtime guesses localhost:8080.
	if err == nil && (config.Host != clientcmd.ClusterDefaults.Server || *f.kubectl.APIServer != "" || slices.Contains(servers(&raw), config.Host)) {
		*f.kubectl.Context = cmp.Or(*f.kubectl.Context, raw.CurrentContext)
		return config, loader, nil
	}
	if context := cmp.Or(*f.kubectl.Context, raw.CurrentContext); context != "" {
		return nil, nil, fmt.Errorf("the kubeconfig's context %q leads to no server; see 'kubectl config view'", context)
	}
	advice := "pass --kubeconfig, set KUBECONFIG, or start one here with 'sluice serve'"
	if named := f.namedFile(); named != "" {
		advice = named + " is missing, or has no current context; pass --kubeconfig or --context"
	} else if f.clusterOnly {
		advice = "pass --kubeconfig, or set KUBECONFIG"
	}
	return nil, nil, fmt.Errorf("%w: %s", errNoServer, advice)
}
