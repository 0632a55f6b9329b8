// Package output prints what commands report: for programs as JSON or YAML, and for people as text in which
// no name or message can act on the terminal.
package output

import (
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
	"k8s.io/apimachinery/pkg/util/duration"
)

// Text is a line, or a part of one, with its colours. It is safe to print.
type Text []span

type span struct {
	text string
	// style is the parameter of an SGR sequence. Only the basic colours follow a terminal's theme.
	style string
}

// Plain has no colour.
func Plain(s string) Text { return Text{{Safe(s), ""}} }

// Bold is for headings and names.
func Bold(s string) Text { return Text{{Safe(s), "1"}} }

// Dim is for what matters less.
func Dim(s string) Text { return Text{{Safe(s), "2"}} }

// Good is for what runs or fits.
func Good(s string) Text { return Text{{Safe(s), "32"}} }

// Warn is for what waits.
func Warn(s string) Text { return Text{{Safe(s), "33"}} }

// Bad is for what somebody has to put right.
func Bad(s string) Text { return Text{{Safe(s), "31"}} }

// Accent is for what is borrowed, and for commands to type.
func Accent(s string) Text { return Text{{Safe(s), "36"}} }

// Join puts texts one after another.
func Join(texts ...Text) (joined Text) {
	for _, text := range texts {
		joined = append(joined, text...)
	}
	return joined
}

// Width is the number of columns that the text takes.
func (t Text) Width() (columns int) {
	for _, s := range t {
		for _, r := range s.text {
			columns += runeWidth(r)
		}
	}
	return columns
}

// Cut ends a text that is too wide with an ellipsis.
func (t Text) Cut(columns int) Text {
	if t.Width() <= columns {
		return t
	}
	for i, s := range t {
		for at, r := range s.text {
			if columns -= runeWidth(r); columns < 1 {
				return append(t[:i:i], span{s.text[:at] + "…", s.style})
			}
		}
	}
	return t
}

func runeWidth(r rune) int {
	if r < utf8.RuneSelf {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me, unicode.Cf) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}

// Safe spells out each character that a terminal would act on, as Go would: \x1b, \n, \u202e.
func Safe(s string) string { return escape(s, isControl) }

// SafeLines is Safe for a text that may have lines and tabs.
func SafeLines(s string) string {
	return escape(s, func(r rune) bool { return isControl(r) && r != '\n' && r != '\t' })
}

// isControl includes the characters that reorder or break a line.
func isControl(r rune) bool {
	return unicode.IsControl(r) || r >= utf8.RuneSelf && unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp)
}

func escape(s string, unsafe func(rune) bool) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, unsafe) {
		return s
	}
	var safe strings.Builder
	// Ranging also replaces stray bytes, some of which are controls to an 8-bit terminal.
	for _, r := range s {
		if unsafe(r) {
			safe.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		} else {
			safe.WriteRune(r)
		}
	}
	return safe.String()
}

// Age is a duration as kubectl shows it. A server's clock may be ahead of ours.
func Age(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }
