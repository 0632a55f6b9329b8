package config

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"sluice.dev/sluice/apis/v1alpha1"
)

// EstimatorPort is where an estimator listens, unless it is told otherwise.
const EstimatorPort = 10352

// Placement is about choosing member clusters. master.PlacementOptions describes the fields.
type Placement struct {
	SchedulerName                  string
	EnableEmptyWorkloadPropagation bool
	ClusterMonitorGracePeriod      time.Duration

	EnableEstimator            bool
	DisableEstimatorInPullMode bool
	EstimatorTimeout           time.Duration
	EstimatorServicePrefix     string
	EstimatorPort              int
	EstimatorCAFile            string
	EstimatorCertFile          string
	EstimatorKeyFile           string
}

// DefaultPlacement has Karmada's values.
func DefaultPlacement() Placement {
	return Placement{
		SchedulerName: v1alpha1.DefaultSchedulerName, ClusterMonitorGracePeriod: 40 * time.Second,
		EstimatorTimeout: 3 * time.Second, EstimatorServicePrefix: "karmada-scheduler-estimator", EstimatorPort: EstimatorPort,
	}
}

// AddFlags binds a flag to each field.
func (p *Placement) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&p.SchedulerName, "scheduler-name", p.SchedulerName, "Place only the Workloads of the PlacementPolicies with this `NAME` as their schedulerName.")
	flags.BoolVar(&p.EnableEmptyWorkloadPropagation, "enable-empty-workload-propagation", p.EnableEmptyWorkloadPropagation,
		"Also create a copy of divided work on each selected cluster whose share is zero.")
	flags.DurationVar(&p.ClusterMonitorGracePeriod, "cluster-monitor-grace-period", p.ClusterMonitorGracePeriod, "How long a pull member stays ready without a heartbeat.")
	flags.BoolVar(&p.EnableEstimator, "enable-scheduler-estimator", p.EnableEstimator, "Ask each member's 'sluice estimator' how many pods fit on its nodes.")
	flags.BoolVar(&p.DisableEstimatorInPullMode, "disable-scheduler-estimator-in-pull-mode", p.DisableEstimatorInPullMode, "Ask no estimator of a pull member.")
	flags.DurationVar(&p.EstimatorTimeout, "scheduler-estimator-timeout", p.EstimatorTimeout, "How long a placement waits for the estimators.")
	flags.StringVar(&p.EstimatorServicePrefix, "scheduler-estimator-service-prefix", p.EstimatorServicePrefix,
		"A member's estimator has the name `PREFIX`-MEMBER, as a service and in its certificate.")
	flags.IntVar(&p.EstimatorPort, "scheduler-estimator-port", p.EstimatorPort, "Port of an estimator whose address has none.")
	flags.StringVar(&p.EstimatorCAFile, "scheduler-estimator-ca-file", p.EstimatorCAFile, "`FILE` with the authorities that verify estimators.")
	flags.StringVar(&p.EstimatorCertFile, "scheduler-estimator-cert-file", p.EstimatorCertFile, "`FILE` with the client certificate to show to estimators.")
	flags.StringVar(&p.EstimatorKeyFile, "scheduler-estimator-key-file", p.EstimatorKeyFile, "`FILE` with that certificate's key.")
}

// Check adds a warning for each flag of estimators that is given while they are off. It reads no file.
func (p Placement) Check(warnings *Warnings) error {
	if faults := validation.IsDNS1123Subdomain(p.SchedulerName); faults != nil {
		return fmt.Errorf("--scheduler-name: %q: %s", p.SchedulerName, strings.Join(faults, "; "))
	}
	if faults := validation.IsDNS1123Label(p.EstimatorServicePrefix); faults != nil {
		return fmt.Errorf("--scheduler-estimator-service-prefix: %q: %s", p.EstimatorServicePrefix, strings.Join(faults, "; "))
	}
	switch {
	case p.ClusterMonitorGracePeriod <= 0:
		return fmt.Errorf("--cluster-monitor-grace-period: %s is not positive", p.ClusterMonitorGracePeriod)
	case p.EstimatorTimeout <= 0:
		return fmt.Errorf("--scheduler-estimator-timeout: %s is not positive", p.EstimatorTimeout)
	case p.EstimatorPort < 1 || p.EstimatorPort > math.MaxUint16:
		return fmt.Errorf("--scheduler-estimator-port: %d is not a port", p.EstimatorPort)
	}
	defaults := DefaultPlacement()
	for _, flag := range []struct {
		name              string
		isGiven, isNeeded bool
	}{
		{"--disable-scheduler-estimator-in-pull-mode", p.DisableEstimatorInPullMode, false},
		{"--scheduler-estimator-timeout", p.EstimatorTimeout != defaults.EstimatorTimeout, false},
		{"--scheduler-estimator-service-prefix", p.EstimatorServicePrefix != defaults.EstimatorServicePrefix, false},
		{"--scheduler-estimator-port", p.EstimatorPort != defaults.EstimatorPort, false},
		{"--scheduler-estimator-ca-file", p.EstimatorCAFile != "", true},
		{"--scheduler-estimator-cert-file", p.EstimatorCertFile != "", true},
		{"--scheduler-estimator-key-file", p.EstimatorKeyFile != "", true},
	} {
		if p.EnableEstimator && flag.isNeeded && !flag.isGiven {
			return fmt.Errorf("--enable-scheduler-estimator needs %s: estimators speak only mutual TLS", flag.name)
		}
		if !p.EnableEstimator && flag.isGiven {
			warnings.add(flag.name, "it needs --enable-scheduler-estimator")
		}
	}
	return nil
}
