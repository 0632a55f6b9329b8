// Package quotaadmission puts writes before the ledger of tenant quotas: Sluice's own as an admission plugin, and
// the host's as a route.
package quotaadmission

import (
	"context"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/warning"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/manifests"
	"sluice.dev/sluice/internal/tenant"
	"sluice.dev/sluice/internal/tenant/evaluator"
)

// remotePatience is how long a write waits for a silent leader before it looks whether any quota concerns it.
const remotePatience = 250 * time.Millisecond

// Plugin must be the last of its chain, so that what another refuses is not charged.
type Plugin struct {
	Enforcer tenant.Enforcer
	// Remote says that the ledger may be another replica's, which can fall silent.
	Remote bool

	// The rest is for when there is no term, and so no ledger.

	// Limits returns those of each stored quota on a namespace.
	Limits func(ctx context.Context, namespace string) ([]corev1.ResourceList, error)
	// Migrating reports whether objects that existed before are being brought back.
	Migrating func() bool
}

var _ admission.ValidationInterface = Plugin{}

// Handles implements admission.Interface.
func (Plugin) Handles(operation admission.Operation) bool {
	return operation == admission.Create || operation == admission.Update
}

// Validate implements admission.ValidationInterface.
func (p Plugin) Validate(ctx context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	object, isObject := a.GetObject().(client.Object)
	if !isObject || a.GetSubresource() != "" {
		return nil
	}
	old, _ := a.GetOldObject().(client.Object)
	p.warn(ctx, object)
	if a.GetNamespace() == "" || !canCostMore(object, old) || tenant.IsAdoption(ctx) {
		return nil
	}
	needsNoLedger := sync.OnceValue(func() bool { return p.cannotWait(a) || p.isUnlimited(ctx, a) })
	asking := ctx
	if p.Remote {
		var giveUp context.CancelFunc
		asking, giveUp = context.WithCancel(ctx)
		defer giveUp()
		defer time.AfterFunc(remotePatience, func() {
			if needsNoLedger() {
				giveUp()
			}
		}).Stop()
	}
	err := p.Enforcer.Review(asking, tenant.Request{Resource: a.GetResource().GroupResource(), DryRun: a.IsDryRun(), Object: object, Old: old})
	if err != nil && (apierrors.IsServiceUnavailable(err) || asking.Err() != nil) && needsNoLedger() {
		return nil
	}
	return err
}

func (p Plugin) warn(ctx context.Context, object client.Object) {
	var hard corev1.ResourceList
	switch quota := object.(type) {
	case *quotav1.ClusterResourceQuota:
		hard = quota.Spec.Quota.Hard
	case *corev1.ResourceQuota:
		hard = quota.Spec.Hard
	default:
		return
	}
	// A quota is valid without its warnings, and its controller reports them too.
	texts, _ := p.Enforcer.Warnings(ctx, hard)
	for _, text := range texts {
		warning.AddWarning(ctx, "", text)
	}
}

func canCostMore(object, old client.Object) bool {
	switch object := object.(type) {
	case *corev1.Event, *v1alpha1.Trial:
		return false
	case *kueue.Workload:
		return old == nil || evaluator.IsPending(object) && !evaluator.IsPending(old.(*kueue.Workload))
	case *corev1.PersistentVolumeClaim:
		return true
	}
	return old == nil
}

// cannotWait is true of the writes that a term comes after: the manifests and a migration. They are counted when it starts.
func (p Plugin) cannotWait(a admission.Attributes) bool {
	var manager string
	switch options := a.GetOperationOptions().(type) {
	case *metav1.CreateOptions:
		manager = options.FieldManager
	case *metav1.UpdateOptions:
		manager = options.FieldManager
	}
	isAdministrator := slices.Contains(a.GetUserInfo().GetGroups(), user.SystemPrivilegedGroup)
	return isAdministrator && manager == manifests.FieldManager || p.Migrating()
}

// isUnlimited is false when in doubt.
func (p Plugin) isUnlimited(ctx context.Context, a admission.Attributes) bool {
	limits, err := p.Limits(ctx, a.GetNamespace())
	return err == nil && !slices.ContainsFunc(limits, func(hard corev1.ResourceList) bool {
		return slices.Contains(evaluator.Limited(hard), a.GetResource().GroupResource())
	})
}
