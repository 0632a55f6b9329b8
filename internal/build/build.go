// Package build says which Sluice this program is.
package build

import (
	"runtime"
	"runtime/debug"
)

// Version is also the chart's version and the image's tag. The Makefile reads it from this line.
const Version = "0.1.0"

// Platform is the operating system and the architecture.
const Platform = runtime.GOOS + "/" + runtime.GOARCH

// Info is what the Go toolchain has recorded.
type Info struct {
	// Kueue is the release whose API Sluice speaks.
	Kueue string
	// Commit and CommitTime are empty for a build that saw no repository.
	Commit, CommitTime string
	// Modified says that the files differed from the commit.
	Modified bool
}

// Read returns the running program's.
func Read() (info Info) {
	build, ok := debug.ReadBuildInfo()
	if !ok {
		return info
	}
	for _, module := range build.Deps {
		if module.Path == "sigs.k8s.io/kueue" {
			info.Kueue = module.Version
		}
	}
	for _, setting := range build.Settings {
		switch setting.Key {
		case "vcs.revision":
			info.Commit = setting.Value
		case "vcs.time":
			info.CommitTime = setting.Value
		case "vcs.modified":
			info.Modified = setting.Value == "true"
		}
	}
	return info
}
