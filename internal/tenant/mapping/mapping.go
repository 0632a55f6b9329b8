// Package mapping knows which ClusterResourceQuotas select which namespaces.
package mapping

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// Listener hears of each pair once when it is added, and once when it is removed. It must not block.
type Listener interface {
	AddMapping(quota, namespace string)
	RemoveMapping(quota, namespace string)
}

// Selector judges a namespace by its labels and annotations.
type Selector func(namespace metav1.Object) bool

// Mapping is never behind what it has been told. It is not safe for concurrent use.
type Mapping struct {
	selectors  map[string]Selector
	namespaces map[string]metav1.Object
	// quotasOn has only the namespaces that are selected.
	quotasOn  map[string]sets.Set[string]
	listeners []Listener
}

// New returns an empty mapping.
func New() *Mapping {
	return &Mapping{selectors: map[string]Selector{}, namespaces: map[string]metav1.Object{}, quotasOn: map[string]sets.Set[string]{}}
}

// Listen first tells the listener of the pairs that there are.
func (m *Mapping) Listen(listener Listener) {
	m.listeners = append(m.listeners, listener)
	for namespace, quotas := range m.quotasOn {
		for quota := range quotas {
			listener.AddMapping(quota, namespace)
		}
	}
}

// SetQuota adds a quota, or changes its selector.
func (m *Mapping) SetQuota(quota string, selects Selector) {
	m.selectors[quota] = selects
	for name, namespace := range m.namespaces {
		m.set(quota, name, selects(namespace))
	}
}

// DeleteQuota removes a quota with its pairs.
func (m *Mapping) DeleteQuota(quota string) {
	delete(m.selectors, quota)
	for namespace := range m.quotasOn {
		m.set(quota, namespace, false)
	}
}

// SetNamespace adds or changes a namespace.
func (m *Mapping) SetNamespace(namespace metav1.Object) {
	m.namespaces[namespace.GetName()] = namespace
	for quota, selects := range m.selectors {
		m.set(quota, namespace.GetName(), selects(namespace))
	}
}

// DeleteNamespace removes a namespace with its pairs.
func (m *Mapping) DeleteNamespace(namespace string) {
	delete(m.namespaces, namespace)
	for quota := range m.quotasOn[namespace] {
		m.set(quota, namespace, false)
	}
}

// Knows reports whether a namespace exists.
func (m *Mapping) Knows(namespace string) bool { return m.namespaces[namespace] != nil }

func (m *Mapping) set(quota, namespace string, selected bool) {
	quotas := m.quotasOn[namespace]
	switch {
	case quotas.Has(quota) == selected:
	case selected:
		m.quotasOn[namespace] = quotas.Union(sets.New(quota))
		for _, listener := range m.listeners {
			listener.AddMapping(quota, namespace)
		}
	default:
		if quotas.Delete(quota).Len() == 0 {
			delete(m.quotasOn, namespace)
		}
		for _, listener := range m.listeners {
			listener.RemoveMapping(quota, namespace)
		}
	}
}
