package decision

import (
	"testing"

	"github.com/stretchr/testify/require"
)

// CheckShortcuts is for a State with one tree. It has one Workload of each crowd, and each head, choose with the shortcuts of a round and without them.
func (s *State) CheckShortcuts(t *testing.T) {
	var shared lineups
	for _, q := range s.clusterQueues {
		entries := []*entry{q.line.head()}
		for _, c := range q.line.parked {
			entries = append(entries, c.first)
		}
		for _, e := range entries {
			if e == nil {
				continue
			}
			short, full := s.assignHead(e, nil, &shared), s.assign(e)
			require.Equal(t, []any{full.rank, full.usage, full.untried}, []any{short.rank, short.usage, short.untried}, e.object.Name)
			require.Equal(t, namesOf(full.victims), namesOf(short.victims), e.object.Name)
			require.True(t, reasonOf(e, full).sameCause(reasonOf(e, short)), e.object.Name)
		}
	}
}

func namesOf(victims []victim) (names []string) {
	for _, v := range victims {
		names = append(names, v.object.Name+" "+v.why)
	}
	return names
}
