package plan

import (
	"strconv"
	"strings"
	"time"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/nodefit"
)

// Options are the fields of the same names in the Configuration's clusterAutoscaler.
type Options struct {
	Expanders                []string
	BalanceSimilarNodeGroups bool
	AWSUseStaticInstanceList bool
	NewPodScaleUpDelay       time.Duration
	MaxNodeProvisionTime     time.Duration

	ScaleDownUtilizationThreshold     float64
	ScaleDownDelayAfterAdd            time.Duration
	ScaleDownUnneededTime             time.Duration
	ScaleDownUnreadyTime              time.Duration
	IgnoreDaemonSetsUtilization       bool
	SkipNodesWithLocalStorage         bool
	SkipNodesWithSystemPods           bool
	SkipNodesWithCustomControllerPods bool
	CordonNodeBeforeTerminating       bool

	// Plugins say which nodes take a pod.
	Plugins []nodefit.Plugin
}

// OptionsOf takes a block that has its defaults, and is valid.
func OptionsOf(a *v1alpha1.ClusterAutoscaler, plugins []nodefit.Plugin) Options {
	threshold, _ := strconv.ParseFloat(*a.ScaleDownUtilizationThreshold, 64)
	return Options{
		Expanders:                strings.Split(a.Expander, ","),
		BalanceSimilarNodeGroups: *a.BalanceSimilarNodeGroups,
		AWSUseStaticInstanceList: *a.AWSUseStaticInstanceList,
		NewPodScaleUpDelay:       a.NewPodScaleUpDelay.Duration,
		MaxNodeProvisionTime:     a.MaxNodeProvisionTime.Duration,

		ScaleDownUtilizationThreshold:     threshold,
		ScaleDownDelayAfterAdd:            a.ScaleDownDelayAfterAdd.Duration,
		ScaleDownUnneededTime:             a.ScaleDownUnneededTime.Duration,
		ScaleDownUnreadyTime:              a.ScaleDownUnreadyTime.Duration,
		IgnoreDaemonSetsUtilization:       *a.IgnoreDaemonSetsUtilization,
		SkipNodesWithLocalStorage:         *a.SkipNodesWithLocalStorage,
		SkipNodesWithSystemPods:           *a.SkipNodesWithSystemPods,
		SkipNodesWithCustomControllerPods: *a.SkipNodesWithCustomControllerPods,
		CordonNodeBeforeTerminating:       *a.CordonNodeBeforeTerminating,

		Plugins: plugins,
	}
}

// These have no option. Where the upstream autoscaler has a flag for one, this is its default.
const (
	firstBackoff, longestBackoff, backoffMemory = 5 * time.Minute, 30 * time.Minute, 3 * time.Hour

	bookingTime     = 10 * time.Minute
	requestLifetime = 7 * 24 * time.Hour

	pauseAfterFailure = 3 * time.Minute
	// systemPodPatience is for how long a Pod of kube-system keeps its node.
	systemPodPatience        = time.Hour
	mostRemovals, mostDrains = 10, 1
	longestGrace             = 10 * time.Minute
	// drainTimeout leaves two minutes for the evictions to be allowed.
	drainTimeout     = longestGrace + 2*time.Minute
	evictionInterval = 5 * time.Second
	// taintDelay lets kube-scheduler finish a binding that it began before it saw the taint.
	taintDelay = time.Second
	// terminationSlack is for how long past its grace period a Pod is waited for.
	terminationSlack = 30 * time.Second
)
