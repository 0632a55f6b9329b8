package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/cli/migrate/check"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/workload"
)

func (m *migration) awaitSluice(ctx context.Context) error {
	if m.sluiceAnswers(ctx) == nil {
		return nil
	}
	m.Enumerate("Start Sluice now, with Kueue's Configuration, in one of these ways. It decides nothing until the objects are back.", []string{
		fmt.Sprintf("helm install sluice deploy/chart --namespace %s --set-file configFile=FILE --wait", m.Namespace),
		"sluice serve --kubeconfig FILE --advertise-host HOST --config FILE",
	})
	if source := m.scope.source; source != nil {
		m.Say("Kueue's Configuration is printed by:\n  kubectl get configmap %s -n %s -o 'jsonpath={.data.%s}'",
			source.Name, source.Namespace, strings.ReplaceAll(check.ConfigurationKey, ".", `\.`))
	}
	return m.Await(ctx, "Sluice to answer", m.sluiceAnswers)
}

// sluiceAnswers implies that its webhooks are in force.
func (m *migration) sluiceAnswers(ctx context.Context) error {
	apiService, err := m.Find(ctx, admin.Ref{Kind: admin.APIService, Name: host.APIServiceName(kueue.GroupVersion)})
	if err != nil {
		return err
	}
	ours := apiService != nil
	if ours {
		// One in another namespace would not see the pause ConfigMap.
		ours, err = m.LeadsToSluice(apiService)
	}
	if !ours {
		return cmp.Or(err, errors.New("it has not attached yet"))
	}
	_, err = m.For(admin.Ref{Kind: kueue.GroupVersion.WithKind(workloadKind)}).List(ctx, metav1.ListOptions{Limit: 1})
	return err
}

// restore makes every object, and then what needs the new UIDs of the others.
func (m *migration) restore(ctx context.Context) error {
	keepOrder(m.objects)
	var lock sync.Mutex
	var restored []*unstructured.Unstructured
	uids := map[types.UID]types.UID{}
	err := admin.Each(m.objects, func(saved *unstructured.Unstructured) error {
		var uid types.UID
		err := retry.OnError(retry.DefaultBackoff, isPassing, func() (err error) {
			uid, err = m.put(ctx, saved)
			return err
		})
		lock.Lock()
		defer lock.Unlock()
		switch {
		case lacksNamespace(err):
			m.Say("Left out %s, whose namespace has been deleted.", admin.RefTo(saved))
		case apierrors.IsInvalid(err) || apierrors.IsBadRequest(err):
			return fmt.Errorf("%s is refused; correct it in %s, or take it out: %w", admin.RefTo(saved), m.file, err)
		case err != nil:
			return fmt.Errorf("restoring %s: %w", admin.RefTo(saved), err)
		default:
			restored, uids[saved.GetUID()] = append(restored, saved), uid
		}
		return nil
	})
	if err != nil {
		return err
	}
	if err := admin.Each(restored, func(saved *unstructured.Unstructured) error { return m.complete(ctx, saved, uids) }); err != nil {
		return err
	}
	m.Say("Restored %s.", count(restored))
	return nil
}

// isPassing covers the garbage collector, which may be at work on what an earlier run has restored.
func isPassing(err error) bool {
	return apierrors.IsConflict(err) || apierrors.IsTooManyRequests(err)
}

func lacksNamespace(err error) bool {
	status, ok := errors.AsType[*apierrors.StatusError](err)
	return apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) ||
		ok && apierrors.IsNotFound(err) && status.ErrStatus.Details != nil && status.ErrStatus.Details.Kind == "namespaces"
}

// keepOrder stamps the Workloads so that they wait in Kueue's order: by the second of creation, then by UID.
func keepOrder(objects []*unstructured.Unstructured) {
	for _, w := range objects {
		if w.GetKind() != workloadKind {
			continue
		}
		annotations := w.GetAnnotations()
		if annotations == nil {
			annotations = map[string]string{}
		}
		annotations[workload.QueuedAtAnnotation] = w.GetCreationTimestamp().Add(withinSecond(w.GetUID())).UTC().Format(workload.QueuedAtLayout)
		w.SetAnnotations(annotations)
	}
}

// withinSecond maps UIDs onto a second, in their order. It depends on no other Workload, so that a stamp, which
// cannot be changed, is the same after one has been taken out of the file. Workloads that share a stamp, one
// pair in a billion, may swap places.
func withinSecond(uid types.UID) time.Duration {
	var leading uint32
	_, _ = fmt.Sscanf(string(uid), "%8x", &leading) // A UID that is no UUID comes first.
	return time.Duration(int64(leading) * int64(time.Second) >> 32)
}

// put creates an object or overwrites what an earlier run left, with its status.
func (m *migration) put(ctx context.Context, saved *unstructured.Unstructured) (types.UID, error) {
	object, client, options := anew(saved), m.For(admin.RefTo(saved)), metav1.UpdateOptions{FieldManager: fieldManager}
	stored, err := client.Create(ctx, object, metav1.CreateOptions{FieldManager: fieldManager})
	if apierrors.IsAlreadyExists(err) {
		if stored, err = client.Get(ctx, object.GetName(), metav1.GetOptions{}); err == nil {
			object.SetResourceVersion(stored.GetResourceVersion())
			stored, err = client.Update(ctx, object, options)
		}
	}
	if err != nil {
		return "", err
	}
	if status, found := object.Object["status"]; found {
		stored.Object["status"] = status
		_, err = client.UpdateStatus(ctx, stored, options)
	}
	return stored.GetUID(), err
}

// anew returns a copy without what belongs to the server that it came from. It has no owners yet, so that the
// garbage collector leaves it alone until it is whole.
func anew(saved *unstructured.Unstructured) *unstructured.Unstructured {
	object := saved.DeepCopy()
	for _, field := range []string{
		"uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields", "ownerReferences",
	} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	// Generations start again at 1.
	for _, condition := range admin.Items(object, "status", "conditions") {
		if condition.Object["observedGeneration"] == saved.GetGeneration() {
			condition.Object["observedGeneration"] = int64(1)
		} else {
			delete(condition.Object, "observedGeneration")
		}
	}
	return object
}

// complete gives an object its owners and its field managers back, and goes on with its deletion if that had begun.
// An apply, be it kubectl's or an owner's release of quota, removes only fields that its manager owns.
func (m *migration) complete(ctx context.Context, saved *unstructured.Unstructured, uids map[types.UID]types.UID) error {
	ref, owners := admin.RefTo(saved), saved.GetOwnerReferences()
	for i := range owners {
		owners[i].UID = cmp.Or(uids[owners[i].UID], owners[i].UID)
	}
	err := m.patch(ctx, ref, map[string]any{"metadata": map[string]any{"ownerReferences": owners, "managedFields": saved.GetManagedFields()}})
	if err != nil || saved.GetDeletionTimestamp() == nil {
		return unlessGone(err)
	}
	return m.Delete(ctx, ref)
}
