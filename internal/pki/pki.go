// Package pki is Sluice's certificate authority.
package pki

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"fmt"
	"net"
	"time"

	"k8s.io/apimachinery/pkg/apis/asn1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"
)

// lifetimeYears is long because an edge machine may run unattended. Leaves last as long as their authority,
// except those of Serving.
const lifetimeYears = 20

// Pair is a certificate and its private key, in PEM.
type Pair struct {
	Certificate []byte `json:"certificate"`
	Key         []byte `json:"key"`
}

// Authority signs certificates.
type Authority struct{ signer tls.Certificate }

// NewAuthority makes an authority, and returns its certificate and key in the form that ParseAuthority reads.
func NewAuthority() ([]byte, error) {
	pair, err := issue(&x509.Certificate{
		Subject: pkix.Name{CommonName: "sluice-ca"}, IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
		// A machine without a clock battery boots into the past, and must still accept its own certificates.
		NotBefore: time.Unix(0, 0), NotAfter: time.Now().AddDate(lifetimeYears, 0, 0),
	}, nil)
	return append(pair.Certificate, pair.Key...), err
}

// ParseAuthority reads a certificate and its key from PEM.
func ParseAuthority(encoded []byte) (*Authority, error) {
	signer, err := tls.X509KeyPair(encoded, encoded)
	if err != nil {
		return nil, fmt.Errorf("reading the certificate authority: %w", err)
	}
	return &Authority{signer: signer}, nil
}

// Bundle is the PEM that verifies what the authority signs.
func (a *Authority) Bundle() ([]byte, error) { return cert.EncodeCertificates(a.signer.Leaf) }

// Made is when the authority was made.
func (a *Authority) Made() time.Time { return a.signer.Leaf.NotAfter.AddDate(-lifetimeYears, 0, 0) }

// Server issues a serving certificate for host names and IP addresses.
func (a *Authority) Server(hosts []string) (Pair, error) {
	return issue(a.serverTemplate(hosts), &a.signer)
}

func (a *Authority) serverTemplate(hosts []string) *x509.Certificate {
	template := a.leaf(pkix.Name{CommonName: "sluice"}, x509.ExtKeyUsageServerAuth)
	for _, host := range hosts {
		if ip := net.ParseIP(host); ip != nil {
			template.IPAddresses = append(template.IPAddresses, ip)
		} else {
			template.DNSNames = append(template.DNSNames, host)
		}
	}
	return template
}

// Client issues a certificate that Kubernetes reads as a user in some groups.
func (a *Authority) Client(user string, groups ...string) (Pair, error) {
	return a.ClientWithUID(user, "", groups...)
}

// ClientWithUID is Client for a user who has a UID, unless that is empty.
func (a *Authority) ClientWithUID(user, uid string, groups ...string) (Pair, error) {
	subject := pkix.Name{CommonName: user, Organization: groups}
	if uid != "" {
		subject.ExtraNames = []pkix.AttributeTypeAndValue{{Type: asn1.X509UID(), Value: uid}}
	}
	return issue(a.leaf(subject, x509.ExtKeyUsageClientAuth), &a.signer)
}

func (a *Authority) leaf(subject pkix.Name, usage x509.ExtKeyUsage) *x509.Certificate {
	return &x509.Certificate{
		Subject: subject, KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{usage},
		NotBefore: a.signer.Leaf.NotBefore, NotAfter: a.signer.Leaf.NotAfter,
	}
}

// issue makes a key and its certificate, which is self-signed if signer is nil.
func issue(template *x509.Certificate, signer *tls.Certificate) (Pair, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return Pair{}, err
	}
	if signer == nil {
		signer = &tls.Certificate{Leaf: template, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, template, signer.Leaf, key.Public(), signer.PrivateKey)
	if err != nil {
		return Pair{}, err
	}
	certificate, err := cert.EncodeCertificates(&x509.Certificate{Raw: der})
	if err != nil {
		return Pair{}, err
	}
	encodedKey, err := keyutil.MarshalPrivateKeyToPEM(key)
	return Pair{Certificate: certificate, Key: encodedKey}, err
}
