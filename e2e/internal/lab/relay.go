package lab

import (
	"context"
	"io"
	"net"
	"net/url"
	"sync"

	"k8s.io/client-go/tools/clientcmd"
)

// Link is the state of the network between two servers.
type Link int

// The states of a Link.
const (
	Up Link = iota
	// Cut closes each connection.
	Cut
	// Silent keeps connections open, and passes nothing on.
	Silent
)

// Relay stands for the network in front of a server, which a test can cut. It outlasts that server's restarts.
type Relay struct {
	listener net.Listener

	lock   sync.Mutex
	target string
	link   Link
	open   map[net.Conn]bool
}

// StartRelay listens on loopback until ctx ends.
func StartRelay(ctx context.Context) (*Relay, error) {
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	r := &Relay{listener: listener, open: map[net.Conn]bool{}}
	context.AfterFunc(ctx, func() {
		listener.Close()
		r.Set(Cut)
	})
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go r.serve(ctx, conn)
		}
	}()
	return r, nil
}

// To passes connections on to HOST:PORT, and returns the relay's own.
func (r *Relay) To(address string) string {
	r.lock.Lock()
	defer r.lock.Unlock()
	r.target = address
	return r.listener.Addr().String()
}

// Front passes connections on to the server of a kubeconfig, and returns that kubeconfig with the relay's address.
func (r *Relay) Front(kubeconfig string) ([]byte, error) {
	file, err := clientcmd.LoadFromFile(kubeconfig)
	if err != nil {
		return nil, err
	}
	cluster := file.Clusters[file.Contexts[file.CurrentContext].Cluster]
	server, err := url.Parse(cluster.Server)
	if err != nil {
		return nil, err
	}
	r.lock.Lock()
	defer r.lock.Unlock()
	r.target, cluster.Server = server.Host, "https://"+r.listener.Addr().String()
	return clientcmd.Write(*file)
}

// Set changes the link. A connection does not survive a silence either, since it has lost bytes.
func (r *Relay) Set(link Link) {
	r.lock.Lock()
	defer r.lock.Unlock()
	if r.link = link; link != Silent {
		for conn := range r.open {
			conn.Close()
		}
		clear(r.open)
	}
}

func (r *Relay) serve(ctx context.Context, conn net.Conn) {
	defer conn.Close()
	r.lock.Lock()
	link, target := r.link, r.target
	r.open[conn] = true
	r.lock.Unlock()
	if link == Cut {
		return
	}
	server, err := new(net.Dialer).DialContext(ctx, "tcp", target)
	if err != nil {
		return
	}
	defer server.Close()
	// Either side's end is the connection's, and its cause is of no interest.
	go func() {
		_, _ = io.Copy(lossy{r, conn}, server)
		conn.Close()
	}()
	_, _ = io.Copy(lossy{r, server}, conn)
}

type lossy struct {
	relay *Relay
	to    io.Writer
}

func (l lossy) Write(data []byte) (int, error) {
	l.relay.lock.Lock()
	link := l.relay.link
	l.relay.lock.Unlock()
	if link == Silent {
		return len(data), nil
	}
	return l.to.Write(data)
}
