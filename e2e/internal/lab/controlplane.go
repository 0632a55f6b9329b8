package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/pki"
)

// controllers are those that make or remove Pods, and those that Sluice relies on.
var controllers = []string{
	"job-controller", "cronjob-controller", "ttl-after-finished-controller",
	"deployment-controller", "replicaset-controller", "daemonset-controller", "statefulset-controller",
	"garbage-collector-controller", "pod-garbage-collector-controller", "namespace-controller",
	"clusterrole-aggregation-controller", "endpointslice-mirroring-controller", "resourcequota-controller",
}

// PodsServer is the address of the Service `kubernetes` in a control plane that is for pods.
const PodsServer = "10.96.0.1"

// Kubernetes says which programs make a control plane, and how they run.
type Kubernetes struct {
	// Programs is the directory of kube-apiserver, kube-controller-manager and kube-scheduler.
	Programs string
	// Etcd is the path of that program.
	Etcd                      string
	EtcdFlags, APIServerFlags []string
	// APIServerEnvironment has further variables, as NAME=VALUE.
	APIServerEnvironment []string
	// ForPods serves pods that really run: every controller is on, and they get tokens and find the API at
	// PodsServer. It listens on port 443 of all addresses, so it is only for a network namespace of the caller's own.
	ForPods bool
}

// ControlPlane is etcd and kube-apiserver, with RBAC and aggregation, and what has been started beside them.
// Service IPs lie in 127.77.0.0/24, so on Linux a process that binds one is that Service.
type ControlPlane struct {
	// Kubeconfig and Config are an administrator's.
	Kubeconfig string
	Config     *rest.Config

	programs, dir, server string
	forPods               bool
	authority             *pki.Authority
	bundle                []byte
	serving               pki.Pair
	processes             []*Process
	apiserver, manager    *Process
}

// Start runs etcd and kube-apiserver, with their files in dir. They are killed when ctx ends.
func (k Kubernetes) Start(ctx context.Context, dir string) (*ControlPlane, error) {
	c := &ControlPlane{programs: k.Programs, dir: dir, forPods: k.ForPods}
	if err := c.startServers(ctx, k); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *ControlPlane) startServers(ctx context.Context, k Kubernetes) error {
	ports, err := FreePorts(ctx, 3)
	if err != nil {
		return err
	}
	port, etcd, peer := fmt.Sprint(ports[0]), loopback(ports[1]), loopback(ports[2])
	network := []string{"--bind-address", "127.0.0.1", "--service-cluster-ip-range", "127.77.0.0/24", "--disable-admission-plugins", "ServiceAccount"}
	if k.ForPods {
		port, network = "443", []string{"--bind-address", "0.0.0.0", "--service-cluster-ip-range", PodsServer + "/24"}
	}
	c.server = "https://127.0.0.1:" + port
	if err := c.writeCertificates(); err != nil {
		return err
	}
	if c.Kubeconfig, err = c.kubeconfigOf("admin", "system:masters"); err != nil {
		return err
	}
	if c.Config, err = LoadConfig(c.Kubeconfig); err != nil {
		return err
	}
	admin, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return err
	}
	_, err = c.start(ctx, k.Etcd, answers(http.DefaultClient, etcd+"/health"), append([]string{
		"--data-dir", c.path("etcd"), "--log-level", "warn",
		"--listen-client-urls", etcd, "--advertise-client-urls", etcd, "--listen-peer-urls", peer,
	}, k.EtcdFlags...)...)
	if err != nil {
		return err
	}
	c.apiserver, err = c.start(ctx, "env", answers(admin, c.server+"/readyz"), slices.Concat(k.APIServerEnvironment, []string{c.program("kube-apiserver")}, network, []string{
		"--etcd-servers", etcd, "--advertise-address", "127.0.0.1", "--secure-port", port,
		"--endpoint-reconciler-type", "none", "--authorization-mode", "RBAC", "--client-ca-file", c.path("ca.crt"),
		"--tls-cert-file", c.path("tls.crt"), "--tls-private-key-file", c.path("tls.key"), "--service-account-issuer", "https://localhost",
		"--service-account-key-file", c.path("tls.crt"), "--service-account-signing-key-file", c.path("tls.key"),
		"--proxy-client-cert-file", c.path("proxy.crt"), "--proxy-client-key-file", c.path("proxy.key"),
		"--requestheader-client-ca-file", c.path("proxy-ca.crt"), "--requestheader-allowed-names", "front-proxy",
		"--requestheader-username-headers", "X-Remote-User", "--requestheader-group-headers", "X-Remote-Group",
		"--requestheader-extra-headers-prefix", "X-Remote-Extra-",
	}, k.APIServerFlags)...)
	return err
}

// StartControllers runs kube-controller-manager, in place of one that runs already. As in any cluster,
// each controller acts as its own ServiceAccount.
func (c *ControlPlane) StartControllers(ctx context.Context) (err error) {
	if c.manager != nil {
		c.manager.Kill()
		c.processes = slices.DeleteFunc(c.processes, func(p *Process) bool { return p == c.manager })
	}
	flags := []string{"--controllers", strings.Join(controllers, ",")}
	if c.forPods {
		flags = []string{"--root-ca-file", c.path("ca.crt"), "--service-account-private-key-file", c.path("tls.key")}
	}
	c.manager, err = c.startComponent(ctx, "kube-controller-manager", append(flags, "--use-service-account-credentials")...)
	return err
}

