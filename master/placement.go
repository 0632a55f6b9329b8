package master

import (
	"fmt"
	"time"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/estimator"
)

// PlacementOptions is about choosing member clusters for the Workloads that a PlacementPolicy picks.
type PlacementOptions struct {
	// SchedulerName is that of the policies to serve.
	SchedulerName string
	// EnableEmptyWorkloadPropagation also creates the copies whose share is zero.
	EnableEmptyWorkloadPropagation bool
	// ClusterMonitorGracePeriod is how long a pull member stays ready without a heartbeat.
	ClusterMonitorGracePeriod time.Duration

	// EnableEstimator asks each member's estimator, unless DisableEstimatorInPullMode exempts it.
	EnableEstimator            bool
	DisableEstimatorInPullMode bool
	// EstimatorTimeout is how long a placement waits for them.
	EstimatorTimeout time.Duration
	// EstimatorServicePrefix, a dash and a member's name make the name of its estimator.
	EstimatorServicePrefix string
	// EstimatorPort is for an address that has none.
	EstimatorPort int
	// EstimatorCAFile verifies estimators, and the other two files are what they verify.
	EstimatorCAFile   string
	EstimatorCertFile string
	EstimatorKeyFile  string
}

func (o PlacementOptions) config(warnings *config.Warnings) (config.Placement, error) {
	c := config.Placement(o)
	if err := c.Check(warnings); err != nil || !c.EnableEstimator {
		return c, err
	}
	if _, err := estimator.CredentialsOf(c).Load(); err != nil {
		return c, fmt.Errorf("--enable-scheduler-estimator: %w", err)
	}
	return c, nil
}
