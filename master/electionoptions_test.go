package master

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

func TestElectionFlagsAreChecked(t *testing.T) {
	const etcd = "--etcd-servers=http://127.0.0.1:2379 "
	configOf := func(line string) (*Config, error) {
		options, flags := NewOptions(), pflag.NewFlagSet("serve", pflag.ContinueOnError)
		options.AddFlags(flags)
		require.NoError(t, flags.Parse(strings.Fields("--data-dir=unused "+line)))
		return options.Config()
	}
	for line, want := range map[string]string{
		etcd + "--leader-elect-lease-duration=10s":     "must be less than --leader-elect-lease-duration",
		etcd + "--leader-elect-lease-duration=15500ms": "whole seconds",
		etcd + "--leader-elect-retry-period=9s":        "must be more than 1.2 times",
		etcd + "--leader-elect-retry-period=-1s":       "must be positive",
		etcd + "--leader-elect-resource-name=A_B":      "not the name of an object",
		etcd + "--advertise-address=host:1":            "leave out any scheme or port",
		etcd + "--storage-quota=1Gi":                   "--quota-backend-bytes",
		"--advertise-address=host":                     "no effect without --etcd-servers",
		"--leader-elect-renew-deadline=1m":             "must be less than",
	} {
		_, err := configOf(line)
		require.ErrorContains(t, err, want, line)
	}
	for line, warnings := range map[string]int{
		etcd + "--leader-elect --leader-elect-retry-period=1s":       0,
		etcd + "--leader-elect=false --leader-elect-retry-period=1s": 1,
		"--leader-elect=false":           0,
		"--leader-elect-retry-period=1s": 1,
	} {
		config, err := configOf(line)
		require.NoError(t, err, line)
		require.Len(t, config.warnings, warnings, line)
		require.Equal(t, strings.Contains(line, "false"), config.election.Disabled, line)
	}
}
