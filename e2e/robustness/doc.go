// Package robustness tests what the built binary does with its data under faults: crashes, power loss, failing
// and full disks, restores, and time. `make test` runs a short slice, and `make soak` a long one. It needs Linux.
package robustness
