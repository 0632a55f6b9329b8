package e2e

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/e2e/internal/lab"
)

// shell runs programs with an empty home, and no environment but what a test gives it.
type shell struct {
	t       *testing.T
	program string
	env     []string
}

func newShell(t *testing.T) shell {
	return shell{t: t, program: sluiceBinary, env: []string{"HOME=" + t.TempDir(), "TERM=xterm"}}
}

func (s *server) shell() shell { return newShell(s.t).with("KUBECONFIG=" + s.Kubeconfig) }

func (sh shell) with(env ...string) shell {
	sh.env = slices.Concat(sh.env, env)
	return sh
}

func (sh shell) command(args ...string) *exec.Cmd {
	command := exec.CommandContext(sh.t.Context(), sh.program, args...)
	command.Env = sh.env
	return command
}

// output is that of both streams.
func (sh shell) output(args ...string) string {
	sh.t.Helper()
	text, err := sh.command(args...).CombinedOutput()
	require.NoError(sh.t, err, "%q: %s", args, text)
	return string(text)
}

func (sh shell) refused(args ...string) string {
	sh.t.Helper()
	text, err := sh.command(args...).CombinedOutput()
	require.EqualError(sh.t, err, "exit status 1", "%q: %s", args, text)
	return string(text)
}

// await waits for an output that matches.
func (sh shell) await(pattern string, args ...string) {
	sh.t.Helper()
	require.EventuallyWithT(sh.t, func(t *assert.CollectT) {
		out, _ := sh.command(args...).CombinedOutput()
		assert.Regexp(t, pattern, string(out))
	}, patience, 5*poll)
}

// session is a command that has been started, with all that it has printed.
type session struct {
	t       *testing.T
	command *exec.Cmd
	lock    sync.Mutex
	printed bytes.Buffer
}

func (s *session) Write(text []byte) (int, error) {
	s.lock.Lock()
	defer s.lock.Unlock()
	return s.printed.Write(text)
}

// expect waits for a text, and returns and forgets what was printed up to its end.
func (s *session) expect(text string) (upTo string) {
	s.t.Helper()
	require.EventuallyWithT(s.t, func(t *assert.CollectT) {
		s.lock.Lock()
		defer s.lock.Unlock()
		require.Contains(t, s.printed.String(), text)
		upTo = string(s.printed.Next(strings.Index(s.printed.String(), text) + len(text)))
	}, patience, poll)
	return upTo
}

func (s *session) interrupt() {
	require.NoError(s.t, s.command.Process.Signal(os.Interrupt))
	require.NoError(s.t, s.command.Wait())
}

func (sh shell) inPipe(args ...string) *session {
	s := &session{t: sh.t, command: sh.command(args...)}
	s.command.Stdout, s.command.Stderr = s, s
	require.NoError(sh.t, s.command.Start())
	return s
}

func (sh shell) inTerminal(columns uint16, args ...string) *session {
	s := &session{t: sh.t, command: sh.command(args...)}
	terminal, err := pty.StartWithSize(s.command, &pty.Winsize{Cols: columns, Rows: 24})
	require.NoError(sh.t, err)
	sh.t.Cleanup(func() { terminal.Close() })
	go func() { _, _ = io.Copy(s, terminal) }() // A terminal ends with an error.
	return s
}

