//go:build !linux

package bolt

import "go.etcd.io/bbolt"

func unmapPages(*bbolt.Tx) error { return nil }
