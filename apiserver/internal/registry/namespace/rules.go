// Package namespace has the rules for the Namespaces of a standalone server.
package namespace

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
	"sluice.dev/sluice/internal/client"
)

// Shape is as in Kubernetes.
func Shape() registry.Shape {
	return registry.Shape{
		Versions: []schema.GroupVersion{corev1.SchemeGroupVersion},
		Names:    crd.Names{Kind: "Namespace", Plural: "namespaces", Singular: "namespace", ShortNames: []string{"ns"}},
		Columns: []registry.Column{
			registry.TextColumn("Status", func(n *corev1.Namespace) string { return string(n.Status.Phase) }),
			registry.AgeColumn(),
		},
	}
}

// Rules holds a namespace by an ordinary finalizer, where Kubernetes has a list in the spec.
func Rules() registry.Rules[*corev1.Namespace] {
	return registry.Rules[*corev1.Namespace]{
		ValidName: apivalidation.ValidateNamespaceName,
		Prepare: func(namespace, old *corev1.Namespace) {
			if old == nil {
				namespace.Status.Phase = corev1.NamespaceActive
			}
			metav1.SetMetaDataLabel(&namespace.ObjectMeta, corev1.LabelMetadataName, namespace.Name)
			fieldrules.KeepFinalizer(namespace, old, client.NamespaceFinalizer)
		},
		Ignored: func(namespace *corev1.Namespace) []string {
			foreign := func(name corev1.FinalizerName) bool { return name != corev1.FinalizerKubernetes }
			return fieldrules.Named(map[string]bool{"spec.finalizers": slices.ContainsFunc(namespace.Spec.Finalizers, foreign)})
		},
		Fields: func(namespace *corev1.Namespace) fields.Set {
			return fields.Set{"status.phase": string(namespace.Status.Phase)}
		},
	}
}
