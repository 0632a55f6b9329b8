package main

import (
	"fmt"
	"os"
	"strings"
)

// The chart is panels of bars, two panels to a row. These are in pixels.
const (
	panelWidth, labelWidth, longestBar = 380, 115, 200
	rowHeight, titleHeight             = 22, 44
)

// writeChart draws the medians, with the last subject in grey.
func writeChart(path string, subjects []*subject) error {
	var panels strings.Builder
	count, panelHeight := 0, titleHeight+rowHeight*len(subjects)
	for _, m := range measures() {
		if m.charted {
			fmt.Fprintf(&panels, "<g transform=\"translate(%d %d)\">\n%s</g>\n", 16+count%2*panelWidth, count/2*panelHeight, m.panel(subjects))
			count++
		}
	}
	return os.WriteFile(path, fmt.Appendf(nil, `<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#222">
<rect width="100%%" height="100%%" fill="#fff"/>
%s</svg>
`, 2*panelWidth+16, (count+1)/2*panelHeight+12, panels.String()), 0o644)
}

func (m measure) panel(subjects []*subject) string {
	var panel strings.Builder
	better, largest := "less", 0.0
	if m.moreIsBetter {
		better = "more"
	}
	for _, s := range subjects {
		largest = max(largest, m.over(s).median)
	}
	fmt.Fprintf(&panel, "<text y=\"30\" font-weight=\"bold\">%s (%s is better)</text>\n", m.name, better)
	for i, s := range subjects {
		value, y, colour := m.over(s).median, titleHeight+i*rowHeight, "#1f6feb"
		if i == len(subjects)-1 {
			colour = "#8b949e"
		}
		length := longestBar * value / largest
		fmt.Fprintf(&panel, "<text y=\"%d\">%s</text><rect x=\"%d\" y=\"%d\" width=\"%.1f\" height=\"16\" fill=\"%s\"/><text x=\"%.0f\" y=\"%[1]d\">%[8]s</text>\n",
			y+13, s.name, labelWidth, y, length, colour, labelWidth+length+6, rounded(value))
	}
	return panel.String()
}
