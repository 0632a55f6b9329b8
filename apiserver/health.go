package apiserver

import (
	"context"
	"errors"
	"net/http"
	"time"

	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/healthz"
)

// healthTimeout is how long a check waits for the store.
const healthTimeout = 5 * time.Second

// addHealthChecks leaves a slow disk and a missing leader out of /livez, because a restart cures neither.
func addHealthChecks(config *server.Config, c Config) {
	config.AddHealthChecks(healthCheck("storage", c.Store.CheckReads))
	config.AddReadyzChecks(healthCheck("storage-writer", c.Store.CheckWrites))
	if c.Host != nil {
		config.AddReadyzChecks(healthCheck("host", func(context.Context) error { return c.HostReady() }))
		return
	}
	if c.Replicas != nil {
		return
	}
	config.AddReadyzChecks(
		healthCheck("leader", func(context.Context) error {
			if !c.HasLeader() {
				return errors.New("the scheduler and the controllers are not running")
			}
			return nil
		}),
	)
}

func healthCheck(name string, check func(context.Context) error) healthz.HealthChecker {
	return healthz.NamedCheck(name, func(request *http.Request) error {
		ctx, cancel := context.WithTimeout(request.Context(), healthTimeout)
		defer cancel()
		return check(ctx)
	})
}
