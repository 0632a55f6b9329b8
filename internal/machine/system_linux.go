package machine

import (
	"errors"
	"io"
	"os"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Memory is in bytes.
func Memory() (int64, error) {
	var info unix.Sysinfo_t
	err := unix.Sysinfo(&info)
	return int64(info.Totalram) * int64(info.Unit), err
}

func uptime() time.Duration {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_BOOTTIME, &now) // Every Linux that Go runs on has that clock.
	return time.Duration(now.Nano())
}

// bootID is empty without /proc.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}

func namespaces() string {
	// A kernel may have neither kind.
	pids, _ := os.Readlink("/proc/self/ns/pid")
	clocks, _ := os.Readlink("/proc/self/ns/time")
	return pids + clocks
}

// inspect returns zeros for a process that /proc hides.
func inspect(pid int) (started uint64, zombie bool) {
	process, err := procfs.NewProc(pid)
	if err != nil {
		return 0, false
	}
	stat, _ := process.Stat()
	return stat.Starttime, isZombie(stat)
}

// isZombie looks at the threads because a process reads as one from the end of its first, with its memory still taken.
func isZombie(stat procfs.ProcStat) bool { return stat.State == "Z" && stat.NumThreads <= 1 }

// hasOnlyZombies matters in a container whose first process never collects orphans.
func hasOnlyZombies(group int) (found bool) {
	for _, stat := range allProcesses() {
		if stat.PGRP == group {
			if found = true; !isZombie(stat) {
				return false
			}
		}
	}
	return found
}

// allProcesses leaves out those that /proc hides.
func allProcesses() (stats []procfs.ProcStat) {
	processes, _ := procfs.AllProcs()
	for _, process := range processes {
		if stat, err := process.Stat(); err == nil {
			stats = append(stats, stat)
		}
	}
	return stats
}

// A claim is a name in the abstract namespace of Unix sockets. All users share that, it needs no directory,
// and the kernel frees a name when its holder dies. Nothing listens, so nobody can connect.
const claimPrefix = "@sluice/"

// Claim takes a name on this machine, until it is closed or the process ends. It returns nil if the name is taken.
func Claim(name string) (io.Closer, error) {
	socket, err := unix.Socket(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, os.NewSyscallError("socket", err)
	}
	claim := os.NewFile(uintptr(socket), name)
	switch err := unix.Bind(socket, &unix.SockaddrUnix{Name: claimPrefix + name}); {
	case errors.Is(err, unix.EADDRINUSE):
		return nil, claim.Close()
	case err != nil:
		return nil, errors.Join(os.NewSyscallError("bind", err), claim.Close())
	}
	return claim, nil
}

// Claims returns the rest of each taken name that has the prefix.
func Claims(prefix string) (rests []string, _ error) {
	table, err := os.ReadFile("/proc/net/unix")
	for line := range strings.Lines(string(table)) {
		if _, rest, found := strings.Cut(line, " "+claimPrefix+prefix); found {
			rests = append(rests, strings.TrimSpace(rest))
		}
	}
	return rests, err
}
