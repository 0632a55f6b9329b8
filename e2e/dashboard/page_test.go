package dashboard

import (
	"fmt"
	"net/url"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	names       = "#rows .name"
	runningTab  = "#states [value=running]"
	visionQueue = `[data-scope="queue/vision"]`
)

func TestLiveUpdate(t *testing.T) {
	b, s := newTab(t), serve(t)
	b.open(s.dashboard().Link)
	b.await("#welcome", "No queues yet.*sluice serve --local-queue")

	s.restart(withQueues)
	b.await("#tree .name", "^All queues lab speech vision$")
	b.await("#no-workloads", "Nothing is waiting")
	b.click(visionQueue)
	b.await("#scope", "lab / vision ClusterQueue BestEffortFIFO")

	s.submit("vision/first", "cpu=6")
	s.submit("vision/second", "cpu=3")
	s.submit("vision/third", "cpu=3")
	b.await("#quotas", "cpu 2 borrowed 6 / 4")
	b.await("#rows", `^1 vision/second vision 0 3 cpu \d.* 2 vision/third`)
	b.await(visionQueue+" .tally", "^1 2$")
	b.await("#tenants", "imaging 1 namespace .*requests.cpu 6 / 20")
	b.await("#charts .legend", `^6 used 4 nominal [1-9]\S* .*longest .*median 2 waiting 1 running$`)
	assert.Regexp(t, `^M[\d. ]+(L[\d. ]+)+`, evaluate[string](b, `document.querySelector("#charts .waiting .line").getAttribute("d")`))

	s.finish("vision/first", "")
	b.await("#no-workloads", "Nothing is waiting")
	b.click(runningTab)
	b.await(names, "^vision/(second vision/third|third vision/second)$")

	s.submit("speech/lost", "cpu=1", func(w *kueue.Workload) { w.Spec.QueueName = "mistyped" })
	b.click(`[data-scope="unqueued"]`)
	b.press("w")
	b.await(names, "^speech/lost$")
	s.delete("speech/lost")
	b.await("#scope", "Not here")
	evaluate[bool](b, "history.go(-2), true")
	b.await("#scope h1", "^vision$")
}

// The test writes what an autoscaler would, since a standalone server has none.
func TestNodeGroups(t *testing.T) {
	b, s := newTab(t), serve(t, withQueues, "--manifests=testdata/groups.yaml")
	b.open(s.dashboard().Link)
	b.await("#groups-section", "(?i)Node groups gpu 0 to 8 nodes ready 0 / 8 No autoscaler has looked at it$")
	const status = `{"status": {"targetSize": 5, "readyNodes": 2, "message": "Waiting for 3 nodes",
  "conditions": [{"type": "CanGrow", "status": "True", "reason": "BelowMaximum", "message": "", "lastTransitionTime": "2030-01-01T00:00:00Z"}]}}`
	require.NoError(t, s.kueue.RESTClient().Patch(types.MergePatchType).AbsPath("/apis/sluice.dev/v1alpha1/nodegroups/gpu/status").Body([]byte(status)).Do(t.Context()).Error())
	b.await("#groups", "ready 2 / 8 Waiting for 3 nodes$")
}

func TestExplanation(t *testing.T) {
	b, s := newTab(t), serve(t, withQueues)
	s.submit("vision/holder", "cpu=6", lasting(2*time.Hour))
	s.submit("vision/next", "cpu=3")
	s.submit("vision/huge", "cpu=99")
	b.open(s.dashboard().Link)
	b.await(names, "^vision/next vision/huge$")

	b.click("#row-1")
	b.await("#explanation", "^vision huge Never, as configured")
	b.click("#row-0")
	b.await("#explanation", "^vision next Waiting .*Place 1 of 2")
	b.await("#answer .start", "^in 1h 5")
	b.await("#answer .fits", "needs free used quota at most cpu 3 2 6 4 8")
	b.await("#answer .remedy", "kubectl .*Copy")

	b.click("#answer .others a")
	b.await("#explanation", "^vision holder Running .*main: 1 pod on default 6 cpu")
	s.delete("vision/holder")
	b.await("#answer", "This Workload is gone")
	b.click("#close")
	b.await("#explanation", "^$")
}

