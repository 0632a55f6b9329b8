package keeper

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/ledger"
	"sluice.dev/sluice/internal/tenant/mapping"
)

// Report is what a quota's status should say.
type Report struct {
	ledger.Usage
	// Warnings say which limits have no effect, and which figures may be out of date.
	Warnings []string
}

// Report is false if the ledger has another version of the quota than this one, or is about to have a first count
// for it. Either way, the listeners of the cache or of the keeper will hear of it.
func (k *Keeper) Report(object client.Object) (report Report, ok bool) {
	k.locked(func() {
		quota := QuotaOf(object)
		if k.quotas[quota] != object {
			return
		}
		hard := k.ledger.Hard(quota)
		report.Warnings = unknownNames(hard)
		for _, resource := range evaluator.Limited(hard) {
			switch s := k.sources[resource]; {
			case s.trouble != nil:
				report.Warnings = append(report.Warnings, warningOf(resource, s.trouble))
			case !s.listed:
				return
			}
		}
		report.Usage, ok = k.ledger.Usage(quota), true
	})
	return report, ok
}

func unknownNames(hard corev1.ResourceList) (warnings []string) {
	for _, name := range slices.Sorted(maps.Keys(hard)) {
		if _, known := evaluator.ResourceOf(name); !known {
			warnings = append(warnings, fmt.Sprintf("the limit %s has no effect: nothing counts that name", name))
		}
	}
	return warnings
}

func warningOf(resource schema.GroupResource, trouble error) string {
	if errors.Is(trouble, ErrNotServed) {
		return fmt.Sprintf("the limit on %s has no effect: %v", resource, trouble)
	}
	return fmt.Sprintf("the usage of %s is unknown or out of date: %v", resource, trouble)
}

// Recount makes a quota's sums afresh.
func (k *Keeper) Recount(quota ledger.Quota) { k.locked(func() { k.ledger.Recount(quota) }) }

// OnChanged calls listener with each quota whose usage may have changed. It must not block, or call the keeper.
func (k *Keeper) OnChanged(listener func(ledger.Quota)) {
	k.locked(func() { k.onChanged = append(k.onChanged, listener) })
}

// OnMapping adds a listener to the mapping. It must not call the keeper.
func (k *Keeper) OnMapping(listener mapping.Listener) {
	k.locked(func() { k.mapping.Listen(listener) })
}
