// Package host is the cluster that an attached Sluice has joined.
package host

import (
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	kueuev1beta1 "sigs.k8s.io/kueue/apis/kueue/v1beta1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	visibilityv1beta1 "sigs.k8s.io/kueue/apis/visibility/v1beta1"
	visibility "sigs.k8s.io/kueue/apis/visibility/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/config"
)

const (
	// DefaultNamespace is Sluice's own, unless the configuration names another.
	DefaultNamespace = "sluice-system"
	// Name is that of Sluice's Service, ServiceAccount, roles and webhook configurations.
	Name = "sluice"
	// PauseConfigMap keeps Sluice from deciding anything, and from touching any Job, while it exists in
	// Sluice's namespace. Its API is served all the same. A migration holds it until every status is back.
	PauseConfigMap = "sluice-migration"
	// CAConfigMap is in Sluice's namespace, and has under ca.crt the authorities that verify its serving certificate.
	CAConfigMap = "sluice-ca"
	// AuthenticationConfigMap is in kube-system, and says how to recognise the host's users and its front proxy.
	AuthenticationConfigMap = "extension-apiserver-authentication"
	// FrontProxyCAKey is where that has the front proxy's authority.
	FrontProxyCAKey = "requestheader-client-ca-file"
	// NamespaceUIDAnnotation tells the namespace of an object of Sluice's from a later one of the same name.
	NamespaceUIDAnnotation = "sluice.dev/namespace-uid"
)

// Host is nil when Sluice stands alone.
type Host struct {
	// Config and the clients act as User.
	Config    *rest.Config
	Client    kubernetes.Interface
	Dynamic   dynamic.Interface
	Version   *version.Version
	Namespace string
	// User is Sluice's ServiceAccount, in a pod or not, so that webhooks can tell its writes from anybody's.
	User string
	// OwnsQuotaGroup is set if the host served quota.openshift.io when Sluice started, as OpenShift does.
	OwnsQuotaGroup bool

	// settings decide which further permissions Sluice needs.
	settings *config.Settings
}

// OldestVersion is the first Kubernetes that Sluice attaches to.
func OldestVersion() *version.Version { return version.MajorMinor(1, 30) }

// Labels are on all that Sluice puts on the host for itself.
func Labels() map[string]string { return map[string]string{"app.kubernetes.io/name": Name} }

// ServerLabels are those by which the Service finds Sluice's pod.
func ServerLabels() map[string]string {
	return labels.Merge(Labels(), labels.Set{"app.kubernetes.io/component": "server"})
}

// GroupVersions is all that Sluice may register with the host, each group's preferred version first.
func GroupVersions() []schema.GroupVersion {
	return append(kueueVersions(), quotav1.GroupVersion, v1alpha1.GroupVersion())
}

func kueueVersions() []schema.GroupVersion {
	return []schema.GroupVersion{kueue.GroupVersion, kueuev1beta1.GroupVersion, visibility.SchemeGroupVersion, visibilityv1beta1.SchemeGroupVersion}
}

// APIServiceName is the name that the host demands for a version's APIService.
func APIServiceName(version schema.GroupVersion) string { return version.Version + "." + version.Group }

// APIServiceNames has one for each of GroupVersions.
func APIServiceNames() (names []string) {
	for _, version := range GroupVersions() {
		names = append(names, APIServiceName(version))
	}
	return names
}
