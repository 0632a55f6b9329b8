package e2e

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/probe"
)

func TestAdmitsInTurnAcrossACrash(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Kubectl("apply", "-f", "../examples")
	s.awaitAdmitted("first")
	s.Await("workload/second", waitMessage, "couldn't assign flavors to pod set main: insufficient unused quota for cpu in flavor default, 2 more needed")
	s.Await("clusterqueue/shared", counts, "1 1 1 3")
	s.Await("localqueue/main", counts, "1 1 1 3")
	require.Regexp(t, `NAME +QUEUE +RESERVED IN +ADMITTED +FINISHED +AGE\nfirst +main +shared +True +\w+\nsecond +main +\w+\n`, s.Kubectl("get", "kwl"))
	require.Regexp(t, `NAME +COHORT +STRATEGY +PENDING WORKLOADS +ADMITTED WORKLOADS\nshared +BestEffortFIFO +1 +1\n`, s.Kubectl("get", "cq", "-o", "wide"))
	s.Await("events", `{.items[?(@.involvedObject.name=="second")].reason}`, "Pending")
	s.awaitEventSaying("Admitted by ClusterQueue shared")
	require.Regexp(t, `(?s)Events:.*Normal +Admitted .*Admitted by ClusterQueue shared`, s.Kubectl("describe", "workload", "first"))

	everything := []string{"get", "workloads,lq,cq,rf", "-o", "yaml", "--show-managed-fields"}
	before := s.Kubectl(everything...)
	s.crash()
	require.Equal(t, before, s.Kubectl(everything...))

	s.finish("first")
	s.awaitAdmitted("second")
	s.Await("clusterqueue/shared", counts, "0 1 1 3")
	s.Kubectl("delete", "workload", "second")
	s.Await("localqueue/main", counts, "0 0 0 0")
}

func TestEveryWayOfReleasingFreesQuota(t *testing.T) {
	t.Parallel()
	status := func(version, content string) string {
		return fmt.Sprintf(`{"apiVersion":"kueue.x-k8s.io/%s","kind":"Workload","metadata":{"name":"holder"},"status":{%s}}`, version, content)
	}
	released := `"conditions":[` + condition("QuotaReserved", "False", "Pending") + "," + condition("Admitted", "False", "NoReservation") + "]"
	apply := []string{"apply", "--server-side", "--subresource=status", "--field-manager=kueue-admission", "--force-conflicts", "-f", "-"}
	patch := []string{"patch", "workload", "holder", "--subresource=status", "--patch-file=/dev/stdin"}
	const asLibraries = "omission after an apply of the admission"
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("1")), workload("holder", "1"))
	// One Workload goes through them all, so each also meets the field ownership that the others leave.
	for _, way := range []struct {
		name, input string
		args        []string
	}{
		{"omission", status("v1beta2", released), apply},
		{asLibraries, status("v1beta2", released), apply},
		{"merge patch", `{"status":{"admission":null}}`, append(patch, "--type=merge")},
		{"omission of everything", status("v1beta2", ""), apply},
		{"the condition alone", `{"status":{` + released + `}}`, patch},
		{"omission in v1beta1", status("v1beta1", released), apply},
	} {
		t.Log(way.name)
		s.awaitAdmitted("holder")
		s.Apply(strings.Replace(workload("next", "1"), "spec: {", "spec: {priority: 1, ", 1))
		// An evicted Workload's owner first applies all that it has, the admission included.
		if way.name == asLibraries {
			s.Pipe(status("v1beta2", `"admission":`+s.Field("workload/holder", "{.status.admission}")+`,"conditions":`+s.Field("workload/holder", "{.status.conditions}")), apply...)
		}
		s.Warned(way.input, way.args...)
		s.awaitAdmitted("next")
		s.Await("workload/holder", `{.status.admission}{.status.conditions[?(@.status=="True")].type}`, "")
		s.Kubectl("delete", "workload", "next")
	}
}

