package master

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

func TestPlacementFlagsAreChecked(t *testing.T) {
	configure := func(args string) (*Config, error) {
		options, flags := NewOptions(), new(pflag.FlagSet)
		options.AddFlags(flags)
		require.NoError(t, flags.Parse(append(strings.Fields(args), "--data-dir", t.TempDir())))
		return options.Config()
	}
	const files = " --scheduler-estimator-ca-file=absent-ca --scheduler-estimator-cert-file=absent --scheduler-estimator-key-file=absent"
	for args, want := range map[string]string{
		"--scheduler-name=":                        "--scheduler-name",
		"--scheduler-estimator-port=65536":         "65536 is not a port",
		"--scheduler-estimator-timeout=-1s":        "-1s is not positive",
		"--cluster-monitor-grace-period=0":         "0s is not positive",
		"--scheduler-estimator-service-prefix=a/b": "--scheduler-estimator-service-prefix",
		"--enable-scheduler-estimator":             "needs --scheduler-estimator-ca-file",
		"--enable-scheduler-estimator" + files:     "open absent-ca: no such file",
	} {
		_, err := configure(args)
		require.ErrorContains(t, err, want)
	}
	c, err := configure("--scheduler-estimator-port=1 --disable-scheduler-estimator-in-pull-mode" + files)
	require.NoError(t, err)
	require.Len(t, c.warnings, 5)
	require.Equal(t, "it needs --enable-scheduler-estimator", c.warnings[0].Reason)
}
