package bolt

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"math"
	"os"
	"slices"

	"golang.org/x/sys/unix"
)

// The layout of a bbolt file, version 2. Its numbers are in the machine's byte order.
const (
	boltMagic, boltVersion = 0xED0CDAED, 2
	pageHeaderSize         = 16
	elementSize            = 16
	bucketHeaderSize       = 16
	metaSize               = 64
	branchPage, leafPage   = 0x01, 0x02
	freelistPage           = 0x10
	bucketElement          = 0x01
	noFreelist             = math.MaxUint64
)

// tree reads a bbolt file without trusting it. bbolt follows whatever a page says, even in its own check,
// so that one flipped bit can make it recurse for ever, or fault in a goroutine where nothing can recover.
type tree struct {
	data                 []byte
	pageSize             uint64
	root, freelist, size uint64
	lostMeta             bool

	reached []bool
	visit   func(bucket string, key, value []byte)
	// damage is the first that the walk has met.
	damage error
}

func openTree(path string) (*tree, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case !info.Mode().IsRegular():
		return nil, damaged("it is not a regular file")
	case info.Size() == 0:
		return nil, damaged("the file is empty")
	}
	t := new(tree)
	if t.data, err = unix.Mmap(int(file.Fd()), 0, int(info.Size()), unix.PROT_READ, unix.MAP_SHARED); err != nil {
		return nil, err
	}
	if err := t.readMeta(); err != nil {
		t.close()
		return nil, err
	}
	return t, nil
}

func (t *tree) close() { _ = unix.Munmap(t.data) } // It fails only for what is not mapped.

func uint32At(data []byte, offset int) uint64 {
	return uint64(binary.NativeEndian.Uint32(data[offset:]))
}
func uint64At(data []byte, offset int) uint64 { return binary.NativeEndian.Uint64(data[offset:]) }

// metaAt returns the body of the meta page at an offset, or nil if none is intact there.
func (t *tree) metaAt(offset uint64) []byte {
	if offset+pageHeaderSize+metaSize > uint64(len(t.data)) {
		return nil
	}
	meta, sum := t.data[offset+pageHeaderSize:][:metaSize], fnv.New64a()
	sum.Write(meta[:56])
	if uint32At(meta, 0) != boltMagic || uint32At(meta, 4) != boltVersion || uint64At(meta, 56) != sum.Sum64() || uint32At(meta, 8) < 1<<10 {
		return nil
	}
	return meta
}

// readMeta takes the newer of the two meta pages. The second lies one page in, whose size only they know.
func (t *tree) readMeta() error {
	first, second := t.metaAt(0), []byte(nil)
	for offset := uint64(1 << 10); second == nil && offset <= 64<<10; offset *= 2 {
		if meta := t.metaAt(offset); meta != nil && uint32At(meta, 8) == offset {
			second = meta
		}
	}
	meta := first
	if first == nil || second != nil && uint64At(second, 48) > uint64At(first, 48) {
		meta = second
	}
	if meta == nil {
		return damaged("it is not a database, or has lost its first two pages")
	}
	t.lostMeta = first == nil || second == nil
	t.pageSize, t.root, t.freelist, t.size = uint32At(meta, 8), uint64At(meta, 16), uint64At(meta, 32), uint64At(meta, 40)
	return nil
}

// walk visits every key that it can reach, and returns the first damage that it has met.
func (t *tree) walk(visit func(bucket string, key, value []byte)) error {
	present := uint64(len(t.data)) / t.pageSize
	t.visit, t.reached = visit, make([]bool, min(t.size, present))
	if t.size > present {
		t.fail("the file is cut short at %d of %d bytes", len(t.data), t.size*t.pageSize)
	}
	t.walkPage(t.root, "", nil, nil)
	if t.freelist != noFreelist {
		t.checkFreelist()
	}
	return t.damage
}

// used is the size of the pages that the walk has reached.
func (t *tree) used() (size int64) {
	for _, reached := range t.reached {
		if reached {
			size += int64(t.pageSize)
		}
	}
	return size
}

func (t *tree) fail(format string, args ...any) {
	t.damage = cmp.Or(t.damage, damaged(format, args...))
}

// claim returns a page with its overflow, or nil if it is out of place or belongs to something else.
func (t *tree) claim(id uint64) []byte {
	if id < 2 || id >= uint64(len(t.reached)) {
		t.fail("page %d lies outside the file", id)
		return nil
	}
	page := t.data[id*t.pageSize:]
	end := id + 1 + uint32At(page, 12)
	if uint64At(page, 0) != id || end > uint64(len(t.reached)) || slices.Contains(t.reached[id:end], true) {
		t.fail("page %d has a wrong header, or is used twice", id)
		return nil
	}
	for i := id; i < end; i++ {
		t.reached[i] = true
	}
	return page[:(end-id)*t.pageSize]
}

