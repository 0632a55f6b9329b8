package pki

import (
	"slices"
	"sync"
	"time"

	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/klog/v2"
)

const (
	servingLifetime = 365 * 24 * time.Hour
	// renewalAge leaves a wide margin for a client whose clock is ahead.
	renewalAge = 30 * 24 * time.Hour
)

// Serving is a serving certificate that is issued afresh when it gets old, or the server's names change.
// It needs no goroutine: the generic API server asks for it once a minute.
type Serving struct {
	authority *Authority
	hosts     func() ([]string, error)
	now       func() time.Time

	lock   sync.Mutex
	pair   Pair
	names  []string
	issued time.Time
}

var _ dynamiccertificates.CertKeyContentProvider = (*Serving)(nil)

// NewServing issues the first certificate, for the host names and IP addresses that hosts returns.
func (a *Authority) NewServing(hosts func() ([]string, error), now func() time.Time) (*Serving, error) {
	s := &Serving{authority: a, hosts: hosts, now: now}
	return s, s.renewIfDue()
}

func (s *Serving) renewIfDue() error {
	names, err := s.hosts()
	if err != nil {
		return err
	}
	// Wall time, because the monotonic clock ignores sleep and corrections.
	now := s.now().Round(0)
	// A machine without a clock battery boots into the past, where it would issue what has long expired.
	if made := s.authority.Made(); now.Before(made) {
		now = made
	}
	if slices.Equal(names, s.names) && now.Sub(s.issued) < renewalAge {
		return nil
	}
	template := s.authority.serverTemplate(names)
	template.NotAfter = now.Add(servingLifetime)
	pair, err := issue(template, &s.authority.signer)
	if err == nil {
		s.pair, s.names, s.issued = pair, names, now
	}
	return err
}

// CurrentCertKeyContent implements dynamiccertificates.CertKeyContentProvider.
func (s *Serving) CurrentCertKeyContent() (certificate, key []byte) {
	s.lock.Lock()
	defer s.lock.Unlock()
	if err := s.renewIfDue(); err != nil {
		klog.ErrorS(err, "Could not renew the serving certificate; the last one stays in use")
	}
	return s.pair.Certificate, s.pair.Key
}

// Name implements dynamiccertificates.CertKeyContentProvider.
func (*Serving) Name() string { return "serving" }

// AddListener implements dynamiccertificates.CertKeyContentProvider. The certificate changes only when it is asked for.
func (*Serving) AddListener(dynamiccertificates.Listener) {}
