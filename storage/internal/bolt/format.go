package bolt

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"

	"go.etcd.io/bbolt"

	"sluice.dev/sluice/storage/internal/kv"
)

// formatVersion names the layout in this file. Any change to it needs a new version and a migration.
const formatVersion = 1

// The buckets. Numbers are big-endian int64s, so that keys sort by them.
const (
	// metaBucket holds the format version and the position.
	metaBucket = "meta"
	// logBucket maps a revision to its record. Each value is stored here, once.
	logBucket = "log"
	// keysBucket maps a key to its head.
	keysBucket = "keys"
	// expiryBucket holds a deadline and a revision, as a key, for each live record that expires.
	expiryBucket = "expiry"

	formatKey   = "format"
	positionKey = "position"
)

const (
	numberSize   = 8
	checksumSize = 4
)

var errDamaged = errors.New("damaged")

func damaged(format string, args ...any) error {
	return fmt.Errorf("%w: %s", errDamaged, fmt.Sprintf(format, args...))
}

func appendNumbers(data []byte, numbers ...int64) []byte {
	for _, n := range numbers {
		data = binary.BigEndian.AppendUint64(data, uint64(n))
	}
	return data
}

func encodeNumbers(numbers ...int64) []byte { return appendNumbers(nil, numbers...) }

func numberAt(data []byte, index int) int64 {
	return int64(binary.BigEndian.Uint64(data[index*numberSize:]))
}

// seal appends a checksum. bbolt has none for data pages.
func seal(data []byte) []byte {
	return binary.BigEndian.AppendUint32(data, crc32.Checksum(data, crc32.MakeTable(crc32.Castagnoli)))
}

// unseal returns data without its checksum, if that is right and at least minSize bytes precede it.
func unseal(data []byte, minSize int) ([]byte, bool) {
	size := len(data) - checksumSize
	if size < minSize {
		return nil, false
	}
	sum := crc32.Checksum(data[:size], crc32.MakeTable(crc32.Castagnoli))
	return data[:size], sum == binary.BigEndian.Uint32(data[size:])
}

// position is how far the log reaches. swept <= floor <= revision, and the log has every revision after swept.
type position struct {
	revision int64
	// floor is the oldest revision that can be read.
	floor int64
	// swept is the revision through which superseded records have been removed.
	swept int64
}

func (p position) encode() []byte { return seal(encodeNumbers(p.revision, p.floor, p.swept)) }

func decodePosition(data []byte) (position, error) {
	body, ok := unseal(data, 3*numberSize)
	if !ok {
		return position{}, damaged("the revision counter fails its checksum")
	}
	return position{revision: numberAt(body, 0), floor: numberAt(body, 1), swept: numberAt(body, 2)}, nil
}

// startingAt is the position of a log that has no history.
func startingAt(revision int64) position {
	return position{revision: revision, floor: revision, swept: revision}
}

// record is one write. Its slices point into the file, and last only as long as their transaction.
type record struct {
	revision int64
	// created is the revision that created the key, and 0 in the record of a deletion.
	created int64
	// previous is the revision of the key's preceding record, or 0.
	previous int64
	// expires is in Unix milliseconds, or 0.
	expires    int64
	key, value []byte
}

const recordHeaderSize = 5 * numberSize

func (r record) isDeletion() bool { return r.created == 0 }
func (r record) isCreation() bool { return r.created == r.revision }

func (r record) encode() []byte {
	data := make([]byte, 0, recordHeaderSize+len(r.key)+len(r.value)+checksumSize)
	data = appendNumbers(data, r.revision, r.created, r.previous, r.expires, int64(len(r.key)))
	return seal(append(append(data, r.key...), r.value...))
}

func decodeRecord(revision int64, data []byte) (record, error) {
	body, ok := unseal(data, recordHeaderSize)
	if !ok || numberAt(body, 0) != revision {
		return record{}, damaged("the record of revision %d is missing or fails its checksum", revision)
	}
	rest, keySize := body[recordHeaderSize:], numberAt(body, 4)
	if keySize < 0 || keySize > int64(len(rest)) {
		return record{}, damaged("the key of revision %d overruns its record", revision)
	}
	return record{
		revision: revision, created: numberAt(body, 1), previous: numberAt(body, 2), expires: numberAt(body, 3),
		key: rest[:keySize], value: rest[keySize:],
	}, nil
}

// entry copies the record out of its transaction.
func (r record) entry() *kv.Entry {
	return &kv.Entry{Key: string(r.key), Value: bytes.Clone(r.value), CreateRevision: r.created, Revision: r.revision}
}

func (r record) item() kv.Item {
	return kv.Item{Key: string(r.key), Value: r.value, Expires: r.expires}
}

func (r record) expiryKey() []byte { return encodeNumbers(r.expires, r.revision) }

// head is a key's newest record. It is stored as the revision, negated for a deletion.
type head struct {
	revision int64
	deleted  bool
}

func (h head) encode() []byte {
	if h.deleted {
		return encodeNumbers(-h.revision)
	}
	return encodeNumbers(h.revision)
}

// decodeHead treats a key that has no head as deleted since ever.
func decodeHead(data []byte) head {
	if data == nil {
		return head{deleted: true}
	}
	n := numberAt(data, 0)
	return head{revision: max(n, -n), deleted: n < 0}
}

// tables is the file as one transaction sees it.
type tables struct {
	meta, log, keys, expiry *bbolt.Bucket
	position
}

func openTables(tx *bbolt.Tx) (*tables, error) {
	t := &tables{
		meta: tx.Bucket([]byte(metaBucket)), log: tx.Bucket([]byte(logBucket)),
		keys: tx.Bucket([]byte(keysBucket)), expiry: tx.Bucket([]byte(expiryBucket)),
	}
	if t.meta == nil || t.log == nil || t.keys == nil || t.expiry == nil {
		return nil, damaged("a bucket is missing")
	}
	var err error
	t.position, err = decodePosition(t.meta.Get([]byte(positionKey)))
	return t, err
}

func (t *tables) record(revision int64) (record, error) {
	return decodeRecord(revision, t.log.Get(encodeNumbers(revision)))
}
