package run

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

func TestThreeRunsTakeTurns(t *testing.T) {
	b := boxForOne(t)
	first, second, third := b.occupy("first", untilTold), b.enqueue("second", untilTold), b.enqueue("third", untilTold)
	b.awaitText("second.err", "Number 1 in queue main: waits for cpu")
	b.awaitText("third.err", "Number 2 in queue main")
	for i, p := range []*process{first, second, third} {
		p.awaitOutput("started")
		p.tell(i * 7)
		require.Equal(t, i*7, p.status())
		require.True(t, isFinished(p.workload()), "the quota is free when it returns")
	}
	assert.Empty(t, first.stderr(), "a run that does not wait adds nothing to the command's output")
	assert.Equal(t, "Succeeded: The command exited with status 0", first.ending())
	assert.Equal(t, "Failed: The command exited with status 14", third.ending())
	b.awaitNothingLeft()
}

func TestCommandGetsWhatItWasGiven(t *testing.T) {
	b := boxForOne(t)
	args := []string{"", "two words", "$HOME; `id` *", "--cpu", "-h", "--", "a\nb", "\xff\x1b[2J"}
	p := b.run("arguments", append([]string{"printf", "[%s]"}, args...)...)
	require.Zero(t, p.status())
	assert.Equal(t, "["+strings.Join(args, "][")+"]", p.stdout())

	b.write("third", "from 3\n")
	p = b.command("pipeline", "sh", "-c", `echo in | X=y sluice run sh -c 'cat; cat <&3; echo "$X $PWD $SLUICE_WORKLOAD"; echo err >&2' 3<third | cat`).launch()
	require.Zero(t, p.status())
	assert.Regexp(t, `^in\nfrom 3\ny `+b.dir+` sh-\w{6}\n$`, p.stdout())
	assert.Equal(t, "err\n", p.stderr())

	inherited := b.write("inherited", "#!/bin/sh\nls /proc/self/fd; grep -e SigIgn -e SigBlk /proc/self/status\n")
	direct, queued := b.command("direct", "nohup", inherited).launch(), b.command("queued", "nohup", "sluice", "run", inherited).launch()
	require.Zero(t, direct.status()+queued.status())
	assert.Equal(t, direct.stdout(), queued.stdout(), "descriptors and signals")

	p = b.occupy("signals", `for s in HUP INT QUIT USR1 USR2; do trap "echo $s" $s; done; trap 'exit 5' TERM; echo started; while :; do sleep 0.05; done`)
	for name, s := range map[string]syscall.Signal{"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2} {
		p.signal(s)
		p.awaitOutput(name)
	}
	p.signal(syscall.SIGTERM)
	assert.Equal(t, 5, p.status())

	p = b.run("crash", shell(`kill -KILL $$`)...)
	assert.Equal(t, 137, p.status())
	assert.Equal(t, "sluice: crash: The command was ended by SIGKILL\n", p.stderr())

	p = b.run("leftover", shell(`sleep 600 & (sleep 0.1; echo late) & exit 3`)...)
	assert.Equal(t, 3, p.status())
	b.awaitNothingLeft()
}

func TestRefusals(t *testing.T) {
	b := boxForOne(t)
	require.NoError(t, os.WriteFile(b.path("text"), nil, 0o644))
	b.write("bare", "echo no first line\n")
	b.write("windows", "#!/bin/sh\r\necho\r\n")
	require.Zero(t, b.run("taken", "true").status())
	for args, want := range map[string]string{
		"":                             "125 name a command",
		"--cpus 2 true":                "125 unknown flag: --cpus",
		"--cpu -1 true":                "125 want an amount",
		"--cpu 1e-999999999 true":      "125 exponent",
		"--memory 16 true":             "125 give it a unit",
		"--memory 16GB true":           "125 want an amount",
		"--time -1s true":              "125 --time is -1s",
		"--log x true":                 "125 no effect without --detach",
		"--detach --log no/where true": "125 name another with --log",
		"--name Big true":              "125 lowercase",
		"--name taken true":            "125 choose another --name",
		"--name taken --detach true":   "125 choose another --name",
		"--queue mian true":            `125 no LocalQueue "mian", but has: main`,
		"--namespace other true":       "125 the namespace other has no LocalQueue",
		"--priority-class high true":   `125 no WorkloadPriorityClass "high"`,
		"no-such-program":              "127 not found",
		"./no-such-file":               "127 no such file",
		"./windows":                    "127 Windows line endings",
		"./text":                       "126 permission denied",
		"./bin":                        "126 is a directory",
		"./bare":                       "126 #!/bin/sh",
	} {
		p := b.command("refused", slices.Concat([]string{binary, "run"}, strings.Fields(args))...).launch()
		status, message, _ := strings.Cut(want, " ")
		assert.Equal(t, status, fmt.Sprint(p.status()), args)
		assert.Contains(t, p.stderr(), message, args)
	}
	assert.NoFileExists(t, b.path("sluice-taken.out"))
	b.awaitNothingLeft()
}

