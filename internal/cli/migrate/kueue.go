package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	visibility "sigs.k8s.io/kueue/apis/visibility/v1beta2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/cli/migrate/check"
)

// managerLabels are on Kueue's Deployment, from its manifests or from its chart.
const managerLabels = "app.kubernetes.io/name=kueue,control-plane=controller-manager"

// installation is what the cluster has of Kueue.
type installation struct {
	deployments           []appsv1.Deployment
	webhooks, apiServices []admin.Ref
	crds                  []*unstructured.Unstructured
	// configurations are the ConfigMaps that it is started with, of which the last counts.
	configurations []admin.Ref
}

func findKueue(ctx context.Context, cluster *admin.Cluster) (found installation, err error) {
	if found.crds, err = cluster.KueueCRDs(ctx); err != nil {
		return found, err
	}
	deployments, err := cluster.Typed.AppsV1().Deployments(metav1.NamespaceAll).List(ctx, metav1.ListOptions{LabelSelector: managerLabels})
	if err != nil {
		return found, fmt.Errorf("looking for Kueue's Deployment: %w", err)
	}
	found.addDeployments(deployments.Items)
	for _, kind := range []schema.GroupVersionKind{admin.ValidatingWebhooks, admin.MutatingWebhooks} {
		configurations, err := cluster.List(ctx, kind, hasKueuesWebhooks)
		if err != nil {
			return found, err
		}
		for _, configuration := range configurations {
			found.webhooks = append(found.webhooks, admin.RefTo(configuration))
		}
	}
	apiServices, err := cluster.List(ctx, admin.APIService, func(apiService *unstructured.Unstructured) bool {
		return admin.Text(apiService, "spec", "group") == visibility.SchemeGroupVersion.Group
	})
	for _, apiService := range apiServices {
		if ours, err := cluster.LeadsToSluice(apiService); err != nil {
			return found, err
		} else if !ours {
			found.apiServices = append(found.apiServices, admin.RefTo(apiService))
		}
	}
	return found, err
}

// addDeployments leaves out a Sluice that has taken Kueue's names, but not its Configuration: Kueue's may be gone by then.
func (i *installation) addDeployments(labelled []appsv1.Deployment) {
	for _, deployment := range labelled {
		isKueue := !check.IsSluices(deployment.Labels)
		if isKueue {
			i.deployments = append(i.deployments, deployment)
		}
		for _, volume := range deployment.Spec.Template.Spec.Volumes {
			if volume.ConfigMap == nil {
				continue
			}
			ref := admin.Ref{Kind: admin.ConfigMap, Namespace: deployment.Namespace, Name: volume.ConfigMap.Name}
			if isKueue && volume.Name == "manager-config" {
				i.configurations = append(i.configurations, ref)
			} else if !isKueue && volume.Name == "config" {
				i.configurations = slices.Insert(i.configurations, 0, ref)
			}
		}
	}
}

func (i installation) checkVersion() error {
	for _, crd := range i.crds {
		if version := kindOf(crd).Version; slices.Contains(servedKinds(), kindOf(crd).Kind) && version != kueue.GroupVersion.Version {
			return fmt.Errorf("%s stores %s, not %s; upgrade Kueue to v0.17 first", admin.RefTo(crd), version, kueue.GroupVersion.Version)
		}
	}
	return nil
}

// hasKueuesWebhooks goes by the webhooks, since the name of their configuration depends on how Kueue was installed.
func hasKueuesWebhooks(configuration *unstructured.Unstructured) bool {
	return slices.ContainsFunc(admin.Items(configuration, "webhooks"), func(webhook *unstructured.Unstructured) bool {
		return slices.Contains([]string{"mresourceflavor.kb.io", "vresourceflavor.kb.io"}, admin.Text(webhook, "name"))
	})
}

// kindOf is in the version that is stored, which can be read without Kueue's conversion webhook.
func kindOf(crd *unstructured.Unstructured) schema.GroupVersionKind {
	kind := schema.GroupVersionKind{Group: admin.Text(crd, "spec", "group"), Kind: admin.Text(crd, "spec", "names", "kind")}
	for _, version := range admin.Items(crd, "spec", "versions") {
		if version.Object["storage"] == true {
			kind.Version = admin.Text(version, "name")
		}
	}
	return kind
}

// entryPoints are the ways in which the host calls Kueue.
func (i installation) entryPoints() []admin.Ref { return slices.Concat(i.webhooks, i.apiServices) }

func (m *migration) objectsOf(ctx context.Context, crd *unstructured.Unstructured) ([]*unstructured.Unstructured, error) {
	return m.List(ctx, kindOf(crd), func(*unstructured.Unstructured) bool { return true })
}

// stopKueue must succeed before any Workload is deleted: Kueue stops the work of one that goes.
func (m *migration) stopKueue(ctx context.Context) error {
	if err := m.convertStored(ctx); err != nil {
		return fmt.Errorf("storing older objects as %s, for which Kueue has to run: %w", kueue.GroupVersion.Version, err)
	}
	for _, deployment := range m.kueue.deployments {
		ref := deploymentRef(&deployment)
		// Unlike a write to the Deployment itself, this is not sent to Kueue's webhook, which may be dead by now.
		if err := m.patch(ctx, ref, map[string]any{"spec": map[string]any{"replicas": 0}}, "scale"); err != nil {
			return err
		}
		if err := m.Await(ctx, ref.String()+" to stop", func(ctx context.Context) error { return m.hasStopped(ctx, &deployment) }); err != nil {
			return err
		}
	}
	if len(m.kueue.webhooks) == 0 {
		return nil
	}
	return m.Await(ctx, "Kueue to stop", m.webhooksAreDead)
}