func TestReconnection(t *testing.T) {
	b, s := newTab(t), serve(t, withQueues)
	s.submit("vision/before", "cpu=99")
	s.Kill()
	d := s.dashboard()
	b.open(d.Link)
	b.await("#welcome", "Cannot read from the server.*cannot reach")
	s.restart()
	b.await(names, "^vision/before$")
	b.await("#pulse", "Live")

	s.Kill()
	b.await("#banner", "Cannot read from the server.*What you see is from")
	assert.Equal(t, "Reconnecting", b.text("#pulse"))
	assert.Equal(t, "vision/before", b.text(names))
	s.restart()
	s.submit("vision/after", "cpu=99")
	b.await(names, "^vision/before vision/after$")
	b.await("#pulse, #banner", "^Live$")

	d.Kill()
	b.await("#banner", "The dashboard process does not answer")
	assert.Equal(t, "vision/before vision/after", b.text(names))
	d = s.dashboard("--port", d.Port)
	b.await("#banner", "The dashboard has restarted")
	s.delete("vision/before")
	b.setAddress(d.Link)
	b.await(names, "^vision/after$")
	b.await("#pulse, #banner", "^Live$")
}

func TestHTMLStaysText(t *testing.T) {
	const markup = `<img src=x onerror="document.title='run'"><b id=made>bold</b>&amp;`
	quoted := regexp.QuoteMeta(markup)
	b, s := newTab(t), serve(t, withQueues)
	s.submit("vision/failed", "cpu=1")
	s.finish("vision/failed", markup)
	d := s.dashboard()
	b.open(d.Link + "&workload=vision/failed")
	b.await("#answer .message", quoted)

	b.click("#search")
	b.press(markup)
	b.await("#no-workloads", quoted)
	assert.Zero(t, evaluate[int](b, `document.querySelectorAll("#made, #app img").length`))

	b.setAddress("#" + url.Values{"scope": {markup}, "workload": {markup}}.Encode())
	b.await("#scope", quoted)
	b.await("#answer", "<img src=x .* is not a Workload")
	assert.Zero(t, evaluate[int](b, `document.querySelectorAll("#made, #app img").length`))

	// Even a mistake in the page could not make markup of it.
	b.expectsViolations = true
	assert.Contains(t, evaluate[string](b, `try { document.body.innerHTML = %q } catch (e) { e.message }`, markup), "TrustedHTML")
}

func TestKeyboard(t *testing.T) {
	b, s := newTab(t), serve(t, withQueues)
	s.submit("speech/running", "cpu=8")
	for _, name := range []string{"a", "b", "c"} {
		s.submit("vision/"+name, "cpu=1")
	}
	b.open(s.dashboard().Link)
	b.await(names, "^vision/a vision/b vision/c$")
	focused := func() string {
		return evaluate[string](b, "document.activeElement.id || document.activeElement.className")
	}

	var stops []string
	for range 15 {
		b.press(kb.Tab)
		stops = append(stops, focused())
	}
	assert.Subset(t, stops, []string{"theme", "help", "tree", "plot", "search", "workloads"})

	b.press("q" + kb.ArrowDown)
	b.await("#scope h1", "^lab$")
	b.press(kb.ArrowLeft)
	b.await("#tree .name", "^All queues lab$")
	b.press(kb.ArrowRight + kb.ArrowRight + "r")
	b.await("#scope h1, "+names, "^speech speech/running$")
	b.press("q" + kb.End + "w")
	b.await("#scope h1, "+names, "^vision vision/a vision/b vision/c$")

	b.press("j")
	s.delete("vision/a")
	b.await(names, "^vision/b vision/c$")
	b.press(kb.Enter)
	b.await("#explained", "^b$") // The cursor has moved up with it.
	b.press(kb.ArrowDown)
	b.await("#explained", "^c$")
	b.press(kb.Escape)
	b.await("#explanation", "^$")
	assert.Equal(t, "workloads", focused())

	b.strike("/")
	b.press("vision/c")
	b.await("#matches, "+names, "^1 found vision/c$")
	b.press(kb.Enter + "?")
	b.await("#keys", "Explain the Workload")
	b.press(kb.Escape)
	b.await("#keys", "^$")

	run(b, chromedp.Focus(chromedp.CSS("#charts > :last-child .plot")))
	b.press(kb.ArrowLeft)
	b.await("#charts > :last-child .x-axis", `ago \d+:\d\d:\d\d`)
}

