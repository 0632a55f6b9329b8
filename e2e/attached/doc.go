// Package attached tests the built binary on a real control plane. Run it with `make test-attached`, which builds that.
//
// The environment can change what it runs on:
//
//	KUBERNETES_BIN     the directory of kube-apiserver, kube-controller-manager and kube-scheduler
//	ETCD               the path of etcd
//	KUEUE              the path of Kueue, without which the tests that need it are skipped
//	TARGET_KUBECONFIG  a cluster that has Sluice and real kubelets; tests that need their own are skipped
//	TARGET_IMAGE       the busybox that Pods run there
package attached
