package bolt

import (
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"sluice.dev/sluice/storage/internal/kv"
)

func TestRefusesAndKeepsABadFile(t *testing.T) {
	rewrite := func(change func([]byte) []byte) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			data, err := os.ReadFile(path)
			require.NoError(t, err)
			require.NoError(t, os.WriteFile(path, change(data), 0o600))
		}
	}
	update := func(change func(*bbolt.Tx) error) func(*testing.T, string) {
		return func(t *testing.T, path string) {
			db, err := bbolt.Open(path, 0, nil)
			require.NoError(t, err)
			require.NoError(t, db.Update(change))
			require.NoError(t, db.Close())
		}
	}
	for name, c := range map[string]struct {
		damage func(*testing.T, string)
		want   string
	}{
		"empty":     {rewrite(func([]byte) []byte { return nil }), "damaged: the file is empty"},
		"text":      {rewrite(func([]byte) []byte { return bytes.Repeat([]byte("text"), 1<<14) }), "damaged: it is not a database"},
		"truncated": {rewrite(func(data []byte) []byte { return data[:5*os.Getpagesize()] }), "damaged: the file is cut short"},
		"zeroed pages": {rewrite(func(data []byte) []byte {
			clear(data[2*os.Getpagesize():])
			return data
		}), "damaged"},
		"changed value": {rewrite(func(data []byte) []byte {
			return bytes.ReplaceAll(data, []byte("value 7."), []byte("value 8."))
		}), "fails its checksum"},
		"lost record": {update(func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte(logBucket)).Delete(encodeNumbers(5))
		}), "the log has 49 of its last 50 records"},
		"lost key": {update(func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte(keysBucket)).Delete([]byte("/k/7"))
		}), `key "/k/7" is missing`},
		"another program's": {update(func(tx *bbolt.Tx) error { return tx.DeleteBucket([]byte(metaBucket)) }), "no format version"},
		"newer": {update(func(tx *bbolt.Tx) error {
			return tx.Bucket([]byte(metaBucket)).Put([]byte(formatKey), encodeNumbers(formatVersion+1))
		}), "run a newer Sluice"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			s, path := open(t, dir, Options{FirstRevision: 1}), filepath.Join(dir, fileName)
			for i := range 50 {
				write(t, s, kv.Write{Key: fmt.Sprint("/k/", i), Value: fmt.Appendf(make([]byte, 500), "value %d.", i)})
			}
			require.NoError(t, s.Close())
			c.damage(t, path)
			before, err := os.ReadFile(path)
			require.NoError(t, err)

			_, err = Open(dir, Options{})
			require.ErrorContains(t, err, c.want)
			require.ErrorContains(t, err, path)
			require.ErrorContains(t, err, "sluice restore")
			after, err := os.ReadFile(path)
			require.NoError(t, err)
			require.True(t, bytes.Equal(before, after), "the file was changed")
		})
	}
}

func TestAStartDoesNotWaitForAReaderOfTheFile(t *testing.T) {
	dir := t.TempDir()
	s, err := Open(dir, Options{})
	require.NoError(t, err)
	require.NoError(t, s.Close())
	reader, err := bbolt.Open(filepath.Join(dir, fileName), 0, &bbolt.Options{ReadOnly: true})
	require.NoError(t, err)
	defer reader.Close()
	_, err = Open(dir, Options{})
	require.ErrorContains(t, err, fileName+": another program has the file open")
}

func TestAFailureOfTheSystemIsNoDamage(t *testing.T) {
	for _, err := range []error{syscall.ENOMEM, syscall.ENOLCK, &os.PathError{Op: "open", Err: syscall.EMFILE}, errOpenElsewhere} {
		require.NotErrorIs(t, openFailure(err), errDamaged)
	}
	require.ErrorIs(t, openFailure(bolterrors.ErrChecksum), errDamaged)
}

func TestOneServerToADirectory(t *testing.T) {
	dir := t.TempDir()
	first := open(t, dir, Options{})
	_, err := Open(dir, Options{})
	require.ErrorContains(t, err, "in use by another server")
	require.NoError(t, first.Close())
	open(t, dir, Options{})
}
