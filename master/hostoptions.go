package master

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"path/filepath"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/host/registration"
)

// minCARotation leaves the host some seconds to see each new bundle.
const minCARotation = 10 * time.Second

// HostOptions says whether Sluice attaches to a cluster, and how. $KUBECONFIG has no say in that.
type HostOptions struct {
	// Kubeconfig is the path of an administrator's, or of that of Sluice's ServiceAccount.
	Kubeconfig string
	// InCluster makes a Sluice that runs in a pod attach to that pod's cluster.
	InCluster bool
	// Master is a URL that replaces the host's.
	Master string
	// AdvertiseHost is the name or IP address at which the host reaches Sluice. A pod needs none.
	AdvertiseHost string
	// PodSelector is the labels by which Sluice's Service finds its pods, as KEY=VALUE,... Empty is the chart's default.
	PodSelector string
	// QPS and Burst limit requests to the host. A negative QPS is no limit.
	QPS   float32
	Burst int
	// CARotation is the age at which the authority of the serving certificate is replaced.
	CARotation time.Duration
}

func defaultHostOptions() HostOptions {
	// More than a kube-apiserver can store, so that its own fairness sets the pace.
	return HostOptions{QPS: 2000, Burst: 4000, CARotation: 90 * 24 * time.Hour}
}

func (o *HostOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.Kubeconfig, "kubeconfig", o.Kubeconfig, "`FILE` with an administrator's credentials for the cluster to attach to.")
	flags.BoolVar(&o.InCluster, "in-cluster", o.InCluster, "In a pod, attach to its cluster.")
	flags.StringVar(&o.Master, "master", o.Master, "`URL` of the cluster's API server, in place of the kubeconfig's or the pod's.")
	flags.StringVar(&o.AdvertiseHost, "advertise-host", o.AdvertiseHost, "`HOST` name or IP address at which the cluster's API server reaches Sluice. Needed with --kubeconfig.")
	flags.StringVar(&o.PodSelector, "pod-selector", o.PodSelector,
		"Labels by which Sluice's Service finds its pods, as `KEY=VALUE` with commas between. (default "+labels.FormatLabels(host.ServerLabels())+")")
	flags.Float32Var(&o.QPS, "kube-api-qps", o.QPS, "Requests a second to the cluster; -1 for no limit.")
	flags.IntVar(&o.Burst, "kube-api-burst", o.Burst, "Requests to the cluster in one burst.")
	flags.DurationVar(&o.CARotation, "ca-rotation-period", o.CARotation, "Age at which the certificate authority that the cluster trusts is replaced.")
}

// hostConfig is HostOptions that have been checked.
type hostConfig struct {
	// kubeconfig is empty in a pod.
	kubeconfig string
	given      *rest.Config
	address    registration.Address
	caRotation time.Duration
}

// config decides the mode. It returns nil if Sluice stands alone.
func (o HostOptions) config() (_ *hostConfig, err error) {
	c := &hostConfig{caRotation: o.CARotation}
	if o.Kubeconfig != "" {
		if c.kubeconfig, err = filepath.Abs(o.Kubeconfig); err == nil {
			c.given, err = clientcmd.BuildConfigFromFlags(o.Master, c.kubeconfig)
		}
		if err != nil {
			return nil, fmt.Errorf("--kubeconfig: %w", err)
		}
		if o.AdvertiseHost == "" {
			return nil, errors.New("--kubeconfig needs --advertise-host, the name or IP address at which the cluster's API server reaches Sluice")
		}
	} else if c.given, err = o.podConfig(); err != nil {
		return nil, err
	}
	if c.given == nil {
		return nil, o.refuseUnused()
	}
	if o.AdvertiseHost != "" {
		if c.address, err = registration.ParseAddress(o.AdvertiseHost); err != nil {
			return nil, fmt.Errorf("--advertise-host: %w", err)
		}
	}
	if c.address.PodSelector, err = o.podSelector(); err != nil {
		return nil, fmt.Errorf("--pod-selector: %w", err)
	}
	switch {
	case o.QPS == 0:
		return nil, errors.New("--kube-api-qps: 0 would allow no request; write -1 for no limit")
	case o.Burst < 1:
		return nil, fmt.Errorf("--kube-api-burst: %d is not positive", o.Burst)
	case o.CARotation < minCARotation:
		return nil, fmt.Errorf("--ca-rotation-period: %s is less than %s", o.CARotation, minCARotation)
	}
	c.given.QPS, c.given.Burst = o.QPS, o.Burst
	return c, nil
}

func (o HostOptions) podSelector() (map[string]string, error) {
	switch {
	case o.PodSelector == "":
		return host.ServerLabels(), nil
	case o.AdvertiseHost != "":
		return nil, errors.New("it has no effect with --advertise-host")
	}
	return labels.ConvertSelectorToLabelsMap(o.PodSelector)
}

// podConfig is nil outside a pod, and in one that has no ServiceAccount token.
func (o HostOptions) podConfig() (*rest.Config, error) {
	if !o.InCluster {
		return nil, nil
	}
	config, err := rest.InClusterConfig()
	if errors.Is(err, rest.ErrNotInCluster) || errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("reading the pod's credentials: %w", err)
	}
	config.Host = cmp.Or(o.Master, config.Host)
	return config, nil
}

func (o HostOptions) refuseUnused() error {
	defaults := defaultHostOptions()
	for _, flag := range []struct {
		name string
		set  bool
	}{
		{"--master", o.Master != ""},
		{"--advertise-host", o.AdvertiseHost != ""},
		{"--pod-selector", o.PodSelector != ""},
		// An Options that was not made by NewOptions has zeros.
		{"--kube-api-qps", o.QPS != 0 && o.QPS != defaults.QPS},
		{"--kube-api-burst", o.Burst != 0 && o.Burst != defaults.Burst},
		{"--ca-rotation-period", o.CARotation != 0 && o.CARotation != defaults.CARotation},
	} {
		if flag.set {
			return fmt.Errorf("%s has no effect without a cluster to attach to; add --kubeconfig", flag.name)
		}
	}
	return nil
}

// bindAddress resolves the flag, which may be empty. c is nil if Sluice stands alone.
func (c *hostConfig) bindAddress(flag string) (netip.Addr, error) {
	if flag == "" {
		if c == nil || c.address.Name == "localhost" {
			return netip.AddrFrom4([4]byte{127, 0, 0, 1}), nil
		}
		// The advertised address may be a router's, so it says nothing of which interface the host comes in by.
		return netip.IPv4Unspecified(), nil
	}
	ip, err := netip.ParseAddr(flag)
	if err != nil {
		return ip, fmt.Errorf("%q is not an IP address", flag)
	}
	if c != nil && c.address.Name == "" && ip.IsLoopback() {
		return ip, fmt.Errorf("the cluster cannot reach Sluice on %s, except with --advertise-host localhost", ip)
	}
	return ip, nil
}
