package e2e

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/limits"
)

const (
	kueueRoute     = "/apis/kueue.x-k8s.io/v1beta2"
	workloadsRoute = kueueRoute + "/namespaces/default/workloads"
)

// send returns the status, a space and the body.
func (v visitor) send(method, route, contentType, body string) string {
	v.t.Helper()
	response, err := v.open(v.t.Context(), method, route, "application/"+contentType, body)
	require.NoError(v.t, err)
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	require.NoError(v.t, err)
	return fmt.Sprint(response.StatusCode, " ", string(text))
}

func numbered(format string, n int) string {
	items := make([]string, n)
	for i := range items {
		items[i] = fmt.Sprintf(format, i)
	}
	return strings.Join(items, ",")
}

// TestLimits logs how long each refusal takes, for docs/limits.md.
func TestLimits(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("1")), workload("w", "2"))
	admin := newVisitor(t, s.Config)
	withPods := func(sets string) string {
		return `{"apiVersion":"kueue.x-k8s.io/v1beta2","kind":"Workload","metadata":{"name":"x"},"spec":{"podSets":[` + sets + `]}}`
	}
	with := func(containers string) string {
		return withPods(`{"template":{"spec":{"containers":[` + containers + `]}}}`)
	}
	requesting := func(requests string) string { return with(`{"name":"c","resources":{"requests":{` + requests + `}}}`) }
	aliases := "a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 10000) + "]"
	asQuota := `{"apiVersion":"v1","kind":"ResourceQuota","spec":{"hard":{"cpu":"1e-999999999"}}}`
	const (
		review, otherKind   = "/apis/authorization.k8s.io/v1/selfsubjectrulesreviews", "^400 .*another apiVersion or kind"
		post, patch, stored = http.MethodPost, http.MethodPatch, workloadsRoute + "/w"
		cpu, exponent       = "/spec/podSets/0/template/spec/containers/0/resources/requests/cpu", "^422 .*must have an exponent"
	)
	for _, c := range []struct{ name, method, route, contentType, body, want string }{
		{"body", post, workloadsRoute, "json", with(`{"image":"` + strings.Repeat("x", limits.BodyBytes) + `"}`), "^413 .*limit is 3145728"},
		{"object", post, workloadsRoute, "json", with(`{"name":"c","image":"` + strings.Repeat("x", limits.ObjectBytes) + `"}`), "^413 .*limit is 1571840"},
		{"nesting", post, workloadsRoute, "json", strings.Repeat("[", 1<<20), "^413 .*nested too deeply"},
		{"YAML nesting", post, workloadsRoute, "yaml", strings.Repeat("- ", 5000) + "x", "^413 .*nested too deeply"},
		{"values", post, workloadsRoute, "json", with(strings.Repeat("{},", 1e6) + "{}"), "^413 .*too many values"},
		{"YAML values", post, workloadsRoute, "yaml", "[" + strings.Repeat("x,", 1e6) + "]", "^413 .*too many values"},
		{"YAML values, barely", post, workloadsRoute, "yaml", "[" + strings.Repeat("x,", 2*limits.Values) + "]", "^413 .*too many values"},
		{"aliases", patch, stored + "?fieldManager=m", "apply-patch+yaml", aliases, "^413 .*aliases"},
		{"aliases in a deletion", http.MethodDelete, stored, "yaml, application/json", aliases, "^413 .*aliases"},
		{"copies", patch, stored, "json-patch+json", `[` + strings.Repeat(`{"op":"copy","from":"/spec/podSets/0","path":"/spec/podSets/-"},`, 5000) + `{"op":"remove","path":"/spec"}]`, "^422 "},
		{"faults", post, workloadsRoute, "json", with(strings.Repeat("{},", 45000) + "{}"), `^422 .*and \d+ more faults`},
		{"faults in metadata", patch, stored, "merge-patch+json", `{"metadata":{"labels":{` + numbered(`"!%d":""`, 20000) + `}}}`, `^422 .*and \d+ more faults`},
		{"pod sets", post, workloadsRoute, "json", withPods(numbered(`{"name":"s%d"}`, 9)), "^422 .*at most 8"},
		{"exponent", post, workloadsRoute, "json", requesting(`"cpu":"1e-999999999"`), exponent},
		{"exponent in a number", post, workloadsRoute, "json", requesting(`"cpu":1e999999999`), exponent},
		{"exponent under a repeated key", post, workloadsRoute, "json", requesting(`"cpu":"1e-999999999","cpu":"1"`), exponent},
		{"exponent in a patch", patch, stored, "json-patch+json", `[{"op":"replace","path":"` + cpu + `","value":"1e-999999999"}]`, exponent},
		{"exponent in a quota", post, "/api/v1/namespaces/default/resourcequotas", "yaml", "{metadata: {name: x}, spec: {hard: {cpu: '1e-999999999'}}}", exponent},
		{"YAML in capitals", post, workloadsRoute, "YAML", aliases, "^413 .*aliases"},
		{"exponent in another kind", post, review, "json", asQuota, otherKind},
		{"exponent in another kind, YAML", post, review, "yaml", "---\n" + asQuota, otherKind},
		{"exponent in a patch of the kind", patch, stored, "merge-patch+json", strings.TrimSuffix(asQuota, "}") + `,"KIND":"Workload"}`, otherKind},
		{"exponent after a patch of the kind", patch, stored, "json-patch+json", `[{"op":"add","path":"/spec/hard","value":{"cpu":"1e-999999999"}},` +
			`{"op":"add","path":"x/apiVersion","value":"v1"},{"op":"add","path":"x/kind","value":"ResourceQuota"}]`, otherKind},
		{"exponent in a patch of the whole", patch, stored, "json-patch+json", `[{"op":"replace","path":"","value":` + asQuota + `}]`, otherKind},
		{"protobuf of another kind", post, review, "vnd.kubernetes.protobuf", "k8s\x00\n\x13\n\x02v1\x12\rResourceQuota", otherKind},
		{"text like an exponent in a review", post, review, "json", `{"kind":"SelfSubjectRulesReview","spec":{"namespace":"e12345"}}`, "^201 "},
		{"digits", post, workloadsRoute, "json", requesting(`"cpu":"` + strings.Repeat("9", 1<<20) + `"`), "^422 .*at most 128 characters"},
		{"protobuf", post, review, "vnd.kubernetes.protobuf", "k8s\x00" + strings.Repeat("\n\x00", 1e6), "^413 "},
		{"text like an exponent", post, workloadsRoute, "json", with(`{"name":"c","args":["1e999999999"]}`), "^201 "},
	} {
		start := time.Now()
		got := admin.send(c.method, c.route, c.contentType, c.body)
		t.Logf("%-30s %v", c.name, time.Since(start).Round(time.Millisecond))
		assert.Regexp(t, c.want, got, c.name)
	}
	if process, err := procfs.NewProc(s.PID()); err == nil {
		status, _ := process.NewStatus()
		t.Logf("the server's peak memory was %d MiB", status.VmHWM>>20)
	}
	_, err := corev1client.NewForConfigOrDie(s.Config).ResourceQuotas("default").Create(t.Context(), &corev1.ResourceQuota{
		ObjectMeta: metav1.ObjectMeta{Name: "protobuf"}, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{"cpu": resource.MustParse("1e999999999")}},
	}, metav1.CreateOptions{})
	assert.ErrorContains(t, err, "must have an exponent")

	cohort := func(name, parent int) string {
		return admin.send(post, kueueRoute+"/cohorts", "yaml", manifest("Cohort", fmt.Sprint("name: c", name), fmt.Sprint("parentName: c", parent)))
	}
	for level := 2; level <= limits.CohortDepth; level++ {
		require.Regexp(t, "^201 ", cohort(level, level-1))
	}
	assert.Regexp(t, "^422 .*too deep", cohort(limits.CohortDepth+1, limits.CohortDepth), "a new leaf")
	s.Kubectl("get", "cohorts") // It waits for the watch cache.
	assert.Regexp(t, "^422 .*too deep", cohort(1, 0), "a new root")
}

