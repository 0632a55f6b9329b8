package storage

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strings"

	"github.com/spf13/pflag"

	"sluice.dev/sluice/storage/internal/etcd"
)

const defaultEtcdPrefix = "/sluice"

// Etcd is where several processes keep one database.
type Etcd struct {
	// Servers are URLs. Without any, the database is a file in the data directory.
	Servers []string
	// CAFile verifies the servers, and CertFile and KeyFile are shown to them.
	CAFile, CertFile, KeyFile string
	// Prefix is empty for /sluice.
	Prefix string
}

// AddFlags binds the flags that kube-apiserver has for these.
func (e *Etcd) AddFlags(flags *pflag.FlagSet) {
	flags.StringSliceVar(&e.Servers, "etcd-servers", e.Servers, "`URLS` of etcd's members, separated by commas, for a database that several replicas share.")
	flags.StringVar(&e.CAFile, "etcd-cafile", e.CAFile, "`FILE` with the certificate authority that verifies etcd. (default the system's)")
	flags.StringVar(&e.CertFile, "etcd-certfile", e.CertFile, "`FILE` with a client certificate for etcd.")
	flags.StringVar(&e.KeyFile, "etcd-keyfile", e.KeyFile, "`FILE` with that certificate's key.")
	flags.StringVar(&e.Prefix, "etcd-prefix", e.Prefix, "`PREFIX` of Sluice's keys in etcd. (default "+defaultEtcdPrefix+")")
}

// Check says which flag is wrong. It makes no connection.
func (e Etcd) Check() error {
	hasFiles := e.CAFile != "" || e.CertFile != "" || e.KeyFile != ""
	switch {
	case len(e.Servers) == 0 && (hasFiles || e.Prefix != ""):
		return errors.New("--etcd-cafile, --etcd-certfile, --etcd-keyfile and --etcd-prefix have no effect without --etcd-servers")
	case (e.CertFile == "") != (e.KeyFile == ""):
		return errors.New("--etcd-certfile and --etcd-keyfile go together")
	case e.config().Prefix == "/":
		return errors.New("--etcd-prefix must name a folder, such as " + defaultEtcdPrefix)
	}
	for _, server := range e.Servers {
		u, err := url.Parse(server)
		switch {
		case err != nil || u.Scheme != "http" && u.Scheme != "https" || u.Port() == "" || u.User != nil || strings.Trim(u.Path, "/") != "":
			return fmt.Errorf("--etcd-servers: %q is not a URL such as https://etcd-0.example.com:2379", server)
		case !strings.HasPrefix(e.Servers[0], u.Scheme+":"):
			return errors.New("--etcd-servers: all must be https, or all http")
		case hasFiles && u.Scheme == "http":
			return fmt.Errorf("--etcd-servers: %s is not https, so the certificates would have no effect", server)
		}
	}
	return nil
}

func (e Etcd) config() etcd.Config {
	config := etcd.Config{Servers: e.Servers, CAFile: e.CAFile, CertFile: e.CertFile, KeyFile: e.KeyFile, Prefix: defaultEtcdPrefix}
	if e.Prefix != "" {
		config.Prefix = path.Join("/", e.Prefix)
	}
	return config
}

// OpenEtcd joins a database as one of its replicas, and makes it if the prefix is empty. Quota has no effect there.
func (o Options) OpenEtcd(ctx context.Context, e Etcd) (*Store, error) {
	engine, err := etcd.Open(ctx, e.config(), etcd.Options{CompactionInterval: o.CompactionInterval, Log: o.Log})
	if err != nil {
		return nil, err
	}
	s := newStore(engine)
	s.shared = true
	return s, nil
}
