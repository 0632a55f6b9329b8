package apiserver

import (
	"context"
	"net"
)

// closingListener closes the connections that it has accepted when open ends. The generic server never does.
type closingListener struct {
	net.Listener
	open context.Context
}

func (l closingListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	// It fails only if the connection is closed already.
	return closingConn{Conn: conn, forget: context.AfterFunc(l.open, func() { _ = conn.Close() })}, nil
}

type closingConn struct {
	net.Conn
	forget func() bool
}

func (c closingConn) Close() error {
	c.forget()
	return c.Conn.Close()
}