func (t *tree) walkPage(id uint64, bucket string, from, before []byte) {
	if page := t.claim(id); page != nil {
		t.walkElements(page, bucket, from, before)
	}
}

type element struct {
	key, value []byte
	child      uint64
	isBucket   bool
}

// walkElements expects the keys to start with from and to lie below before, unless those are nil.
func (t *tree) walkElements(page []byte, bucket string, from, before []byte) {
	elements, ok := parseElements(page)
	if !ok {
		t.fail("a page of bucket %q is malformed", bucket)
		return
	}
	// bbolt finds a page's entry in its parent by the first key, when it rewrites the page.
	if from != nil && (len(elements) == 0 || !bytes.Equal(elements[0].key, from)) {
		t.fail("a page of bucket %q does not start where its parent says", bucket)
	}
	for i, e := range elements {
		next := before
		if i+1 < len(elements) {
			next = elements[i+1].key
		}
		if next != nil && bytes.Compare(e.key, next) >= 0 {
			t.fail("the keys of bucket %q are out of order", bucket)
		}
		switch {
		case e.value == nil:
			t.walkPage(e.child, bucket, e.key, next)
		case !e.isBucket && bucket != "":
			t.visit(bucket, e.key, e.value)
		case !e.isBucket || bucket != "" || len(e.value) < bucketHeaderSize:
			t.fail("its buckets are not laid out as Sluice's, and it may belong to another program")
		case uint64At(e.value, 0) != 0:
			t.walkPage(uint64At(e.value, 0), string(e.key), nil, nil)
		case len(e.value) < bucketHeaderSize+pageHeaderSize || e.value[bucketHeaderSize+8]|e.value[bucketHeaderSize+9] != leafPage:
			t.fail("the page inside bucket %q is malformed", e.key)
		default:
			t.walkElements(e.value[bucketHeaderSize:], string(e.key), nil, nil)
		}
	}
}

// parseElements returns those of a branch with a child, and those of a leaf with a value that is not nil.
func parseElements(page []byte) (elements []element, ok bool) {
	kind, count := binary.NativeEndian.Uint16(page[8:]), int(binary.NativeEndian.Uint16(page[10:]))
	if kind != leafPage && (kind != branchPage || count == 0) || pageHeaderSize+count*elementSize > len(page) {
		return nil, false
	}
	// Keys and values follow the headers without a gap.
	next := uint64(pageHeaderSize + count*elementSize)
	for i := range count {
		header := page[pageHeaderSize+i*elementSize:]
		var e element
		var offset, keySize, valueSize uint64
		if kind == branchPage {
			offset, keySize, e.child = uint32At(header, 0), uint32At(header, 4), uint64At(header, 8)
		} else {
			e.isBucket, offset, keySize, valueSize = uint32At(header, 0)&bucketElement != 0, uint32At(header, 4), uint32At(header, 8), uint32At(header, 12)
		}
		start := uint64(pageHeaderSize+i*elementSize) + offset
		if start != next || keySize == 0 || start+keySize+valueSize > uint64(len(page)) {
			return nil, false
		}
		next = start + keySize + valueSize
		if e.key = page[start:][:keySize]; kind == leafPage {
			e.value = page[start+keySize : next]
		}
		elements = append(elements, e)
	}
	return elements, true
}

// checkFreelist is for files whose last commit stored one, as the first commit of an early Sluice did.
// bbolt would overwrite a page in use that the list calls free.
func (t *tree) checkFreelist() {
	page := t.claim(t.freelist)
	if page == nil {
		return
	}
	ids, count := page[pageHeaderSize:], uint64(binary.NativeEndian.Uint16(page[10:]))
	if count == math.MaxUint16 {
		ids, count = ids[8:], uint64At(ids, 0)
	}
	if binary.NativeEndian.Uint16(page[8:]) != freelistPage || count > uint64(len(ids)/8) {
		t.fail("the list of free pages is malformed")
		return
	}
	for i, previous := 0, uint64(1); i < int(count); i++ {
		id := uint64At(ids, 8*i)
		if id <= previous || id >= uint64(len(t.reached)) || t.reached[id] {
			t.fail("the list of free pages has page %d, which is not free", id)
		}
		previous = id
	}
}
