package plan

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
)

// BenchmarkPlan is for 5,000 pending Pods, 20 groups and 1,000 nodes that run 10,000 Pods and 3 DaemonSets.
func BenchmarkPlan(b *testing.B) {
	for _, shapes := range []int{10, 500, 5000} {
		b.Run(fmt.Sprint("shapes=", shapes), func(b *testing.B) {
			w := newWorld(b, "expander: least-waste")
			for i := range 3 {
				w.DaemonSets = append(w.DaemonSets, NewDaemonSet(parse[appsv1.DaemonSet](b, fmt.Sprintf("{metadata: {uid: d%d}, spec: {template: {spec: {containers: [{resources: {requests: {cpu: 100m}}}]}}}}", i))))
			}
			for i := range 20 {
				cpus := 8 << (i % 3)
				p := w.filled(w.pool(fmt.Sprint("g", i), fmt.Sprintf("%d %dGi", cpus, cpus*(2+i%4))), 50)
				*p.Spec.MaxSize = 250
				for _, m := range p.Machines {
					w.add(10, m.Name, fmt.Sprintf("%dm 1Gi", 95*cpus), on(m.Name))
				}
			}
			for i := range 5000 {
				shape := i % shapes
				w.add(1, fmt.Sprint("pending", i), fmt.Sprintf("%dm %dMi", 500+3500*shape/shapes, 1024+shape*997%6000), func(pod *corev1.Pod) {
					pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable}}
				})
			}
			state := w.state()
			var plan Plan
			for b.Loop() {
				plan = Make(w.options, state, w.now.Add(time.Second))
			}
			var added int32
			for _, g := range plan.Groups {
				added += g.Group.Status.ComingNodes
			}
			for _, notice := range plan.Notices {
				require.Equal(b, "TriggeredScaleUp", notice.Reason)
			}
			b.ReportMetric(float64(added), "nodes")
		})
	}
}
