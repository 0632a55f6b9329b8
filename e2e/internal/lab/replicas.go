package lab

import (
	"context"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Leads reports whether a replica, by its own log, has begun to lead and not stopped.
func (p *Process) Leads() bool {
	output := p.Output()
	return !p.hasExited() && strings.LastIndex(output, `"Leading"`) > strings.LastIndex(output, `"No longer leading`)
}

// AwaitLeader returns the index of the one replica that leads, once there is just one.
func AwaitLeader(ctx context.Context, replicas ...*Process) (leader int, err error) {
	err = wait.PollUntilContextTimeout(ctx, poll, patience, true, func(context.Context) (bool, error) {
		leader = slices.IndexFunc(replicas, (*Process).Leads)
		return leader >= 0 && !slices.ContainsFunc(replicas[leader+1:], (*Process).Leads), nil
	})
	return leader, err
}
