package master

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/leaderelection"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/host"
)

// maxLeaseDuration is well within the time for which a standalone server keeps a Lease.
const maxLeaseDuration = time.Hour

// ElectionOptions says how replicas on etcd choose the one that decides. A zero field stands for its default.
type ElectionOptions struct {
	// Disabled has a replica lead without a Lease. It stops when another starts.
	Disabled bool
	// ResourceName and ResourceNamespace are the Lease's.
	ResourceName, ResourceNamespace string
	// LeaseDuration is how long the others wait for a silent leader, which gives up after RenewDeadline.
	LeaseDuration, RenewDeadline time.Duration
	// RetryPeriod is between attempts to renew or to take the Lease.
	RetryPeriod time.Duration
	// AdvertiseAddress is the name or IP address at which other replicas reach this one.
	AdvertiseAddress string
}

func defaultElectionOptions() ElectionOptions {
	return ElectionOptions{ResourceName: host.Name, LeaseDuration: 15 * time.Second, RenewDeadline: 10 * time.Second, RetryPeriod: 2 * time.Second}
}

func (o *ElectionOptions) addFlags(flags *pflag.FlagSet) {
	flags.VarPF((*negation)(&o.Disabled), "leader-elect", "", "On etcd, elect the replica that decides. Without it, each replica that starts ends the one before.").NoOptDefVal = "true"
	flags.StringVar(&o.ResourceName, "leader-elect-resource-name", o.ResourceName, "`NAME` of the Lease.")
	flags.StringVar(&o.ResourceNamespace, "leader-elect-resource-namespace", o.ResourceNamespace, "`NAMESPACE` of the Lease. (default Sluice's own, "+host.DefaultNamespace+")")
	flags.DurationVar(&o.LeaseDuration, "leader-elect-lease-duration", o.LeaseDuration, "How long the other replicas wait for a silent leader, in whole seconds.")
	flags.DurationVar(&o.RenewDeadline, "leader-elect-renew-deadline", o.RenewDeadline, "How long the leader tries to renew the Lease before it stops leading.")
	flags.DurationVar(&o.RetryPeriod, "leader-elect-retry-period", o.RetryPeriod, "Time between attempts to renew or to take the Lease.")
	flags.StringVar(&o.AdvertiseAddress, "advertise-address", o.AdvertiseAddress, "`HOST` name or IP address at which other replicas reach this one. (default --bind-address, or else that of the default route)")
}

// negation is a flag that is on while its variable is false.
type negation bool

func (n *negation) Type() string     { return "bool" }
func (n *negation) IsBoolFlag() bool { return true }
func (n *negation) String() string   { return strconv.FormatBool(!bool(*n)) }

func (n *negation) Set(text string) error {
	on, err := strconv.ParseBool(text)
	*n = negation(!on)
	return err
}

// complete checks the options, and fills in the defaults. The namespace stays empty for Sluice's own.
func (o ElectionOptions) complete(onEtcd bool, warnings *config.Warnings) (ElectionOptions, error) {
	defaults := defaultElectionOptions()
	o.ResourceName, o.LeaseDuration = cmp.Or(o.ResourceName, defaults.ResourceName), cmp.Or(o.LeaseDuration, defaults.LeaseDuration)
	o.RenewDeadline, o.RetryPeriod = cmp.Or(o.RenewDeadline, defaults.RenewDeadline), cmp.Or(o.RetryPeriod, defaults.RetryPeriod)
	switch {
	case o.RetryPeriod < 0:
		return o, errors.New("--leader-elect-retry-period must be positive")
	// A Lease holds whole seconds, and the others would wait for less than the leader thinks.
	case o.LeaseDuration%time.Second != 0 || o.LeaseDuration < time.Second || o.LeaseDuration > maxLeaseDuration:
		return o, fmt.Errorf("--leader-elect-lease-duration is %s, and must be whole seconds from 1s to 1h", o.LeaseDuration)
	case o.RenewDeadline >= o.LeaseDuration:
		return o, fmt.Errorf("--leader-elect-renew-deadline (%s) must be less than --leader-elect-lease-duration (%s)", o.RenewDeadline, o.LeaseDuration)
	case float64(o.RenewDeadline) <= leaderelection.JitterFactor*float64(o.RetryPeriod):
		return o, fmt.Errorf("--leader-elect-renew-deadline (%s) must be more than %v times --leader-elect-retry-period (%s)", o.RenewDeadline, leaderelection.JitterFactor, o.RetryPeriod)
	case validation.IsDNS1123Subdomain(o.ResourceName) != nil:
		return o, fmt.Errorf("--leader-elect-resource-name: %q is not the name of an object", o.ResourceName)
	case o.ResourceNamespace != "" && validation.IsDNS1123Label(o.ResourceNamespace) != nil:
		return o, fmt.Errorf("--leader-elect-resource-namespace: %q is not the name of a namespace", o.ResourceNamespace)
	case o.AdvertiseAddress != "" && net.ParseIP(o.AdvertiseAddress) == nil && validation.IsDNS1123Subdomain(strings.ToLower(o.AdvertiseAddress)) != nil:
		return o, fmt.Errorf("--advertise-address: %q is neither a host name nor an IP address; leave out any scheme or port", o.AdvertiseAddress)
	case o.AdvertiseAddress != "" && !onEtcd:
		return o, errors.New("--advertise-address has no effect without --etcd-servers")
	}
	defaults.Disabled, defaults.AdvertiseAddress = o.Disabled, o.AdvertiseAddress
	if o != defaults && !onEtcd {
		*warnings = append(*warnings, config.Warning{Setting: "--leader-elect-*", Reason: "without --etcd-servers, the lock on the data directory is the election"})
	} else if o != defaults && o.Disabled {
		*warnings = append(*warnings, config.Warning{Setting: "--leader-elect-*", Reason: "--leader-elect is false"})
	}
	return o, nil
}