// fillLab leaves default/big running on borrowed quota, and a line that two namespaces share.
func (s *server) fillLab() {
	submit := func(namespace, name, cpu string, priority int) string {
		return manifest("Workload", fmt.Sprintf("name: %s, namespace: %s", name, namespace),
			fmt.Sprintf("queueName: q, priority: %d, podSets: [%s]", priority, podSet("name: main, ", cpu)))
	}
	s.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: vision, labels: {team: vision}}}`,
		`{apiVersion: quota.openshift.io/v1, kind: ClusterResourceQuota, metadata: {name: tenant},
		  spec: {selector: {labels: {matchLabels: {team: vision}}}, quota: {hard: {sluice.dev/pending-workloads: 10}}}}`,
		flavor("f"), manifest("Cohort", "name: team", "parentName: lab"), queues("cohortName: team, "+cpuQuota("4")),
		manifest("ClusterQueue", "name: spare", "cohortName: lab, "+cpuQuota("2")),
		manifest("ClusterQueue", "name: held", "stopPolicy: Hold, "+cpuQuota("1")),
		manifest("LocalQueue", "name: q, namespace: vision", "clusterQueue: q"), workload("big", "6"))
	s.awaitAdmitted("big")
	s.Await("clusterresourcequota/tenant", "{.status.total.used.*}", "0")
	s.Apply(submit("default", "early", "1", 0), submit("vision", "late", "1", 0), submit("default", "urgent", "99", 5))
	s.Await("clusterqueue/q", counts, "3 1 1 6")
	s.Await("clusterresourcequota/tenant", "{.status.total.used.*}", "1")
	s.Await("clusterqueue/held", activeReason, "Stopped")
}

func TestStatusListAndCancel(t *testing.T) {
	t.Parallel()
	s := serve(t)
	sh := s.shell()
	assert.Contains(t, sh.output("status"), "There are no queues yet. 'sluice init'")
	assert.JSONEq(t, `{"running":0,"reserved":0,"waiting":0,"cohorts":[],"clusterQueues":[],"tenantQuotas":[]}`, sh.stdout("status", "-o", "json"))
	assert.JSONEq(t, `{"items":[]}`, sh.stdout("list", "-o", "json"))
	s.fillLab()

	assert.Equal(t, `
lab cohort            1 running, 3 waiting
│  f  cpu             ■■■■■■■■■■■■■■■■■■■■■■■■■■■■■■  6 / 6
│
├─ team cohort        1 running, 3 waiting
│  │  f  cpu          ■■■■■■■■■■■■■■■■■■■■□□□□□□□□□□  6 / 4   2 borrowed
│  │
│  └─ q               1 running, 3 waiting
│     f  cpu          ■■■■■■■■■■■■■■■■■■■■□□□□□□□□□□  6 / 4   2 borrowed
│     2 queues: default/q, vision/q
│
└─ spare              idle
   f  cpu             ······························  0 / 2

held                  idle
   admits nothing: stopped
   f  cpu             ······························  0 / 1

tenant tenant quota
   pending-workloads  ■■■···························  1 / 10
   namespace vision
`, "\n"+sh.output("status"))
	assert.NotContains(t, sh.output("status", "team"), "spare")
	assert.Contains(t, sh.refused("status", "teem"), `there is no cohort or ClusterQueue "teem"; 'sluice status' shows them all`)
	asJSON := sh.output("status", "spare", "-o", "json")
	assert.JSONEq(t, `{"running":0,"reserved":0,"waiting":0,"cohorts":[],"tenantQuotas":[],"clusterQueues":[{"name":"spare","strategy":"BestEffortFIFO",
		"running":0,"reserved":0,"waiting":0,"quotas":[{"flavor":"f","resource":"cpu","used":"0","nominal":"2","borrowed":"0"}]}]}`, asJSON)
	converted, err := yaml.YAMLToJSON([]byte(sh.output("status", "spare", "-o", "yaml")))
	require.NoError(t, err)
	assert.JSONEq(t, asJSON, string(converted))

	sh.await(`^NAMESPACE +NAME +QUEUE +STATE +POS +PRIORITY +AGE +REQUESTS +REASON
