package history

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// ErrNotLinearizable covers a lost write, a stale read, and a revision that goes back.
var ErrNotLinearizable = errors.New("not linearizable")

const (
	// unseen is the revision of a write that took effect without anybody learning of it.
	unseen = -1
	// end follows all decided operations. An undecided one takes effect, or else comes after it. If it could
	// also fail at any earlier place, the search would try every subset of them.
	end Verb = "end"
)

// model is the server as one copy that does one thing at a time.
type model struct {
	State
	// revision is the highest that has been handed out. Writes to other resources leave gaps.
	revision int64
	ended    bool
}

func (m model) step(op Operation) (legal bool, _ model) {
	if m.ended {
		return true, m
	}
	switch op.Verb {
	case end:
		return true, model{ended: true}
	case Get:
		return op.Read[op.Key] == m.State[op.Key], m
	case List:
		return op.Read == m.State && op.Revision >= m.revision, model{State: m.State, revision: op.Revision}
	}
	if m.State[op.Key].Revision != op.Expect {
		return op.Outcome == Refused, m
	}
	switch {
	case op.Outcome == Refused:
		return false, m
	case op.Verb == Delete:
		m.State[op.Key] = Version{}
	case op.Outcome == Undecided:
		m.State[op.Key] = Version{op.Value, unseen}
	case op.Revision <= m.revision:
		return false, m
	default:
		m.State[op.Key], m.revision = Version{op.Value, op.Revision}, op.Revision
	}
	return true, m
}

// decide settles the undecided writes that somebody has seen, and leaves out those that add no possibility.
func (r *Resource) decide() (operations []porcupine.Operation) {
	revisionOf := map[string]int64{}
	for _, c := range r.changes() {
		if !c.deleted {
			revisionOf[c.Value] = c.Revision
		}
	}
	byCall := slices.SortedFunc(slices.Values(r.Operations), func(a, b Operation) int { return a.Call.Compare(b.Call) })
	const never = math.MaxInt64
	tried := map[Operation]bool{}
	for _, op := range byCall {
		call, returned := int64(op.Call.Sub(byCall[0].Call)), int64(op.Return.Sub(byCall[0].Call))
		if op.Outcome == Undecided {
			// Of the unseen writes that expect the same, one at most takes effect, and the first can stand for any.
			attempt := Operation{Verb: op.Verb, Key: op.Key, Expect: op.Expect}
			if revision, seen := revisionOf[op.Value]; seen && op.Verb == Put {
				op.Outcome, op.Revision, returned = Done, revision, never-2
			} else if tried[attempt] {
				continue
			} else {
				tried[attempt], returned = true, never
			}
		}
		operations = append(operations, porcupine.Operation{Input: op, Call: call, Return: returned})
	}
	return append(operations, porcupine.Operation{Input: Operation{Verb: end}, Call: never - 1, Return: never - 1})
}

func (r *Resource) checkLinearizable() error {
	operations := r.decide()
	result := porcupine.CheckOperationsTimeout(porcupine.Model{
		Init: func() any { return model{State: r.Initial, revision: r.InitialRevision} },
		Step: func(state, input, _ any) (bool, any) { return state.(model).step(input.(Operation)) },
	}, operations, time.Minute)
	if result != porcupine.Ok {
		return fmt.Errorf("%w: porcupine's verdict on %d operations is %s", ErrNotLinearizable, len(operations), result)
	}
	return nil
}
