package lab

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"regexp"

	"sluice.dev/sluice/internal/pki"
)

// Estimator is a running `sluice estimator`, and the files of both ends.
type Estimator struct {
	*Process
	Port string

	dir       string
	authority *pki.Authority
}

var estimatorPort = regexp.MustCompile(`Listening on 127\.0\.0\.1:(\d+)\n`)

// StartEstimator answers for the cluster of a kubeconfig under a name, until ctx ends. Its files are in dir.
func StartEstimator(ctx context.Context, binary, dir, kubeconfig, name string) (*Estimator, error) {
	authority, bundle, err := newAuthority()
	if err != nil {
		return nil, err
	}
	e := &Estimator{dir: dir, authority: authority}
	manager, err := e.authority.Client("manager")
	if err := errors.Join(err, os.WriteFile(e.file("ca"), bundle, 0o600), e.write("manager", manager), e.Rename(name)); err != nil {
		return nil, err
	}
	e.Process, err = start(ctx, dir, binary, "estimator", "--kubeconfig", kubeconfig, "--bind-address", "127.0.0.1", "--secure-port", "0",
		"--client-ca-file", e.file("ca"), "--tls-cert-file", e.file("estimator"), "--tls-private-key-file", e.file("estimator"))
	if err != nil {
		return nil, err
	}
	if err := e.await(ctx, func(context.Context) bool { return estimatorPort.MatchString(e.Output()) }); err != nil {
		return nil, err
	}
	e.Port = estimatorPort.FindStringSubmatch(e.Output())[1]
	return e, nil
}

// Rename gives it a certificate for another name.
func (e *Estimator) Rename(name string) error {
	pair, err := e.authority.Server([]string{name})
	return errors.Join(err, e.write("estimator", pair))
}

// ManagerFlags are the credentials of a manager that may ask it.
func (e *Estimator) ManagerFlags() []string {
	return []string{"--scheduler-estimator-ca-file", e.file("ca"), "--scheduler-estimator-cert-file", e.file("manager"), "--scheduler-estimator-key-file", e.file("manager")}
}

func (e *Estimator) file(name string) string { return filepath.Join(e.dir, name+".pem") }

func (e *Estimator) write(name string, pair pki.Pair) error {
	return os.WriteFile(e.file(name), append(pair.Certificate, pair.Key...), 0o600)
}
