package run

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueueclient "sigs.k8s.io/kueue/client-go/clientset/versioned/typed/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/internal/runs"
	"sluice.dev/sluice/internal/workload"
)

const (
	patience = time.Minute
	poll     = 20 * time.Millisecond
)

var binary string

func TestMain(m *testing.M) {
	var err error
	if binary, err = filepath.Abs("../../bin/e2e/run/sluice"); err == nil {
		err = lab.BuildSluice(context.Background(), binary)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	m.Run()
}

// queueForOne has room for one run of the default size, which the class urgent preempts.
const queueForOne = `
{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: f}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: one}
spec:
  namespaceSelector: {}
  preemption: {withinClusterQueue: LowerPriority}
  resourceGroups:
  - coveredResources: [cpu, nvidia.com/gpu]
    flavors: [{name: f, resources: [{name: cpu, nominalQuota: 1}, {name: nvidia.com/gpu, nominalQuota: 8}]}]
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main}, spec: {clusterQueue: one}}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: WorkloadPriorityClass, metadata: {name: urgent}, value: 10}
`

// box is a user's machine: a directory to work in, and a server whose port stays over restarts.
type box struct {
	*lab.Sluice
	kueueclient.KueueV1beta2Interface
	t     *testing.T
	dir   string
	flags []string
	// environment is that of its processes, by which they are found if any is left behind.
	environment []string
}

func newBox(t *testing.T) *box {
	b := &box{t: t, dir: t.TempDir()}
	b.environment = []string{
		"HOME=" + b.dir, "PATH=" + b.path("bin") + ":" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "KUBECONFIG=" + b.path("data/admin.kubeconfig"),
	}
	require.NoError(t, os.Mkdir(b.path("bin"), 0o755))
	t.Cleanup(func() {
		b.eventually(func(c *assert.CollectT) {
			for _, pid := range b.processes() {
				c.Errorf("%d is left: %v", pid, syscall.Kill(pid, syscall.SIGKILL))
			}
		})
	})
	return b
}

// boxForOne serves queueForOne.
func boxForOne(t *testing.T, flags ...string) *box {
	t.Parallel()
	b := newBox(t)
	b.serve(append(flags, "--manifests", b.write("queues.yaml", queueForOne))...)
	return b
}

func (b *box) serve(flags ...string) {
	ports, err := lab.FreePorts(b.t.Context(), 1)
	require.NoError(b.t, err)
	b.flags = slices.Concat(flags, []string{"--secure-port", strconv.Itoa(ports[0])})
	b.start()
}

func (b *box) start() {
	b.t.Helper()
	started, err := lab.StartSluice(b.t.Context(), binary, b.dir, b.flags...)
	require.NoError(b.t, err)
	b.Sluice, b.KueueV1beta2Interface = started, kueueclient.NewForConfigOrDie(started.Config)
	b.t.Cleanup(func() {
		if started.Kill(); b.t.Failed() {
			b.t.Log(started.Output())
		}
	})
}

func (b *box) path(name string) string { return filepath.Join(b.dir, name) }

// write makes an executable file. Tests run in parallel, and no process may fork while it is open: it could not be run.
func (b *box) write(name, content string) string {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	require.NoError(b.t, os.WriteFile(b.path(name), []byte(content), 0o755))
	return b.path(name)
}

// read is empty for a file that is not there.
func (b *box) read(name string) string {
	content, _ := os.ReadFile(b.path(name))
	return string(content)
}

func (b *box) eventually(check func(*assert.CollectT)) {
	b.t.Helper()
	require.EventuallyWithT(b.t, check, patience, poll)
}

func (b *box) awaitText(name, text string) {
	b.t.Helper()
	b.eventually(func(c *assert.CollectT) { assert.Contains(c, b.read(name), text, name) })
}

// processes lists those that were started on this box, and their descendants, without the server.
func (b *box) processes() (pids []int) {
	all, err := procfs.AllProcs()
	require.NoError(b.t, err)
	for _, process := range all {
		if environment, _ := process.Environ(); slices.Contains(environment, b.environment[0]) {
			pids = append(pids, process.PID)
		}
	}
	return pids
}

// awaitNothingLeft waits until no process is left, and no Workload holds quota, waits or is kept from deletion.
func (b *box) awaitNothingLeft() {
	b.t.Helper()
	b.eventually(func(c *assert.CollectT) {
		assert.Empty(c, b.processes(), "processes")
		list, err := b.Workloads("").List(b.t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		for _, w := range list.Items {
			assert.True(c, workload.Is(&w, kueue.WorkloadFinished), "%s is finished", w.Name)
			assert.Empty(c, w.Finalizers, w.Name)
		}
		queues, err := b.ClusterQueues().List(b.t.Context(), metav1.ListOptions{})
		require.NoError(c, err)
		for _, queue := range queues.Items {
			assert.Zero(c, queue.Status.ReservingWorkloads+queue.Status.PendingWorkloads, queue.Name)
		}
	})
}

// process is a program that a user has started.
type process struct {
	*box
	name    string
	command *exec.Cmd
	input   io.WriteCloser
	exited  chan struct{}
}

// command has no terminal, and sends its output to NAME.out and NAME.err.
func (b *box) command(name string, args ...string) *process {
	p := &process{box: b, name: name, command: exec.CommandContext(b.t.Context(), args[0], args[1:]...), exited: make(chan struct{})}
	p.command.Dir, p.command.Env, p.command.SysProcAttr = b.dir, b.environment, &syscall.SysProcAttr{Setsid: true}
	create := func(ending string) *os.File {
		file, err := os.Create(b.path(name + ending))
		require.NoError(b.t, err)
		b.t.Cleanup(func() {
			if file.Close(); b.t.Failed() {
				b.t.Logf("%s%s:\n%s", name, ending, b.read(name+ending))
			}
		})
		return file
	}
	p.command.Stdout, p.command.Stderr = create(".out"), create(".err")
	var err error
	p.input, err = p.command.StdinPipe()
	require.NoError(b.t, err)
	return p
}

func (p *process) launch() *process {
	require.NoError(p.t, p.command.Start())
	go func() {
		defer close(p.exited)
		_ = p.command.Wait() // status tells.
	}()
	return p
}

// sluice runs a subcommand to its end, which must be a good one, and returns its output.
func (b *box) sluice(args ...string) string {
	b.t.Helper()
	p := b.command(args[0], append([]string{binary}, args...)...).launch()
	require.Zero(b.t, p.status(), p.stderr())
	return p.stdout()
}

// run starts `sluice run` for a Workload of that name.
func (b *box) run(name string, args ...string) *process {
	return b.command(name, slices.Concat([]string{binary, "run", "--name", name}, args)...).launch()
}

func shell(script string) []string { return []string{"--", "sh", "-c", script} }

// These scripts hold a lock for as long as any process of theirs is at work, and fail with 99 if another has it.
const (
	lock = `mkdir lock || exit 99; `
	// untilTold exits with the status that it reads.
	untilTold = lock + `echo started; read status; rmdir lock; exit $status`
	brief     = lock + `rmdir lock`
	// slowToStop ends at SIGTERM, and leaves a child that goes on until there is a file named go.
	slowToStop = lock + `(trap 'echo stopping; until rm go 2>/dev/null; do sleep 0.05; done; rmdir lock; exit' TERM; sleep 600 & echo started; wait) & wait`
)

// occupy returns once a script runs.
func (b *box) occupy(name, script string, flags ...string) *process {
	b.t.Helper()
	p := b.run(name, append(flags, shell(script)...)...)
	p.awaitOutput("started")
	p.await(func(w *kueue.Workload) bool { run, _ := runs.Of(w); return run.Group != 0 })
	return p
}

// enqueue returns once a script has been told to wait.
func (b *box) enqueue(name, script string, flags ...string) *process {
	b.t.Helper()
	p := b.run(name, append(flags, shell(script)...)...)
	b.awaitText(name+".err", "in queue")
	return p
}

func (p *process) stdout() string { return p.read(p.name + ".out") }
func (p *process) stderr() string { return p.read(p.name + ".err") }

func (p *process) awaitOutput(text string) {
	p.t.Helper()
	p.awaitText(p.name+".out", text)
}

func (p *process) tell(line any) {
	_, err := fmt.Fprintln(p.input, line)
	require.NoError(p.t, err)
}

func (p *process) signal(s syscall.Signal) { require.NoError(p.t, p.command.Process.Signal(s)) }

// status waits for the end. It is -1 for a death by a signal.
func (p *process) status() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(patience):
		require.FailNow(p.t, p.name+" has not ended")
	}
	return p.command.ProcessState.ExitCode()
}

