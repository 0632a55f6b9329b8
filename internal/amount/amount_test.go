package amount

import (
	"math"
	"math/big"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

func TestSumsAgreeWithBigIntegers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	sum, want := Amount{}, new(big.Int)
	for range 2000 {
		units, count := random.Int64()>>random.IntN(64), random.Int32()>>random.IntN(32)
		term, wantTerm := Product(units, count), new(big.Int).Mul(big.NewInt(units), big.NewInt(int64(count)))
		require.Equal(t, want.Cmp(wantTerm) > 0, sum.Exceeds(term))
		if random.IntN(2) == 0 {
			sum, want = sum.Plus(term), want.Add(want, wantTerm)
		} else {
			sum, want = sum.Minus(term), want.Sub(want, wantTerm)
		}
		require.Equal(t, want.IsInt64(), sum.IsCountable())
		require.Zero(t, new(resource.MustParse(sum.Text("gpu"))).Cmp(resource.MustParse(want.String())), "%s is not %s", sum.Text("gpu"), want)
	}
}

func TestUnits(t *testing.T) {
	for _, c := range []struct {
		name           corev1.ResourceName
		quantity, text string
		units          int64
	}{
		{"cpu", "1.5", "1500m", 1500},
		{"cpu", "1n", "1m", 1},
		{"cpu", "9223372036854775807m", "9223372036854775807m", math.MaxInt64},
		{"memory", "1.5Gi", "1536Mi", 3 << 29},
		{"memory", "1M", "1M", 1e6},
		{"hugepages-2Mi", "4096", "4Ki", 4096},
		{"gpu", "2048", "2048", 2048},
		{"gpu", "100m", "1", 1},
	} {
		units, fits := Units(c.name, resource.MustParse(c.quantity))
		require.True(t, fits, c)
		require.Equal(t, c.units, units, c)
		require.Equal(t, c.text, Of(units).Text(c.name), c)
	}
	for name, quantity := range map[corev1.ResourceName]string{"cpu": "1e16", "memory": "1e19"} {
		units, fits := Units(name, resource.MustParse(quantity))
		require.False(t, fits, name)
		require.EqualValues(t, math.MaxInt64, units)
	}
}
