package run

import (
	"io"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/creack/pty"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/runs"
)

const (
	ctrlC = "\x03"
	ctrlZ = "\x1a"
)

// session is a program on a terminal of its own.
type session struct {
	*process
	keyboard *os.File
	// seen is how much of the screen earlier expectations have used up.
	seen int
}

func (b *box) login(name string, args ...string) *session {
	keyboard, device, err := pty.Open()
	require.NoError(b.t, err)
	defer device.Close()
	b.t.Cleanup(func() { keyboard.Close() })
	require.NoError(b.t, pty.Setsize(keyboard, &pty.Winsize{Rows: 24, Cols: 200}))
	// Otherwise a pending read would keep it open after Close.
	require.NoError(b.t, syscall.SetNonblock(int(keyboard.Fd()), true))

	p := b.command(name, args...)
	screen := p.command.Stdout
	p.command.Stdin, p.command.Stdout, p.command.Stderr, p.command.SysProcAttr.Setctty = device, device, device, true
	p.command.Env = append(p.command.Env, "PS1=prompt:$?> ", "TERM=dumb")
	go io.Copy(screen, keyboard) //nolint:errcheck // It ends with an error, when the terminal closes.
	return &session{process: p.launch(), keyboard: keyboard}
}

func (b *box) bash() *session {
	s := b.login("bash", "bash", "--norc", "--noediting", "-i", "-b")
	s.expect("prompt:0>")
	return s
}

func (s *session) press(keys string) {
	_, err := s.keyboard.WriteString(keys)
	require.NoError(s.t, err)
}

// expect waits for a text to come after the last that was expected.
func (s *session) expect(text string) {
	s.t.Helper()
	s.eventually(func(c *assert.CollectT) { assert.Contains(c, s.stdout()[s.seen:], text) })
	s.seen += strings.Index(s.stdout()[s.seen:], text) + len(text)
}

// awaitCommand waits until the process of a Workload's command is in a state.
func (s *session) awaitCommand(name, want string) {
	s.t.Helper()
	s.awaitWorkload(name, func(w *kueue.Workload) bool { run, _ := runs.Of(w); return state(run.Group) == want })
}

// echo says whether it is in the foreground, and then repeats what it reads.
const echo = `#!/bin/sh
set -- $(cat /proc/$$/stat); [ $5 = $8 ] && echo in front || echo behind
while read line; do echo "got $line"; done
`

func TestJobControl(t *testing.T) {
	b := boxForOne(t)
	b.write("bin/repeat", echo)
	s := b.bash()
	s.press("sluice run --name job repeat\n")
	s.expect("in front")
	s.press("one\n")
	s.expect("got one")

	s.press(ctrlZ)
	s.expect("Stopped")
	s.expect("prompt:")
	s.awaitCommand("job", "T")
	s.press("bg\n")
	s.expect("Stopped") // It reads the terminal.
	s.press("fg\n")
	s.awaitCommand("job", "S")
	s.press("two\n")
	s.expect("got two")
	s.press(ctrlC)
	s.expect("prompt:130>")

	// In a pipeline, the command gets the terminal only by reading it.
	s.press("sluice run --name piped repeat | cat\n")
	s.expect("behind")
	s.press("three\n")
	s.expect("got three")
	s.press(ctrlZ)
	s.expect("Stopped")
	s.expect("prompt:")

	// An eviction does not wait for the user to come back.
	assert.Zero(t, b.run("urgent", "--priority-class", "urgent", "true").status())
	s.press("fg\n")
	s.expect("Evicted: Preempted")
	s.expect("prompt:")
	s.press("exit\n")
	b.awaitNothingLeft()
}

func TestCtrlCEndsAScript(t *testing.T) {
	b := boxForOne(t)
	b.write("bin/repeat", echo)
	s := b.bash()
	for _, command := range []string{"repeat", `sh -c "echo got \$0; exec sleep 600" ready`} {
		s.press(`bash -c 'for i in 1 2; do sluice run ` + command + `; touch went-on; done'` + "\n")
		if command == "repeat" {
			s.expect("behind")
			s.press("ready\n")
		}
		s.expect("got ready")
		s.press(ctrlC)
		s.expect("prompt:130>")
		assert.NoFileExists(t, b.path("went-on"), command)
	}
	s.press("exit\n")
	b.awaitNothingLeft()
}

func TestWaitingOnATerminal(t *testing.T) {
	b := boxForOne(t)
	holder, s := b.occupy("holder", untilTold), b.bash()
	s.press("sluice run --name waiter true\n")
	s.expect("Number 1 in queue main")
	s.press(ctrlC)
	s.expect("\r\x1b[Ksluice: waiter: Withdrawn from the queue\r\n")
	s.expect("prompt:130>")
	b.awaitNoWorkload("waiter")

	// Closing the terminal ends a run, unless that is detached.
	s.press("sluice run --detach --name detached echo survived; sluice run --name attached true\n")
	s.expect("attached: Number 2")
	require.NoError(t, s.keyboard.Close())
	b.awaitNoWorkload("attached")
	holder.tell(0)
	b.awaitText("sluice-detached.out", "survived")
	b.awaitNothingLeft()
}

func TestTerminalIsPutInOrder(t *testing.T) {
	b := boxForOne(t)
	s := b.bash()
	s.press("stty -g >before; sluice run --name raw sh -c 'stty raw -echo; echo is $0; exec sleep 600' raw; stty -g >after\n")
	s.expect("is raw")
	b.sluice("cancel", "raw")
	s.expect("prompt:0>")
	assert.Equal(t, b.read("before"), b.read("after"))
}

// As under `ssh -t`, nothing could resume it.
func TestCtrlZWithoutAShell(t *testing.T) {
	b := boxForOne(t)
	s := b.login("alone", binary, "run", b.write("repeat", echo))
	s.expect("in front")
	s.press(ctrlZ + "on\n")
	s.expect("got on")
	s.press("\x04")
	assert.Zero(t, s.status())
}
