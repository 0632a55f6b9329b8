package placement

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/placement/pipeline"
	"sluice.dev/sluice/internal/survey"
	"sluice.dev/sluice/internal/workload"
)

const (
	// A push member is surveyed after each change, but within these bounds.
	minSurveyInterval, maxSurveyInterval = time.Second, 30 * time.Second
	surveyTimeout                        = 30 * time.Second
	// firstReportTime is how long a member that has yet to report holds placements up. Without it, the work that
	// waits at a start would all go to the member that answers first.
	firstReportTime = 10 * time.Second
)

// member is what this term knows of a cluster. All times are by the manager's clock, and none is from before the
// term: the time that the manager was away says nothing about a member.
type member struct {
	// ready is Unknown until the first attempt to reach it has ended.
	ready  metav1.Condition
	report v1alpha1.MemberReport
	free   pipeline.Amounts
	// awaitedUntil bounds the time for which Unknown holds placements up.
	awaitedUntil time.Time
	// silentSince is zero while it is connected, or its agent reports. Only silence loses it its shares.
	silentSince time.Time

	// heartbeat is the last that a pull member has sent, and heardAt when that was seen.
	heartbeat *metav1.MicroTime
	heardAt   time.Time

	// survey is nil unless a push member is being surveyed.
	survey      *surveying
	wasSurveyed bool
}

type surveying struct {
	config *rest.Config
	due    host.Signal
	stop   context.CancelFunc
	// result is nil until the first survey has ended.
	result *metav1.Condition
}

func readyIs(status metav1.ConditionStatus, reason, message string) metav1.Condition {
	return metav1.Condition{Type: v1alpha1.MemberReady, Status: status, Reason: reason, Message: workload.Truncate(message)}
}

func unknown() metav1.Condition { return readyIs(metav1.ConditionUnknown, "Connecting", "") }

// member makes the record of a name if there is none. The caller holds the lock.
func (c *controller) member(name string) *member {
	if c.members[name] == nil {
		due := time.Now().Add(firstReportTime)
		c.members[name] = &member{ready: unknown(), awaitedUntil: due, silentSince: due}
		c.queue.Add(memberKey(name))
	}
	return c.members[name]
}

func (c *controller) isSilent(name string) bool {
	c.lock.Lock()
	defer c.lock.Unlock()
	since := c.member(name).silentSince
	return !since.IsZero() && time.Now().After(since)
}

func (c *controller) reconcileMember(ctx context.Context, name string) error {
	object := client.Get[*v1alpha1.MemberCluster](c.Cache, "", name)
	pulls := object != nil && object.Spec.SyncMode == v1alpha1.SyncPull

	c.lock.Lock()
	m := c.member(name)
	before, isHeard := *m, false
	if pulls {
		m.stopSurvey()
		isHeard = c.followAgent(m, object)
	} else {
		isHeard = c.followConnection(ctx, name, m, object != nil)
	}
	if isHeard {
		m.silentSince = time.Time{}
	} else if m.silentSince.IsZero() {
		m.silentSince = time.Now()
	}
	after := *m
	c.lock.Unlock()

	if after.ready.Status != before.ready.Status {
		c.wake()
	}
	if !isHeard && before.silentSince.IsZero() {
		for _, p := range client.ListAll[*v1alpha1.Placement](c.Cache) {
			if slices.ContainsFunc(p.Spec.Shares, func(share v1alpha1.Share) bool { return share.Cluster == name }) {
				c.queue.Add(workloadKey(p))
			}
		}
	}
	if object == nil || after.ready.Status == metav1.ConditionUnknown {
		return nil
	}
	edited := client.ShallowCopy(object)
	after.ready.ObservedGeneration = object.Generation
	edited.Status.Conditions = reconcile.WithCondition(object.Status.Conditions, after.ready)
	if !pulls && after.ready.Status == metav1.ConditionTrue {
		edited.Status.MemberReport = after.report
	}
	if equality.Semantic.DeepEqual(edited.Status, object.Status) {
		return nil
	}
	return c.Client.UpdateStatus(ctx, edited)
}

func (c *controller) followAgent(m *member, object *v1alpha1.MemberCluster) (isHeard bool) {
	heartbeat, now := object.Status.LastHeartbeatTime, time.Now()
	// A heartbeat that the term finds is of any age. It counts unless the term before had found it too old.
	isStale := m.heartbeat == nil && m.ready.Status == metav1.ConditionUnknown && meta.IsStatusConditionFalse(object.Status.Conditions, v1alpha1.MemberReady)
	if heartbeat != nil && !heartbeat.Equal(m.heartbeat) && !isStale {
		m.heardAt = now
		c.setReport(object.Name, m, object.Status.MemberReport, now)
	}
	m.heartbeat = heartbeat
	left := m.heardAt.Add(c.Placement.ClusterMonitorGracePeriod).Sub(now)
	switch {
	case heartbeat == nil:
		m.ready = readyIs(metav1.ConditionFalse, "NoHeartbeat", "No agent has reported yet")
	case left <= 0:
		m.ready = readyIs(metav1.ConditionFalse, "NoHeartbeat", "The agent has stopped reporting")
	default:
		m.ready = readyIs(metav1.ConditionTrue, "Heartbeat", "The agent reports")
		c.queue.AddAfter(memberKey(object.Name), left)
	}
	return m.ready.Status == metav1.ConditionTrue
}