default +big +q +Running +- +0 +\w+ +6 cpu +\w+ on f
default +urgent +q +Waiting +1 +5 +\w+ +99 cpu +cpu exceeds the quota
default +early +q +Waiting +2 +0 +\w+ +1 cpu +waits for cpu
vision +late +q +Waiting +3 +0 +\w+ +1 cpu +waits for cpu
$`, "list", "-A")
	assert.NotContains(t, sh.output("list"), "late")
	assert.Contains(t, sh.output("list", "--cluster-queue", "spare"), "No Workloads run or wait in the namespace default.")
	assert.Contains(t, sh.refused("list", "--queue", "x"), `no LocalQueue "x"`)

	t.Run("a member", func(t *testing.T) {
		ada := s.addUser("ada", "--namespace=vision").shell()
		ada.t = t
		status := ada.output("status")
		for _, want := range []string{"1 running, 3 waiting", "queue vision/q\n", "1 / 10", "This is the view from vision"} {
			assert.Contains(t, status, want)
		}
		assert.Regexp(t, `^NAME .*\nlate +q +Waiting +3 .*\n$`, ada.output("list"), "the place in the whole line")
		assert.Regexp(t, `^NAMESPACE .*\nvision +late .*\nYou may not read all namespaces`, ada.output("list", "-A"))
		assert.Contains(t, ada.refused("list", "-n", "default"), "'kubectl auth can-i --list'")
		assert.Contains(t, ada.refused("cancel", "-n", "default", "big"), "forbidden")
		watch := ada.inPipe("list", "--watch", "-o", "yaml")
		watch.expect("position: 3")
		sh.output("cancel", "urgent")
		watch.expect("position: 2")
		assert.Equal(t, "Cancelled late.\n", ada.output("cancel", "late"))
		watch.expect("---\nitems: []\n")
		watch.interrupt()
	})

	refusal := sh.refused("cancel", "big", "bgi", "workload/early", "big")
	assert.Regexp(t, `^Cancelled early.\nCancelled big.\nsluice: there is no Workload "bgi" in the namespace default; see 'sluice list'.*\n$`, refusal)
	assert.Empty(t, s.Kubectl("get", "workloads", "-A", "-o", "name"))

	s.Apply(workload("done", "1"))
	s.finish("done")
	assert.Equal(t, "done has finished already.\n", sh.output("cancel", "done"))
	assert.Contains(t, sh.output("list"), "--finished lists the 1 that did")
	assert.Regexp(t, `done +q +Finished .* succeeded \w+ ago`, sh.output("list", "--finished"))
}

func (sh shell) stdout(args ...string) string {
	sh.t.Helper()
	text, err := sh.command(args...).Output()
	require.NoError(sh.t, err, "%q", args)
	return string(text)
}

func TestCancelWaitsForTheQuota(t *testing.T) {
	t.Parallel()
	s := serve(t)
	sh := s.shell()
	withMetadata := func(name, fields string) string {
		return strings.Replace(workload(name, "1"), "name: "+name, "name: "+name+", "+fields, 1)
	}
	s.Apply(flavor("f"), queues(cpuQuota("2")), withMetadata("remote", "finalizers: [sluice.dev/run]"),
		withMetadata("owned", "ownerReferences: [{apiVersion: example.com/v1, kind: Training, name: t, uid: u}]"))
	s.awaitAdmitted("remote")
	s.awaitAdmitted("owned")

	assert.Contains(t, sh.refused("cancel", "remote", "--timeout=1ms"), "if that machine is gone for good, pass --force")
	assert.Regexp(t, `remote +q +Stopping .* deleted`, sh.output("list"))
	sh.output("cancel", "remote", "--force")
	s.AwaitGone("workload/remote")

	assert.Contains(t, sh.refused("cancel", "owned", "--force"), "--force is only for")
	assert.Equal(t, "Cancelling owned by deactivating it, since Training t would make another.\n", sh.output("cancel", "training/t", "--wait=false"))
	cancel := sh.inPipe("cancel", "owned")
	cancel.expect("Waiting for owned to stop.")
	s.Kubectl("patch", "workload", "owned", "--subresource=status", "--type=merge", "-p", `{"status":{"admission":null}}`)
	cancel.expect("Cancelled owned")
	require.NoError(t, cancel.command.Wait())
	assert.Regexp(t, `owned +q +Inactive .* deactivated`, sh.output("list"))
}

func TestCancelEndsWhatIsNamed(t *testing.T) {
	t.Parallel()
	s := serve(t)
	sh := s.shell()
	// They have no queue, and so only wait.
	owned := func(name, owners string) string {
		return strings.Replace(workload(name, "1"), "name: "+name, "name: "+name+", ownerReferences: ["+owners+"]", 1)
	}

	s.Apply(owned("grouped", "{apiVersion: example.com/v1, kind: Job, name: t, uid: u1}"))
	assert.Contains(t, sh.refused("cancel", "job.batch/t"), `belongs to the job.batch "t"`)
	assert.Contains(t, sh.output("cancel", "jobs.v1.example.com/t"), "Cancelled grouped")

	s.Apply(owned("adopted", "{apiVersion: example.com/v1, kind: Launcher, name: l, uid: u2}, {apiVersion: example.com/v1, kind: Training, name: t, uid: u3, controller: true}"))
	assert.Contains(t, sh.refused("cancel", "launcher/l"), "no Workload")
	assert.Contains(t, sh.output("cancel", "adopted"), "since Training t would make another")

	const set = "{apiVersion: example.com/v1, kind: Set, name: s, uid: u4}"
	s.Apply(owned("one", set), owned("two", set))
	both := sh.output("cancel", "set/s")
	assert.Contains(t, both, "Cancelled one")
	assert.Contains(t, both, "Cancelled two")
}

func TestTerminalGetsColourAndNoControlCharacters(t *testing.T) {
	t.Parallel()
	s := serve(t)
	sh := s.shell()
	const hostile = `x\u001b]0;title\u0007\u009b2J\r`
	s.Apply(flavor("f"), queues(cpuQuota("1")), strings.Replace(workload("w", "1"), "name: w",
		`name: w, ownerReferences: [{apiVersion: example.com/v1, kind: Thing, name: "`+hostile+`", uid: u}]`, 1))
	s.awaitAdmitted("w")
	s.Apply(workload("a-name-of-thirty-characters-xx", "1"))
	s.Kubectl("patch", "workload", "w", "--subresource=status", "-p",
		`{"status":{"conditions":[`+strings.Replace(condition("Evicted", "True", "Preempted"), `"message":""`, `"message":"`+hostile+`"`, 1)+`]}}`)
	sh.await("waits for cpu", "list")

	assert.Contains(t, sh.inTerminal(80, "list").expect("waits for cpu"), "\x1b[33mWaiting\x1b[0m")
	narrow := sh.with("NO_COLOR=1").inTerminal(76, "list").expect("waits for cpu")
	assert.NotContains(t, narrow, "\x1b")
	assert.Regexp(t, `^NAME +QUEUE +STATE +POS +AGE +REASON\r\n`, narrow)

	var listed struct {
		Items []struct{ Owner, Message string }
	}
	require.NoError(t, json.Unmarshal([]byte(sh.output("list", "-o", "json")), &listed))
	assert.Equal(t, "x\x1b]0;title\a\u009b2J\r", listed.Items[0].Message)
	cancelled := sh.output("cancel", "w", "--wait=false")
	assert.Contains(t, cancelled, `Thing x\x1b]0;title\a\u009b2J\r would`)
	for _, text := range []string{
		cancelled, sh.output("list", "-o", "json"), sh.output("list", "-o", "yaml"), sh.output("__complete", "cancel", ""),
		sh.refused("list", "--kubeconfig", "\x1b[2J"), sh.refused("list", "--\x1b[2J"),
	} {
		assert.NotRegexp(t, `[^\PC\n]`, text)
	}
}

func TestStatusWatchOutlivesTheServer(t *testing.T) {
	t.Parallel()
	ports, err := lab.FreePorts(t.Context(), 1)
	require.NoError(t, err)
	port := fmt.Sprint("--secure-port=", ports[0])
	s := serve(t, port)
	s.Apply(flavor("f"), queues(cpuQuota("1")))
	sh := s.shell()
	screen, pipe := sh.inTerminal(80, "status", "--watch"), sh.inPipe("status", "--watch")
	expect := func(text string) {
		t.Helper()
		screen.expect(text)
		assert.NotContains(t, pipe.expect(text), "\x1b")
	}
	expect("idle")
	s.Apply(workload("a", "1"))
	expect("1 running")

	s.Kill()
	expect("Out of date: ")
	screen.expect("1 running")
	assert.Contains(t, sh.refused("status", "--watch"), "cannot reach")
	s.start(port)
	s.Apply(workload("b", "1"))
	expect("1 waiting")
	pipe.interrupt()
	screen.interrupt()
	screen.expect("\x1b[?1049l")
}

func TestCommandsFindTheServerThatKubectlWouldOrElseTheLocalOne(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Apply(flavor("f"), queues(cpuQuota("1")))
	bare := newShell(t)
	assert.Contains(t, bare.refused("status"), "no server is named: pass --kubeconfig, set KUBECONFIG, or start one here with 'sluice serve'")

	require.NoError(t, os.Symlink(filepath.Dir(s.Kubeconfig), filepath.Join(s.dir, "sluice")))
	local := bare.with("XDG_DATA_HOME=" + s.dir)
	assert.Contains(t, local.output("status"), "default/q")
	assert.Contains(t, local.output("user", "list"), "admin")
	assert.Contains(t, local.refused("uninstall"), "no server is named")
	assert.Contains(t, local.refused("status", "--context", "other"), `"other" does not exist`)
	assert.Contains(t, local.with("KUBECONFIG="+s.dir+"/none").refused("status"), s.dir+"/none is missing")
	assert.Contains(t, local.refused("list", "-n", "a/b"), `"a/b" cannot be a namespace`)

	other := httptest.NewServer(http.NotFoundHandler())
	defer other.Close()
	home := t.TempDir()
	require.NoError(t, os.Mkdir(home+"/.kube", 0o700))
	require.NoError(t, lab.WriteKubeconfig(home+"/.kube/config", &rest.Config{Host: other.URL}))
	for _, sh := range []shell{local.with("HOME=" + home), local.with("KUBECONFIG=" + home + "/.kube/config")} {
		for _, args := range [][]string{{"status"}, {"cancel", "w"}} {
			refusal := sh.refused(args...)
			assert.Contains(t, refusal, other.URL+" has no Sluice")
			assert.Contains(t, refusal, "For the server on this machine: export KUBECONFIG="+s.dir+"/sluice/admin.kubeconfig")
		}
	}
	impostor := httptest.NewTLSServer(http.NotFoundHandler())
	defer impostor.Close()
	assert.Contains(t, s.shell().refused("list", "--server", impostor.URL), "is not the server that this kubeconfig was made for")

	s.Kill()
	assert.Regexp(t, `^sluice: cannot reach https://.*\nStart it with 'sluice serve'.\n$`, local.refused("list"))
}

