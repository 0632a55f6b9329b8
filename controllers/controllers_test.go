package controllers

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSelect(t *testing.T) {
	for patterns, want := range map[string]string{
		"*":                   strings.Join(Names(), ","),
		"workload,cohort":     "cohort,workload",
		"-workload,*,-cohort": strings.NewReplacer(",cohort,", ",", ",workload,", ",").Replace(strings.Join(Names(), ",")),
		"":                    "",
		"*,worklod":           `unknown controller "worklod"`,
		"workload,-workload":  `controller "workload" is turned both on and off`,
		"-workload":           `"-workload" turns off what nothing turns on`,
	} {
		names, err := Select(strings.FieldsFunc(patterns, func(r rune) bool { return r == ',' }))
		got := strings.Join(names, ",")
		if err != nil {
			got, _, _ = strings.Cut(err.Error(), ";")
		}
		require.Equal(t, want, got, patterns)
	}
}
