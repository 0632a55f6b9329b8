package pki

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestServingRenewsItself(t *testing.T) {
	encoded, err := NewAuthority()
	require.NoError(t, err)
	authority, err := ParseAuthority(encoded)
	require.NoError(t, err)
	roots := x509.NewCertPool()
	roots.AddCert(authority.signer.Leaf)

	now, hosts, failure := time.Unix(0, 0), []string{"box"}, error(nil)
	serving, err := authority.NewServing(func() ([]string, error) { return hosts, failure }, func() time.Time { return now })
	require.NoError(t, err)
	serial := func(host string, at time.Time) string {
		t.Helper()
		pair, err := tls.X509KeyPair(serving.CurrentCertKeyContent())
		require.NoError(t, err)
		_, err = pair.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: at})
		require.NoError(t, err)
		require.Less(t, pair.Leaf.NotAfter.Sub(at), 2*servingLifetime)
		return pair.Leaf.SerialNumber.String()
	}
	first := serial("box", time.Now())
	now = time.Now().Add(time.Hour)
	require.Equal(t, first, serial("box", now), "the clock was set right")

	hosts = []string{"box", "192.0.2.7"}
	require.NotEqual(t, first, serial("192.0.2.7", now))
	for range 5 {
		now = now.AddDate(2, 0, 0)
		serial("box", now)
	}
	last := serial("box", now)
	now, failure = now.Add(2*renewalAge), errors.New("no addresses")
	require.Equal(t, last, serial("box", now))
}
