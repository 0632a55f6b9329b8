package datadir

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

// ClaimForReplica locks a directory that has no database to lock. The name that it returns is the same at each
// start, and no other running process has it.
func ClaimForReplica(dir string) (_ io.Closer, name string, err error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, "", err
	}
	file, err := os.OpenFile(filepath.Join(dir, "replica"), os.O_CREATE|os.O_RDWR, 0o600)
	if err != nil {
		return nil, "", err
	}
	if name, err = claim(file); errors.Is(err, unix.EWOULDBLOCK) {
		err = fmt.Errorf("data directory %s is in use by another server; give each replica its own --data-dir", dir)
	}
	if err != nil {
		return nil, "", errors.Join(err, file.Close())
	}
	return file, name, nil
}

// claim adds the host's name, which tells apart the copies of a machine's image.
func claim(file *os.File) (string, error) {
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		return "", err
	}
	id, err := io.ReadAll(file)
	if err == nil && len(id) == 0 {
		id = []byte(strings.ToLower(rand.Text()[:10]))
		_, err = file.Write(id)
	}
	machine, nameErr := os.Hostname()
	return machine + "_" + strings.TrimSpace(string(id)), errors.Join(err, nameErr)
}
