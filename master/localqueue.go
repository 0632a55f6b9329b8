package master

import (
	"context"

	"sluice.dev/sluice/internal/localqueue"
)

// makeLocalQueue comes after the manifests, so that it leaves alone what they have made.
func (m *Master) makeLocalQueue(ctx context.Context) (runFunc, error) {
	if !m.config.localQueue {
		return nil, nil
	}
	return nil, localqueue.Ensure(ctx, m.api.Client())
}
