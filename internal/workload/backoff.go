package workload

import (
	"cmp"
	"math"
)

// BackoffSeconds doubles with each earlier retry. A maximum of 0 is none.
func BackoffSeconds(base, maximum, earlier int32) int32 {
	doubled := int64(max(base, 0)) << min(max(earlier, 0), 31)
	return int32(min(doubled, int64(cmp.Or(max(maximum, 0), math.MaxInt32))))
}
