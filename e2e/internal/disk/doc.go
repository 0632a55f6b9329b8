// Package disk stands between a program and the disk, to fail its writes and syncs, to stop it at named points
// of a bbolt commit, and to cut its power. It uses seccomp's notifications, so it needs Linux 5.5, no
// privileges, and nothing of the program: the binary under test is the one that ships.
package disk
