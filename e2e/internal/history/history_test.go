package history

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// good has one operation each second, and one watch of them all. The write of "d" times out, and is seen later.
func good() *Resource {
	r := &Resource{InitialRevision: 10, Operations: []Operation{
		0: {Verb: Put, Key: 0, Value: "a", Outcome: Done, Revision: 11},
		1: {Verb: Put, Key: 0, Value: "b", Expect: 11, Outcome: Done, Revision: 13},
		2: {Verb: Put, Key: 0, Value: "x", Expect: 11, Outcome: Refused},
		3: {Verb: Get, Key: 0, Outcome: Done, Read: State{{"b", 13}}},
		4: {Verb: Put, Key: 1, Value: "c", Outcome: Done, Revision: 14},
		5: {Verb: Delete, Key: 1, Expect: 14, Outcome: Done},
		6: {Verb: Put, Key: 2, Value: "d", Outcome: Undecided},
		7: {Verb: Delete, Key: 0, Expect: 13, Outcome: Undecided},
		8: {Verb: List, Outcome: Done, Revision: 15, Read: State{{"b", 13}}},
		9: {Verb: List, Outcome: Done, Revision: 18, Read: State{0: {"b", 13}, 2: {"d", 16}}},
	}, Watches: []Watch{{After: 10, Events: []Event{
		0: {Added, 0, Version{"a", 11}, second(0)},
		1: {Modified, 0, Version{"b", 13}, second(1)},
		2: {Added, 1, Version{"c", 14}, second(4)},
		3: {Deleted, 1, Version{"c", 15}, second(5)},
		4: {Added, 2, Version{"d", 16}, second(8)},
		5: {Bookmark, 0, Version{"", 18}, second(9)},
	}}}}
	for i := range r.Operations {
		r.Operations[i].Call, r.Operations[i].Return = second(i), second(i).Add(time.Millisecond)
	}
	return r
}

func second(n int) time.Time { return time.Unix(int64(n), 0) }

func TestEachCheckerRejectsABadHistory(t *testing.T) {
	require.NoError(t, good().Check())
	skip := func(i int) func(*Resource, []Event) {
		return func(r *Resource, events []Event) { r.Watches[0].Events = slices.Delete(events, i, i+1) }
	}
	for name, c := range map[string]struct {
		spoil func(r *Resource, events []Event)
		want  error
	}{
		"a stale read":         {func(r *Resource, _ []Event) { r.Operations[3].Read[0] = Version{"a", 11} }, ErrNotLinearizable},
		"a lost write":         {func(r *Resource, _ []Event) { r.Watches, r.Operations[8].Read[0] = nil, Version{"a", 11} }, ErrNotLinearizable},
		"a lost deletion":      {func(r *Resource, _ []Event) { r.Watches, r.Operations[9].Read[1] = nil, Version{"c", 14} }, ErrNotLinearizable},
		"two winners":          {func(r *Resource, _ []Event) { r.Operations[2].Outcome, r.Operations[2].Revision = Done, 12 }, ErrNotLinearizable},
		"a baseless refusal":   {func(r *Resource, _ []Event) { r.Operations[2].Expect = 13 }, ErrNotLinearizable},
		"a revision goes back": {func(r *Resource, _ []Event) { r.Watches, r.Operations[8].Revision = nil, 12 }, ErrNotLinearizable},
		"a seen write is lost": {func(r *Resource, _ []Event) { r.Operations[9].Read[2] = Version{} }, ErrNotLinearizable},

		"swapped events":    {func(_ *Resource, e []Event) { e[1], e[2] = e[2], e[1] }, ErrNotOrdered},
		"an early bookmark": {func(_ *Resource, e []Event) { e[4], e[5] = e[5], e[4] }, ErrNotOrdered},

		"a repeated event":  {func(r *Resource, e []Event) { r.Watches[0].Events = slices.Insert(e, 1, e[1]) }, ErrNotUnique},
		"a reused revision": {func(r *Resource, _ []Event) { r.Operations[4].Revision = 13 }, ErrNotUnique},

		"a skipped update":            {skip(1), ErrNotComplete},
		"a skipped deletion":          {skip(3), ErrNotComplete},
		"a skipped write, undecided":  {skip(4), ErrNotComplete},
		"an update that seems an add": {func(_ *Resource, e []Event) { e[1].Type = Added }, ErrNotComplete},

		"a late start":   {skip(0), ErrNotResumable},
		"an early start": {func(r *Resource, _ []Event) { r.Watches[0].After = 11 }, ErrNotResumable},

		"an invented event":       {func(_ *Resource, e []Event) { e[5] = Event{Added, 3, Version{"z", 19}, second(10)} }, ErrNotFaithful},
		"a refused write is seen": {func(_ *Resource, e []Event) { e[5] = Event{Modified, 0, Version{"x", 19}, second(10)} }, ErrNotFaithful},
		"a seen deletion is lost": {func(_ *Resource, e []Event) { e[5] = Event{Deleted, 0, Version{"b", 17}, second(8)} }, ErrNotFaithful},
		"a seen revision is lost": {func(_ *Resource, e []Event) { e[5] = Event{Bookmark, 0, Version{"", 19}, second(8)} }, ErrNotFaithful},
	} {
		t.Run(name, func(t *testing.T) {
			r := good()
			c.spoil(r, r.Watches[0].Events)
			require.ErrorIs(t, r.Check(), c.want)
		})
	}
}

func TestManyUndecidedWritesStillGetAVerdict(t *testing.T) {
	r := good()
	for i := range 200 {
		r.Operations = append(r.Operations, Operation{Verb: Put, Key: i % Keys, Value: fmt.Sprint(i), Expect: int64(i % 13), Call: second(0), Outcome: Undecided})
	}
	require.NoError(t, r.Check())
	r.Operations[9].Read[0] = Version{"a", 11}
	require.ErrorContains(t, r.Check(), "Illegal")
}

func TestQuotaCheckerRejectsOneMomentOfExcess(t *testing.T) {
	a, b, release := Holding{"a", 1, 3}, Holding{"b", 3, 2}, Holding{"a", 2, 0}
	require.NoError(t, (&Queue{Quota: 4, Views: [][]Holding{{a, a, release, b}, {a}}}).Check())
	require.ErrorIs(t, (&Queue{Quota: 4, Views: [][]Holding{{a, b, release}}}).Check(), ErrQuotaPassed)
}
