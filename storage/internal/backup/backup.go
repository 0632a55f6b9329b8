// Package backup is the format of a backup file. It holds the live keys of one revision, and nothing of the
// engine that stored them:
//
//	"sluice-backup\n", format version, revision, time in Unix milliseconds
//	gzip of: key length, value length, expiry, key, value; for each key in order
//	SHA-256 of all that
//
// Numbers are big-endian 64-bit integers.
package backup

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash"
	"io"
	"iter"
	"time"

	"sluice.dev/sluice/storage/internal/kv"
)

const (
	magic = "sluice-backup\n"
	// formatVersion must rise with any change to the layout, or to the form of the keys and values.
	formatVersion = 1
	// maxItemSize is above what any engine stores. It keeps a wrong length from being allocated.
	maxItemSize = 4 << 20
)

type header struct {
	Magic                    [len(magic)]byte
	Version, Revision, Taken int64
}

type itemHeader struct {
	KeySize, ValueSize uint64
	Expires            int64
}

// Writer writes one backup.
type Writer struct {
	out  io.Writer
	sum  hash.Hash
	body *gzip.Writer
}

// NewWriter writes the header.
func NewWriter(out io.Writer, revision int64, taken time.Time) (*Writer, error) {
	w := &Writer{out: out, sum: sha256.New()}
	summed := io.MultiWriter(out, w.sum)
	w.body, _ = gzip.NewWriterLevel(summed, gzip.BestSpeed) // It fails only for an unknown level.
	return w, binary.Write(summed, binary.BigEndian, header{[len(magic)]byte([]byte(magic)), formatVersion, revision, taken.UnixMilli()})
}

// Add takes the items in the order of their keys.
func (w *Writer) Add(item kv.Item) error {
	start, _ := binary.Append(nil, binary.BigEndian, itemHeader{uint64(len(item.Key)), uint64(len(item.Value)), item.Expires}) // Its size is fixed.
	if _, err := w.body.Write(append(start, item.Key...)); err != nil {
		return err
	}
	_, err := w.body.Write(item.Value)
	return err
}

// Close writes the checksum, without which the backup is refused.
func (w *Writer) Close() error {
	if err := w.body.Close(); err != nil {
		return err
	}
	_, err := w.out.Write(w.sum.Sum(nil))
	return err
}

// Backup is a file that has been read to its end, and found whole.
type Backup struct {
	Revision int64
	Taken    time.Time
	Keys     int
	body     *io.SectionReader
}

// Resembles reports whether a file is empty or begins as a backup does, whatever the state of the rest.
func Resembles(file io.ReaderAt) bool {
	start := make([]byte, len(magic))
	n, err := file.ReadAt(start, 0)
	return (err == nil || errors.Is(err, io.EOF)) && string(start[:n]) == magic[:n]
}

// Verify reads a backup. Its errors complete the sentence "FILE ...", and say what to do.
func Verify(file io.ReaderAt, size int64) (*Backup, error) {
	const advice = "; use another backup"
	start := make([]byte, len(magic))
	if n, err := file.ReadAt(start, 0); err != nil && !errors.Is(err, io.EOF) {
		return nil, fmt.Errorf("cannot be read: %w", err)
	} else if n == 0 {
		return nil, errors.New("is empty" + advice)
	} else if string(start[:n]) != magic[:n] {
		return nil, errors.New("is not a backup, or its start is damaged; use a file that `sluice backup` or --backup-interval has written")
	}
	var h header
	headerSize, sum, stored := int64(binary.Size(h)), sha256.New(), make([]byte, sha256.Size)
	if size < headerSize+sha256.Size {
		return nil, errors.New("is cut short" + advice)
	}
	content := io.TeeReader(io.NewSectionReader(file, 0, size-sha256.Size), sum)
	errHeader := binary.Read(content, binary.BigEndian, &h)
	_, errBody := io.Copy(io.Discard, content)
	_, errSum := io.ReadFull(io.NewSectionReader(file, size-sha256.Size, sha256.Size), stored)
	switch err := errors.Join(errHeader, errBody, errSum); {
	case err != nil:
		return nil, fmt.Errorf("cannot be read: %w", err)
	case !bytes.Equal(stored, sum.Sum(nil)):
		return nil, errors.New("is damaged or cut short: it fails its checksum" + advice)
	case h.Version > formatVersion:
		return nil, fmt.Errorf("has format version %d, and this Sluice reads up to %d: use a newer Sluice", h.Version, formatVersion)
	case h.Version < 1 || h.Revision < 1 || h.Revision > 1<<62:
		return nil, errors.New("has a malformed header" + advice)
	}
	b := &Backup{Revision: h.Revision, Taken: time.UnixMilli(h.Taken), body: io.NewSectionReader(file, headerSize, size-headerSize-sha256.Size)}
	for _, err := range b.Items() {
		if err != nil {
			return nil, fmt.Errorf("is malformed: %w"+advice, err)
		}
		b.Keys++
	}
	return b, nil
}

// Items reads the file again. An error is the last thing that it yields.
func (b *Backup) Items() iter.Seq2[kv.Item, error] {
	return func(yield func(kv.Item, error) bool) {
		body, err := gzip.NewReader(io.NewSectionReader(b.body, 0, b.body.Size()))
		if err != nil {
			yield(kv.Item{}, err)
			return
		}
		items := bufio.NewReader(body)
		for previous := ""; ; {
			if _, err := items.Peek(1); errors.Is(err, io.EOF) {
				return
			}
			item, err := readItem(items)
			if err == nil && item.Key <= previous {
				err = fmt.Errorf("key %q is out of order", item.Key)
			}
			if !yield(item, err) || err != nil {
				return
			}
			previous = item.Key
		}
	}
}

func readItem(body io.Reader) (kv.Item, error) {
	var h itemHeader
	if err := binary.Read(body, binary.BigEndian, &h); err != nil {
		return kv.Item{}, err
	}
	if h.KeySize > maxItemSize || h.ValueSize > maxItemSize || h.Expires < 0 {
		return kv.Item{}, errors.New("an item's header is out of range")
	}
	data := make([]byte, h.KeySize+h.ValueSize)
	_, err := io.ReadFull(body, data)
	return kv.Item{Key: string(data[:h.KeySize]), Value: data[h.KeySize:], Expires: h.Expires}, err
}
