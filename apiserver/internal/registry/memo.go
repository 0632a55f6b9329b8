package registry

import (
	"bytes"
	"hash/maphash"
	"sync"
	"sync/atomic"
)

// Texts above largeText bytes compete for largeSlots, which bounds a memo's memory.
const largeText, largeSlots = 32 << 10, 8

// memo remembers what some recent texts were decoded to.
type memo[T any] struct {
	decode func([]byte) (T, error)
	seed   maphash.Seed
	// recent is indexed by hash. A collision costs one more decoding.
	recent [512]atomic.Pointer[decoding[T]]
}

type decoding[T any] struct {
	data   []byte
	result func() (T, error)
}

func newMemo[T any](decode func([]byte) (T, error)) *memo[T] {
	return &memo[T]{decode: decode, seed: maphash.MakeSeed()}
}

// of keeps data, and shares its result with other callers. Neither may be changed.
func (m *memo[T]) of(data []byte) (T, error) {
	slots := m.recent[:]
	if len(data) > largeText {
		slots = slots[:largeSlots]
	}
	slot := &slots[maphash.Bytes(m.seed, data)%uint64(len(slots))]
	known := slot.Load()
	if known == nil || !bytes.Equal(known.data, data) {
		known = &decoding[T]{data: data, result: sync.OnceValues(func() (T, error) { return m.decode(data) })}
		slot.Store(known)
	}
	return known.result()
}
