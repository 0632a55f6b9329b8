package cli

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestOnlyASmallHeapGetsMoreHeadroom(t *testing.T) {
	for live, percent := range map[uint64]int{0: maxGCPercent, minHeadroom / 2: 200, minHeadroom: 100, 1 << 40: 100} {
		require.Equal(t, percent, gcPercent(live), "%d bytes", live)
	}
}
