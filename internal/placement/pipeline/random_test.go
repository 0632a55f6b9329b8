package pipeline

import (
	"fmt"
	"math/big"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/util/sets"

	"sluice.dev/sluice/apis/v1alpha1"
)

// seatBySeat is Webster's method as it is defined, for an even hash.
func seatBySeat(seats int32, parties []party) map[string]int32 {
	result := map[string]int32{}
	claim := func(p party) *big.Rat { return big.NewRat(int64(p.weight), 2*int64(result[p.name])+1) }
	for range seats {
		best := parties[0]
		for _, p := range parties[1:] {
			if order := claim(p).Cmp(claim(best)); order > 0 || order == 0 && result[p.name] < result[best.name] {
				best = p
			}
		}
		result[best.name]++
	}
	return result
}

func TestApportionIsWebstersMethod(t *testing.T) {
	for seed := range uint64(300) {
		random := rand.New(rand.NewPCG(seed, 0))
		parties := []party{{name: "A", weight: 1 + random.Int32N(1000)}}
		for i := range random.IntN(8) {
			parties = append(parties, party{name: string(rune('B' + i)), weight: random.Int32N(1 << random.IntN(8))})
		}
		seats := random.Int32N(150)
		want := seatBySeat(seats, parties)
		for _, p := range apportion(seats, parties, evenUID) {
			require.Equal(t, want[p.name], p.seats, "seed %d", seed)
		}
	}
}

// Work is placed, and then loses one cluster after another.
func TestPropertiesOfDividedWork(t *testing.T) {
	placed := 0
	for seed := range uint64(500) {
		random := rand.New(rand.NewPCG(seed, 1))
		free := make([]int, 1+random.IntN(8))
		for i := range free {
			free[i] = random.IntN(30)
		}
		all, maxClusters, maxRegions := clusters(free...), 1+random.IntN(8), 1+random.IntN(3)
		for _, c := range all {
			c.Spec.Region = fmt.Sprint("r", random.IntN(3))
		}
		policy := []string{even, static(1+random.IntN(5), 1+random.IntN(5), 1), dynamic, aggregated}[random.IntN(4)]
		r := request(t, 1+random.Int32N(40), fmt.Sprintf("%s, spreadConstraints: [{maxGroups: %d}, {spreadByField: region, maxGroups: %d}]", policy, maxClusters, maxRegions))
		spec := v1alpha1.PlacementSpec{Type: v1alpha1.PlacementDivided, Replicas: r.Replicas()}
		for {
			r.Held = HeldBy(spec.Shares)
			assignment, refusal := Plugins().Place(r, all)
			shuffled := slices.Clone(all)
			random.Shuffle(len(shuffled), func(i, j int) { shuffled[i], shuffled[j] = shuffled[j], shuffled[i] })
			require.Equal(t, describe(assignment, refusal), describe(Plugins().Place(r, shuffled)), "seed %d: the order of clusters matters", seed)
			if refusal != nil {
				break
			}
			placed++
			shares := Extend(spec, assignment, false)
			require.True(t, slices.Equal(spec.Shares, shares[:len(spec.Shares)]), "seed %d: a share has moved", seed)
			spec.Shares, spec.LastShareID = shares, shares[len(shares)-1].ID

			owners, regions := make([]int, spec.Replicas), sets.New[string]()
			for _, share := range shares {
				for i := range share.Replicas {
					owners[share.FirstReplica+i]++
				}
			}
			require.Equal(t, slices.Repeat([]int{1}, len(owners)), owners, "seed %d: each pod is in one share", seed)
			for i, c := range all {
				if added := assignment[c.Name] - r.Held[c.Name]; added > 0 {
					require.Empty(t, c.Unavailable, "seed %d", seed)
					require.True(t, !NeedsRoom(r.Policy) || int(added) <= free[i], "seed %d: %s gets more than its room", seed, c.Name)
				}
				if assignment[c.Name] > 0 {
					regions.Insert(c.Spec.Region)
				}
			}
			require.LessOrEqual(t, len(regions), maxRegions, "seed %d", seed)

			r.Held = HeldBy(shares)
			require.LessOrEqual(t, len(r.Held), maxClusters, "seed %d", seed)
			again, _ := Plugins().Place(r, all)
			require.Equal(t, shares, Extend(spec, again, false), "seed %d: an unchanged input has moved something", seed)

			lost := shares[random.IntN(len(shares))].Cluster
			all[lost[0]-'A'].Unavailable = "cluster(s) were not ready"
			spec.Shares = slices.DeleteFunc(spec.Shares, func(share v1alpha1.Share) bool { return share.Cluster == lost })
		}
	}
	require.Greater(t, placed, 1000, "too few cases get past a refusal to show anything")
}
