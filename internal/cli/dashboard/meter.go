package dashboard

import (
	"cmp"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
)

// meter is in whole cores, bytes or devices.
type meter struct {
	Resource corev1.ResourceName `json:"resource"`
	Used     float64             `json:"used"`
	Nominal  float64             `json:"nominal"`
	// Borrowed is a part of Used.
	Borrowed float64 `json:"borrowed,omitempty"`
}

type quota struct {
	Flavor string `json:"flavor"`
	meter
	BorrowingLimit *float64 `json:"borrowingLimit,omitempty"`
}

func addQuotas(sum, quotas []quota) []quota {
	for _, q := range quotas {
		i := slices.IndexFunc(sum, func(s quota) bool { return s.Flavor == q.Flavor && s.Resource == q.Resource })
		if i < 0 {
			i, sum = len(sum), append(sum, quota{Flavor: q.Flavor, meter: meter{Resource: q.Resource}})
		}
		sum[i].add(q.meter)
	}
	return sum
}

// totalsOf sorts by name, so that a resource has the same place in every queue that has the same ones.
func totalsOf(quotas []quota) []meter {
	totals := []meter{}
	for _, q := range quotas {
		i, found := slices.BinarySearchFunc(totals, q.Resource, func(m meter, name corev1.ResourceName) int { return cmp.Compare(m.Resource, name) })
		if !found {
			totals = slices.Insert(totals, i, meter{Resource: q.Resource})
		}
		totals[i].add(q.meter)
	}
	return totals
}

// add rounds to thousandths, the finest unit of quota, so that 0.1 and 0.2 do not exceed 0.3.
func (m *meter) add(other meter) {
	m.Used = thousandths(m.Used + other.Used)
	m.Nominal = thousandths(m.Nominal + other.Nominal)
	m.Borrowed = thousandths(m.Borrowed + other.Borrowed)
}

func whole(q resource.Quantity) float64 { return thousandths(q.AsApproximateFloat64()) }

// thousandths also keeps an absurd quantity, such as 1e999, a number that JSON has.
func thousandths(value float64) float64 { return math.Round(min(value, 1e30)*1000) / 1000 }
