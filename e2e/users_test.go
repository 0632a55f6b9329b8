package e2e

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"net/http/httptrace"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	auditv1 "k8s.io/apiserver/pkg/apis/audit/v1"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/kubectl"
	"sluice.dev/sluice/e2e/internal/lab"
)

// tryUser runs `sluice user` with the server's kubeconfig, in a directory of its own.
func (s *server) tryUser(dir string, args ...string) (string, error) {
	binary, err := filepath.Abs(sluiceBinary)
	require.NoError(s.t, err)
	command := exec.CommandContext(s.t.Context(), binary, append([]string{"user"}, args...)...)
	command.Dir, command.Env = dir, append(os.Environ(), "KUBECONFIG="+s.Kubeconfig)
	output, err := command.CombinedOutput()
	return string(output), err
}

func (s *server) user(args ...string) string {
	s.t.Helper()
	output, err := s.tryUser(s.dir, args...)
	require.NoError(s.t, err, output)
	return output
}

func (s *server) userRefused(args ...string) string {
	s.t.Helper()
	output, err := s.tryUser(s.dir, args...)
	require.Error(s.t, err, output)
	return output
}

// addUser returns the server as the new user sees it.
func (s *server) addUser(name string, flags ...string) *server {
	s.t.Helper()
	dir := s.t.TempDir()
	output, err := s.tryUser(dir, append([]string{"add", name}, flags...)...)
	require.NoError(s.t, err, output)
	seen := &lab.Sluice{Process: s.Process, Kubeconfig: filepath.Join(dir, name+".kubeconfig")}
	seen.Config, err = lab.LoadConfig(seen.Kubeconfig)
	require.NoError(s.t, err)
	return &server{Sluice: seen, Client: kubectl.New(s.t, kubectlBinary, seen.Kubeconfig), t: s.t, dir: dir}
}

// statusWith is how the server, wherever it listens now, answers those credentials.
func (s *server) statusWith(credentials *rest.Config) int {
	config := rest.CopyConfig(credentials)
	config.Host = s.Config.Host
	return newVisitor(s.t, config).status(http.MethodGet, "/apis")
}

