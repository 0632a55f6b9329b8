package run

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"os/user"
	"path/filepath"
	"strconv"
	"syscall"
	"time"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/exit"
	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/machine"
	"sluice.dev/sluice/internal/runs"
)

// reportTime is how long the user is kept waiting for the server to hear of the end.
const reportTime = 5 * time.Second

// front is the process that the user has started.
type front struct {
	link       link[report, order]
	plan       plan
	dial       *dialer
	supervisor *exec.Cmd
	signals    chan os.Signal
	terminal   *terminal
	// group is the command's while it runs.
	group int
}

// launch hands the Workload to a supervisor, and returns what `sluice run` ends with.
func launch(ctx context.Context, o *options, w *kueue.Workload, dial *dialer) error {
	host, _ := os.Hostname()
	f := &front{dial: dial, plan: plan{Workload: w, Run: runs.Run{ID: rand.Text(), User: userName(), Host: host}}, terminal: new(terminal)}
	var log *os.File
	if o.detach {
		var err error
		if log, err = openLog(o.log, w.Name); err != nil {
			return exit.With(statusFailed, fmt.Errorf("the file for the output: %w; name another with --log", err))
		}
		defer log.Close()
		f.plan.Run.Output = log.Name()
	} else {
		f.terminal = openTerminal()
		f.plan.Foreground = f.terminal.soleJob()
	}
	f.signals = notify(syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGWINCH, syscall.SIGTSTP, syscall.SIGCONT)
	if err := f.startSupervisor(log); err != nil {
		return exit.With(statusFailed, fmt.Errorf("starting the supervisor: %w", err))
	}
	// It would stop the front as it takes the terminal back. Ignoring it any earlier would be inherited.
	signal.Ignore(syscall.SIGTTOU)

	end, isOver := f.follow(ctx, o.detach)
	if !isOver {
		fmt.Println(w.Name)
		fmt.Fprintln(os.Stderr, "sluice: queued; the output goes to", output.Safe(log.Name()))
		return nil
	}
	if o.detach && o.log == "" {
		_ = os.Remove(log.Name()) // It is empty, and in nobody's way.
	}
	return f.leave(end)
}

func userName() string {
	if current, err := user.Current(); err == nil {
		return current.Username
	}
	return strconv.Itoa(os.Getuid())
}

func openLog(named, workload string) (*os.File, error) {
	path, err := filepath.Abs(cmp.Or(named, "sluice-"+workload+".out"))
	if err != nil {
		return nil, err
	}
	mode := os.O_WRONLY | os.O_CREATE | os.O_APPEND
	if named == "" {
		// Nobody has asked for this name, so what is there is not ours to write to.
		mode |= os.O_EXCL
	}
	return os.OpenFile(path, mode, 0o666)
}

// notify catches the signals that end a process, and some more. Under nohup a hangup stays ignored, for the command too.
func notify(more ...os.Signal) chan os.Signal {
	signals := make(chan os.Signal, 16)
	if !signal.Ignored(syscall.SIGHUP) {
		more = append(more, syscall.SIGHUP)
	}
	signal.Notify(signals, append(more, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM)...)
	return signals
}

// startSupervisor detaches it if there is a log.
func (f *front) startSupervisor(log *os.File) error {
	program, err := os.Executable()
	if err != nil {
		return err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return err
	}
	// The other end is inherited under its own number, so that the user's descriptors keep theirs.
	defer syscall.Close(ends[1])
	f.link = newLink[report, order](ends[0])
	f.supervisor = &exec.Cmd{
		Path: program, Args: append([]string{os.Args[0], fmt.Sprintf("--%s=%d", supervisorFlag, ends[1])}, os.Args[1:]...),
		Stdin: os.Stdin, Stdout: os.Stdout, Stderr: os.Stderr, SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}
	if log != nil {
		f.supervisor.Stdin, f.supervisor.Stdout, f.supervisor.Stderr = nil, log, log
		f.supervisor.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	}
	if err := f.supervisor.Start(); err != nil {
		return err
	}
	f.link.send(order{Plan: &f.plan})
	return nil
}

