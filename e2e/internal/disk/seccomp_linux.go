package disk

import (
	"fmt"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// notification is struct seccomp_notif.
type notification struct {
	id                 uint64
	thread, flags      uint32
	call               int32
	arch               uint32
	instructionPointer uint64
	args               [6]uint64
}

// reply is struct seccomp_notif_resp.
type reply struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// intercept makes the calling thread, and all that it starts, wait for a reply in pwrite, fsync and fdatasync.
func intercept() (listener int, _ error) {
	const jumpIfEqual = unix.BPF_JMP | unix.BPF_JEQ | unix.BPF_K
	filter := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS}, // The number of the call.
		{Code: jumpIfEqual, K: unix.SYS_PWRITE64, Jt: 3},
		{Code: jumpIfEqual, K: unix.SYS_FSYNC, Jt: 2},
		{Code: jumpIfEqual, K: unix.SYS_FDATASYNC, Jt: 1},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_ALLOW},
		{Code: unix.BPF_RET, K: unix.SECCOMP_RET_USER_NOTIF},
	}
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return 0, err
	}
	program := unix.SockFprog{Len: uint16(len(filter)), Filter: &filter[0]}
	fd, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
	if errno != 0 {
		return 0, fmt.Errorf("installing a seccomp filter: %w", errno)
	}
	return int(fd), nil
}

// receive waits a little for the next call. It also returns false if the caller has died or been interrupted.
func receive(listener int) (n notification, ok bool) {
	ready := []unix.PollFd{{Fd: int32(listener), Events: unix.POLLIN}}
	if _, err := unix.Poll(ready, 100); err != nil || ready[0].Revents&unix.POLLIN == 0 {
		return n, false
	}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(&n)))
	return n, errno == 0
}

// send fails only if the caller has died, or has been interrupted and will call again.
func send(listener int, r reply) {
	_, _, _ = unix.Syscall(unix.SYS_IOCTL, uintptr(listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
}

func (n notification) proceed() reply {
	return reply{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
}

// returns ends the call without making it. An errno of 0 is success.
func (n notification) returns(errno syscall.Errno) reply {
	return reply{id: n.id, errno: -int32(errno)}
}
