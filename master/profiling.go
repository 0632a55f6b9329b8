package master

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/http/pprof"
	"time"

	"k8s.io/klog/v2"
)

// runProfiling has a listener of its own, so that a start or an API server that hangs can be examined.
func (m *Master) runProfiling(ctx context.Context) (runFunc, error) {
	if m.config.settings.PprofBindAddress == "" {
		return nil, nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", m.config.settings.PprofBindAddress)
	if err != nil {
		return nil, err
	}
	klog.FromContext(ctx).Info("Serving profiles, without authentication", "url", "http://"+listener.Addr().String()+"/debug/pprof/")

	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/cmdline", pprof.Cmdline)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	server := &http.Server{Handler: mux, ReadHeaderTimeout: time.Minute}
	return func(ctx context.Context) error {
		// A profile may take minutes, and a stop does not wait for it.
		defer context.AfterFunc(ctx, func() { server.Close() })()
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	}, nil
}