// follow returns when the run is over, or else when it may be detached.
func (f *front) follow(ctx context.Context, detach bool) (_ outcome, isOver bool) {
	for {
		select {
		case received := <-f.signals:
			f.passOn(received.(syscall.Signal))
			// A run that has been told to end is not to be reported as queued.
			detach = detach && !ends(received.(syscall.Signal))
		case r, isAlive := <-f.link.received:
			switch {
			case !isAlive:
				return f.standIn(ctx), true
			case r.Outcome != nil:
				return *r.Outcome, true
			case r.Submitted && detach:
				return outcome{}, false
			case r.Started != nil:
				f.group, f.terminal.isLent = r.Started.Group, r.Started.HasTerminal
			case r.Stopped != 0:
				f.onStopped(r.Stopped)
			case r.Gone != nil:
				f.group = 0
				f.terminal.reclaim(r.Gone.Killed)
			}
		}
	}
}

func (f *front) passOn(received syscall.Signal) {
	switch received {
	case syscall.SIGTSTP:
		if !isUnderJobControl() {
			return
		}
		f.link.send(order{Signal: received})
		f.terminal.reclaim(false)
		// Go cannot give a signal that it has caught its default action again.
		_ = syscall.Kill(os.Getpid(), syscall.SIGSTOP)
		return
	case syscall.SIGCONT:
		if f.plan.Foreground != 0 {
			f.terminal.lend(f.group)
		}
	case syscall.SIGINT:
		f.terminal.sawInterrupt = true
	}
	f.link.send(order{Signal: received})
}

// onStopped does for the command what a shell does for a job.
func (f *front) onStopped(by syscall.Signal) {
	wantsTerminal := by == syscall.SIGTTIN || by == syscall.SIGTTOU
	switch {
	case wantsTerminal && f.terminal.lend(f.group), f.terminal.isLent && !isUnderJobControl():
		f.link.send(order{Signal: syscall.SIGCONT})
	case wantsTerminal || f.terminal.isLent:
		// The whole of the front's job stops, as it would have if the command were part of it.
		f.terminal.reclaim(false)
		_ = syscall.Kill(0, syscall.SIGTSTP)
	}
}

// standIn ends the run for a supervisor that has died.
func (f *front) standIn(ctx context.Context) outcome {
	end := failure(fmt.Errorf("the supervisor died (%w), and the run has been ended", f.supervisor.Wait()))
	if f.group != 0 {
		_ = syscall.Kill(-f.group, syscall.SIGKILL) // On Linux the kernel has done that.
		for !machine.GroupIsGone(f.group) {
			time.Sleep(lookInterval)
		}
	}
	f.terminal.reclaim(true)
	ctx, cancel := context.WithTimeout(ctx, reportTime)
	defer cancel()
	t := &ticket{dial: f.dial, record: record{template: f.plan.Workload, run: f.plan.Run}}
	if err := t.settle(ctx, end); err != nil {
		end.Summary += "; the server could not be told: " + err.Error()
	}
	return end
}

// leave gives the supervisor time to free the quota, so that what the user does next finds it free.
func (f *front) leave(end outcome) error {
	if end.News {
		fmt.Fprintf(os.Stderr, "sluice: %s: %s\n", f.plan.Workload.Name, output.SafeLines(end.Summary))
	}
	patience := time.After(reportTime)
	for isWaiting := true; isWaiting; {
		select {
		case <-f.link.received:
			isWaiting = false
			_ = f.supervisor.Wait() // It has said all there is to say.
		case received := <-f.signals:
			isWaiting = !ends(received.(syscall.Signal))
		case <-patience:
			isWaiting = false
			fmt.Fprintf(os.Stderr, "sluice: %s: The server is away, and will be told of the end when it is back\n", f.plan.Workload.Name)
		}
	}
	if end.Signal == syscall.SIGINT {
		f.terminal.interrupt()
	}
	return exit.Status(end.Status)
}

// ends reports whether a signal asks a process to end.
func ends(s syscall.Signal) bool {
	return s == syscall.SIGINT || s == syscall.SIGTERM || s == syscall.SIGHUP || s == syscall.SIGQUIT
}
