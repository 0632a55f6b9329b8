package run

import "syscall"

// macOS ends no process for its parent's death. A command that outlives both the front and the supervisor stays charged.

func dieWithParent() *syscall.SysProcAttr { return new(syscall.SysProcAttr) }

func tie(int) (untie func()) { return func() {} }
