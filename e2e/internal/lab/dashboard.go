package lab

import (
	"context"
	"regexp"
)

// Dashboard is a running `sluice dashboard`.
type Dashboard struct {
	*Process
	// Link is what it printed, and is made of the other three.
	Link, Origin, Port, Token string
}

var dashboardLink = regexp.MustCompile(`(?m)^(http://127\.0\.0\.1:(\d+))/#token=(\w+)$`)

// StartDashboard logs to dir. It is killed when ctx ends.
func StartDashboard(ctx context.Context, binary, dir string, flags ...string) (*Dashboard, error) {
	p, err := start(ctx, dir, binary, append([]string{"dashboard"}, flags...)...)
	if err != nil {
		return nil, err
	}
	if err := p.await(ctx, func(context.Context) bool { return dashboardLink.MatchString(p.Output()) }); err != nil {
		return nil, err
	}
	link := dashboardLink.FindStringSubmatch(p.Output())
	return &Dashboard{Process: p, Link: link[0], Origin: link[1], Port: link[2], Token: link[3]}, nil
}