func TestPreemption(t *testing.T) {
	b := boxForOne(t)
	victim := b.occupy("victim", slowToStop)
	urgent := b.run("urgent", append([]string{"--priority-class", "urgent"}, shell(brief)...)...)
	victim.letStop()
	assert.Zero(t, urgent.status())
	assert.Equal(t, 143, victim.status())
	assert.Contains(t, victim.stderr(), "Evicted: Preempted")

	// Its handler says that all is well, and it has not done its work.
	polite := b.occupy("polite", `trap 'exit 0' TERM; echo started; sleep 600 & wait`)
	assert.Zero(t, b.run("urgent-2", "--priority-class", "urgent", "true").status())
	assert.Equal(t, 143, polite.status())

	deaf := b.occupy("deaf", `trap '' TERM; sleep 600 & echo started; wait`, "--grace", "100ms")
	assert.Zero(t, b.run("urgent-3", "--priority-class", "urgent", "true").status())
	assert.Equal(t, 137, deaf.status())
	b.awaitNothingLeft()
}

func TestChildrenInGroupsOfTheirOwn(t *testing.T) {
	b := boxForOne(t)
	// timeout makes a group, and its parent ends at SIGTERM.
	b.write("slow", "#!/bin/sh\n"+slowToStop)
	victim := b.occupy("victim", `timeout 600 ./slow; :`)
	urgent := b.run("urgent", append([]string{"--priority-class", "urgent"}, shell(brief)...)...)
	victim.letStop()
	assert.Zero(t, urgent.status())
	assert.Equal(t, 143, victim.status())

	p := b.run("leftover", append([]string{"--grace", "100ms"}, shell(`timeout 600 sh -c "trap '' TERM; sleep 600" & exit 3`)...)...)
	assert.Equal(t, 3, p.status())

	p = b.run("orphan", shell(`pid=$(sleep 0.1 >/dev/null & echo $!); while test -e /proc/$pid; do sleep 0.05; done`)...)
	assert.Zero(t, p.status(), "an orphan that has ended is collected")
	b.awaitNothingLeft()
}

func TestRequeue(t *testing.T) {
	b := boxForOne(t)
	p := b.occupy("again", `trap 'rmdir lock; exit 1' TERM; `+untilTold, "--requeue")
	awaitStarts := func(n int) {
		b.eventually(func(c *assert.CollectT) { assert.Equal(c, n, strings.Count(p.stdout(), "started")) })
	}
	assert.Zero(t, b.run("urgent", append([]string{"--priority-class", "urgent"}, shell(brief)...)...).status())
	awaitStarts(2)

	p.patch(`{"spec": {"active": false}}`)
	b.awaitText("again.err", "in queue main: The workload is deactivated")
	assert.False(t, workload.HoldsQuota(p.workload()))
	p.patch(`{"spec": {"active": true}}`)
	awaitStarts(3)

	p.tell(4)
	assert.Equal(t, 4, p.status())
	b.awaitNothingLeft()
}

func TestTimeLimit(t *testing.T) {
	b := boxForOne(t)
	p := b.run("slow", "--time", "3500ms", "--requeue", "sleep", "600")
	assert.Equal(t, 124, p.status())
	assert.Equal(t, "Failed: Its time is up. The command was ended by SIGTERM", p.ending())
	assert.Equal(t, new(int32(4)), p.workload().Spec.MaximumExecutionTimeSeconds)
	b.awaitNothingLeft()
}

func TestInterruptWhileWaiting(t *testing.T) {
	b := boxForOne(t)
	holder := b.occupy("holder", untilTold)
	for s, want := range map[syscall.Signal]int{syscall.SIGINT: 130, syscall.SIGTERM: 143, syscall.SIGHUP: 129, syscall.SIGKILL: -1} {
		p := b.enqueue("waiter", "echo ran")
		p.signal(s)
		assert.Equal(t, want, p.status(), s)
		b.awaitNoWorkload("waiter")
		assert.Empty(t, p.stdout())
	}
	holder.tell(0)
	b.awaitNothingLeft()
}

func TestDeletion(t *testing.T) {
	b := boxForOne(t)
	running, waiting, next := b.occupy("running", slowToStop, "--requeue"), b.enqueue("waiting", brief), b.enqueue("next", brief)
	b.sluice("cancel", "waiting")
	assert.Equal(t, 143, waiting.status())
	assert.Contains(t, waiting.stderr(), "waiting: Cancelled")

	require.NoError(t, b.Workloads("default").Delete(t.Context(), "running", metav1.DeleteOptions{}))
	running.letStop()
	assert.Equal(t, 143, running.status())
	assert.Zero(t, next.status())
	b.awaitNoWorkload("running")

	// With the finalizer gone there is no last look at the Workload, only the event.
	forced := b.occupy("forced", "echo started; exec sleep 600")
	b.sluice("cancel", "--force", "forced")
	assert.Equal(t, 143, forced.status())
	b.awaitNoWorkload("forced")
	b.awaitNothingLeft()
}

