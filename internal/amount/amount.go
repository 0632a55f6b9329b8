// Package amount is exact arithmetic on resource quantities.
//
// One quota or request is an int64 of units: millicores for CPU, and ones for all else. Sums and
// products of those are 128 bits wide, so they neither wrap nor saturate, and a release always undoes
// its charge.
package amount

import (
	"math"
	"math/big"
	"math/bits"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// Amount is a signed number of units. Its zero value is 0, and == compares it.
type Amount struct {
	high int64
	low  uint64
}

// Of widens a number.
func Of(units int64) Amount { return Amount{high: units >> 63, low: uint64(units)} }

// Product multiplies two numbers that are not negative.
func Product(units int64, count int32) Amount {
	high, low := bits.Mul64(uint64(units), uint64(count))
	return Amount{high: int64(high), low: low}
}

// Plus is a + b.
func (a Amount) Plus(b Amount) Amount {
	low, carry := bits.Add64(a.low, b.low, 0)
	return Amount{high: a.high + b.high + int64(carry), low: low}
}

// Minus is a - b.
func (a Amount) Minus(b Amount) Amount {
	low, borrow := bits.Sub64(a.low, b.low, 0)
	return Amount{high: a.high - b.high - int64(borrow), low: low}
}

// Exceeds is a > b.
func (a Amount) Exceeds(b Amount) bool {
	return a.high > b.high || a.high == b.high && a.low > b.low
}

// Over is by how much a exceeds b, or 0.
func (a Amount) Over(b Amount) Amount {
	if a.Exceeds(b) {
		return a.Minus(b)
	}
	return Amount{}
}

// Min is the lesser of two.
func Min(a, b Amount) Amount {
	if a.Exceeds(b) {
		return b
	}
	return a
}

// IsCountable reports whether the amount fits in the int64 that a single request may have.
func (a Amount) IsCountable() bool { return a == Of(int64(a.low)) }

// Int64 is an amount that IsCountable.
func (a Amount) Int64() int64 { return int64(a.low) }

// Big returns a new big integer.
func (a Amount) Big() *big.Int {
	high := new(big.Int).Lsh(big.NewInt(a.high), 64)
	return high.Add(high, new(big.Int).SetUint64(a.low))
}

// Float is close to an amount that is not negative.
func (a Amount) Float() float64 { return math.Ldexp(float64(a.high), 64) + float64(a.low) }

// Whole is Float in whole cores, bytes or devices.
func (a Amount) Whole(name corev1.ResourceName) float64 {
	return a.Float() / math.Pow10(-int(scaleOf(name)))
}

func scaleOf(name corev1.ResourceName) resource.Scale {
	if name == corev1.ResourceCPU {
		return resource.Milli
	}
	return 0
}

// Units converts a quantity, rounding up. If that does not fit, it returns the largest number and false.
func Units(name corev1.ResourceName, quantity resource.Quantity) (units int64, fits bool) {
	if quantity.Cmp(*resource.NewScaledQuantity(math.MaxInt64, scaleOf(name))) > 0 {
		return math.MaxInt64, false
	}
	return quantity.ScaledValue(scaleOf(name)), true
}

// Quantity writes an amount as Kueue does: bytes in powers of two, where that is exact.
func (a Amount) Quantity(name corev1.ResourceName) resource.Quantity {
	if !a.IsCountable() {
		text := a.Big().String()
		if name == corev1.ResourceCPU {
			return resource.MustParse(text + "e-3")
		}
		return resource.MustParse(text + "e0")
	}
	quantity := resource.NewScaledQuantity(int64(a.low), scaleOf(name))
	isBytes := name == corev1.ResourceMemory || name == corev1.ResourceEphemeralStorage || strings.HasPrefix(string(name), corev1.ResourceHugePagesPrefix)
	if isBytes && a.low%1024 == 0 {
		quantity.Format = resource.BinarySI
	}
	return *quantity
}

// Text is the amount as a quantity's text.
func (a Amount) Text(name corev1.ResourceName) string {
	quantity := a.Quantity(name)
	return quantity.String()
}
