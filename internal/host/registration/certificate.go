package registration

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/util/cert"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/pki"
)

const (
	// AuthorityName is not that of a standalone server's authority, which kubeconfigs depend on and which stays.
	AuthorityName = "host-ca"
	// maxOverlap is ample for each of the host's API servers to see a new bundle.
	maxOverlap = 10 * time.Minute
)

// Secrets keeps values that no API serves.
type Secrets interface {
	LoadOrCreate(ctx context.Context, name string, create func() ([]byte, error)) ([]byte, error)
	Replace(ctx context.Context, name string, old, value []byte) error
}

// signer is an authority, and the serving certificate that it has signed.
type signer struct {
	stored, bundle []byte
	made           time.Time
	serving        pki.Pair
}

// Certificate is the serving certificate and the bundle that the host verifies it with. Its authority is replaced in
// three steps, an overlap apart: the next joins the bundle, it takes over, and the last leaves the bundle.
type Certificate struct {
	secrets  Secrets
	hostname string
	period   time.Duration

	// stepping is held while current changes. It spans calls to the store, which no handshake may wait for.
	stepping sync.Mutex

	lock    sync.Mutex
	current *signer
	// next and last are in the bundle too, unless nil. There is never both.
	next *signer
	last []byte
	// since is when the host got the bundle as it is now, or zero if it has yet to.
	since     time.Time
	listeners []dynamiccertificates.Listener
}

var _ dynamiccertificates.CertKeyContentProvider = (*Certificate)(nil)

// LoadCertificate uses the stored authority, or makes one. Each is replaced when it is a period old.
func LoadCertificate(ctx context.Context, h *host.Host, secrets Secrets, period time.Duration) (*Certificate, error) {
	// The host checks this name, whichever address it dials.
	c := &Certificate{secrets: secrets, hostname: host.Name + "." + h.Namespace + ".svc", period: period}
	stored, err := secrets.LoadOrCreate(ctx, AuthorityName, pki.NewAuthority)
	if err != nil {
		return nil, err
	}
	if c.current, err = c.newSigner(stored); err != nil {
		return nil, err
	}
	return c, c.resume(ctx, h)
}

// resume begins the overlap afresh. After a wipe, a restore or a change of leaders, only the host remembers the last authority.
func (c *Certificate) resume(ctx context.Context, h *host.Host) error {
	published, err := h.Client.CoreV1().ConfigMaps(h.Namespace).Get(ctx, host.CAConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	} else if err != nil {
		return err
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	c.next, c.since = nil, time.Time{}
	c.last, err = firstOther([]byte(published.Data[corev1.ServiceAccountRootCAKey]), c.current.bundle)
	return err
}

// Refresh takes up an authority that another replica has rotated in. The host has trusted it for an overlap by then.
func (c *Certificate) Refresh(ctx context.Context) error {
	c.stepping.Lock()
	defer c.stepping.Unlock()
	stored, err := c.secrets.LoadOrCreate(ctx, AuthorityName, pki.NewAuthority)
	if err != nil || bytes.Equal(stored, c.current.stored) {
		return err
	}
	next, err := c.newSigner(stored)
	if err == nil {
		c.takeUp(ctx, next)
	}
	return err
}

// takeUp needs stepping.
func (c *Certificate) takeUp(ctx context.Context, next *signer) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.last, c.current, c.next, c.since = c.current.bundle, next, nil, time.Time{}
	for _, listener := range c.listeners {
		listener.Enqueue()
	}
	klog.FromContext(ctx).Info("Rotated the certificate authority")
}

// firstOther returns the first certificate of a bundle that is not the given one, or nil.
func firstOther(bundle, own []byte) ([]byte, error) {
	// A bundle that cannot be read has nothing worth keeping.
	certificates, _ := cert.ParseCertsPEM(bundle)
	for _, certificate := range certificates {
		if encoded, err := cert.EncodeCertificates(certificate); err != nil || !bytes.Equal(encoded, own) {
			return encoded, err
		}
	}
	return nil, nil
}

func (c *Certificate) newSigner(stored []byte) (*signer, error) {
	authority, err := pki.ParseAuthority(stored)
	if err != nil {
		return nil, err
	}
	s := &signer{stored: stored, made: authority.Made()}
	if s.bundle, err = authority.Bundle(); err != nil {
		return nil, err
	}
	s.serving, err = authority.Server([]string{c.hostname})
	return s, err
}

// bundle starts with the authority in use.
func (c *Certificate) bundle() []byte {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.next != nil {
		return slices.Concat(c.current.bundle, c.next.bundle)
	}
	return slices.Concat(c.current.bundle, c.last)
}

// published records that the host has the bundle, and returns when the next step is due.
func (c *Certificate) published(now time.Time) time.Time {
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.since.IsZero() {
		c.since = now
	}
	if c.next == nil && c.last == nil {
		return c.current.made.Add(c.period)
	}
	return c.since.Add(min(c.period/4, maxOverlap))
}

// step takes the rotation one step on.
func (c *Certificate) step(ctx context.Context) error {
	c.stepping.Lock()
	defer c.stepping.Unlock()
	if next := c.next; next != nil {
		if err := c.secrets.Replace(ctx, AuthorityName, c.current.stored, next.stored); err != nil {
			return fmt.Errorf("storing the next certificate authority: %w", err)
		}
		c.takeUp(ctx, next)
		return nil
	}
	c.lock.Lock()
	defer c.lock.Unlock()
	if c.since = (time.Time{}); c.last != nil {
		c.last = nil
		return nil
	}
	stored, err := pki.NewAuthority()
	if err == nil {
		c.next, err = c.newSigner(stored)
	}
	return err
}

// Name implements dynamiccertificates.CertKeyContentProvider.
func (c *Certificate) Name() string { return c.hostname }

// CurrentCertKeyContent implements dynamiccertificates.CertKeyContentProvider.
func (c *Certificate) CurrentCertKeyContent() (certificate, key []byte) {
	c.lock.Lock()
	defer c.lock.Unlock()
	return c.current.serving.Certificate, c.current.serving.Key
}

// AddListener implements dynamiccertificates.CertKeyContentProvider.
func (c *Certificate) AddListener(listener dynamiccertificates.Listener) {
	c.lock.Lock()
	defer c.lock.Unlock()
	c.listeners = append(c.listeners, listener)
}

func (c Config) caConfigMap(bundle []byte) *corev1.ConfigMap {
	return &corev1.ConfigMap{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"}, ObjectMeta: host.ObjectMeta(c.Host.Namespace, host.CAConfigMap),
		Data: map[string]string{corev1.ServiceAccountRootCAKey: string(bundle)},
	}
}
