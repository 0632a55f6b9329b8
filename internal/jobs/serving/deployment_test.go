package serving

import (
	"testing"

	"github.com/stretchr/testify/assert"
	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"sluice.dev/sluice/internal/jobs"
)

type labels = map[string]string

func labelled(l labels) *appsv1.Deployment {
	return &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Labels: l}}
}

func TestADeploymentsTemplateIsAsUnderKueue(t *testing.T) {
	d := labelled(labels{jobs.QueueLabel: "main", jobs.PriorityClassLabel: "high", "app": "web"})
	d.Spec.Template.Labels = labels{jobs.QueueLabel: "other"}
	Deployment{}.Prepare(d, nil)
	assert.Equal(t, metav1.ObjectMeta{
		Labels:      labels{"kueue.x-k8s.io/managed": "true", "kueue.x-k8s.io/queue-name": "main", "kueue.x-k8s.io/priority-class": "high"},
		Annotations: labels{"kueue.x-k8s.io/pod-suspending-parent": "deployment"},
	}, d.Spec.Template.ObjectMeta)
}

func TestDeploymentRules(t *testing.T) {
	validate := func(d *appsv1.Deployment, old jobs.Object) error { return Deployment{}.Validate(d, old).ToAggregate() }
	old, moved := labelled(labels{jobs.QueueLabel: "main"}), labelled(labels{jobs.QueueLabel: "other"})
	assert.NoError(t, validate(old, nil))
	assert.NoError(t, validate(moved, old))
	assert.ErrorContains(t, validate(labelled(nil), old), "cannot be removed")
	assert.ErrorContains(t, validate(labelled(labels{jobs.MaxExecTimeLabel: "5"}), nil), "no meaning on a Deployment")

	old.Status.ReadyReplicas = 1
	assert.NoError(t, validate(old, old))
	assert.ErrorContains(t, validate(moved, old), "has ready Pods")

	old.Spec.Template.Spec.NodeName = "node"
	assert.ErrorContains(t, validate(old, nil), "nodeName")
}
