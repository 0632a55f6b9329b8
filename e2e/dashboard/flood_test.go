package dashboard

import (
	"fmt"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
)

func floodName(i int) string { return fmt.Sprintf("job-%05d", i) }

// flood fills the cohort, and puts n Workloads in line.
func (s *server) flood(n int) {
	s.submit("vision/holder", "cpu=8")
	group, ctx := errgroup.WithContext(s.t.Context())
	group.SetLimit(32)
	for i := range n {
		group.Go(func() error { return s.create(ctx, newWorkload("vision/"+floodName(i), "cpu=1,memory=1Gi")) })
	}
	require.NoError(s.t, group.Wait())
}
