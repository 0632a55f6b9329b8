package robustness

import (
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/disk"
	"sluice.dev/sluice/e2e/internal/history"
	"sluice.dev/sluice/e2e/internal/traffic"
)

var kills = flag.Int("kills", 0, "how often TestFaults kills the server, at least; it strikes with each fault once in any case")

// strike is one round's server and traffic, as a fault sees them.
type strike struct {
	*server
	round  *traffic.Round
	random *rand.Rand
}

// fault leaves the server dead.
type fault struct {
	name   string
	strike func(strike)
	// exits says that the server ends by itself, and is not killed.
	exits bool
	// slow faults take seconds, and so come less often.
	slow bool
	// cutsPower is left to chance unless it is set.
	cutsPower bool
}

func faults() []fault {
	all := []fault{
		{name: "kill at any time", strike: strike.killSoon},
		{name: "kill after publication", strike: func(s strike) { s.awaitPublication(); s.Kill() }},
		{name: "SIGSTOP", strike: strike.suspend, slow: true},
		{name: "compaction", strike: strike.outlastHistory, slow: true},
		{name: "full disk", strike: strike.fillDisk},
	}
	for _, point := range []disk.Point{disk.DataWrite, disk.DataSync, disk.MetaWrite, disk.MetaSync, disk.Synced} {
		all = append(all, fault{name: "kill " + string(point), strike: func(s strike) { s.killAt(point) }})
	}
	for _, point := range []disk.Point{disk.DataSync, disk.MetaSync} {
		all = append(all, fault{name: "power loss " + string(point), strike: func(s strike) { s.killAt(point) }, cutsPower: true})
	}
	for name, point := range map[string]disk.Point{"data write": disk.DataWrite, "data sync": disk.DataSync, "meta write": disk.MetaWrite, "meta sync": disk.MetaSync} {
		all = append(all, fault{name: "failed " + name, strike: func(s strike) { s.failAt(point) }, exits: true})
	}
	slices.SortFunc(all, func(a, b fault) int { return strings.Compare(a.name, b.name) })
	return all
}

func (s strike) wait(signal <-chan struct{}, what string) {
	select {
	case <-signal:
	case <-time.After(patience):
		s.t.Fatal("waiting for " + what)
	}
}

func (s strike) awaitPublication() { s.wait(s.round.Published(), "a write to be published") }

func (s strike) killSoon() {
	time.Sleep(time.Duration(s.random.Int64N(int64(100 * time.Millisecond))))
	s.Kill()
}

// killAt holds the writer at a point for a while first, so that clients can read whatever shows too early.
func (s strike) killAt(point disk.Point) {
	reached, dead, passes := make(chan struct{}), make(chan struct{}), s.random.IntN(4)
	defer close(dead)
	s.disk.SetHook(func(at disk.Point) syscall.Errno {
		if at != point {
			return 0
		} else if passes--; passes != -1 {
			return 0
		}
		close(reached)
		<-dead
		return syscall.EIO
	})
	s.wait(reached, string(point))
	s.killSoon()
}

func (s strike) failAt(point disk.Point) {
	s.disk.SetHook(func(at disk.Point) syscall.Errno {
		if at == point {
			return syscall.EIO
		}
		return 0
	})
	var err error
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		err = s.Wait()
	}()
	s.wait(exited, "the server to exit")
	require.EqualError(s.t, err, "exit status 1")
	require.Regexp(s.t, "writing .*sluice.db: .*input/output error", s.Output())
}

// fillDisk refuses even to overwrite, as a file system that copies on write does. The server must live through it.
func (s strike) fillDisk() {
	refused, point := make(chan struct{}), []disk.Point{disk.DataWrite, disk.MetaWrite}[s.random.IntN(2)]
	signal := sync.OnceFunc(func() { close(refused) })
	s.disk.SetHook(func(at disk.Point) syscall.Errno {
		if at != point {
			return 0
		}
		signal()
		return syscall.ENOSPC
	})
	s.wait(refused, "a write")
	time.Sleep(100 * time.Millisecond)
	s.get(traffic.Workloads)
	s.disk.SetHook(nil)
	s.awaitPublication()
	s.killSoon()
}

