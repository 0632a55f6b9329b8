// Package estimator has both ends of the question of how many pods fit on a member cluster's nodes. They speak JSON
// over mutual TLS.
package estimator

import (
	"crypto/tls"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/cert"
)

const path = "/v1/max-available-replicas"

// Question is about one Workload.
type Question struct {
	Namespace string   `json:"namespace"`
	PodSets   []PodSet `json:"podSets"`
}

// PodSet is a number of pods that are alike.
type PodSet struct {
	Count int32 `json:"count"`
	// Requests is what one pod takes.
	Requests corev1.ResourceList `json:"requests"`
	// Spec is the result of Footprint.
	Spec corev1.PodSpec `json:"spec"`
}

// answer is how many pods of a single set fit, whatever its count. Of several sets, it is all of their pods or none.
type answer struct {
	MaxReplicas *int32 `json:"maxReplicas"`
}

// Footprint keeps what bears on the choice of a node. A cluster that is only asked learns no image, command or variable.
func Footprint(spec *corev1.PodSpec) corev1.PodSpec {
	ports := func(containers []corev1.Container) (bare []corev1.Container) {
		for _, c := range containers {
			bare = append(bare, corev1.Container{Ports: c.Ports, RestartPolicy: c.RestartPolicy})
		}
		return bare
	}
	return corev1.PodSpec{
		NodeName: spec.NodeName, NodeSelector: spec.NodeSelector, Affinity: spec.Affinity, Tolerations: spec.Tolerations,
		HostNetwork: spec.HostNetwork, InitContainers: ports(spec.InitContainers), Containers: ports(spec.Containers),
		Volumes: slices.DeleteFunc(slices.Clone(spec.Volumes), func(v corev1.Volume) bool {
			return v.Projected != nil || v.ConfigMap != nil || v.Secret != nil || v.DownwardAPI != nil || v.Image != nil
		}),
	}
}

// Credentials are one end's files. They are read for each connection, so a renewed certificate needs no restart.
type Credentials struct {
	// CAFile verifies the other end.
	CAFile, CertFile, KeyFile string
}

// Load returns a configuration that suits either end.
func (c Credentials) Load() (*tls.Config, error) {
	authorities, err := cert.NewPool(c.CAFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.LoadX509KeyPair(c.CertFile, c.KeyFile)
	if err != nil {
		return nil, fmt.Errorf("the certificate %s with the key %s: %w", c.CertFile, c.KeyFile, err)
	}
	return &tls.Config{
		MinVersion: tls.VersionTLS13, Certificates: []tls.Certificate{pair},
		RootCAs: authorities, ClientCAs: authorities, ClientAuth: tls.RequireAndVerifyClientCert, SessionTicketsDisabled: true,
	}, nil
}
