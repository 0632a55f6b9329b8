package probe

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	admission = `"admission":{"podSetAssignments":[{"count":2,"flavors":{"cpu":"f"}}]}`

	running  = admission
	evicted  = admission + `,"conditions":[{"type":"Evicted","status":"True"}]`
	released = `"conditions":[{"type":"Evicted","status":"True"}]`
)

func version(t *testing.T, name, status string) *Workload {
	w := new(Workload)
	require.NoError(t, json.Unmarshal(fmt.Appendf(nil, `{"metadata":{"name":%q},"status":{%s}}`, name, status), w))
	return w
}

func TestRepeatedEvictionsInOneStepAreALoop(t *testing.T) {
	s := newStage(nil, "marker")
	evict := func(times int) {
		for range times {
			assert.False(t, s.observe(version(t, "a-w", running)))
			assert.True(t, s.observe(version(t, "a-w", evicted)))
			assert.False(t, s.observe(version(t, "a-w", released)))
		}
	}
	s.observe(version(t, "b-w", running))
	evict(loopEvictions - 1)
	s.beginStep()
	evict(loopEvictions - 1)
	assert.Empty(t, s.held("a"))

	evict(1)
	assert.Equal(t, []string{preemptionLoop}, s.held("a"))
	assert.False(t, s.observe(version(t, "a-w", evicted)), "another release would keep the loop going")
	assert.Equal(t, []string{"b-w x2 cpu=f"}, s.held("b"))
}

func TestALoopIsNeverRight(t *testing.T) {
	loop, one, other := []string{preemptionLoop}, []string{"a-w x1"}, []string{"a-w x2"}
	assert.True(t, Step{Holding: one}.allows(one))
	assert.False(t, Step{Holding: one}.allows(other))
	assert.False(t, Step{Holding: one}.allows(loop))
	assert.True(t, Step{Holding: loop}.allows(other))
	assert.False(t, Step{Holding: loop}.allows(loop))
}

func TestRecordingCutsWhatHasNoOutcome(t *testing.T) {
	loop, one, other := []string{preemptionLoop}, []string{"a-w x1"}, []string{"a-w x2"}
	s := Scenario{Steps: make([]Step, 3)}
	s.note(0, one)
	s.note(1, loop)
	assert.Equal(t, []Step{{Holding: one}, {Holding: loop}}, s.Steps)

	s.note(0, one)
	s.note(1, other)
	assert.Equal(t, []Step{{Holding: one}}, s.Steps)
}
