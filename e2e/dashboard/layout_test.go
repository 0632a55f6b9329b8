package dashboard

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

var (
	screenshots = flag.String("screenshots", "", "a directory for TestLayout's pictures")
	pace        = flag.Duration("pace", 0, "the time between TestLayout's arrivals, so that its charts have something to show")
)

// TestLayout checks that nothing sticks out sideways, in each state and at each size.
func TestLayout(t *testing.T) {
	b, s := newTab(t), serve(t)
	look := func(name string) {
		t.Helper()
		assert.Empty(t, evaluate[[]string](b, `[...document.querySelectorAll("html, .side, .content, #quotas, .meter, .meter .number, #workloads, #answer")]
			.filter((e) => e.scrollWidth > e.clientWidth).map((e) => e.id || e.className || e.tagName)`), name)
		if *screenshots != "" {
			require.NoError(t, os.WriteFile(filepath.Join(*screenshots, name+".png"), run(b, chromedp.CaptureScreenshot()), 0o644))
		}
	}
	b.prefer("light")
	b.open(s.dashboard().Link)
	b.await("#welcome", "No queues yet")
	look("empty")

	s.restart("--manifests=testdata/company.yaml")
	d := s.dashboard()
	b.open(d.Link + "&scope=queue/vision")
	b.await("#no-workloads", "Nothing is waiting")
	look("idle")
	s.workDay()
	b.await("#row-3", "vision/")
	look("light")
	b.click("#row-1")
	b.await("#answer", "(?i)stages")
	look("explanation")
	b.prefer("dark")
	look("explanation-dark")
	b.resize(390, 844)
	look("explanation-narrow")
	b.setAddress("#")
	b.await("#scope h1", "All queues")
	look("narrow")
	evaluate[bool](b, `scrollTo(0, document.body.scrollHeight), true`)
	look("narrow-end")
	b.resize(1024, 768)
	look("medium")
	b.resize(1440, 900)
	b.click(runningTab)
	b.await("#columns", "Running")
	look("dark")
	b.press("?")
	look("keys")
	b.press("?")

	b.prefer("light")
	s.Kill()
	b.await("#banner", "Cannot read")
	look("server-away")
	d.Kill()
	b.await("#banner", "does not answer")
	look("disconnected")
}

// workDay has the teams of company.yaml submit more than they finish.
func (s *server) workDay() {
	random := rand.New(rand.NewPCG(3, 1))
	kinds := []struct {
		name string
		gpus int
	}{
		{"vision/segment", 2}, {"language/finetune", 2}, {"vision/detect", 4}, {"analytics/report", 0}, {"vision/depth", 2},
		{"speech/transcribe", 1}, {"vision/caption", 4}, {"ci/build", 0},
	}
	for i := range 64 {
		kind := kinds[i%len(kinds)]
		requests := "cpu=8,memory=24Gi"
		if kind.gpus > 0 {
			requests = fmt.Sprintf("cpu=%d,memory=%dGi,nvidia.com/gpu=%d", 4*kind.gpus, 32*kind.gpus, kind.gpus)
		}
		s.submit(fmt.Sprintf("%s-%d", kind.name, 100+i), requests, lasting(time.Duration(20+random.IntN(160))*time.Minute))
		time.Sleep(*pace)
		if i > 6 && i < 56 && random.IntN(3) == 0 {
			s.finishOne(random)
		}
	}
}

func (s *server) finishOne(random *rand.Rand) {
	all, err := s.kueue.Workloads("").List(s.t.Context(), metav1.ListOptions{})
	require.NoError(s.t, err)
	for _, i := range random.Perm(len(all.Items)) {
		if w := all.Items[i]; meta.IsStatusConditionTrue(w.Status.Conditions, kueue.WorkloadAdmitted) {
			s.delete(w.Namespace + "/" + w.Name)
			return
		}
	}
}
