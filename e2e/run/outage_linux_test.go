package run

import (
	"os"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/internal/workload"
)

func TestServerRestart(t *testing.T) {
	b := boxForOne(t)
	first, second := b.occupy("first", untilTold), b.enqueue("second", untilTold)
	b.Kill()
	b.awaitText("first.err", "The command runs on")
	b.awaitText("second.err", "Waiting for the server")
	b.start()
	b.awaitText("first.err", "In step with the server again")
	require.True(t, workload.HoldsQuota(first.workload()))
	first.tell(3)
	assert.Equal(t, 3, first.status())

	// This one ends while the server is away.
	second.awaitOutput("started")
	b.Kill()
	second.tell(4)
	assert.Equal(t, 4, second.status())
	assert.Contains(t, second.stderr(), "will be told of the end when it is back")
	b.start()
	assert.Equal(t, "Failed: The command exited with status 4", second.ending())
	b.awaitNothingLeft()
}

func TestTimeLimitWhileServerIsAway(t *testing.T) {
	b := boxForOne(t)
	p := b.run("limited", append([]string{"--time", "2s"}, shell("echo started; sleep 600")...)...)
	p.awaitOutput("started")
	b.Kill()
	assert.Equal(t, 124, p.status())
	b.start()
	b.awaitNothingLeft()
}

func TestServerWiped(t *testing.T) {
	b := boxForOne(t)
	running, waiting := b.occupy("running", untilTold), b.enqueue("waiting", brief)
	before, supervisor := running.workload(), running.record().Process.PID
	b.Kill()
	require.NoError(t, os.RemoveAll(b.path("data")))

	// The newcomer gets to the server before the command that runs does.
	require.NoError(t, syscall.Kill(supervisor, syscall.SIGSTOP))
	b.start()
	newcomer := b.run("newcomer", shell(brief)...)
	newcomer.workload()
	require.NoError(t, syscall.Kill(supervisor, syscall.SIGCONT))

	after := running.await(workload.HoldsQuota)
	assert.NotEqual(t, before.UID, after.UID)
	assert.Equal(t, before.Status.Admission, after.Status.Admission)
	assert.Equal(t, before.Annotations, after.Annotations, "it has its place and its process")
	b.awaitText("newcomer.err", "waits for cpu")
	assert.Contains(t, b.Output(), "admitting nothing until they are charged again")
	assert.Equal(t, before.Spec, waiting.workload().Spec)

	running.tell(3)
	assert.Equal(t, []int{3, 0, 0}, []int{running.status(), waiting.status(), newcomer.status()})
	b.awaitNothingLeft()
}

func TestServerRestored(t *testing.T) {
	for user, kubeconfig := range map[string]string{"administrator": "data/admin.kubeconfig", "member": "ada.kubeconfig"} {
		t.Run(user, func(t *testing.T) {
			b := boxForOne(t)
			b.sluice("user", "add", "ada", "--namespace", "default")
			as := "--kubeconfig=" + kubeconfig
			old, running := b.occupy("old", untilTold, as), b.enqueue("running", untilTold, as)
			b.sluice("backup", "backup")
			old.tell(0)
			running.awaitOutput("started")
			waiting := b.enqueue("waiting", brief, as)

			b.Kill()
			b.sluice("restore", "backup", "--data-dir", "data")
			b.start()
			running.await(workload.HoldsQuota)
			assert.Contains(t, old.ending(), "RunnerLost", "the backup has it running")
			waiting.workload()

			running.tell(3)
			assert.Equal(t, []int{3, 0}, []int{running.status(), waiting.status()})
			assert.Equal(t, "started\n", running.stdout())
			b.awaitNothingLeft()
		})
	}
}