func TestKubectlPluginAndCompletion(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.fillLab()
	binary, err := filepath.Abs(sluiceBinary)
	require.NoError(t, err)
	path := t.TempDir()
	for _, link := range []string{"kubectl-sluice", "kubectl_complete-sluice"} {
		require.NoError(t, os.Symlink(binary, filepath.Join(path, link)))
	}
	sh, plugin := s.shell(), s.shell().with("PATH="+path)
	plugin.program = kubectlBinary

	assert.Equal(t, sh.output("status"), plugin.output("sluice", "status"))
	assert.Contains(t, plugin.output("sluice", "list", "--help"), "\n  kubectl sluice list --all-namespaces")
	assert.Contains(t, plugin.refused("sluice", "cancel", "x"), "see 'kubectl sluice list'")
	for line, want := range map[string]string{
		"list --queue ": "q", "list --cluster-queue ": "held q spare", "list -n v": "vision", "list -o ": "table json yaml", "list --context ": "sluice",
		"status ": "held lab q spare team", "cancel ": "big early urgent", "cancel -n vision ": "late", "user remove ": "admin", "list ": "",
	} {
		words := strings.Split(line, " ")
		assert.Equal(t, strings.Fields(want+" :4"), strings.Fields(sh.stdout(append([]string{"__complete"}, words...)...)), line)
		assert.Equal(t, strings.Fields(want+" :4"), strings.Fields(plugin.stdout(append([]string{"__complete", "sluice"}, words...)...)), line)
	}
}

