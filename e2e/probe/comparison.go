package main

import (
	"fmt"
	"os"
	"text/tabwriter"
	"time"
)

// comparison is a table of Sluice's figures beside Kueue's.
type comparison struct{ *tabwriter.Writer }

func newComparison() comparison {
	table := comparison{tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)}
	fmt.Fprintln(table, "\tSluice\tKueue\tRatio")
	return table
}

// more adds a row in which more is better.
func (c comparison) more(name string, ours, theirs float64) {
	fmt.Fprintf(c, "%s\t%.1f\t%.1f\t%.1fx\n", name, ours, theirs, ours/theirs)
}

// less adds a row in which less is better.
func (c comparison) less(name string, ours, theirs float64) {
	fmt.Fprintf(c, "%s\t%.1f\t%.1f\t1/%.1f\n", name, ours, theirs, theirs/ours)
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }
