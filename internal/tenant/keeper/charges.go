package keeper

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/replica"
	"sluice.dev/sluice/internal/tenant/ledger"
)

const (
	// chargeLifetime is past the 34 s after which an API server gives up on a write.
	chargeLifetime = 40 * time.Second
	readers        = 8
	readTimeout    = 10 * time.Second
	readRetryDelay = 5 * time.Second
	// deleters is high because concurrent deletions share their commits.
	deleters = 256
)

var errStalledWatch = errors.New("its watch has not shown a write that was stored long ago")

// Journal stores the charges for writes that can outlive this process: the cluster's, and other replicas'.
type Journal interface {
	List(ctx context.Context) (map[string][]byte, error)
	// Create returns once the value is durable. Concurrent calls should share a commit.
	Create(ctx context.Context, name string, value []byte) error
	Delete(ctx context.Context, name string) error
}

// isJournaled is false if the write of such an object ends with this process, so that its charge may too.
func (k *Keeper) isJournaled(resource schema.GroupResource) bool {
	return k.config.Shared || k.isWatched(resource)
}

func (k *Keeper) storeCharge(ctx context.Context, charge *ledger.Charge) error {
	data, err := json.Marshal(charge)
	if err == nil {
		// If this were given up on, it might be stored after its own deletion.
		err = k.config.Journal.Create(context.WithoutCancel(ctx), charge.ID, data)
	}
	if err = errors.Join(err, ctx.Err()); err != nil {
		k.locked(func() { k.ledger.Release(charge) })
		if k.config.Shared {
			return replica.NoLeader("storing the charge to the quota: " + err.Error())
		}
		return apierrors.NewInternalError(fmt.Errorf("storing the charge to the quota: %w", err))
	}
	return nil
}

func (k *Keeper) restoreCharges(ctx context.Context) error {
	stored, err := k.config.Journal.List(ctx)
	if err != nil {
		return fmt.Errorf("reading the stored charges: %w", err)
	}
	k.locked(func() {
		for id, data := range stored {
			charge := new(ledger.Charge)
			if err = json.Unmarshal(data, charge); err != nil {
				err = fmt.Errorf("reading the stored charge %s: %w", id, err)
				return
			}
			if k.sources[charge.Resource] == nil || !k.isJournaled(charge.Resource) {
				k.settled = append(k.settled, id)
				continue
			}
			// The clock may have been set back.
			if now := time.Now(); charge.Made.After(now) {
				charge.Made = now
			}
			k.ledger.Restore(charge)
		}
	})
	return err
}

// deleteSettled is in no hurry, and does not try again: a charge that is left only lapses once more after a restart.
func (k *Keeper) deleteSettled(ctx context.Context) {
	var ids []string
	k.locked(func() { ids, k.settled = k.settled, nil })
	var group errgroup.Group
	group.SetLimit(deleters)
	for _, id := range ids {
		group.Go(func() error { return k.config.Journal.Delete(ctx, id) })
	}
	if err := group.Wait(); err != nil && ctx.Err() == nil {
		k.log.Error(err, "Could not delete a settled charge")
	}
}

// lapseCharges gives back what was charged for writes that failed. Time alone does not prove that, since a watch
// can fall behind.
func (k *Keeper) lapseCharges(ctx context.Context) {
	var group errgroup.Group
	group.SetLimit(readers)
	var old map[ledger.Key][]*ledger.Charge
	k.locked(func() {
		old = k.ledger.ChargesBefore(time.Now().Add(-chargeLifetime))
		// After a restart many can be old at once, and the first list settles most of them.
		maps.DeleteFunc(old, func(key ledger.Key, _ []*ledger.Charge) bool { return k.sources[key.Resource].isStarting() })
	})
	for key, charges := range old {
		group.Go(func() error { return k.lapse(ctx, key, charges) })
	}
	if err := group.Wait(); err != nil && ctx.Err() == nil {
		k.log.Error(err, "Could not settle a charge; will try again")
		select {
		case <-time.After(readRetryDelay):
		case <-ctx.Done():
		}
	}
}

func (k *Keeper) lapse(ctx context.Context, key ledger.Key, charges []*ledger.Charge) error {
	live, err := k.read(ctx, key)
	if err != nil {
		return fmt.Errorf("reading %s %s/%s: %w", key.Resource, key.Namespace, key.Name, err)
	}
	k.locked(func() {
		for _, charge := range charges {
			if charge.HasFailed(live) {
				k.ledger.Release(charge)
			}
			if s := k.sources[key.Resource]; k.ledger.Holds(charge) && k.isWatched(key.Resource) {
				if err = fmt.Errorf("%s: %w", key.Resource, errStalledWatch); s.trouble == nil {
					k.setTrouble(s, errStalledWatch)
					s.again.Raise()
				}
			}
		}
	})
	return err
}

// read returns nil if there is no such object.
func (k *Keeper) read(ctx context.Context, key ledger.Key) (metav1.Object, error) {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	if kind := k.config.Own[key.Resource]; kind != nil {
		object, err := k.config.Client.Get(ctx, client.Key{Type: kind, Namespace: key.Namespace, Name: key.Name})
		if apierrors.IsNotFound(err) {
			return nil, nil
		}
		return object, err
	}
	var feed Feed
	k.locked(func() {
		if s := k.sources[key.Resource]; s != nil {
			feed = s.feed
		}
	})
	if feed == nil {
		var err error
		if feed, err = k.config.Cluster.Find(ctx, key.Resource); errors.Is(err, ErrNotServed) {
			return nil, nil
		} else if err != nil {
			return nil, err
		}
	}
	return feed.Read(ctx, key.Namespace, key.Name)
}