// admissionOrder creates Workloads one after another, calls then, and returns the order of their admissions.
func admissionOrder(t *testing.T, c *probe.Client, count int, finish bool, then func()) (created, admitted []string) {
	arrivals, seen := make(chan string, count), map[string]bool{}
	require.NoError(t, c.WatchDuring(t.Context(), func(w *probe.Workload) error {
		if name := w.Metadata.Name; w.Is("Admitted") && !seen[name] {
			seen[name] = true
			arrivals <- name
			if finish {
				return c.Finish(t.Context(), name)
			}
		}
		return nil
	}, func(ctx context.Context) error {
		ctx, cancel := context.WithTimeout(ctx, 3*patience)
		defer cancel()
		for i := range count {
			// The names sort against the order of arrival.
			created = append(created, fmt.Sprint("w", 2*count-i))
			if err := c.Submit(ctx, probe.OneCPU(created[i], "q")); err != nil {
				return err
			}
		}
		for then(); len(admitted) < count; {
			select {
			case name := <-arrivals:
				admitted = append(admitted, name)
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	}))
	return created, admitted
}

func TestAdmitsInOrderOfArrival(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		quota, raisedTo int64
		finish          bool
	}{
		"one at a time, while more arrive": {quota: 1, raisedTo: 1, finish: true},
		"all at once":                      {quota: 0, raisedTo: 500},
	} {
		t.Run(name, func(t *testing.T) {
			s := serve(t)
			client, err := probe.Connect(t.Context(), s.Config, "order")
			require.NoError(t, err)
			require.NoError(t, client.Create(t.Context(), append(probe.Queues("q", "f", c.quota), probe.Flavor("f"))...))
			created, admitted := admissionOrder(t, client, 500, c.finish, func() {
				s.Kubectl("patch", "cq", "q", "--type=json", "-p",
					fmt.Sprintf(`[{"op":"replace","path":"/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota","value":%d}]`, c.raisedTo))
			})
			require.Equal(t, created, admitted)
		})
	}
}

func TestKillUnderLoadLosesNothingAndPassesNoQuota(t *testing.T) {
	t.Parallel()
	const quota, rounds, perRound = 150, 3, 100
	s := serve(t)
	s.Apply(flavor("f"), manifest("ClusterQueue", "name: q", "namespaceSelector: {}, "+cpuQuota(fmt.Sprint(quota))))
	var acknowledged sync.Map
	for round := range rounds {
		namespace := fmt.Sprint("round", round)
		client, err := probe.Connect(t.Context(), s.Config, namespace)
		require.NoError(t, err)
		s.Apply(manifest("LocalQueue", "name: q, namespace: "+namespace, "clusterQueue: q"))
		var writers sync.WaitGroup
		var count atomic.Int64
		for writer := range 8 {
			writers.Go(func() {
				for i := 0; i < 10*perRound && client.Submit(t.Context(), probe.OneCPU(fmt.Sprint("w", writer, "-", i), "q")) == nil; i++ {
					acknowledged.Store(fmt.Sprint(namespace, "/w", writer, "-", i), true)
					count.Add(1)
				}
			})
		}
		require.Eventually(t, func() bool { return count.Load() >= perRound }, patience, poll/10)
		s.crash()
		writers.Wait()
	}
	s.Await("cq/q", "{.status.admittedWorkloads}", fmt.Sprint(quota))
	stored := s.Kubectl("get", "workloads", "-A", "-o", `jsonpath={range .items[*]} {.metadata.namespace}/{.metadata.name}:{.status.admission.clusterQueue}{end}`)
	for name := range acknowledged.Range {
		require.Contains(t, stored, fmt.Sprint(" ", name, ":"))
	}
	require.Equal(t, quota, strings.Count(stored, ":q"))
}

func TestAdmissionThatCannotBeStoredGivesItsQuotaBack(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues("queueingStrategy: StrictFIFO, "+cpuQuota("1")))
	padded := func(size int) string {
		return strings.Replace(workload("huge", "1"), "name: main, resources", "name: main, image: "+strings.Repeat("x", size)+", resources", 1)
	}
	// The refusal tells how much there is besides the padding. Leave too little room for an admission.
	const tooMuch = 2 << 20
	var size, limit int
	_, refusal, _ := strings.Cut(s.Refused(padded(tooMuch), "create", "-f", "-"), "would take")
	_, err := fmt.Sscanf(refusal, "%d bytes, and the limit is %d", &size, &limit)
	require.NoError(t, err)
	s.Pipe(padded(tooMuch-(size-limit)-100), "create", "-f", "-")
	s.Apply(workload("next", "1"))
	s.awaitAdmitted("next")
	require.Empty(t, s.Field("workload/huge", "{.status.admission}"))
}
