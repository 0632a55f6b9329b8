package migrate

import (
	"context"
	"encoding/json"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/host"
)

// fileKey is set in the pause ConfigMap before anything is removed. From then on, the cluster is not the truth.
const fileKey = "file"

// checkNoOtherMigration catches a run that goes on with another --namespace, and would take the half of Kueue
// that is left for the whole.
func (m *migration) checkNoOtherMigration(ctx context.Context) error {
	if m.pause != nil {
		return nil
	}
	selector := fields.OneTermEqualSelector(metav1.ObjectNameField, host.PauseConfigMap)
	others, err := m.Typed.CoreV1().ConfigMaps(metav1.NamespaceAll).List(ctx, metav1.ListOptions{
		FieldSelector: selector.String(), LabelSelector: labels.FormatLabels(host.Labels()),
	})
	if err == nil && len(others.Items) > 0 {
		return fmt.Errorf("a migration to a Sluice in the namespace %s is under way; name that with --namespace", others.Items[0].Namespace)
	}
	return err
}

// begin makes the pause ConfigMap. From here on Sluice may be started, and decides nothing.
func (m *migration) begin(ctx context.Context) (err error) {
	if m.pause != nil {
		return nil
	}
	options := metav1.CreateOptions{FieldManager: fieldManager}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: m.Namespace}}
	if _, err := m.Typed.CoreV1().Namespaces().Create(ctx, namespace, options); err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("creating the namespace %s: %w", m.Namespace, err)
	}
	pause := new(unstructured.Unstructured)
	pause.SetGroupVersionKind(admin.ConfigMap)
	pause.SetName(host.PauseConfigMap)
	pause.SetLabels(host.Labels())
	if m.pause, err = m.For(m.Pause()).Create(ctx, pause, options); err != nil {
		return fmt.Errorf("creating %s: %w", m.Pause(), err)
	}
	return nil
}

func (m *migration) noteFile(ctx context.Context) error {
	return m.patch(ctx, m.Pause(), map[string]any{"data": map[string]string{fileKey: m.file}})
}

func (m *migration) notedFile() string {
	if m.pause == nil {
		return ""
	}
	return admin.Text(m.pause, "data", fileKey)
}

// finish deletes the pause ConfigMap last, so that its absence says that nothing is left to do.
func (m *migration) finish(ctx context.Context) error {
	if err := m.lowerGuard(ctx); err != nil {
		return err
	}
	if err := m.Delete(ctx, m.Pause()); err != nil {
		return err
	}
	m.Say("The migration is finished, and Sluice is in charge. What is left of Kueue's installation can be removed.")
	return nil
}

func (m *migration) patch(ctx context.Context, ref admin.Ref, change map[string]any, subresources ...string) error {
	body, err := json.Marshal(change)
	if err == nil {
		_, err = m.For(ref).Patch(ctx, ref.Name, types.MergePatchType, body, metav1.PatchOptions{FieldManager: fieldManager}, subresources...)
	}
	if err != nil {
		return fmt.Errorf("patching %s: %w", ref, err)
	}
	return nil
}
