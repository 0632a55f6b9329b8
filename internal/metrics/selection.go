package metrics

import (
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/config"
)

// selection is which of the optional series are served.
type selection struct {
	clusterQueueResources bool
	shares                bool
	localQueues           labels.Selector
}

func newSelection(settings *config.Settings) (s selection, err error) {
	s = selection{
		clusterQueueResources: settings.Metrics.EnableClusterQueueResources,
		shares:                settings.FairSharing != nil,
		localQueues:           labels.Everything(),
	}
	switch local := settings.Metrics.LocalQueueMetrics; {
	case local == nil:
	case !local.Enable:
		s.localQueues = labels.Nothing()
	case local.LocalQueueSelector != nil:
		if s.localQueues, err = metav1.LabelSelectorAsSelector(local.LocalQueueSelector); err != nil {
			return s, fmt.Errorf("metrics.localQueueMetrics.localQueueSelector: %w", err)
		}
	}
	return s, nil
}

func (s selection) has(queue *kueue.LocalQueue) bool {
	return s.localQueues.Matches(labels.Set(queue.Labels))
}
