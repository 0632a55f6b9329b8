package etcd

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/api/v3/v3rpc/rpctypes"
	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/util/version"

	"sluice.dev/sluice/storage/internal/kv"
)

const (
	// requestTimeout is above the 7 s after which etcd gives up on a write by itself.
	requestTimeout = 10 * time.Second
	// rangeTimeout is for a read of many values.
	rangeTimeout = 30 * time.Second
	// keepAlive is the least that gRPC allows.
	keepAlive  = 10 * time.Second
	retryDelay = 250 * time.Millisecond
)

// Config says where the keys are.
type Config struct {
	Servers                   []string
	CAFile, CertFile, KeyFile string
	// Prefix starts with a slash, and does not end with one.
	Prefix string
}

// String is for messages.
func (c Config) String() string {
	return fmt.Sprintf("the prefix %s of etcd at %s", c.Prefix, strings.Join(c.Servers, ","))
}

// connect returns once a server has answered.
func (c Config) connect(ctx context.Context) (_ *clientv3.Client, err error) {
	// gRPC's own delay grows to two minutes, for which a server that is back would go unused.
	reconnect := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: requestTimeout}
	reconnect.Backoff.BaseDelay, reconnect.Backoff.MaxDelay = retryDelay, 2*time.Second
	config := clientv3.Config{
		Endpoints: c.Servers, DialKeepAliveTime: keepAlive, DialKeepAliveTimeout: keepAlive,
		DialOptions: []grpc.DialOption{grpc.WithConnectParams(reconnect)}, Logger: zap.NewNop(),
	}
	if c.CAFile != "" || c.CertFile != "" {
		if config.TLS, err = (transport.TLSInfo{TrustedCAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile}).ClientConfig(); err != nil {
			return nil, fmt.Errorf("reading the certificates for etcd: %w", err)
		}
	}
	client, err := clientv3.New(config)
	if err != nil {
		return nil, err
	}
	if err := checkVersion(ctx, client); err != nil {
		_ = client.Close() // The cause is what needs reporting.
		return nil, fmt.Errorf("reaching %s: %w", strings.Join(c.Servers, ","), err)
	}
	return client, nil
}

// checkVersion refuses an etcd that may report a watch's progress ahead of its events, which would lose them.
func checkVersion(ctx context.Context, client *clientv3.Client) error {
	limited, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	// The client's own wrapper would hide why the connection fails.
	answer, err := etcdserverpb.NewMaintenanceClient(client.ActiveConnection()).Status(limited, new(etcdserverpb.StatusRequest), grpc.WaitForReady(true))
	if err != nil {
		return translate(ctx, err)
	}
	if found, err := version.ParseGeneric(answer.Version); err != nil || found.LessThan(version.MustParseGeneric("3.5.13")) {
		return fmt.Errorf("it runs etcd %s, and Sluice needs 3.5.13 or later", answer.Version)
	}
	return nil
}

// call bounds one request, which would otherwise wait for as long as etcd is away.
func call[T any](ctx context.Context, limit time.Duration, request func(context.Context) (T, error)) (T, error) {
	limited, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	response, err := request(clientv3.WithRequireLeader(limited))
	return response, translate(ctx, err)
}

// translate takes the caller's own context, whose end is no fault of etcd's.
func translate(ctx context.Context, err error) error {
	code := status.Code(err)
	if known, ok := errors.AsType[rpctypes.EtcdError](err); ok {
		code = known.Code()
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, rpctypes.ErrCompacted):
		return kv.ErrCompacted
	case errors.Is(err, rpctypes.ErrFutureRev):
		return kv.ErrFutureRevision
	case errors.Is(err, rpctypes.ErrNoSpace):
		return fmt.Errorf("%w: etcd has reached its quota; compact and defragment it, and disarm its alarm", kv.ErrFull)
	case errors.Is(err, rpctypes.ErrRequestTooLarge), code == codes.ResourceExhausted && !errors.Is(err, rpctypes.ErrTooManyRequests):
		return kv.ErrTooLarge
	case code == codes.InvalidArgument, code == codes.PermissionDenied, code == codes.Unauthenticated:
		return fmt.Errorf("etcd has refused the request: %w", err)
	}
	// The cause is only quoted: a deadline in the chain would be taken for the caller's.
	return fmt.Errorf("%w: %s", kv.ErrUnavailable, status.Convert(err).Message())
}
