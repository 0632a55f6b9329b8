package master

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"sluice.dev/sluice/internal/pki"
	"sluice.dev/sluice/storage"
)

// identity is a standalone server's certificates. Only their authority is stored. They are issued afresh
// at each start, and those of earlier starts stay valid.
type identity struct {
	url            string
	bundle         []byte
	serving, admin pki.Pair
}

func newIdentity(ctx context.Context, store *storage.Store, address netip.AddrPort) (*identity, error) {
	stored, err := store.LoadOrCreate(ctx, "ca", pki.NewAuthority)
	if err != nil {
		return nil, err
	}
	authority, err := pki.ParseAuthority(stored)
	if err != nil {
		return nil, err
	}
	ip := address.Addr().Unmap()
	hosts, err := hostsOf(ip)
	if err != nil {
		return nil, err
	}
	if ip.IsUnspecified() {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	id := &identity{url: (&url.URL{Scheme: "https", Host: netip.AddrPortFrom(ip, address.Port()).String()}).String()}
	if id.bundle, err = authority.Bundle(); err != nil {
		return nil, err
	}
	if id.serving, err = authority.Server(hosts); err != nil {
		return nil, err
	}
	id.admin, err = authority.Client("admin", user.SystemPrivilegedGroup)
	return id, err
}

// hostsOf lists the names under which a server on that address can be reached.
func hostsOf(ip netip.Addr) ([]string, error) {
	hosts := []string{"localhost", "127.0.0.1", "::1"}
	if ip.IsLoopback() {
		return append(hosts, ip.String()), nil
	}
	if name, err := os.Hostname(); err == nil {
		hosts = append(hosts, name)
	}
	if !ip.IsUnspecified() {
		return append(hosts, ip.WithZone("").String()), nil
	}
	addresses, err := net.InterfaceAddrs()
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			hosts = append(hosts, network.IP.String())
		}
	}
	return hosts, err
}

func (id *identity) writeKubeconfig(path string) (*rest.Config, error) {
	const name = "sluice"
	text, err := clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: id.url, CertificateAuthorityData: id.bundle}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{name + "-admin": {ClientCertificateData: id.admin.Certificate, ClientKeyData: id.admin.Key}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name + "-admin"}},
		CurrentContext: name,
	})
	if err != nil {
		return nil, err
	}
	if err := renameio.WriteFile(path, text, 0o600, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path))); err != nil {
		return nil, fmt.Errorf("writing the kubeconfig: %w", err)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // No client-side limit.
	return config, nil
}
