//go:build !linux

package lab

import "syscall"

// endWithParent is something that only Linux offers.
func endWithParent() *syscall.SysProcAttr { return nil }