func TestLightAndDark(t *testing.T) {
	b, s := newTab(t), serve(t)
	isDark := func() bool {
		return evaluate[bool](b, `getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128`)
	}
	b.prefer("light")
	b.open(s.dashboard().Link)
	b.await("#pulse", "Live")
	assert.False(t, isDark())
	b.prefer("dark")
	assert.True(t, isDark())
	b.click("#theme")
	assert.False(t, isDark())
	run(b, chromedp.Reload())
	b.await("#pulse", "Live")
	assert.False(t, isDark(), "the choice is remembered")
	b.press("t")
	assert.True(t, isDark())
}

func TestAMemberSeesTheirOwnWorkloads(t *testing.T) {
	b, s := newTab(t), serve(t, withQueues)
	kubeconfig := filepath.Join(s.dir, "ada.kubeconfig")
	output, err := exec.CommandContext(t.Context(), *binary, "user", "add", "ada", "--namespace=vision", "--kubeconfig", s.Kubeconfig, "--file", kubeconfig).CombinedOutput()
	require.NoError(t, err, string(output))
	s.submit("speech/secret", "cpu=8")
	s.submit("vision/mine", "cpu=1")
	b.open(s.dashboard("--kubeconfig", kubeconfig).Link)
	b.await(names, "^vision/mine$")
	b.await("#tenants", "imaging")
	b.click("#row-0")
	b.await("#answer", "In another namespace")
	b.click(runningTab)
	b.await("#no-workloads", "in other namespaces")
	assert.NotContains(t, evaluate[string](b, "document.body.outerHTML"), "secret")
	b.setAddress("#workload=speech/secret")
	b.await("#answer", "forbidden")
}

func TestOneNamespace(t *testing.T) {
	b, s := newTab(t), serve(t, withQueues)
	s.submit("speech/a", "cpu=99")
	s.submit("vision/b", "cpu=99")
	b.open(s.dashboard("--namespace", "vision").Link)
	b.await(names, "^vision/b$")
	b.await("#server", "Workloads of vision")

	_, err := s.kueue.ClusterQueues().Patch(t.Context(), "vision", types.MergePatchType, []byte(`{"spec":{"stopPolicy":"Hold"}}`), metav1.PatchOptions{})
	require.NoError(t, err)
	b.await(visionQueue, "inactive")
}

func TestOnlyVisibleRowsAreSentAndDrawn(t *testing.T) {
	const waiting = 600
	b, s := newTab(t), serve(t, withQueues)
	s.flood(waiting)
	b.open(s.dashboard().Link)
	b.await("#states", fmt.Sprint("Waiting ", waiting))
	b.await("#row-0 .place", "^1$")
	b.press("w" + kb.End)
	b.await(".cursor .place", fmt.Sprintf("^%d$", waiting))
	assert.Less(t, evaluate[int](b, `document.querySelectorAll("#rows .row").length`), 40)
	assert.Less(t, evaluate[int](b, `Math.max(...performance.getEntriesByType("resource").map((r) => new URL(r.name).searchParams.get("limit")))`), 200)
}
