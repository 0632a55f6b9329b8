package crd

import (
	"regexp"

	"sluice.dev/sluice/apiserver/internal/memo"
)

// maxRemembered keeps the memory of a pattern small.
const maxRemembered = 128

// pattern remembers its verdicts: the same names, reasons and quantities come with most writes.
type pattern struct {
	compiled *regexp.Regexp
	verdicts *memo.Memo[bool]
}

func newPattern(expression string) *pattern {
	compiled := regexp.MustCompile(expression)
	return &pattern{compiled: compiled, verdicts: memo.New(func(text []byte) (bool, error) { return compiled.Match(text), nil })}
}

func (p *pattern) matches(text string) bool {
	if len(text) > maxRemembered {
		return p.compiled.MatchString(text)
	}
	matched, _ := p.verdicts.Decode([]byte(text)) // Matching has no errors.
	return matched
}
