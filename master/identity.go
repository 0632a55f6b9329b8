package master

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/google/renameio/v2"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/apiserver"
	"sluice.dev/sluice/internal/users"
)

// identify gives a standalone server its users and certificates. Of the certificates only their authority is stored.
func (m *Master) identify(ctx context.Context, config *apiserver.Config) (err error) {
	if config.Users, err = users.Load(ctx, m.store); err != nil {
		return err
	}
	m.roster = config.Users
	config.Serving, err = config.Users.Authority().NewServing(func() ([]string, error) {
		hosts, err := hostsOf(m.address.Addr().Unmap())
		return slices.Concat(hosts, m.config.tlsSANs), err
	}, time.Now)
	if err != nil {
		return err
	}
	credentials, err := config.Users.FounderCredentials()
	if err != nil {
		return err
	}
	if m.admin, err = m.writeKubeconfig(ctx, credentials); err != nil {
		return err
	}
	config.ClientCA, config.Loopback = credentials.Authority, m.RESTConfig()
	return nil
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

func checkSANs(names []string, attached *hostConfig) ([]string, error) {
	if len(names) > 0 && attached != nil {
		return nil, errors.New("it has no effect in a cluster, whose API server knows Sluice by the name of its Service")
	}
	for _, name := range names {
		if net.ParseIP(name) == nil && validation.IsDNS1123Subdomain(strings.ToLower(strings.TrimPrefix(name, "*."))) != nil {
			return nil, fmt.Errorf("%q is neither a host name nor an IP address; leave out any scheme or port", name)
		}
	}
	return slices.Clone(names), nil
}

func (m *Master) writeKubeconfig(ctx context.Context, credentials users.Credentials) (*rest.Config, error) {
	ip := m.address.Addr().Unmap()
	if ip.IsUnspecified() {
		ip = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	server := url.URL{Scheme: "https", Host: netip.AddrPortFrom(ip, m.address.Port()).String()}
	text, err := credentials.Kubeconfig(users.User{Name: users.Founder}, server.String())
	if err != nil {
		return nil, err
	}
	path := m.Kubeconfig()
	err = renameio.WriteFile(path, text, 0o600, renameio.WithStaticPermissions(0o600), renameio.WithTempDir(filepath.Dir(path)))
	// On a full disk the server must start, or nobody could delete anything. The last kubeconfig is still valid.
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		klog.FromContext(ctx).Error(err, "Could not write the kubeconfig afresh", "path", path)
	} else if err != nil {
		return nil, fmt.Errorf("writing the kubeconfig: %w", err)
	}
	config, err := clientcmd.RESTConfigFromKubeConfig(text)
	if err != nil {
		return nil, err
	}
	config.QPS = -1 // No client-side limit.
	return config, nil
}
