// Package node tests the shipped image and chart on a cluster of one node, with a real kubelet and containerd.
// It needs root, and runs only by `make test-node`.
//
// The cluster lives in user, mount, PID and network namespaces of its own. Nothing routes out of them, and cgroups
// are read-only there, so resource limits are not enforced. There is no DNS or kube-proxy: kube-apiserver dials a
// Service's endpoints, as on k3s.
package node
