// Package datadir knows where a server keeps its files, so that a command can find a local one.
package datadir

import (
	"os"
	"path/filepath"
)

// Default follows the XDG convention. It is empty if there is no home to put it in.
func Default() string {
	if dir := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(dir) {
		return filepath.Join(dir, "sluice")
	}
	if home, err := os.UserHomeDir(); err == nil {
		return filepath.Join(home, ".local", "share", "sluice")
	}
	return ""
}

// Kubeconfig is where a standalone server writes its administrator's.
func Kubeconfig(dir string) string { return filepath.Join(dir, "admin.kubeconfig") }
