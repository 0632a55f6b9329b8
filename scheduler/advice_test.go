package scheduler

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/scheduler/internal/decision"
)

func TestQuestionsTakeTurnsBesideTheLoop(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &Scheduler{inbox: newMailbox[func()](), state: decision.NewState(config.Default()), advisers: advisers{turns: make(chan struct{}, 1), cache: new(client.Cache)}}
		ask := func(ctx context.Context, meanwhile func()) <-chan error {
			done := make(chan error, 1)
			go func() {
				_, err := advise(ctx, s, nil, func(*decision.Fork, decision.Inquiry) bool { meanwhile(); return true })
				done <- err
			}()
			// This is the loop, which the question must not keep.
			synctest.Wait()
			for _, step := range s.inbox.take() {
				step()
			}
			return done
		}

		finish := make(chan struct{})
		slow := ask(t.Context(), func() { <-finish })
		require.True(t, apierrors.IsTooManyRequests(<-ask(t.Context(), t.Fail)))
		close(finish)
		require.NoError(t, <-slow)
		require.NoError(t, <-ask(t.Context(), func() {}))

		// A scheduler that has stopped takes no step. One that is late must not take it after the asker has left.
		ctx, cancel := context.WithCancel(t.Context())
		go s.call(ctx, t.Fail)
		synctest.Wait()
		cancel()
		synctest.Wait()
		for _, step := range s.inbox.take() {
			step()
		}
	})
}