func deploymentRef(deployment *appsv1.Deployment) admin.Ref {
	return admin.Ref{Kind: appsv1.SchemeGroupVersion.WithKind("Deployment"), Namespace: deployment.Namespace, Name: deployment.Name}
}

// convertStored has the host store again what an older Kueue wrote, while the webhook that converts it answers.
func (m *migration) convertStored(ctx context.Context) error {
	for _, crd := range m.kueue.crds {
		if stored, _, _ := unstructured.NestedStringSlice(crd.Object, "status", "storedVersions"); len(stored) < 2 {
			continue
		}
		objects, err := m.objectsOf(ctx, crd)
		if err != nil {
			return err
		}
		err = admin.Each(objects, func(object *unstructured.Unstructured) error {
			return unlessGone(m.patch(ctx, admin.RefTo(object), map[string]any{}))
		})
		if err != nil {
			return err
		}
		// A later run, with Kueue stopped, could not repeat this.
		change := map[string]any{"status": map[string]any{"storedVersions": []string{kindOf(crd).Version}}}
		if err := m.patch(ctx, admin.RefTo(crd), change, "status"); err != nil {
			return err
		}
	}
	return nil
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// hasStopped looks at the pods, since a Deployment's status does not count those that are terminating.
func (m *migration) hasStopped(ctx context.Context, deployment *appsv1.Deployment) error {
	pods, err := m.Typed.CoreV1().Pods(deployment.Namespace).List(ctx, metav1.ListOptions{LabelSelector: metav1.FormatLabelSelector(deployment.Spec.Selector)})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
			return fmt.Errorf("its pod %s is still there", pod.Name)
		}
	}
	return nil
}

// webhooksAreDead also sees a Kueue that runs outside the cluster, or that something has scaled up again.
func (m *migration) webhooksAreDead(ctx context.Context) error {
	probe := new(unstructured.Unstructured)
	probe.SetGroupVersionKind(kueue.GroupVersion.WithKind("ResourceFlavor"))
	probe.SetGenerateName(fieldManager + "-")
	_, err := m.For(admin.RefTo(probe)).Create(ctx, probe, metav1.CreateOptions{FieldManager: fieldManager, DryRun: []string{metav1.DryRunAll}})
	switch {
	case err == nil:
		return errors.New("its webhooks still answer; if it runs outside the cluster, stop it now")
	case strings.Contains(err.Error(), `resourceflavor.kb.io": failed to call webhook`):
		return nil
	}
	return err
}

// removeKueue leaves its Deployment, Configuration and permissions to whatever installed them.
func (m *migration) removeKueue(ctx context.Context) error {
	if err := m.Delete(ctx, m.kueue.entryPoints()...); err != nil {
		return err
	}
	if err := m.Await(ctx, "Kueue's objects to go", m.emptyCRDs); err != nil {
		return err
	}
	for _, crd := range m.kueue.crds {
		if err := m.Delete(ctx, admin.RefTo(crd)); err != nil {
			return err
		}
	}
	err := m.Await(ctx, "Kueue's CRDs to go", func(ctx context.Context) error {
		left, err := m.KueueCRDs(ctx)
		if len(left) > 0 {
			return fmt.Errorf("%s is still there", admin.RefTo(left[0]))
		}
		return err
	})
	if err == nil && len(m.kueue.crds) > 0 {
		m.Say("Removed Kueue's webhooks, APIServices and CRDs.")
	}
	return err
}

// emptyCRDs returns nil once they have no objects. Deleting a CRD that has some would wait for their finalizers
// for ever, and would have whatever they own collected.
func (m *migration) emptyCRDs(ctx context.Context) error {
	var left []*unstructured.Unstructured
	for _, crd := range m.kueue.crds {
		objects, err := m.objectsOf(ctx, crd)
		if unlessGone(err) != nil {
			return err
		}
		left = append(left, objects...)
	}
	if len(left) == 0 {
		return nil
	}
	return errors.Join(fmt.Errorf("the garbage collector has %d left to orphan", len(left)),
		admin.Each(left, func(object *unstructured.Unstructured) error { return unlessGone(m.orphan(ctx, object)) }))
}

// orphan deletes an object, with no finalizer but the one under which the garbage collector frees its dependents.
func (m *migration) orphan(ctx context.Context, object *unstructured.Unstructured) error {
	ref := admin.RefTo(object)
	kept := slices.DeleteFunc(object.GetFinalizers(), func(finalizer string) bool { return finalizer != metav1.FinalizerOrphanDependents })
	if len(kept) < len(object.GetFinalizers()) {
		change := map[string]any{"metadata": map[string]any{"resourceVersion": object.GetResourceVersion(), "finalizers": kept}}
		if err := m.patch(ctx, ref, change); err != nil {
			return err
		}
	}
	if object.GetDeletionTimestamp() != nil {
		return nil
	}
	return admin.Failure("deleting", ref, m.For(ref).Delete(ctx, ref.Name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}))
}
