package multikueuecluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/tools/cache"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/controllers/internal/reconcile"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/inform"
)

// errNotYet is only reported if it lasts.
var errNotYet = errors.New("the Secrets of Sluice's namespace have not been listed; the log says if a permission is missing")

// secrets has the kubeconfigs in Sluice's namespace. It watches them only once one has been asked for.
type secrets struct {
	// host is nil when Sluice stands alone.
	host  *host.Host
	queue *reconcile.Queue
	// changed is called with the name of a Secret.
	changed func(name string)

	once     sync.Once
	began    time.Time
	informer cache.SharedIndexInformer
	err      error
}

func (s *secrets) read(ctx context.Context, name string) ([]byte, error) {
	if s.host == nil {
		return nil, errors.New("a standalone server has no Secrets; use locationType Path, and --member-kubeconfig-dir")
	}
	if s.once.Do(func() { s.began, s.err = time.Now(), s.watch(ctx) }); s.err != nil {
		return nil, s.err
	}
	if !s.informer.HasSynced() {
		return nil, errNotYet
	}
	item, found, _ := s.informer.GetStore().GetByKey(s.host.Namespace + "/" + name) // An informer's store has no errors.
	if !found {
		return nil, fmt.Errorf("the Secret %q does not exist in the namespace %s", name, s.host.Namespace)
	}
	if text := item.(*corev1.Secret).Data[kueue.MultiKueueConfigSecretKey]; len(text) > 0 {
		return text, nil
	}
	return nil, fmt.Errorf("the Secret %q has nothing under the key %s", name, kueue.MultiKueueConfigSecretKey)
}

func (s *secrets) watch(ctx context.Context) error {
	s.informer = coreinformers.NewSecretInformer(s.host.Client, s.host.Namespace, 0, nil)
	// Helm keeps whole releases in this namespace.
	trim := s.informer.SetTransform(func(item any) (any, error) {
		const key = kueue.MultiKueueConfigSecretKey
		secret := item.(*corev1.Secret)
		return &corev1.Secret{
			ObjectMeta: metav1.ObjectMeta{Namespace: secret.Namespace, Name: secret.Name, ResourceVersion: secret.ResourceVersion},
			Data:       map[string][]byte{key: secret.Data[key]},
		}, nil
	})
	err := inform.OnChange(s.informer, func(old, now *corev1.Secret) { s.changed(cmp.Or(now, old).Name) })
	s.queue.Go(func() { s.informer.RunWithContext(ctx) })
	return errors.Join(trim, err)
}
