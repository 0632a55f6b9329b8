// Package stack spares short-lived goroutines the copying of their stacks.
package stack

import "runtime"

// Grow gives the calling goroutine the 32 KiB that a write needs, while it has few frames to move. Left to itself the
// runtime gets there in several doublings, deep inside the generic server, for a twentieth of all CPU.
//
//go:noinline
func Grow() {
	var frame [16 << 10]byte
	runtime.KeepAlive(&frame)
}
