package backup

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"io"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/storage/internal/kv"
)

func encode(t testing.TB, items ...kv.Item) []byte {
	var file bytes.Buffer
	w, err := NewWriter(&file, 7, time.UnixMilli(9))
	require.NoError(t, err)
	for _, item := range items {
		require.NoError(t, w.Add(item))
	}
	require.NoError(t, w.Close())
	return file.Bytes()
}

func verify(file []byte) (*Backup, error) { return Verify(bytes.NewReader(file), int64(len(file))) }

func withChecksum(content []byte) []byte {
	sum := sha256.Sum256(content)
	return append(bytes.Clone(content), sum[:]...)
}

func TestNamesWhatIsWrong(t *testing.T) {
	whole := encode(t, kv.Item{Key: "a"})
	newer := bytes.Clone(whole[:len(whole)-sha256.Size])
	newer[len(magic)+7]++
	for want, file := range map[string][]byte{
		"is empty":                nil,
		"is not a backup":         []byte("apiVersion: v1\n"),
		"is cut short":            whole[:5],
		"fails its checksum":      whole[:len(whole)-1],
		"use a newer Sluice":      withChecksum(newer),
		`key "a" is out of order`: encode(t, kv.Item{Key: "a"}, kv.Item{Key: "a"}),
	} {
		_, err := verify(file)
		require.ErrorContains(t, err, want)
	}
}

// The input is tried as a file, and as each layer inside one, or no mutation would get past the checksums.
func FuzzVerify(f *testing.F) {
	whole := encode(f, kv.Item{Key: "a", Value: []byte("value"), Expires: 5}, kv.Item{Key: "b"})
	headerSize := binary.Size(header{})
	body, err := gzip.NewReader(bytes.NewReader(whole[headerSize : len(whole)-sha256.Size]))
	require.NoError(f, err)
	items, err := io.ReadAll(body)
	require.NoError(f, err)
	f.Add(whole)
	f.Add(whole[:len(whole)-sha256.Size])
	f.Add(items)
	f.Fuzz(func(t *testing.T, input []byte) {
		wrapped := bytes.NewBuffer(bytes.Clone(whole[:headerSize]))
		compressor, _ := gzip.NewWriterLevel(wrapped, gzip.NoCompression)
		_, _ = compressor.Write(input)
		require.NoError(t, compressor.Close())
		for _, file := range [][]byte{input, withChecksum(input), withChecksum(wrapped.Bytes())} {
			b, err := verify(file)
			if err != nil {
				continue
			}
			var read []kv.Item
			for item, err := range b.Items() {
				require.NoError(t, err)
				read = append(read, item)
			}
			again, err := verify(encode(t, read...))
			require.NoError(t, err)
			require.Equal(t, b.Keys, again.Keys)
		}
	})
}
