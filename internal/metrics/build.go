package metrics

import (
	"runtime"

	"github.com/prometheus/client_golang/prometheus"

	"sluice.dev/sluice/internal/build"
)

// buildInfo gives the version of Kueue whose API Sluice speaks, and Sluice's own commit.
func buildInfo() prometheus.Collector {
	info := build.Read()
	labels := prometheus.Labels{
		"git_version": "", "git_commit": info.Commit, "build_date": info.CommitTime,
		"go_version": runtime.Version(), "compiler": runtime.Compiler, "platform": build.Platform,
	}
	if info.Kueue != "" {
		labels["git_version"] = info.Kueue + "+sluice"
	}
	return prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: "kueue_build_info", Help: "Always 1. The labels describe this build of Sluice.", ConstLabels: labels,
	}, func() float64 { return 1 })
}
