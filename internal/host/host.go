// Package host is the cluster that an attached Sluice has joined.
package host

import (
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
)

const (
	// DefaultNamespace is Sluice's own, unless the configuration names another.
	DefaultNamespace = "sluice-system"
	// Name is that of Sluice's Service, ServiceAccount, roles and webhook configurations.
	Name = "sluice"
	// PauseConfigMap, while it exists in Sluice's namespace, keeps Sluice from deciding anything and from
	// touching any Job. Its API is served all the same. A migration holds it until every status is back.
	PauseConfigMap = "sluice-migration"
)

// Host is nil when Sluice stands alone.
type Host struct {
	// Config and Client act as User.
	Config    *rest.Config
	Client    kubernetes.Interface
	Namespace string
	// User is Sluice's ServiceAccount, in a pod or not, so that webhooks can tell its writes from anybody's.
	User string
}
