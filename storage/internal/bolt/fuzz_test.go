package bolt

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/storage/internal/kv"
)

// The input gets a right checksum, or no mutation would come further than that.
func FuzzRecord(f *testing.F) {
	whole := record{revision: 7, created: 3, previous: 5, expires: 9, key: []byte("key"), value: []byte("value")}.encode()
	f.Add(whole[:len(whole)-checksumSize])
	f.Add(encodeNumbers(7, 7, 0, 0, 1))
	f.Add(encodeNumbers(7, 7, 0, 0, -1))
	f.Fuzz(func(t *testing.T, body []byte) {
		data := seal(append([]byte(nil), body...))
		if r, err := decodeRecord(7, data); err == nil {
			require.Equal(t, data, r.encode())
		} else {
			require.ErrorIs(t, err, errDamaged)
		}
	})
}

// The input is written over a part of a small database.
func FuzzDatabase(f *testing.F) {
	dir := f.TempDir()
	s := open(f, dir, Options{FirstRevision: 1, Reserve: 16 << 10})
	for _, key := range []string{"a", "b", "c", "d", "e", "f"} {
		write(f, s, kv.Write{Key: key, Value: make([]byte, 1500)})
	}
	require.NoError(f, s.Close())
	whole, err := os.ReadFile(filepath.Join(dir, fileName))
	require.NoError(f, err)
	for page := range 12 {
		f.Add(uint32(page*os.Getpagesize()+8), []byte{1, 0, 1, 0, 0, 0, 0, 0x7f})
	}
	f.Fuzz(func(t *testing.T, offset uint32, patch []byte) {
		path, data := filepath.Join(t.TempDir(), fileName), append([]byte(nil), whole...)
		copy(data[int(offset)%len(data):], patch)
		require.NoError(t, os.WriteFile(path, data, 0o600))
		if report, err := verifyFile(path); err != nil {
			require.ErrorContains(t, err, "sluice restore")
		} else if !report.LostMeta {
			require.Equal(t, 6, report.Keys)
		}
	})
}
