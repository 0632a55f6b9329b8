// Package replica is how one replica reaches the one that leads. What lives in a term's memory thereby gives
// the same answer through any of them.
package replica

import (
	"context"
	"crypto/sha256"
	"crypto/subtle"
	"crypto/tls"
	"encoding/hex"
	"fmt"
	"net"
	"net/http"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/util/cert"

	"sluice.dev/sluice/internal/pki"
)

const (
	// authorityName is part of the stored format. This authority signs nothing that a user or a host trusts.
	authorityName = "replicas/ca"
	// serverName makes a replica show the certificate of that authority, at whichever address it is reached.
	serverName  = "replica.sluice.dev"
	tokenHeader = "Sluice-Replica-Token"
	dialTimeout = 2 * time.Second
)

// Secrets keeps values that no API serves.
type Secrets interface {
	LoadOrCreate(ctx context.Context, name string, create func() ([]byte, error)) ([]byte, error)
}

// Link is a replica's credentials towards the others, and where the leader is. Whoever can read the store is a replica.
type Link struct {
	// Certificate is what the server shows to other replicas.
	Certificate dynamiccertificates.SNICertKeyContentProvider

	token     string
	transport *http.Transport
	// leader is nil unless another replica leads.
	leader atomic.Pointer[leader]
}

type leader struct {
	address string
	// leading ends when another has taken over. One that is paused would never answer.
	leading context.Context
	end     context.CancelFunc
}

// Load makes the credentials if this is the first replica.
func Load(ctx context.Context, secrets Secrets) (*Link, error) {
	stored, err := secrets.LoadOrCreate(ctx, authorityName, pki.NewAuthority)
	if err != nil {
		return nil, err
	}
	authority, err := pki.ParseAuthority(stored)
	if err != nil {
		return nil, err
	}
	bundle, err := authority.Bundle()
	if err != nil {
		return nil, err
	}
	roots, err := cert.NewPoolFromBytes(bundle)
	if err != nil {
		return nil, err
	}
	pair, err := authority.Server([]string{serverName})
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(stored)
	l := &Link{token: hex.EncodeToString(digest[:]), transport: &http.Transport{
		TLSClientConfig: &tls.Config{RootCAs: roots, ServerName: serverName}, ForceAttemptHTTP2: true,
		DialContext: (&net.Dialer{Timeout: dialTimeout}).DialContext, IdleConnTimeout: time.Minute,
		HTTP2: &http.HTTP2Config{SendPingTimeout: 5 * time.Second},
	}}
	l.Certificate, err = dynamiccertificates.NewStaticSNICertKeyContent("replicas", pair.Certificate, pair.Key, serverName)
	return l, err
}

// Follow sends what only the leader can answer to HOST:PORT from now on. With "", this replica answers.
func (l *Link) Follow(address string) {
	var next *leader
	if address != "" {
		next = &leader{address: address}
		next.leading, next.end = context.WithCancel(context.Background())
	}
	if last := l.leader.Swap(next); last != nil {
		last.end()
	}
}

// bound returns a context that also ends with the leader's turn.
func (l *leader) bound(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	detach := context.AfterFunc(l.leading, cancel)
	return ctx, func() {
		detach()
		cancel()
	}
}

func (l *leader) errSilent(cause error) error {
	return NoLeader(fmt.Sprintf("the leader, at %s, does not answer: %v", l.address, cause))
}

// NoLeader is a 503 that client-go tries again by itself, so that its users ride out a change of leaders.
func NoLeader(message string) error {
	err := apierrors.NewServiceUnavailable(message)
	err.ErrStatus.Details = &metav1.StatusDetails{RetryAfterSeconds: 1}
	return err
}

func (l *Link) isFromReplica(r *http.Request) bool {
	return subtle.ConstantTimeCompare([]byte(r.Header.Get(tokenHeader)), []byte(l.token)) == 1
}
