package main

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"sluice.dev/sluice/e2e/internal/probe"
)

// measure is one row of the figures.
type measure struct {
	name                  string
	of                    func(probe.Figures) float64
	moreIsBetter, charted bool
}

func measures() []measure {
	type figures = probe.Figures
	return []measure{
		{name: "Burst, admissions/s", of: func(f figures) float64 { return f.Burst.PerSecond }, moreIsBetter: true, charted: true},
		{name: "Churn, admissions/s", of: func(f figures) float64 { return f.Churn.PerSecond }, moreIsBetter: true, charted: true},
		{name: "Bare creates/s", of: func(f figures) float64 { return f.CreatesPerSecond }, moreIsBetter: true},
		{name: "Median latency, ms", of: func(f figures) float64 { return ms(f.MedianLatency) }, charted: true},
		{name: "99th percentile latency, ms", of: func(f figures) float64 { return ms(f.Latency99) }},
		{name: "CPU for each in burst, ms", of: func(f figures) float64 { return ms(f.Burst.CPUEach) }},
		{name: "CPU for each in churn, ms", of: func(f figures) float64 { return ms(f.Churn.CPUEach) }},
		{name: "Idle RSS, MiB", of: func(f figures) float64 { return f.IdleMiB }},
		{name: "Peak RSS, MiB", of: func(f figures) float64 { return f.PeakMiB }, charted: true},
		{name: "Peak RSS of its own process, MiB", of: func(f figures) float64 { return f.OwnPeakMiB }},
	}
}

// spread is one measure over the runs of a subject.
type spread struct{ least, median, most float64 }

func (m measure) over(s *subject) spread {
	var values []float64
	for _, run := range s.runs {
		values = append(values, m.of(run))
	}
	slices.Sort(values)
	last := len(values) - 1
	return spread{least: values[0], median: (values[last/2] + values[(last+1)/2]) / 2, most: values[last]}
}

func (s spread) String() string {
	if s.least == s.most {
		return rounded(s.median)
	}
	return fmt.Sprintf("%s (%s–%s)", rounded(s.median), rounded(s.least), rounded(s.most))
}

func rounded(value float64) string {
	if value < 100 {
		return strconv.FormatFloat(value, 'f', 1, 64)
	}
	return strconv.FormatFloat(value, 'f', 0, 64)
}

func (m measure) ratio(ours, theirs spread) string {
	if m.moreIsBetter {
		return fmt.Sprintf("%.1fx", ours.median/theirs.median)
	}
	return fmt.Sprintf("1/%.1f", theirs.median/ours.median)
}

// printFigures writes a Markdown table, with ratios to the last subject.
func printFigures(out io.Writer, subjects []*subject) {
	ours, theirs := subjects[:len(subjects)-1], subjects[len(subjects)-1]
	heading, rule := "|", "|---|---|"
	for _, s := range ours {
		heading, rule = heading+" | "+s.name+" | Ratio", rule+"---|---|"
	}
	fmt.Fprintf(out, "%s | %s |\n%s\n", heading, theirs.name, rule)
	for _, m := range measures() {
		fmt.Fprintf(out, "| %s |", m.name)
		for _, s := range ours {
			fmt.Fprintf(out, " %s | %s |", m.over(s), m.ratio(m.over(s), m.over(theirs)))
		}
		fmt.Fprintf(out, " %s |\n", m.over(theirs))
	}
}
