package attached

import (
	"errors"
	"net/http"
	"net/netip"
	"os"
	"os/exec"
	"syscall"
	"testing"
	"unsafe"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/host"
)

// isolatedVariable is set for a test that has been run again in a network of its own.
const isolatedVariable = "SLUICE_TEST_ISOLATED"

// runIsolated runs the test in a new network namespace, which a new user namespace allows without root.
func runIsolated(t *testing.T) {
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.run", "^"+t.Name()+"$", "-test.v")
	command.Env = append(os.Environ(), isolatedVariable+"=1")
	command.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNET, Pdeathsig: syscall.SIGKILL,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}, GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	output, err := command.CombinedOutput()
	if errors.Is(err, os.ErrPermission) || errors.Is(err, syscall.ENOSPC) {
		t.Skip("this machine allows no user namespaces:", err)
	}
	require.NoError(t, err, "%s", output)
	require.Regexp(t, "--- (PASS|SKIP): "+t.Name(), string(output))
}

// raiseLoopback also gives the interface an address that Kubernetes accepts as an endpoint.
func raiseLoopback(t *testing.T, address netip.Addr) {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0)
	require.NoError(t, err)
	defer unix.Close(socket)
	up, err := unix.NewIfreq("lo")
	require.NoError(t, err)
	up.SetUint16(unix.IFF_UP)
	require.NoError(t, unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, up))
	alias, err := unix.NewIfreq("lo:1")
	require.NoError(t, err)
	require.NoError(t, alias.SetInet4Addr(address.AsSlice()))
	require.NoError(t, unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias))
}

func addLoopbackIPv6(t *testing.T, address netip.Addr) {
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_DGRAM, 0)
	if errors.Is(err, unix.EAFNOSUPPORT) {
		t.Skip("this machine has no IPv6")
	}
	require.NoError(t, err)
	defer unix.Close(socket)
	// This is the kernel's in6_ifreq. The loopback interface comes first in every namespace.
	request := struct {
		address       [16]byte
		prefix, index uint32
	}{address.As16(), 128, 1}
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(socket), unix.SIOCSIFADDR, uintptr(unsafe.Pointer(&request)))
	require.Zero(t, errno)
}

// TestAttachByIPAddress has a host that routes as k3s does.
func TestAttachByIPAddress(t *testing.T) {
	skipOnTarget(t, "it needs a control plane of its own")
	t.Parallel()
	if os.Getenv(isolatedVariable) == "" {
		runIsolated(t)
		return
	}
	address := netip.MustParseAddr("192.0.2.1")
	raiseLoopback(t, address)
	h := ownHost(t)
	require.NoError(t, h.start(t.Context(), "--enable-aggregator-routing", "--service-cluster-ip-range", "127.77.0.0/24,2001:db8:77::/112"))
	c := connect(t, h, h.plane.Kubeconfig)

	// It refuses a name. So the webhooks are not in force, and the APIs stay shut.
	c.launch()
	c.awaitLogged(`unsupported service type \"ExternalName\"`)
	require.Empty(t, c.Kubectl("get", "apiservices", "--selector", "app.kubernetes.io/name=sluice", "-o", "name"))
	admin := rest.Config{TLSClientConfig: c.config.TLSClientConfig}
	for path, want := range map[string]int{
		"/apis/kueue.x-k8s.io/v1beta2/workloads": http.StatusServiceUnavailable, "/readyz": http.StatusInternalServerError, "/livez": http.StatusOK,
	} {
		code, body := c.direct(host.DefaultNamespace, admin, http.MethodGet, path, "", http.Header{})
		require.Equal(t, want, code, "%s: %s", path, body)
	}

	c.startFully("--advertise-host", address.String(), "--bind-address=")
	require.Equal(t, "192.0.2.1", c.in(host.DefaultNamespace).Field("endpointslice/sluice", "{.endpoints[*].addresses[*]}"))
	c.Apply(openQueue(c.namespace))
	c.createBareWorkload(metav1.ObjectMeta{Name: "w"})
	c.awaitBareWorkload("w", hasAdmission)

	// Neither a Service nor an EndpointSlice can change its family.
	c.sluice.Kill()
	require.NoError(t, c.kube.CoreV1().Services(host.DefaultNamespace).Delete(t.Context(), host.Name, metav1.DeleteOptions{}))
	require.NoError(t, c.kube.DiscoveryV1().EndpointSlices(host.DefaultNamespace).Delete(t.Context(), host.Name, metav1.DeleteOptions{}))
	address = netip.MustParseAddr("2001:db8::1")
	addLoopbackIPv6(t, address)
	c.startFully("--advertise-host", address.String(), "--bind-address=")
	require.Equal(t, "IPv6 2001:db8::1", c.in(host.DefaultNamespace).Field("endpointslice/sluice", "{.addressType} {.endpoints[*].addresses[*]}"))
	c.awaitBareWorkload("w", hasAdmission)
}