func TestMemberRunsWorkAndCannotAdmitIt(t *testing.T) {
	t.Parallel()
	s := serve(t)
	class := func(name, value string) string {
		return strings.Replace(manifest("WorkloadPriorityClass", "name: "+name, ""), "spec: {}", "value: "+value, 1)
	}
	s.Apply(flavor("f"), queues("preemption: {withinClusterQueue: LowerPriority}, "+cpuQuota("1")), class("high", "10"), class("top", "99"))
	ada := s.addUser("ada", "--namespace=default", "--priority-class=high,gone")
	ranked := func(name, fields string) string {
		return strings.Replace(workload(name, "1"), "queueName", fields+", queueName", 1)
	}
	of := func(class string) string {
		return ", priorityClassRef: {group: kueue.x-k8s.io, kind: WorkloadPriorityClass, name: " + class + "}"
	}
	for want, refused := range map[string]string{
		"only from a WorkloadPriorityClass": ranked("x", "priority: 5"),
		"spec.priority: Forbidden":          v1beta1(ranked("x", "priority: 5, priorityClassName: high, priorityClassSource: scheduling.k8s.io/priorityclass")),
		"may not use":                       ranked("x", "priority: 99"+of("top")),
		"must be 10":                        ranked("x", "priority: 99"+of("high")),
		`"gone" not found`:                  ranked("x", "priority: 99"+of("gone")),
		"only an administrator may supply":  strings.Replace(workload("x", "1"), "name: x", `name: x, annotations: {sluice.dev/queued-at: "2001-01-01T00:00:00Z"}`, 1),
	} {
		assert.Contains(t, ada.Refused(refused, "apply", "--server-side", "-f", "-"), want)
	}

	ada.Apply(workload("first", "1"), workload("waits", "1"))
	ada.awaitAdmitted("first")
	first := jobOwner{ada, "first"}
	first.reportPodsReady()
	admission, err := json.Marshal(first.get().Status.Admission)
	require.NoError(t, err)
	patchStatus := func(name, patchType, patch string) string {
		return ada.Refused("", "patch", "workload", name, "--subresource=status", "--type", patchType, "-p", patch)
	}
	assert.Contains(t, patchStatus("waits", "merge", `{"status":{"admission":`+string(admission)+`}}`), "status.admission: Forbidden")
	assert.Contains(t, patchStatus("waits", "strategic", `{"status":{"conditions":[`+condition("Admitted", "True", "Admitted")+`]}}`), "status.conditions[Admitted]: Forbidden")
	assert.Contains(t, ada.Refused("", "patch", "workload", "waits", "-p", `{"spec":{"priority":7}}`), "spec.priority: Forbidden")
	ada.Kubectl("delete", "workload", "waits")

	// Both ways to give quota back work after a preemption, and ignoring it does not.
	for name, release := range map[string]func(jobOwner) *kueue.Workload{"full": jobOwner.release, "terse": jobOwner.releaseTersely} {
		ada.Apply(ranked(name, "priority: 10"+of("high")))
		first.await("Evicted", "True Preempted")
		assert.Contains(t, patchStatus("first", "strategic", `{"status":{"conditions":[`+condition("Evicted", "False", "No")+`]}}`), "status.conditions[Evicted]: Forbidden")
		release(first)
		jobOwner{ada, name}.await("Admitted", "True Admitted")
		ada.finish(name)
		first.await("Evicted", "False QuotaReserved")
	}
	assert.Contains(t, patchStatus("full", "strategic", `{"status":{"conditions":[`+condition("Finished", "False", "Again")+`]}}`), "status.conditions[Finished]: Forbidden")
	first.awaitEvent("Preempted")
	assert.Contains(t, ada.Kubectl("describe", "workload", "first"), "Preempted")

	// The victim of a member's Workload may be none of their business.
	s.Kubectl("create", "namespace", "other")
	s.Apply(manifest("LocalQueue", "name: q, namespace: other", "clusterQueue: q"))
	s.addUser("bo", "--namespace=other", "--priority-class=top").Apply(ranked("rival", "priority: 99"+of("top")))
	require.EventuallyWithT(t, func(c *assert.CollectT) {
		events, _, _ := s.Try("", "get", "events", "--namespace=other", "--as=bo")
		assert.Contains(c, events, "Preempted workload of another namespace")
		assert.NotContains(c, events, "first")
	}, patience, poll)

	assert.Regexp(t, `Username +ada\n`, ada.Kubectl("auth", "whoami"))
	assert.Equal(t, "yes\n", ada.Kubectl("auth", "can-i", "create", "workloads"))
	assert.Equal(t, "yes\n", s.Kubectl("auth", "can-i", "--as=ada", "watch", "localqueues.kueue.x-k8s.io"))
	answer, _, _ := ada.Try("", "auth", "can-i", "list", "workloads", "--namespace=other")
	assert.Equal(t, "no - ada is no administrator, and a member only of default\n", answer)
	assert.Regexp(t, `workloadpriorityclasses.kueue.x-k8s.io +\[\] +\[high\] +\[use\]`, ada.Kubectl("auth", "can-i", "--list"))
	assert.Contains(t, ada.Refused("", "get", "--raw=/metrics", "--as=admin"), "impersonate")
	assert.Contains(t, ada.userRefused("list"), "only administrators")
}

func TestRemovedUserCannotFinishARequest(t *testing.T) {
	t.Parallel()
	s := serve(t)
	leaving := newVisitor(t, s.addUser("leaving", "--admin").Config)
	body, sender := io.Pipe()
	// The server says "continue" when it has let the request in, and begins to read the body.
	letIn := make(chan struct{})
	ctx := httptrace.WithClientTrace(t.Context(), &httptrace.ClientTrace{Got100Continue: func() { close(letIn) }})
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.Config.Host+"/users", body)
	require.NoError(t, err)
	request.Header.Set("Expect", "100-continue")
	answer := make(chan string, 1)
	go func() {
		response, err := leaving.client.Do(request)
		if err != nil {
			answer <- err.Error()
			return
		}
		defer response.Body.Close()
		answer <- response.Status
	}()
	select {
	case <-letIn:
	case early := <-answer:
		t.Fatal(early)
	}
	s.user("remove", "leaving")
	_, err = io.WriteString(sender, `{"name":"back","admin":true}`)
	require.NoError(t, errors.Join(err, sender.Close()))
	assert.Equal(t, "401 Unauthorized", <-answer)
	assert.NotContains(t, s.user("list"), "back")
}