func TestInitMatchesTheNodes(t *testing.T) {
	t.Parallel()
	s := serve(t)
	sh := s.shell()
	assert.Contains(t, sh.refused("init"), "this server has no Nodes")
	node := func(name, labels, allocatable string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {%s}}, status: {allocatable: {cpu: 4, pods: 9, %s}}}", name, labels, allocatable)
	}
	s.Apply(node("a", "nvidia.com/gpu.product: Tesla-T4", "nvidia.com/gpu: 1"), node("b", "nvidia.com/gpu.product: Tesla-T4", "nvidia.com/gpu: 2"), node("c", "", ""))
	s.Apply(sh.stdout("init", "--name", "q"))
	assert.Equal(t, 4, strings.Count(s.Pipe(sh.stdout("init", "--name", "q", "-o", "json"), "apply", "-f", "-"), "\n"))

	withGPUs := func(name string, n int) string {
		return strings.Replace(workload(name, "1"), "requests: {", fmt.Sprintf("limits: {nvidia.com/gpu: %d}, requests: {", n), 1)
	}
	s.Apply(workload("plain", "1"), withGPUs("all-gpus", 3), withGPUs("one-more", 1))
	sh.await(`plain .* on cpu\nall-gpus .* on tesla-t4\none-more .* waits for gpu\n`, "list")
}
