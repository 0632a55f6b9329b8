package estimator

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/internal/config"
	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/pki"
)

// parse takes the inside of a YAML map.
func parse[T any](t *testing.T, text string, args ...any) *T {
	value := new(T)
	require.NoError(t, yaml.UnmarshalStrict([]byte("{"+fmt.Sprintf(text, args...)+"}"), value))
	return value
}

func slimmed(t *testing.T, object any) any {
	object, err := slim(object)
	require.NoError(t, err)
	return object
}

func podOn(t *testing.T, node string) any {
	return slimmed(t, parse[corev1.Pod](t, "metadata: {name: on-%s}, spec: {nodeName: %[1]s, containers: [{resources: {requests: {cpu: 500m}}}]}", node))
}

// scattered has four nodes with 1.5 CPUs free, and two roomy ones that take no pods.
func scattered(t *testing.T) *Server {
	plugins, _ := nodefit.Plugins(func(string) string { return "" })
	s := NewServer(plugins)
	const node = "metadata: {name: %[1]s, labels: {name: %[1]s}}, spec: {%s}, status: {allocatable: {cpu: %d, pods: 110}}"
	for _, name := range []string{"a", "b", "c", "d"} {
		s.put(slimmed(t, parse[corev1.Node](t, node, name, "", 2)))
		s.put(podOn(t, name))
	}
	s.put(slimmed(t, parse[corev1.Node](t, node, "cordoned", "unschedulable: true", 100)))
	s.put(slimmed(t, parse[corev1.Node](t, node, "tainted", "taints: [{key: gpu, effect: NoSchedule}]", 100)))
	return s
}

func TestEstimates(t *testing.T) {
	s := scattered(t)
	estimate := func(sets string) int32 {
		question := *parse[Question](t, "podSets: [%s]", sets)
		for i := range question.PodSets {
			question.PodSets[i].Spec = Footprint(&question.PodSets[i].Spec)
		}
		replicas, err := s.estimate(question)
		require.NoError(t, err)
		return replicas
	}
	for sets, want := range map[string]int32{
		"{count: 1, requests: {cpu: 1}}":                                                      4,
		"{count: 1, requests: {cpu: 2}}":                                                      0,
		"{count: 1, requests: {}}":                                                            4 * 109,
		"{count: 1, requests: {cpu: 500m}, spec: {nodeSelector: {name: a}}}":                  3,
		"{count: 1, requests: {cpu: 2}, spec: {tolerations: [{key: gpu, operator: Exists}]}}": 50,
		"{count: 1, spec: {containers: [{ports: [{containerPort: 80, hostPort: 80}]}]}}":      4,
		"{count: 4, requests: {cpu: 1}}, {count: 4, requests: {cpu: 500m}}":                   8,
		"{count: 4, requests: {cpu: 1}}, {count: 5, requests: {cpu: 500m}}":                   0,
	} {
		assert.Equal(t, want, estimate(sets), sets)
	}
	s.remove(podOn(t, "a"))
	s.remove(cache.DeletedFinalStateUnknown{Obj: podOn(t, "b")})
	assert.EqualValues(t, 2, estimate("{count: 1, requests: {cpu: 2}}"))
	s.remove(parse[corev1.Node](t, "metadata: {name: a}"))
	assert.EqualValues(t, 1, estimate("{count: 1, requests: {cpu: 2}}"))
}

func TestFootprintTellsNothingOfWhatRuns(t *testing.T) {
	spec := parse[corev1.PodSpec](t, `serviceAccountName: private, volumes: [{name: v, secret: {secretName: private}}],
		containers: [{name: private, image: private, command: [private], env: [{name: TOKEN, value: private}]}]`)
	require.NotContains(t, new(Footprint(spec)).String(), "private")
}

func TestBadQuestionsAreRefused(t *testing.T) {
	for _, body := range []string{"", "[]", "{}", `{"podSets":[{"count":-1}]}`, `{"podSets":[{"requests":{"cpu":"1e999999999"}}]}`} {
		response := httptest.NewRecorder()
		scattered(t).handle(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, path, strings.NewReader(body)))
		assert.Equal(t, http.StatusBadRequest, response.Code, body)
	}
}

type authority struct {
	*pki.Authority
	t *testing.T
}

func newAuthority(t *testing.T) authority {
	encoded, err := pki.NewAuthority()
	require.NoError(t, err)
	parsed, err := pki.ParseAuthority(encoded)
	require.NoError(t, err)
	return authority{parsed, t}
}

// files are the credentials of an end that trusts the authority.
func (a authority) files(pair pki.Pair, err error) Credentials {
	require.NoError(a.t, err)
	bundle, err := a.Bundle()
	require.NoError(a.t, err)
	write := func(content []byte) string {
		name := filepath.Join(a.t.TempDir(), "file")
		require.NoError(a.t, os.WriteFile(name, content, 0o600))
		return name
	}
	return Credentials{CAFile: write(bundle), CertFile: write(pair.Certificate), KeyFile: write(pair.Key)}
}

func listen(t *testing.T) net.Listener {
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	return listener
}

func serve(t *testing.T, name string, credentials Credentials) Member {
	listener, s := listen(t), scattered(t)
	go func() { _ = s.Serve(t.Context(), listener, credentials) }() // The test closes the listener.
	return Member{Name: name, Address: listener.Addr().String()}
}

