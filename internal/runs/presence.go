package runs

import (
	"context"
	"io"
	"path"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/machine"
	"sluice.dev/sluice/internal/workload"
)

const (
	// returnTime is how long a server waits for runners that may never be let in again.
	returnTime = 10 * time.Second
	// chargeTime is how long it then waits for their admissions, which a member cannot write.
	chargeTime = time.Second
	lookEvery  = 50 * time.Millisecond
)

// AnyPort is for a server whose replicas may listen on others. It then waits for strangers' commands too.
const AnyPort = ""

func presencePrefix(serverPort string) string { return path.Join("run", serverPort) + "/" }

// Announce tells a server that later starts on this machine, on that port, that the command runs. Any local
// user could say so, and all that they gain by it is the delay of AwaitReturn.
func (r Run) Announce(serverPort string) (io.Closer, error) {
	return machine.Claim(presencePrefix(serverPort) + r.ID)
}

// AwaitReturn returns once the commands that run on this machine have their Workloads in the cache, or have had
// their time. That is at once, unless the store was wiped or restored under them.
func AwaitReturn(ctx context.Context, cache *client.Cache, serverPort string) {
	log := klog.FromContext(ctx)
	lacking := func(isBack func(*kueue.Workload) bool) int {
		ids, err := machine.Claims(presencePrefix(serverPort))
		if err != nil {
			log.Error(err, "Could not look for commands of sluice run on this machine")
		}
		if len(ids) == 0 {
			return 0
		}
		for _, w := range client.ListAll[*kueue.Workload](cache) {
			if run, isRun := Of(w); isRun && isBack(w) {
				ids = slices.DeleteFunc(ids, func(id string) bool { return path.Base(id) == run.ID })
			}
		}
		return len(ids)
	}
	await := func(limit time.Duration, isBack func(*kueue.Workload) bool) {
		// Whether it was time or the server that ended, there is nothing more to wait for.
		_ = wait.PollUntilContextTimeout(ctx, lookEvery, limit, true, func(context.Context) (bool, error) { return lacking(isBack) == 0, nil })
	}
	uncharged := lacking(workload.HoldsQuota)
	if uncharged == 0 {
		return
	}
	log.Info("Commands of sluice run are ahead of the stored data; admitting nothing until they are charged again", "commands", uncharged)
	await(returnTime, func(*kueue.Workload) bool { return true })
	await(chargeTime, workload.HoldsQuota)
	log.Info("Admitting again", "commandsNotYetCharged", lacking(workload.HoldsQuota))
}
