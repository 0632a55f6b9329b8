package metrics

import (
	"runtime"
	"runtime/debug"

	"github.com/prometheus/client_golang/prometheus"
)

// buildInfo gives the version of Kueue whose API Sluice speaks, and Sluice's own commit.
func buildInfo() prometheus.Collector {
	labels := prometheus.Labels{
		"git_version": "", "git_commit": "", "build_date": "",
		"go_version": runtime.Version(), "compiler": runtime.Compiler, "platform": runtime.GOOS + "/" + runtime.GOARCH,
	}
	if build, ok := debug.ReadBuildInfo(); ok {
		for _, module := range build.Deps {
			if module.Path == "sigs.k8s.io/kueue" {
				labels["git_version"] = module.Version + "+sluice"
			}
		}
		for _, setting := range build.Settings {
			switch setting.Key {
			case "vcs.revision":
				labels["git_commit"] = setting.Value
			case "vcs.time":
				labels["build_date"] = setting.Value
			}
		}
	}
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "kueue_build_info", Help: "Always 1. The labels describe this build of Sluice.", ConstLabels: labels,
	}, func() float64 { return 1 })
}