func newClient(credentials Credentials, timeout time.Duration) *Client {
	return NewClient(config.Placement{
		EstimatorServicePrefix: "e", EstimatorTimeout: timeout, EstimatorPort: 7,
		EstimatorCAFile: credentials.CAFile, EstimatorCertFile: credentials.CertFile, EstimatorKeyFile: credentials.KeyFile,
	}, nil)
}

func oneCPU(t *testing.T) Question {
	return *parse[Question](t, "podSets: [{count: 1, requests: {cpu: 1}}]")
}

func TestEachEndVerifiesTheOther(t *testing.T) {
	ours, theirs := newAuthority(t), newAuthority(t)
	members := []Member{
		serve(t, "good", ours.files(ours.Server([]string{"e-good"}))),
		serve(t, "misnamed", ours.files(ours.Server([]string{"e-good", "127.0.0.1"}))),
		serve(t, "foreign", ours.files(theirs.Server([]string{"e-foreign"}))),
	}
	require.Equal(t, map[string]int32{"good": 4}, newClient(ours.files(ours.Client("manager")), time.Minute).Ask(t.Context(), members, oneCPU(t)))
	require.Empty(t, newClient(ours.files(theirs.Client("manager")), time.Minute).Ask(t.Context(), members, oneCPU(t)))
	require.Empty(t, newClient(ours.files(ours.Server([]string{"e-other"})), time.Minute).Ask(t.Context(), members, oneCPU(t)), "one member asks another")

	anonymous, err := ours.files(ours.Client("manager")).Load()
	require.NoError(t, err)
	anonymous.Certificates, anonymous.ServerName = nil, "e-good"
	conn, err := (&tls.Dialer{Config: anonymous}).DialContext(t.Context(), "tcp", members[0].Address)
	require.NoError(t, err)
	defer conn.Close()
	_, err = conn.Read(make([]byte, 1))
	require.ErrorContains(t, err, "certificate required")
}

func TestFailingEstimatorIsWaitedForOnce(t *testing.T) {
	t.Parallel()
	ca := newAuthority(t)
	credentials := ca.files(ca.Client("manager"))
	silent := Member{Name: "silent", Address: listen(t).Addr().String()}
	require.Empty(t, newClient(credentials, time.Millisecond).Ask(t.Context(), []Member{silent}, oneCPU(t)))

	// It fails, then hangs until it is let go, and then answers.
	var asked atomic.Int32
	release := make(chan struct{})
	flaky := httptest.NewUnstartedServer(http.HandlerFunc(func(response http.ResponseWriter, _ *http.Request) {
		if asked.Add(1) == 1 {
			fmt.Fprint(response, "{}")
			return
		}
		select {
		case <-release:
		case <-t.Context().Done():
		}
		fmt.Fprint(response, `{"maxReplicas":9}`)
	}))
	var err error
	flaky.TLS, err = ca.files(ca.Server([]string{"e-flaky"})).Load()
	require.NoError(t, err)
	flaky.StartTLS()
	t.Cleanup(flaky.Close)

	c := newClient(credentials, time.Hour)
	members := []Member{serve(t, "good", ca.files(ca.Server([]string{"e-good"}))), {Name: "flaky", Address: flaky.Listener.Addr().String()}}
	for asked.Load() < 2 {
		require.Equal(t, map[string]int32{"good": 4}, c.Ask(t.Context(), members, oneCPU(t)))
		time.Sleep(50 * time.Millisecond)
	}
	close(release)
	require.EventuallyWithT(t, func(collect *assert.CollectT) {
		assert.Equal(collect, map[string]int32{"good": 4, "flaky": 9}, c.Ask(t.Context(), members, oneCPU(t)))
	}, time.Minute, 10*time.Millisecond)
}

// oneService lists what it has, which may be nothing.
type oneService struct {
	corev1client.ServiceInterface
	items []corev1.Service
}

func (s oneService) List(context.Context, metav1.ListOptions) (*corev1.ServiceList, error) {
	return &corev1.ServiceList{Items: s.items}, nil
}

func TestAddresses(t *testing.T) {
	with := func(spec string) corev1client.ServiceInterface {
		return oneService{items: []corev1.Service{*parse[corev1.Service](t, "metadata: {namespace: own}, spec: {%s}", spec)}}
	}
	for _, test := range []struct {
		address  string
		services corev1client.ServiceInterface
		want     string
	}{
		{"", nil, "e-m:7"},
		{"host", nil, "host:7"},
		{"::1", oneService{}, "[::1]:7"},
		{"host:8", with(""), "host:8"},
		{"", with(""), "e-m.own.svc:7"},
		{"", with("type: ExternalName, externalName: far"), "far:7"},
		{"", with("type: ExternalName, externalName: far, ports: [{port: 1, targetPort: 9}]"), "far:9"},
		{"", oneService{}, "there is no Service e-m in Sluice's namespace, and the MemberCluster has no estimatorAddress"},
	} {
		c := newClient(Credentials{}, time.Minute)
		c.services = test.services
		got, err := c.addressOf(t.Context(), Member{Name: "m", Address: test.address})
		if err != nil {
			got = err.Error()
		}
		assert.Equal(t, test.want, got)
	}
}
