package crd

import (
	"hash/maphash"
	"regexp"
	"sync/atomic"
)

// maxRemembered keeps the memory of a pattern small.
const maxRemembered = 128

// pattern remembers texts that it has matched: the same names, reasons and quantities come with most writes.
type pattern struct {
	compiled *regexp.Regexp
	seed     maphash.Seed
	// matched is indexed by hash. A collision costs one more match.
	matched [256]atomic.Pointer[string]
}

func newPattern(expression string) *pattern {
	return &pattern{seed: maphash.MakeSeed(), compiled: regexp.MustCompile(expression)}
}

func (p *pattern) matches(text string) bool {
	slot := &p.matched[maphash.String(p.seed, text)%uint64(len(p.matched))]
	if known := slot.Load(); known != nil && *known == text {
		return true
	}
	if !p.compiled.MatchString(text) {
		return false
	}
	if len(text) <= maxRemembered {
		slot.Store(new(text))
	}
	return true
}
