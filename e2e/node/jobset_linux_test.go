package node

import (
	"fmt"
	"os"
	"strings"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// queueJobSets installs JobSet under a running Sluice, and works on a quota for one at a time.
func (n *node) queueJobSets() {
	require.NoError(n.t, n.plane.InstallDefinitions(n.t.Context(), "jobset"))
	_, err := n.plane.StartOperator(n.t.Context(), *jobSetBinary)
	require.NoError(n.t, err)
	n.Apply("{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: urgent}, value: 9}")
	n.Kubectl("patch", "clusterqueue", "one", "--type=merge", "-p", `{"spec":{"preemption":{"withinClusterQueue":"LowerPriority"}}}`)
	var diary []string
	then := func(lines ...string) {
		n.t.Helper()
		// Each of a JobSet's two pods writes each line.
		for _, line := range lines {
			diary = append(diary, line, line)
		}
		n.awaitDiary(diary...)
	}
	end := func(name string) { require.NoError(n.t, os.WriteFile(n.path("jobs/end-"+name), nil, 0o600)) }

	n.createJobSet("early", "")
	n.createJobSet("late", "")
	then("early starts")
	end("early")
	then("early ends", "late starts")
	n.createJobSet("urgent", ", kueue.x-k8s.io/priority-class: urgent")
	then("late is stopped", "urgent starts")
	assert.Equal(n.t, "true", n.team().Field("jobset/late", "{.spec.suspend}"))
	end("urgent")
	then("urgent ends", "late starts")
	end("late")
	then("late ends")
	n.team().Await("workloads", `{.items[*].status.conditions[?(@.type=="Finished")].reason}`, "Succeeded Succeeded Succeeded")
	assert.Equal(n.t, strings.Fields("JobSet JobSet JobSet"), strings.Fields(n.team().Field("workloads", "{.items[*].metadata.ownerReferences[*].kind}")))

	n.team().Kubectl("delete", "jobsets", "--all")
	n.team().Await("workloads", "{.items}", "[]")
	n.Kubectl("delete", "mutatingwebhookconfiguration/jobset-mutating-webhook-configuration", "validatingwebhookconfiguration/jobset-validating-webhook-configuration")
	require.NoError(n.t, os.Remove(n.path("jobs/diary")))
}

// createJobSet gives the child Jobs the queue's label too, so that they would be queued if they were not known as children.
func (n *node) createJobSet(name, labels string) {
	n.team().Apply(fmt.Sprintf(`
apiVersion: jobset.x-k8s.io/v1alpha2
kind: JobSet
metadata: {name: %[1]s, labels: {kueue.x-k8s.io/queue-name: main%[3]s}}
spec:
  replicatedJobs:
  - name: workers
    replicas: 2
    template:
      metadata: {labels: {kueue.x-k8s.io/queue-name: main}}
      spec:
        template:
          spec:
            volumes: [{name: jobs, hostPath: {path: %[2]q}}]
            containers:
            - name: main
              image: localhost/busybox:test
              args:
              - sh
              - -c
              - >-
                cd /jobs; trap 'echo %[1]s is stopped >>diary; exit 143' TERM; echo %[1]s starts >>diary;
                until [ -e end-%[1]s ]; do busybox sleep 0.2; done; echo %[1]s ends >>diary
              resources: {requests: {cpu: 50m}}
              volumeMounts: [{name: jobs, mountPath: /jobs}]
`, name, n.path("jobs"), labels))
}
