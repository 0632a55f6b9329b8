package master

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAFailureIsNamedAndStopsTheRestInReverse(t *testing.T) {
	var stopped []string
	healthy := func(name string) part {
		return part{name, func(context.Context) (runFunc, error) {
			return func(ctx context.Context) error {
				<-ctx.Done()
				stopped = append(stopped, name)
				return nil
			}, nil
		}}
	}
	broken := errors.New("broken")

	err := newLifetime(t.Context()).start(healthy("a"), healthy("b"), part{"c", func(context.Context) (runFunc, error) { return nil, broken }}, healthy("d"))
	require.EqualError(t, err, "starting c: broken")
	require.Equal(t, []string{"b", "a"}, stopped)

	stopped = nil
	l := newLifetime(t.Context())
	require.NoError(t, l.start(healthy("a"), part{"b", func(context.Context) (runFunc, error) {
		return func(context.Context) error { return broken }, nil
	}}, healthy("c")))
	require.EqualError(t, l.wait(), "b: broken")
	require.Equal(t, []string{"c", "a"}, stopped)
}