func (c *controller) followConnection(ctx context.Context, name string, m *member, isDescribed bool) (isHeard bool) {
	connection, cluster := c.Members.Get(name), client.Get[*kueue.MultiKueueCluster](c.Cache, "", name)
	isWanted := isDescribed || len(client.List[*v1alpha1.PlacementPolicy](c.Cache, "")) > 0
	if m.survey != nil && (m.survey.config != connection.Config || !isWanted) {
		m.stopSurvey()
	}
	switch {
	case cluster == nil:
		m.ready = readyIs(metav1.ConditionFalse, "NoMultiKueueCluster", "There is no MultiKueueCluster of this name to connect with")
	case connection.Config == nil && connection.Tried:
		m.ready = readyIs(metav1.ConditionFalse, "NotConnected", "The MultiKueueCluster of this name is not active, and says why")
	case connection.Config == nil:
		m.ready = unknown()
	case !isWanted:
		m.ready, m.awaitedUntil, m.wasSurveyed = unknown(), time.Time{}, false
	case m.survey == nil:
		c.startSurvey(ctx, name, m, connection.Config)
		// A member whose link keeps failing must not hold up the others each time.
		if m.ready, m.awaitedUntil = unknown(), time.Now(); !m.wasSurveyed {
			m.awaitedUntil, m.wasSurveyed = m.awaitedUntil.Add(firstReportTime), true
		}
	case m.survey.result != nil:
		m.ready = *m.survey.result
	}
	return connection.Config != nil
}

func (m *member) stopSurvey() {
	if m.survey != nil {
		m.survey.stop()
		m.survey = nil
	}
}

func (c *controller) startSurvey(ctx context.Context, name string, m *member, config *rest.Config) {
	ctx, stop := context.WithCancel(ctx)
	s := &surveying{config: config, due: host.NewSignal(), stop: stop}
	m.survey = s
	c.queue.Go(func() {
		surveyor := survey.New(config, s.due.Raise, c.Settings.JobKinds...)
		defer surveyor.Close()
		for ctx.Err() == nil {
			c.surveyOnce(ctx, name, s, surveyor)
			pause(ctx, minSurveyInterval, nil)
			pause(ctx, maxSurveyInterval-minSurveyInterval, s.due)
		}
	})
}

func pause(ctx context.Context, longest time.Duration, due host.Signal) {
	select {
	case <-ctx.Done():
	case <-due:
	case <-time.After(longest):
	}
}

func (c *controller) surveyOnce(ctx context.Context, name string, s *surveying, surveyor *survey.Surveyor) {
	ctx, cancel := context.WithTimeout(ctx, surveyTimeout)
	defer cancel()
	began := time.Now()
	report, err := surveyor.Report(ctx)
	c.lock.Lock()
	defer c.lock.Unlock()
	m := c.members[name]
	if m.survey != s {
		return
	}
	defer c.queue.Add(memberKey(name))
	if err != nil {
		s.result = new(readyIs(metav1.ConditionFalse, "SurveyFailed", multikueue.Redact(err.Error(), s.config)))
		s.due.Raise()
		return
	}
	if s.result = new(readyIs(metav1.ConditionTrue, "Connected", "The member answers")); report.ResourceSummary == nil {
		s.result.Message += ", but its room is unknown: its kubeconfig may list neither Nodes nor ClusterQueues"
	}
	c.setReport(name, m, report, began)
}

func (c *controller) setReport(name string, m *member, report v1alpha1.MemberReport, takenAt time.Time) {
	if settled := c.promises.settle(name, takenAt); settled || !equality.Semantic.DeepEqual(m.report, report) {
		c.wake()
	}
	m.report, m.free = report, pipeline.FreeIn(report.ResourceSummary)
}

// clusters returns the members as they stand, and the time for which a placement should wait for their first
// reports. The caller holds the lock, for as long as it reads what is promised.
func (c *controller) clusters(names []string) (clusters []*pipeline.Cluster, wait time.Duration) {
	for _, name := range names {
		m := c.member(name)
		cluster := &pipeline.Cluster{Name: name, Serves: m.report.APIEnablements, Free: m.free, Promised: c.promises.total[name]}
		var described metav1.ObjectMeta
		if object := client.Get[*v1alpha1.MemberCluster](c.Cache, "", name); object != nil {
			described, cluster.Spec = object.ObjectMeta, object.Spec
		} else if object := client.Get[*kueue.MultiKueueCluster](c.Cache, "", name); object != nil {
			described = object.ObjectMeta
		}
		switch cluster.Labels = described.Labels; {
		case described.Name == "":
			cluster.Unavailable = "cluster(s) did not exist"
		case described.DeletionTimestamp != nil:
			cluster.Unavailable = "cluster(s) were being deleted"
		case m.ready.Status != metav1.ConditionTrue:
			cluster.Unavailable = "cluster(s) were not ready"
		}
		if m.ready.Status == metav1.ConditionUnknown {
			// A member without a deadline is about to be surveyed for the first policy.
			wait = max(wait, time.Until(cmp.Or(m.awaitedUntil, time.Now().Add(minSurveyInterval))))
		}
		clusters = append(clusters, cluster)
	}
	return clusters, wait
}