func (p *process) workload() *kueue.Workload {
	p.t.Helper()
	return p.awaitWorkload(p.name, func(*kueue.Workload) bool { return true })
}

func (p *process) await(holds func(*kueue.Workload) bool) *kueue.Workload {
	p.t.Helper()
	return p.awaitWorkload(p.name, holds)
}

func (b *box) awaitWorkload(name string, holds func(*kueue.Workload) bool) (w *kueue.Workload) {
	b.t.Helper()
	b.eventually(func(c *assert.CollectT) {
		var err error
		w, err = b.Workloads("default").Get(b.t.Context(), name, metav1.GetOptions{})
		require.NoError(c, err)
		assert.True(c, holds(w), "%s: %+v", name, w.Status)
	})
	return w
}

func (b *box) awaitNoWorkload(name string) {
	b.t.Helper()
	b.eventually(func(c *assert.CollectT) {
		_, err := b.Workloads("default").Get(b.t.Context(), name, metav1.GetOptions{})
		assert.True(c, apierrors.IsNotFound(err), "%s: %v", name, err)
	})
}

func (p *process) patch(patch string) {
	_, err := p.Workloads("default").Patch(p.t.Context(), p.name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	require.NoError(p.t, err)
}

func (p *process) record() runs.Run {
	run, isRun := runs.Of(p.workload())
	require.True(p.t, isRun)
	return run
}

func isFinished(w *kueue.Workload) bool { return workload.Is(w, kueue.WorkloadFinished) }

// ending is "REASON: MESSAGE", once the Workload has finished.
func (p *process) ending() string {
	p.t.Helper()
	finished := meta.FindStatusCondition(p.await(isFinished).Status.Conditions, kueue.WorkloadFinished)
	return finished.Reason + ": " + finished.Message
}

// letStop checks that slowToStop is charged for as long as its child lives, and then lets that end.
func (p *process) letStop() {
	p.t.Helper()
	p.awaitOutput("stopping")
	leader := fmt.Sprintf("/proc/%d", p.record().Group)
	p.eventually(func(c *assert.CollectT) { assert.NoDirExists(c, leader) })
	require.True(p.t, workload.HoldsQuota(p.workload()), "it is charged until the whole group has gone")
	p.write("go", "")
}

// state is the letter that ps shows.
func state(pid int) string {
	stat, _ := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	_, rest, _ := bytes.Cut(stat, []byte(") "))
	letter, _, _ := strings.Cut(string(rest), " ")
	return letter
}
