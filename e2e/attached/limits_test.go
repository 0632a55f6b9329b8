package attached

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/jobs"
)

// The host checks neither a call that did not come from it, nor what an annotation says.
func TestWebhooksKeepToTheLimits(t *testing.T) {
	t.Parallel()
	skipOnTarget(t, "it calls Sluice's own port")
	c := sharedCluster(t)
	const harmful = `{"cpu":"1e-999999999"}`
	record := strings.ReplaceAll(`{"admission":{"podSetAssignments":[{"resourceUsage":`+harmful+`}]}}`, `"`, `\"`)
	for job, want := range map[string]string{
		`{"spec":{"template":{"spec":{"overhead":` + harmful + `}}}}`:                          "must have an exponent",
		`{"spec":{"template":{"spec":{"containers":[` + strings.Repeat("{},", 2e5) + `{}]}}}}`: "too many values",
		`{"metadata":{"annotations":{"` + jobs.RecordAnnotation + `":"` + record + `"}}}`:      `"allowed":`,
	} {
		for _, name := range []string{"batch-job-hold", "batch-job-guard"} {
			review := `{"request":{"operation":"UPDATE","namespace":"` + c.namespace + `","object":` + job + `,"oldObject":` + job + `}}`
			_, answer := c.direct(host.DefaultNamespace, rest.Config{}, http.MethodPost, host.WebhookPath+name, review, http.Header{})
			assert.Contains(t, answer, want, name)
		}
	}
}