// suspend lasts until the clients have given up, so that their writes take effect after they have timed out.
func (s strike) suspend() {
	require.NoError(s.t, syscall.Kill(s.PID(), syscall.SIGSTOP))
	time.Sleep(traffic.Timeout + 200*time.Millisecond)
	require.NoError(s.t, syscall.Kill(s.PID(), syscall.SIGCONT))
	s.awaitPublication()
	s.killSoon()
}

// outlastHistory goes on until the round's start is compacted, by when the slow watchers are behind that.
func (s strike) outlastHistory() {
	start := s.metrics("sluice_storage_revision")[0]
	s.await("a compaction", 500*time.Millisecond, func() bool { return s.metrics("sluice_storage_compacted_revision")[0] > start })
	s.killSoon()
}

func TestFaults(t *testing.T) {
	t.Parallel()
	s, random := newServer(t, "--compaction-interval=1s"), rand.New(rand.NewPCG(*seed, 0))
	var err error
	s.disk, err = disk.New(filepath.Join(s.data, "sluice.db"))
	require.NoError(t, err)
	s.start()
	require.NoError(t, traffic.Prepare(t.Context(), s.Client))

	t.Log("seed", *seed)
	all, counts := faults(), map[string]int{}
	defer func() {
		for _, name := range slices.Sorted(maps.Keys(counts)) {
			t.Logf("%8d %s", counts[name], name)
		}
	}()
	for i := 0; i < len(all) || counts["kills"] < *kills; i++ {
		f := all[i%len(all)]
		if i >= len(all) && (f.slow || f.exits) && random.IntN(3) > 0 {
			continue
		}
		round, err := traffic.Start(t.Context(), traffic.Servers{s.Client}, random.Uint64())
		require.NoError(t, err)
		current := strike{s, round, random}
		for range 5 + random.IntN(15) {
			current.awaitPublication()
		}
		f.strike(current)
		s.disk.SetHook(nil)
		round.Stop()
		if random.IntN(2) == 0 || f.cutsPower {
			dropped, err := s.disk.CutPower(random)
			require.NoError(t, err)
			counts["power cuts"]++
			counts["sectors dropped"] += dropped
		}
		s.start()
		require.NotContains(t, s.Output(), "meta pages is unreadable")
		result, err := round.Finish(t.Context(), traffic.Servers{s.Client})
		if err == nil {
			err = result.Check()
		}
		if err != nil {
			t.Fatalf("seed %d, round %d, %s: %v\nThe history is in %s", *seed, i, f.name, err, saveHistory(t, result))
		}
		if count(counts, f, result); !f.exits && counts["kills"]%100 == 0 {
			t.Log(counts["kills"], "kills")
		}
	}
	for _, name := range []string{"sectors dropped", "writes done", "writes undecided", "watches resumed after a restart", "watches expired", "admissions"} {
		require.Positive(t, counts[name], "the run has not exercised: %s", name)
	}
}

func count(counts map[string]int, f fault, result *traffic.Result) {
	if counts["fault: "+f.name]++; !f.exits {
		counts["kills"]++
	}
	counts["admissions"] += result.Admissions
	counts["watches resumed after a restart"] += result.Resumed
	counts["watches expired"] += result.Expired
	for _, resource := range result.Resources {
		for _, op := range resource.Operations {
			if op.Verb == history.Get || op.Verb == history.List {
				counts["reads"]++
			} else {
				counts[fmt.Sprint("writes ", op.Outcome)]++
			}
		}
		for _, watch := range resource.Watches {
			counts["watch events"] += len(watch.Events)
		}
	}
}

// saveHistory outlasts the test, because a seed does not repeat the timing.
func saveHistory(t *testing.T, result *traffic.Result) string {
	file, err := os.CreateTemp("", "sluice-history-*.json")
	require.NoError(t, err)
	defer file.Close()
	require.NoError(t, json.NewEncoder(file).Encode(result))
	return file.Name()
}
