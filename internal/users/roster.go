package users

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"sync/atomic"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/authentication/user"

	"sluice.dev/sluice/internal/limits"
	"sluice.dev/sluice/internal/pki"
)

// The names of the Secrets, which are part of the stored format.
const (
	AuthorityName = "ca"
	RosterName    = "users"
)

// Secrets keeps values that no API serves.
type Secrets interface {
	LoadOrCreate(ctx context.Context, name string, create func() ([]byte, error)) ([]byte, error)
	Replace(ctx context.Context, name string, old, value []byte) error
}

// Roster is the users, and the authority that vouches for them. A certificate counts only while its user is
// listed, so there is no list of revocations to keep.
type Roster struct {
	secrets   Secrets
	authority *pki.Authority
	// current is replaced whole, so that requests take no lock.
	current atomic.Pointer[map[string]entry]

	writing sync.Mutex
	stored  []byte
}

type entry struct {
	User
	// listed ends when the user is removed.
	listed context.Context
	unlist context.CancelFunc
}

func newEntry(u User) entry {
	listed, unlist := context.WithCancel(context.Background())
	return entry{User: u, listed: listed, unlist: unlist}
}

// Load reads the authority and the users, or makes the first. A Founder who was removed gets a successor.
func Load(ctx context.Context, secrets Secrets) (*Roster, error) {
	r := &Roster{secrets: secrets}
	authority, err := secrets.LoadOrCreate(ctx, AuthorityName, pki.NewAuthority)
	if err != nil {
		return nil, err
	}
	if r.authority, err = pki.ParseAuthority(authority); err != nil {
		return nil, err
	}
	r.current.Store(new(map[string]entry))
	return r, r.change(ctx, func(entries map[string]entry) error {
		if _, found := entries[Founder]; !found {
			entries[Founder] = newEntry(User{Name: Founder, UID: string(uuid.NewUUID()), Added: metav1.Now(), Admin: true})
		}
		return nil
	})
}

// Refresh reads what other replicas have changed.
func (r *Roster) Refresh(ctx context.Context) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	return r.read(ctx)
}

func (r *Roster) read(ctx context.Context) error {
	encoded, err := r.secrets.LoadOrCreate(ctx, RosterName, func() ([]byte, error) {
		return json.Marshal([]User{{Name: Founder, Admin: true, Added: metav1.NewTime(r.authority.Made())}})
	})
	if err != nil || bytes.Equal(encoded, r.stored) {
		return err
	}
	var stored []User
	if err := json.Unmarshal(encoded, &stored); err != nil {
		return fmt.Errorf("reading the users: %w", err)
	}
	known, entries := *r.current.Load(), map[string]entry{}
	for _, u := range stored {
		if e, found := known[u.Name]; found && e.UID == u.UID {
			entries[u.Name] = e
		} else {
			entries[u.Name] = newEntry(u)
		}
	}
	r.adopt(encoded, entries)
	return nil
}

// adopt ends the requests of those who have gone.
func (r *Roster) adopt(encoded []byte, entries map[string]entry) {
	r.stored = encoded
	for name, former := range *r.current.Swap(&entries) {
		if entries[name].listed != former.listed {
			former.unlist()
		}
	}
}

// Authority signs the server's certificate too.
func (r *Roster) Authority() *pki.Authority { return r.authority }

// Get returns a user, and a context that ends when they are removed. That is nil if there is no such user.
func (r *Roster) Get(name string) (User, context.Context) {
	e := (*r.current.Load())[name]
	return e.User, e.listed
}

// List is in the order of the names.
func (r *Roster) List() []User { return sorted(*r.current.Load()) }

func sorted(entries map[string]entry) (all []User) {
	for _, e := range entries {
		all = append(all, e.User)
	}
	slices.SortFunc(all, func(a, b User) int { return cmp.Compare(a.Name, b.Name) })
	return all
}

// FounderCredentials issues a new certificate. Earlier ones stay valid.
func (r *Roster) FounderCredentials() (Credentials, error) {
	founder, _ := r.Get(Founder)
	// The group is for releases that know no users.
	return r.issue(founder, user.SystemPrivilegedGroup)
}

func (r *Roster) issue(u User, groups ...string) (credentials Credentials, err error) {
	if credentials.Authority, err = r.authority.Bundle(); err != nil {
		return credentials, err
	}
	credentials.Client, err = r.authority.ClientWithUID(u.Name, u.UID, groups...)
	return credentials, err
}

// Add stores a new user. Its refusals, and those of Remove, are API errors.
func (r *Roster) Add(ctx context.Context, u User) (Credentials, error) {
	if errs := u.Validate(); len(errs) > 0 {
		return Credentials{}, apierrors.NewInvalid(schema.GroupKind{Kind: "User"}, u.Name, errs)
	}
	u.UID, u.Added = string(uuid.NewUUID()), metav1.Now()
	credentials, err := r.issue(u)
	if err != nil {
		return Credentials{}, err
	}
	return credentials, r.change(ctx, func(entries map[string]entry) error {
		if _, found := entries[u.Name]; found {
			return apierrors.NewAlreadyExists(resource(), u.Name)
		}
		if len(entries) >= limits.Users {
			return apierrors.NewForbidden(resource(), u.Name, fmt.Errorf("the limit is %d users", limits.Users))
		}
		entries[u.Name] = newEntry(u)
		return nil
	})
}

// Remove voids a user's certificates. It is in force when it returns, and on other replicas as soon as they hear of it.
func (r *Roster) Remove(ctx context.Context, name string) error {
	return r.change(ctx, func(entries map[string]entry) error {
		if _, found := entries[name]; !found {
			return apierrors.NewNotFound(resource(), name)
		}
		delete(entries, name)
		return nil
	})
}

// change makes its edit again if another replica has come between.
func (r *Roster) change(ctx context.Context, edit func(map[string]entry) error) error {
	r.writing.Lock()
	defer r.writing.Unlock()
	if err := r.read(ctx); err != nil {
		return err
	}
	for {
		former, entries := r.stored, maps.Clone(*r.current.Load())
		if err := edit(entries); err != nil {
			return err
		}
		encoded, err := json.Marshal(sorted(entries))
		if err != nil || bytes.Equal(encoded, former) {
			return err
		}
		// A write that was given up on might still be stored, and memory would then disagree with the disk.
		if err = r.secrets.Replace(context.WithoutCancel(ctx), RosterName, former, encoded); err == nil {
			r.adopt(encoded, entries)
			return nil
		}
		if r.read(ctx) != nil || bytes.Equal(r.stored, former) {
			return fmt.Errorf("storing the users: %w", err)
		} else if bytes.Equal(r.stored, encoded) {
			return nil
		}
	}
}
