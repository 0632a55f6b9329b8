package lab

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
)

// Etcd is a cluster of real members on loopback.
type Etcd struct {
	// Members has the process that was last started for each.
	Members []*Process

	program, dir   string
	flags          []string
	clients, peers []string
}

// StartEtcd keeps the members' files in dir. They are killed when ctx ends.
func StartEtcd(ctx context.Context, program, dir string, members int, flags ...string) (*Etcd, error) {
	ports, err := FreePorts(ctx, 2*members)
	if err != nil {
		return nil, err
	}
	e := &Etcd{Members: make([]*Process, members), program: program, dir: dir, flags: flags}
	for i := range members {
		e.clients, e.peers = append(e.clients, loopback(ports[2*i])), append(e.peers, loopback(ports[2*i+1]))
	}
	if err := e.Revive(ctx); err != nil {
		e.Stop()
		return nil, err
	}
	return e, nil
}

// Servers is the value of --etcd-servers.
func (e *Etcd) Servers() string { return strings.Join(e.clients, ",") }

// Revive starts the members that do not run, on the data that they left, and waits until all are healthy.
func (e *Etcd) Revive(ctx context.Context) (err error) {
	var cluster []string
	for i, peer := range e.peers {
		cluster = append(cluster, fmt.Sprint("etcd-", i, "=", peer))
	}
	for i, member := range e.Members {
		if member != nil && !member.hasExited() {
			continue
		}
		name := fmt.Sprint("etcd-", i)
		e.Members[i], err = start(ctx, e.dir, e.program, append([]string{
			"--name", name, "--data-dir", filepath.Join(e.dir, name), "--log-level", "warn", "--initial-cluster", strings.Join(cluster, ","),
			"--listen-client-urls", e.clients[i], "--advertise-client-urls", e.clients[i],
			"--listen-peer-urls", e.peers[i], "--initial-advertise-peer-urls", e.peers[i],
		}, e.flags...)...)
		if err != nil {
			return err
		}
	}
	for i, member := range e.Members {
		err = errors.Join(err, member.await(ctx, answers(http.DefaultClient, e.clients[i]+"/health")))
	}
	return err
}

// Stop kills all members.
func (e *Etcd) Stop() {
	for _, member := range e.Members {
		if member != nil {
			member.Kill()
		}
	}
}