func TestKilled(t *testing.T) {
	b := boxForOne(t)
	front := b.occupy("front", slowToStop)
	next := b.enqueue("next", brief)
	front.signal(syscall.SIGKILL)
	front.letStop()
	assert.Zero(t, next.status())
	assert.Contains(t, front.ending(), "'sluice run' was killed")

	const deaf = `trap '' TERM; sleep 600 & echo started; wait`
	supervisor := b.occupy("supervisor", deaf)
	require.NoError(t, syscall.Kill(supervisor.record().Process.PID, syscall.SIGKILL))
	assert.Equal(t, 125, supervisor.status())
	b.awaitNothingLeft()

	both := b.occupy("both", deaf)
	both.killBoth()
	assert.Contains(t, both.ending(), "RunnerLost")
	b.awaitNothingLeft()
}

// killBoth leaves neither the front nor the supervisor a moment to act.
func (p *process) killBoth() {
	supervisor := p.record().Process.PID
	p.signal(syscall.SIGSTOP)
	p.eventually(func(c *assert.CollectT) { assert.Equal(c, "T", state(p.command.Process.Pid)) })
	require.NoError(p.t, syscall.Kill(supervisor, syscall.SIGKILL))
	p.signal(syscall.SIGKILL)
}

// Without its controller, the server knows as little as one on another machine.
func TestNextRunFreesTheQuotaOfADeadOne(t *testing.T) {
	b := boxForOne(t, "--controllers", "*,-run")
	dead := b.occupy("dead", "echo started; sleep 600")
	dead.killBoth()
	b.eventually(func(c *assert.CollectT) { assert.Empty(c, b.processes()) })
	require.True(t, workload.HoldsQuota(dead.workload()))
	assert.Zero(t, b.run("next", "true").status())
	assert.Contains(t, dead.ending(), "RunnerLost")
	b.awaitNothingLeft()
}

func TestDetach(t *testing.T) {
	b := boxForOne(t)
	holder := b.occupy("holder", untilTold)
	// The substitution ends only when nobody has the pipe open any more.
	p := b.command("shell", "sh", "-c", `echo "$(sluice run --detach -- sh -c 'echo out; echo err >&2; cat; exit 3' 2>&1)"`).launch()
	require.Zero(t, p.status())
	name, notice, _ := strings.Cut(p.stdout(), "\n")
	file := "sluice-" + name + ".out"
	assert.Equal(t, "sluice: queued; the output goes to "+b.path(file)+"\n", notice)
	b.awaitText(file, "Waiting in queue main")
	holder.tell(0)
	b.awaitText(file, "out\nerr\nsluice: "+name+": The command exited with status 3\n")

	b.write("log", "before\n")
	logged := b.run("logged", append([]string{"--detach", "--log", "log"}, shell(`trap "echo poked" USR1; echo started; while :; do sleep 0.05; done`)...)...)
	require.Zero(t, logged.status())
	b.awaitText("log", "started")
	require.NoError(t, syscall.Kill(logged.record().Process.PID, syscall.SIGUSR1))
	b.awaitText("log", "poked")
	b.sluice("cancel", "logged")
	assert.Regexp(t, `(?s)^before\n.*Cancelled`, b.read("log"))
	b.awaitNothingLeft()
}

func TestWaitForPodsReady(t *testing.T) {
	t.Parallel()
	b := newBox(t)
	b.serve("--local-queue", "--config", b.write("config.yaml",
		"{apiVersion: config.kueue.x-k8s.io/v1beta2, kind: Configuration, waitForPodsReady: {timeout: 10m, blockAdmission: true}}"))
	first := b.occupy("first", untilTold, "--cpu", "100m")
	assert.Zero(t, b.run("second", "--cpu", "100m", "true").status(), "the first is ready, and blocks nobody")
	assert.True(t, workload.Is(first.workload(), kueue.WorkloadPodsReady))
	first.tell(0)
	b.awaitNothingLeft()
}

func TestMember(t *testing.T) {
	b := boxForOne(t)
	b.sluice("user", "add", "ada", "--namespace", "default")
	const ada = "--kubeconfig=ada.kubeconfig"
	refused := b.run("refused", ada, "--priority-class", "urgent", "true")
	assert.Equal(t, 125, refused.status())
	assert.Contains(t, refused.stderr(), "ada may not use")

	p := b.occupy("ada", `trap 'rmdir lock; exit 1' TERM; `+untilTold, ada, "--requeue", "--time", "1h")
	withdrawn := b.enqueue("withdrawn", brief, ada)
	b.awaitText("withdrawn.err", "Number 1")
	withdrawn.signal(syscall.SIGINT)
	assert.Equal(t, 130, withdrawn.status())

	assert.Zero(t, b.run("urgent", append([]string{"--priority-class", "urgent"}, shell(brief)...)...).status())
	p.awaitOutput("started\nstarted")
	p.tell(6)
	assert.Equal(t, 6, p.status())
	assert.NotContains(t, p.stderr(), "forbidden")
	b.awaitNothingLeft()
}
