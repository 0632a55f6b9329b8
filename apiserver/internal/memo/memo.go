// Package memo decodes equal texts once, and shares the result. Nobody may change what it returns.
package memo

import (
	"bytes"
	"hash/maphash"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/util/json"
)

// Texts above largeText bytes compete for largeSlots, which bounds a Memo's memory.
const largeText, largeSlots = 32 << 10, 8

// Memo remembers what some recent texts were decoded to.
type Memo[T any] struct {
	decode func([]byte) (T, error)
	seed   maphash.Seed
	// recent is indexed by hash. A collision costs one more decoding.
	recent [512]atomic.Pointer[decoding[T]]
}

type decoding[T any] struct {
	data   []byte
	result func() (T, error)
}

// New remembers the results of decode.
func New[T any](decode func([]byte) (T, error)) *Memo[T] {
	return &Memo[T]{decode: decode, seed: maphash.MakeSeed()}
}

// OfJSON remembers plain decodings.
func OfJSON[T any]() *Memo[T] {
	return New(func(data []byte) (value T, err error) {
		err = json.Unmarshal(data, &value)
		return value, err
	})
}

// Decode returns the result for a text. It keeps a copy: the text may be a part of a larger one, or be used again by its owner.
func (m *Memo[T]) Decode(data []byte) (T, error) {
	slots := m.recent[:]
	if len(data) > largeText {
		slots = slots[:largeSlots]
	}
	slot := &slots[maphash.Bytes(m.seed, data)%uint64(len(slots))]
	known := slot.Load()
	if known == nil || !bytes.Equal(known.data, data) {
		own := bytes.Clone(data)
		known = &decoding[T]{data: own, result: sync.OnceValues(func() (T, error) { return m.decode(own) })}
		slot.Store(known)
	}
	return known.result()
}

// Field stands for a struct's field while that is decoded, and sets it through a Memo.
type Field[T any] struct {
	memo *Memo[T]
	into *T
}

// Into returns the Field that sets a variable.
func (m *Memo[T]) Into(variable *T) Field[T] { return Field[T]{memo: m, into: variable} }

// UnmarshalJSON implements json.Unmarshaler.
func (f *Field[T]) UnmarshalJSON(data []byte) (err error) {
	*f.into, err = f.memo.Decode(data)
	return err
}