func TestUsersComeAndGo(t *testing.T) {
	t.Parallel()
	s := &server{t: t, dir: t.TempDir()}
	policy, log := filepath.Join(t.TempDir(), "policy.yaml"), filepath.Join(s.dir, "data", "audit.log")
	require.NoError(t, os.WriteFile(policy, []byte("\ufeffapiVersion: audit.k8s.io/v1\r\nkind: Policy\r\nrules: [{level: RequestResponse}]"), 0o600))
	s.start("--tls-san=box.example.com", "--audit-policy-file", policy, "--audit-log-path", log)

	ada, grace := s.addUser("ada", "-n", "default"), s.addUser("grace@example.com", "--admin")
	assert.Equal(t, "https://box.example.com:1", s.addUser("far", "--admin", "--address=https://box.example.com:1").Config.Host)
	assert.Contains(t, s.user("add", "early", "-n", "a,default"), "Warning: there is no namespace a yet.")
	for want, args := range map[string]string{
		"first run 'sluice user remove ada'": "add ada --admin",
		"early.kubeconfig exists":            "add late --admin --file early.kubeconfig",
		"no such file":                       "add late --admin --file nowhere/file",
		"--tls-san else.example.com":         "add late --admin --address https://else.example.com",
		"is not a URL":                       "add late --admin --address https://box.example.com:103510",
		"namespace agent-of] is required":    "add late",
		"an administrator has them all":      "add late --admin -n default",
		`"Team": a lowercase`:                "add late -n Team",
		"must be up to 64":                   "add system:sluice --admin",
		"is taken":                           "add admin -n default",
		`"nobody" not found`:                 "remove nobody",
	} {
		assert.Contains(t, s.userRefused(strings.Fields(args)...), want)
	}
	assert.NoFileExists(t, filepath.Join(s.dir, "ada.kubeconfig"))
	assert.Regexp(t, `^NAME.*\nada +member +default +<none> .*\nadmin +administrator .*\nearly +member +a,default .*\nfar .*\ngrace@example.com +administrator .*\n$`, grace.user("list"))

	// The connection and the watch are open when the user goes.
	open := newVisitor(t, ada.Config)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	watch, err := open.open(ctx, http.MethodGet, "/apis/kueue.x-k8s.io/v1beta2/namespaces/default/workloads?watch=true&timeoutSeconds=3600", "", "")
	require.NoError(t, err)
	defer watch.Body.Close()
	require.Equal(t, http.StatusOK, watch.StatusCode)
	grace.user("remove", "ada")
	require.Equal(t, http.StatusUnauthorized, open.status(http.MethodGet, "/apis"))
	_, err = io.Copy(io.Discard, watch.Body)
	require.NoError(t, err, "the server did not end the watch")
	successor, lost := s.addUser("ada", "--admin"), s.Config
	assert.Contains(t, s.user("remove", "admin"), "Restart the server")
	assert.Contains(t, s.userRefused("list"), "its user was removed")

	s.crash("--tls-san=192.0.2.7")
	for config, want := range map[*rest.Config]int{
		ada.Config: http.StatusUnauthorized, lost: http.StatusUnauthorized, successor.Config: http.StatusOK, grace.Config: http.StatusOK, s.Config: http.StatusOK,
	} {
		assert.Equal(t, want, s.statusWith(config))
	}
	s.Kubectl("get", "--raw=/readyz", "--tls-server-name=192.0.2.7")
	assert.Contains(t, s.Refused("", "get", "--raw=/readyz", "--tls-server-name=box.example.com"), "not box.example.com")

	recorded, err := os.ReadFile(log)
	require.NoError(t, err)
	assert.NotContains(t, string(recorded), base64.StdEncoding.EncodeToString(ada.Config.KeyData))
	var done []string
	for line := range strings.Lines(string(recorded)) {
		var event auditv1.Event
		require.NoError(t, json.Unmarshal([]byte(line), &event))
		done = append(done, strings.Join([]string{event.User.Username, event.Verb, event.RequestURI, event.Annotations["sluice.dev/added-user"]}, " "))
	}
	assert.Regexp(t, `(?s)admin post /users\S* ada\n.*grace@example.com delete /users/ada`, strings.Join(done, "\n"))

	for _, root := range []string{filepath.Join(s.dir, "data"), ada.Kubeconfig} {
		require.NoError(t, filepath.Walk(root, func(path string, info fs.FileInfo, err error) error {
			assert.True(t, err != nil || info.Mode()&0o077 == 0, "others may use %s", path)
			return err
		}))
	}
	assert.Contains(t, failToServe(t, t.TempDir(), "--tls-san=box:10351"), "--tls-san")
	assert.Contains(t, failToServe(t, t.TempDir(), "--audit-log-path", log), "needs --audit-policy-file")
	assert.Contains(t, failToServe(t, t.TempDir(), "--audit-log-maxage=3"), "no effect without --audit-log-path")
}
