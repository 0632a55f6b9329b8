package keeper

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"

	"sluice.dev/sluice/internal/tenant"
	"sluice.dev/sluice/internal/tenant/evaluator"
	"sluice.dev/sluice/internal/tenant/ledger"
)

// A review waits for what is only a moment behind, and well within the time that a host waits for a webhook.
const reviewPatience, reviewInterval = 5 * time.Second, 5 * time.Millisecond

var errUnseenNamespace = fmt.Errorf("%w: its namespace has not been seen yet", ledger.ErrUnknown)

// Review implements tenant.Enforcer.
func (k *Keeper) Review(ctx context.Context, request tenant.Request) error {
	if !k.counts(ctx, request.Resource) {
		return nil
	}
	write := writeOf(request)
	// A repeated create would fail anyway, and its charge would stand until it lapsed. Sluice's own are cheap to tell.
	if request.Old == nil && !k.isWatched(request.Resource) {
		if live, err := k.read(ctx, write.Key); err == nil && live != nil && live.GetUID() != write.UID {
			return apierrors.NewAlreadyExists(request.Resource, write.Name)
		}
	}
	var charge *ledger.Charge
	var refusal error
	// The last refusal says more than that the time is up.
	_ = wait.PollUntilContextTimeout(ctx, reviewInterval, reviewPatience, true, func(context.Context) (bool, error) {
		k.locked(func() { charge, refusal = k.admit(write) })
		return !errors.Is(refusal, ledger.ErrUnknown), nil
	})
	if refusal != nil {
		return apierrors.NewForbidden(request.Resource, write.Name, refusal)
	}
	if charge == nil || !k.isJournaled(request.Resource) {
		return nil
	}
	return k.storeCharge(ctx, charge)
}

// counts reports whether some quota limits a resource, and can.
func (k *Keeper) counts(ctx context.Context, resource schema.GroupResource) bool {
	var s *source
	var unserved bool
	k.locked(func() {
		s = k.sources[resource]
		unserved = s != nil && errors.Is(s.trouble, ErrNotServed)
	})
	if !unserved || !k.isWatched(resource) {
		return s != nil && !unserved
	}
	// A write suggests that the resource has come since the last look.
	if _, err := k.config.Cluster.Find(ctx, resource); errors.Is(err, ErrNotServed) {
		return false
	}
	s.again.Raise()
	return true
}

func writeOf(request tenant.Request) *ledger.Write {
	write := &ledger.Write{DryRun: request.DryRun, Charge: ledger.Charge{Object: evaluate(request.Resource, request.Object), ID: string(uuid.NewUUID())}}
	if write.Version = ""; request.Old != nil {
		old := evaluate(request.Resource, request.Old)
		write.UID, write.Version, write.OldCost = old.UID, old.Version, old.Cost
	}
	if pod, ok := request.Object.(*corev1.Pod); ok {
		write.Unstated = evaluator.UnstatedBy(pod)
	}
	return write
}

func (k *Keeper) admit(write *ledger.Write) (*ledger.Charge, error) {
	if !k.mapping.Knows(write.Namespace) {
		return nil, errUnseenNamespace
	}
	write.Made = time.Now()
	return k.ledger.Admit(write)
}

// Warnings implements tenant.Enforcer.
func (k *Keeper) Warnings(ctx context.Context, hard corev1.ResourceList) ([]string, error) {
	warnings := unknownNames(hard)
	for _, resource := range evaluator.Limited(hard) {
		var err error
		if k.isWatched(resource) {
			_, err = k.config.Cluster.Find(ctx, resource)
		} else if k.config.Own[resource] == nil && resource != evaluator.Pods() {
			err = ErrNotServed
		}
		if errors.Is(err, ErrNotServed) {
			warnings = append(warnings, warningOf(resource, err))
		} else if err != nil {
			return warnings, err
		}
	}
	return warnings, nil
}
