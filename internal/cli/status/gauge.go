package status

import (
	"fmt"
	"math"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/cli/overview"
)

// gauge is the use of one quota. used includes borrowed.
type gauge struct {
	resource              corev1.ResourceName
	used, limit, borrowed resource.Quantity
}

// bar tells its parts apart by their shapes too, for where there is no colour. A part that is not
// nothing gets a cell, so a bar looks empty or full only if it is.
func (g *gauge) bar(cells int) output.Text {
	used, limit := g.used.AsApproximateFloat64(), g.limit.AsApproximateFloat64()
	beyond, style := g.borrowed.AsApproximateFloat64(), output.Accent
	if beyond == 0 {
		beyond, style = max(used-limit, 0), output.Bad
	}
	parts := []float64{max(used-beyond, 0), beyond, max(limit-used, 0)}
	widths, widest := make([]int, len(parts)), len(parts)-1
	for i, part := range parts {
		if part > 0 {
			widths[i] = max(int(math.Round(float64(cells)*part/max(used, limit))), 1)
		}
		if part > parts[widest] {
			widest = i
		}
	}
	widths[widest] += cells - widths[0] - widths[1] - widths[2]
	return output.Join(output.Good(strings.Repeat("■", widths[0])), style(strings.Repeat("□", widths[1])), output.Dim(strings.Repeat("·", widths[2])))
}

func (g *gauge) amount(quantity resource.Quantity) string {
	return overview.Amount(g.resource, quantity)
}

func (g *gauge) numbers(usedWidth int) output.Text {
	return output.Join(output.Plain(fmt.Sprintf("%*s", usedWidth, g.amount(g.used))), output.Dim(" / "+g.amount(g.limit)))
}

func (g *gauge) remark() output.Text {
	used := g.used.DeepCopy()
	switch used.Sub(g.limit); {
	case !g.borrowed.IsZero():
		return output.Accent(g.amount(g.borrowed) + " borrowed")
	// A limit may be lowered below what runs.
	case used.Sign() > 0:
		return output.Bad(g.amount(used) + " over")
	}
	return nil
}