// StartScheduler runs kube-scheduler.
func (c *ControlPlane) StartScheduler(ctx context.Context) error {
	_, err := c.startComponent(ctx, "kube-scheduler")
	return err
}

func (c *ControlPlane) startComponent(ctx context.Context, name string, flags ...string) (*Process, error) {
	kubeconfig, err := c.kubeconfigOf("system:" + name)
	if err != nil {
		return nil, err
	}
	ports, err := FreePorts(ctx, 1)
	if err != nil {
		return nil, err
	}
	// The component's health is served with the API server's certificate, so that this client trusts it.
	client, err := rest.HTTPClientFor(rest.AnonymousClientConfig(c.Config))
	if err != nil {
		return nil, err
	}
	port := fmt.Sprint(ports[0])
	return c.start(ctx, c.program(name), answers(client, "https://127.0.0.1:"+port+"/healthz"), append([]string{
		"--kubeconfig", kubeconfig, "--leader-elect=false", "--kube-api-qps", "500", "--kube-api-burst", "1000",
		"--bind-address", "127.0.0.1", "--secure-port", port, "--tls-cert-file", c.path("tls.crt"), "--tls-private-key-file", c.path("tls.key"),
	}, flags...)...)
}

// StartProgram runs another program until Stop, and waits until it is ready.
func (c *ControlPlane) StartProgram(ctx context.Context, program string, ready func(context.Context) bool, args ...string) error {
	_, err := c.start(ctx, program, ready, args...)
	return err
}

// PIDs are those of all its programs.
func (c *ControlPlane) PIDs() (pids []int) {
	for _, p := range c.processes {
		pids = append(pids, p.PID())
	}
	return pids
}

// Stop kills them and waits.
func (c *ControlPlane) Stop() {
	for _, p := range slices.Backward(c.processes) {
		p.Kill()
	}
}

func (c *ControlPlane) path(name string) string { return filepath.Join(c.dir, name) }

func (c *ControlPlane) program(name string) string { return filepath.Join(c.programs, name) }

func (c *ControlPlane) start(ctx context.Context, program string, ready func(context.Context) bool, args ...string) (*Process, error) {
	p, err := start(ctx, c.dir, program, args...)
	if err != nil {
		return nil, err
	}
	c.processes = append(c.processes, p)
	return p, p.await(ctx, ready)
}

func (c *ControlPlane) writeCertificates() (err error) {
	if c.authority, c.bundle, err = newAuthority(); err != nil {
		return err
	}
	// With one authority for both, any user's certificate would be taken for a proxy's, and refused.
	proxyAuthority, proxyBundle, err := newAuthority()
	if err != nil {
		return err
	}
	proxy, err := proxyAuthority.Client("front-proxy")
	if err != nil {
		return err
	}
	if c.serving, err = c.authority.Server([]string{"127.0.0.1", PodsServer}); err != nil {
		return err
	}
	return writeFiles(c.dir, map[string][]byte{
		"ca.crt": c.bundle, "tls.crt": c.serving.Certificate, "tls.key": c.serving.Key,
		"proxy-ca.crt": proxyBundle, "proxy.crt": proxy.Certificate, "proxy.key": proxy.Key,
	})
}

// kubeconfigOf writes a kubeconfig for the user, and returns its path.
func (c *ControlPlane) kubeconfigOf(user string, groups ...string) (string, error) {
	pair, err := c.authority.Client(user, groups...)
	if err != nil {
		return "", err
	}
	path := c.path(strings.TrimPrefix(user, "system:") + ".kubeconfig")
	return path, WriteKubeconfig(path, &rest.Config{
		Host: c.server, TLSClientConfig: rest.TLSClientConfig{CAData: c.bundle, CertData: pair.Certificate, KeyData: pair.Key},
	})
}

func newAuthority() (authority *pki.Authority, bundle []byte, err error) {
	encoded, err := pki.NewAuthority()
	if err != nil {
		return nil, nil, err
	}
	if authority, err = pki.ParseAuthority(encoded); err != nil {
		return nil, nil, err
	}
	bundle, err = authority.Bundle()
	return authority, bundle, err
}

func writeFiles(dir string, files map[string][]byte) error {
	errs := []error{os.MkdirAll(dir, 0o700)}
	for name, content := range files {
		errs = append(errs, os.WriteFile(filepath.Join(dir, name), content, 0o600))
	}
	return errors.Join(errs...)
}

func answers(client *http.Client, url string) func(context.Context) bool {
	return func(ctx context.Context) bool {
		request, _ := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		response, err := client.Do(request)
		return err == nil && response.Body.Close() == nil && response.StatusCode == http.StatusOK
	}
}

func loopback(port int) string { return fmt.Sprint("http://127.0.0.1:", port) }