func TestOneClientStallsNobody(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("100")))
	admin, anonymous := newVisitor(t, s.Config), newVisitor(t, rest.AnonymousClientConfig(s.Config))
	member, noisy := newVisitor(t, s.addUser("ada", "-n", "default").Config), s.addUser("noisy", "-n", "default").Config
	othersAreServed := func(name string) {
		t.Helper()
		require.Regexp(t, "^201 ", member.send(http.MethodPost, workloadsRoute, "yaml", workload(name, "1")))
		jobOwner{s, name}.await("Admitted", "True Admitted")
		require.Equal(t, http.StatusOK, anonymous.status(http.MethodGet, "/livez"))
		require.Equal(t, http.StatusOK, anonymous.status(http.MethodGet, "/readyz"))
	}

	// The changes are more than the buffers between the server and this watcher hold.
	flooder := newVisitor(t, noisy)
	deaf, err := flooder.open(t.Context(), http.MethodGet, workloadsRoute+"?watch=true", "", "")
	require.NoError(t, err)
	defer deaf.Body.Close()
	large := strings.Replace(workload("large", "1"), "name: main, resources", "name: main, image: "+strings.Repeat("x", 100<<10)+", resources", 1)
	require.Regexp(t, "^201 ", admin.send(http.MethodPost, workloadsRoute, "yaml", large))
	for i := range 100 {
		require.Regexp(t, "^200 ", admin.send(http.MethodPatch, workloadsRoute+"/large", "merge-patch+json", fmt.Sprintf(`{"metadata":{"labels":{"n":"%d"}}}`, i)))
	}
	othersAreServed("beside-a-watcher")

	// Writes whose bodies never come hold their seats, and lists keep the processors busy.
	ctx, stop := context.WithCancel(t.Context())
	var flood sync.WaitGroup
	var refusal atomic.Value
	defer flood.Wait()
	defer stop()
	repeat := func(method string, body func() io.Reader) {
		for ctx.Err() == nil {
			request, _ := http.NewRequestWithContext(ctx, method, noisy.Host+workloadsRoute, body())
			if response, err := flooder.client.Do(request); err == nil {
				text, _ := io.ReadAll(io.LimitReader(response.Body, 1<<10))
				if response.Body.Close(); response.StatusCode == http.StatusTooManyRequests {
					refusal.Store("Retry-After " + response.Header.Get("Retry-After") + ": " + string(text))
					return
				}
			}
		}
	}
	for range limits.RequestsOfUser + 1 {
		flood.Go(func() {
			repeat(http.MethodPost, func() io.Reader {
				never, end := io.Pipe()
				context.AfterFunc(ctx, func() { end.Close() })
				return never
			})
		})
	}
	require.Eventually(t, func() bool { return refusal.Load() != nil }, patience, poll)
	assert.Regexp(t, "^Retry-After 1: .*writes.*", refusal.Load())
	for range 4 * limits.ReadsAtOnce {
		flood.Go(func() { repeat(http.MethodGet, func() io.Reader { return nil }) })
	}
	start := time.Now()
	othersAreServed("beside-a-flood")
	t.Logf("an admission and two health checks during the flood took %v", time.Since(start).Round(time.Millisecond))
}
