// Package twin copies records that point at one another, so that the copies point at one another in the same way.
package twin

import "k8s.io/apimachinery/pkg/util/sets"

// Map has the copy of each record that has been reached.
type Map[T any] map[*T]*T

// Of returns a record's copy, or nil for nil. A new one starts out shallow, and separate replaces what it must not
// share. That may lead back to the same record.
func (m Map[T]) Of(original *T, separate func(*T)) *T {
	twin := m[original]
	if twin == nil && original != nil {
		twin = new(*original)
		m[original] = twin
		separate(twin)
	}
	return twin
}

// Slice has the twin of each item.
func Slice[S ~[]T, T any](items S, twinOf func(T) T) S {
	if items == nil {
		return nil
	}
	twins := make(S, len(items))
	for i, item := range items {
		twins[i] = twinOf(item)
	}
	return twins
}

// Values has the twin of each value.
func Values[M ~map[K]V, K comparable, V any](values M, twinOf func(V) V) M {
	return Pairs(values, func(key K, value V) (K, V) { return key, twinOf(value) })
}

// Keys has the twin of each key.
func Keys[M ~map[K]V, K comparable, V any](values M, twinOf func(K) K) M {
	return Pairs(values, func(key K, value V) (K, V) { return twinOf(key), value })
}

// Set has the twin of each member.
func Set[T comparable](members sets.Set[T], twinOf func(T) T) sets.Set[T] {
	return Keys(members, twinOf)
}

// Pairs has the twins of each key and value.
func Pairs[M ~map[K]V, K comparable, V any](values M, twinsOf func(K, V) (K, V)) M {
	if values == nil {
		return nil
	}
	twins := make(M, len(values))
	for key, value := range values {
		key, value = twinsOf(key, value)
		twins[key] = value
	}
	return twins
}
