package bolt

import (
	"go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

// unmapPages hands the file's pages back to the kernel's cache, from where the next read maps them again. Most are
// history that nothing reads twice, and while they are mapped they count as the memory of the process.
func unmapPages(tx *bbolt.Tx) error {
	// It is advice, so a refusal harms nothing. The transaction keeps the mapping where it is.
	_, _, _ = unix.Syscall(unix.SYS_MADVISE, tx.DB().Info().Data, uintptr(tx.Size()), unix.MADV_DONTNEED)
	return nil
}
