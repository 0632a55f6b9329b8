package dashboard

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/cli/overview"
)

const testToken = "secret"

func get(a *api, target string) *httptest.ResponseRecorder {
	request := httptest.NewRequestWithContext(context.Background(), http.MethodGet, "http://127.0.0.1:1"+target, nil)
	request.Header.Set("Authorization", "Bearer "+testToken)
	response := httptest.NewRecorder()
	newHandler(testToken, a).ServeHTTP(response, request)
	return response
}

func decode[T any](t *testing.T, response *httptest.ResponseRecorder) (result T) {
	t.Helper()
	require.Equal(t, http.StatusOK, response.Code, response.Body.String())
	require.NoError(t, json.Unmarshal(response.Body.Bytes(), &result))
	return result
}

func showing(o *overview.Overview) *api {
	a := &api{monitor: newMonitor(time.Now)}
	a.monitor.publish(o, nil)
	return a
}

func quotaOf(flavor string, name corev1.ResourceName, used, nominal string) overview.Quota {
	return overview.Quota{Flavor: flavor, Resource: name, Used: resource.MustParse(used), Nominal: resource.MustParse(nominal)}
}

// sample has a cohort and a queue that are both named a.
func sample() *overview.Overview {
	workload := func(name, queue string, state overview.State, position int, ago time.Duration) overview.Workload {
		return overview.Workload{Namespace: "ns", Name: name, ClusterQueue: queue, State: state, Position: position, QueuedAt: time.Now().Add(-ago)}
	}
	quotas := []overview.Quota{quotaOf("x", "memory", "1Gi", "1e999"), quotaOf("x", "cpu", "100m", "300m"), quotaOf("y", "cpu", "200m", "0")}
	return &overview.Overview{
		Counts:        overview.Counts{Running: 1, Reserved: 1, Waiting: 3},
		Cohorts:       []*overview.Cohort{{Name: "a", Quotas: quotas, ClusterQueues: []*overview.ClusterQueue{{Name: "a", Quotas: quotas}}}},
		ClusterQueues: []*overview.ClusterQueue{{Name: "b", Quotas: []overview.Quota{quotaOf("x", "cpu", "1", "2")}}},
		Workloads: []overview.Workload{
			workload("stray", "", overview.Waiting, 0, time.Second),
			workload("old", "a", overview.Running, 0, time.Hour),
			workload("checked", "a", overview.Reserved, 0, time.Minute),
			workload("a-first", "a", overview.Waiting, 1, 10*time.Second),
			workload("a-second", "a", overview.Waiting, 2, 20*time.Second),
			workload("paused", "a", overview.Inactive, 0, time.Hour),
			workload("done", "a", overview.Finished, 0, time.Hour),
			workload("b-first", "b", overview.Waiting, 1, time.Minute),
		},
	}
}

func TestTheTreeIsFlattened(t *testing.T) {
	var got []string
	for _, s := range newPicture(sample()).Scopes {
		got = append(got, fmt.Sprint(s.ID, " in ", s.Parent, " ", s.Running, s.Waiting, s.Totals))
	}
	assert.Equal(t, []string{
		"all in  2 4 [{cpu 1.3 2.3 0} {memory 1.073741824e+09 1e+30 0}]",
		"cohort/a in all 0 0 [{cpu 0.3 0.3 0} {memory 1.073741824e+09 1e+30 0}]",
		"queue/a in cohort/a 0 0 [{cpu 0.3 0.3 0} {memory 1.073741824e+09 1e+30 0}]",
		"queue/b in all 0 0 [{cpu 1 2 0}]",
		"unqueued in all 0 1 []",
	}, got)
}

