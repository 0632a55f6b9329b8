package apiserver

import (
	"context"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/apiserver/internal/openapi"
)

func TestAStalledRequestDoesNotHoldUpAStop(t *testing.T) {
	for _, protocol := range []string{"h2", "http/1.1"} {
		t.Run(protocol, func(t *testing.T) {
			listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
			require.NoError(t, err)
			s := &Server{codecs: serializer.NewCodecFactory(runtime.NewScheme())}
			config := s.genericConfig(Config{Listener: listener}, new(openapi.Specs))
			config.RequestTimeout = time.Hour
			require.NoError(t, addLoopback(config))
			s.generic, err = config.Complete(nil).New("test", server.NewEmptyDelegate())
			require.NoError(t, err)
			s.generic.ShutdownTimeout = time.Millisecond

			ctx, stop := context.WithCancel(t.Context())
			defer stop()
			s.generic.Handler.NonGoRestfulMux.HandleFunc("/upload", func(_ http.ResponseWriter, r *http.Request) {
				stop()
				_, _ = io.Copy(io.Discard, r.Body)
			})
			loopback := s.Loopback()
			loopback.NextProtos = []string{protocol}
			client, err := rest.HTTPClientFor(loopback)
			require.NoError(t, err)
			body, unsent := io.Pipe()
			defer unsent.Close()
			request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, loopback.Host+"/upload", body)
			require.NoError(t, err)
			go func() {
				if response, err := client.Do(request); err == nil {
					_ = response.Body.Close()
				}
			}()

			stopped := make(chan error, 1)
			go func() { stopped <- s.Run(ctx) }()
			require.Eventually(t, func() bool { return len(stopped) > 0 }, time.Minute, time.Millisecond)
			require.NoError(t, <-stopped)
		})
	}
}
