package status

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/apimachinery/pkg/api/resource"

	"sluice.dev/sluice/internal/cli/output"
)

func TestGauge(t *testing.T) {
	for amounts, want := range map[string]string{
		"0 0 0":      "··········",
		"0 8 0":      "··········",
		"1 1000 0":   "■·········",
		"999 1000 0": "■■■■■■■■■·",
		"8 8 0":      "■■■■■■■■■■",
		"10 8 2":     "■■■■■■■■□□2 borrowed",
		"3 0 3":      "□□□□□□□□□□3 borrowed",
		"5 10 1":     "■■■■□·····1 borrowed",
		"10 5 0":     "■■■■■□□□□□5 over",
	} {
		numbers := strings.Fields(amounts)
		g := gauge{used: resource.MustParse(numbers[0]), limit: resource.MustParse(numbers[1]), borrowed: resource.MustParse(numbers[2])}
		var out strings.Builder
		output.NewTerminal(&out).Printf("%s%s", g.bar(10), g.remark())
		assert.Equal(t, want, out.String(), amounts)
	}
}