func TestWorkloadsArePaged(t *testing.T) {
	a := showing(sample())
	for query, want := range map[string]string{
		"scope=all&state=waiting&offset=0&limit=9":                   "5 [a-first b-first a-second stray paused]",
		"scope=all&state=waiting&offset=1&limit=2":                   "5 [b-first a-second]",
		"scope=all&state=waiting&offset=9&limit=2":                   "5 []",
		"scope=all&state=waiting&offset=0&limit=9&search=FIRST+ns/b": "1 [b-first]",
		"scope=cohort/a&state=running&offset=0&limit=9":              "2 [checked old]",
		"scope=queue/b&state=running&offset=0&limit=9":               "0 []",
		"scope=unqueued&state=waiting&offset=0&limit=9":              "1 [stray]",
	} {
		page := decode[workloadsAnswer](t, get(a, "/api/workloads?"+query))
		var names []string
		for _, w := range page.Workloads {
			names = append(names, w.Name)
		}
		assert.Equal(t, want, fmt.Sprint(page.Total, names), query)
	}

	long := showing(&overview.Overview{Workloads: make([]overview.Workload, 2*mostRows)})
	assert.Len(t, decode[workloadsAnswer](t, get(long, "/api/workloads?scope=all&state=waiting&offset=0&limit=9999")).Workloads, mostRows)
}

func TestBadRequestsAreNamed(t *testing.T) {
	a := showing(sample())
	for target, want := range map[string]string{
		"/api/workloads?scope=all&state=waiting&offset=-1&limit=1":    "400 offset and limit are counts",
		"/api/workloads?scope=all&state=asleep&offset=0&limit=1":      "400 state is waiting or running",
		"/api/workloads?scope=queue/c&state=waiting&offset=0&limit=1": `404 there is no such scope: "queue/c"`,
		"/api/scope?scope=all&range=long":                             "400 range",
		"/api/explanation?workload=name":                              `400 "name" is not`,
		"/api/explanation?workload=ns/../../secrets/s":                `400 "ns/../../secrets/s" is not`,
	} {
		response := get(a, target)
		assert.Contains(t, fmt.Sprint(response.Code, " ", response.Body), want)
	}
}

func TestTheServersRefusalIsNotAWrongToken(t *testing.T) {
	a := showing(sample())
	a.explain = func(context.Context, string, string) (*v1alpha1.Explanation, error) {
		return nil, apierrors.NewUnauthorized("expired")
	}
	response := get(a, "/api/explanation?workload=ns/old")
	assert.Equal(t, "502 expired\n", fmt.Sprint(response.Code, " ", response.Body))
}

type health struct {
	Version int
	Problem string
	AsOf    int64
	Scopes  []scope
}

func TestAnOverviewWaitsForAChange(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		a, start := showing(sample()), time.Now()
		assert.Equal(t, 1, decode[health](t, get(a, "/api/overview?after=")).Version)
		assert.Zero(t, time.Since(start))
		assert.Equal(t, 1, decode[health](t, get(a, "/api/overview?after=1")).Version)
		assert.Equal(t, heartbeat, time.Since(start))
		time.AfterFunc(time.Millisecond, func() { a.monitor.publish(sample(), nil) })
		assert.Equal(t, 2, decode[health](t, get(a, "/api/overview?after=1")).Version)
		assert.Equal(t, heartbeat+time.Millisecond, time.Since(start))
	})
}

func TestAnOutageKeepsThePictureAndLeavesAGap(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		o := sample()
		a := showing(o)
		time.Sleep(10 * time.Second)
		lostAt := time.Now()
		for range 10 {
			a.monitor.publish(nil, errors.New("away"))
			time.Sleep(time.Second)
		}
		stale := decode[health](t, get(a, "/api/overview"))
		assert.Equal(t, "away", stale.Problem)
		assert.Equal(t, lostAt.UnixMilli(), stale.AsOf)
		assert.Len(t, stale.Scopes, 5)

		a.monitor.publish(o, nil)
		time.Sleep(10 * time.Second)
		assert.Empty(t, decode[health](t, get(a, "/api/overview")).Problem)
		points := decode[scopeAnswer](t, get(a, "/api/scope?scope=queue/a&range=1h")).History.Points
		require.Len(t, points, 31)
		for second, p := range points {
			assert.Equal(t, 10 <= second && second < 20, p == nil, second)
		}
		// The one that is inactive does not wait.
		assert.Equal(t, []int64{50_000, 45_000}, []int64{points[30].LongestWait, points[30].MedianWait})

		a.monitor.publish(&overview.Overview{}, nil)
		assert.Len(t, a.monitor.history, 1, "a queue's history goes with it")
	})
}
