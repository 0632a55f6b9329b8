package master

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/spf13/pflag"
	"github.com/stretchr/testify/require"
)

func TestModeAndAddress(t *testing.T) {
	kubeconfig := filepath.Join(t.TempDir(), "kubeconfig")
	require.NoError(t, os.WriteFile(kubeconfig, []byte(`
clusters: [{name: c, cluster: {server: "https://127.0.0.1:1"}}]
contexts: [{name: c, context: {cluster: c}}]
current-context: c`), 0o600))
	t.Setenv("KUBECONFIG", kubeconfig)

	for args, want := range map[string]string{
		"": "alone on 127.0.0.1",
		"--kubeconfig=FILE --advertise-host=localhost":                            "https://127.0.0.1:1 from 127.0.0.1",
		"--kubeconfig=FILE --advertise-host=Box.example.com":                      "https://127.0.0.1:1 from 0.0.0.0",
		"--kubeconfig=FILE --advertise-host=2001:db8::1 --master=https://[::1]:2": "https://[::1]:2 from 0.0.0.0",
		"--kubeconfig=FILE --advertise-host=192.0.2.1 --bind-address=192.0.2.1":   "https://127.0.0.1:1 from 192.0.2.1",
		"--kubeconfig=FILE --advertise-host=192.0.2.1 --bind-address=127.0.0.1":   "--bind-address: the cluster cannot reach Sluice",
		"--kubeconfig=FILE --advertise-host=127.0.0.1":                            "write localhost",
		"--kubeconfig=FILE --advertise-host=0.0.0.0":                              "may not have 0.0.0.0",
		"--kubeconfig=FILE --advertise-host=box:443":                              "neither a host name nor an IP address",
		"--kubeconfig=FILE --advertise-host=box --kube-api-qps=0":                 "write -1 for no limit",
		"--kubeconfig=FILE --advertise-host=box --kube-api-burst=0":               "--kube-api-burst: 0 is not positive",
		"--kubeconfig=FILE --advertise-host=box --ca-rotation-period=1s":          "--ca-rotation-period: 1s is less than",
		"--kubeconfig=FILE --advertise-host=box --pod-selector=a=b":               "--pod-selector: it has no effect with --advertise-host",
		"--pod-selector=a=b":                            "--pod-selector has no effect",
		"--kubeconfig=FILE":                             "needs --advertise-host",
		"--kubeconfig=FILE.absent --advertise-host=box": "no such file",
		"--advertise-host=box":                          "--advertise-host has no effect",
		"--master=https://127.0.0.1:1":                  "--master has no effect",
		"--kube-api-qps=5":                              "--kube-api-qps has no effect",
	} {
		options, flags := NewOptions(), pflag.NewFlagSet("", pflag.ContinueOnError)
		options.DataDir = t.TempDir()
		options.AddFlags(flags)
		require.NoError(t, flags.Parse(strings.Fields(strings.ReplaceAll(args, "FILE", kubeconfig))))
		switch config, err := options.Config(); {
		case err != nil:
			require.ErrorContains(t, err, want, args)
		case config.host == nil:
			require.Equal(t, want, "alone on "+config.address.Addr().String(), args)
		default:
			require.Equal(t, want, config.host.given.Host+" from "+config.address.Addr().String(), args)
		}
	}
}
