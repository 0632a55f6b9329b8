package run

import (
	"encoding/json"
	"os"
	"syscall"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/runs"
)

// order is a message from the front. The first has the plan, and each other a signal.
type order struct {
	Plan   *plan          `json:",omitempty"`
	Signal syscall.Signal `json:",omitempty"`
}

// plan is what the supervisor cannot tell from the command line, which is the same as the front's.
type plan struct {
	Workload *kueue.Workload
	Run      runs.Run
	// Foreground is the front's process group if the front is a shell's job with the terminal to itself, or else 0.
	Foreground int
}

// report is a message from the supervisor, with one field set.
type report struct {
	Submitted bool   `json:",omitempty"`
	Started   *start `json:",omitempty"`
	// Stopped is the signal that has suspended the command, if that was not the front's doing.
	Stopped syscall.Signal `json:",omitempty"`
	// Gone follows each start, when the whole group has ended.
	Gone *gone `json:",omitempty"`
	// Outcome is the last. The supervisor then lives on until the server has it too.
	Outcome *outcome `json:",omitempty"`
}

type start struct {
	Group       int
	HasTerminal bool
}

type gone struct {
	// Killed says that the command has had no chance to put the terminal in order.
	Killed bool
}

// link is one end of the socket between the two. It closes when the other end's process dies, however that happens.
type link[In, Out any] struct {
	socket *os.File
	// received is closed after the last message.
	received chan In
}

func newLink[In, Out any](descriptor int) link[In, Out] {
	syscall.CloseOnExec(descriptor)
	l := link[In, Out]{socket: os.NewFile(uintptr(descriptor), "link"), received: make(chan In)}
	go func() {
		defer close(l.received)
		for decoder := json.NewDecoder(l.socket); ; {
			var message In
			if decoder.Decode(&message) != nil {
				return
			}
			l.received <- message
		}
	}()
	return l
}

// send fails only if the other has died, which received tells.
func (l link[In, Out]) send(message Out) { _ = json.NewEncoder(l.socket).Encode(message) }
