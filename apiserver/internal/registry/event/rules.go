// Package event has the rules for the Events of a standalone server.
package event

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metatable "k8s.io/apimachinery/pkg/api/meta/table"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
)

// Shape is as in Kubernetes.
func Shape(lifetime time.Duration) registry.Shape {
	return registry.Shape{
		Versions:   []schema.GroupVersion{corev1.SchemeGroupVersion},
		Names:      crd.Names{Kind: "Event", Plural: "events", Singular: "event", ShortNames: []string{"ev"}},
		Namespaced: true,
		Lifetime:   lifetime,
		NameIsWide: true,
		Columns: []registry.Column{
			registry.TextColumn("Last Seen", func(e *corev1.Event) string {
				return metatable.ConvertToHumanReadableDateType(cmp.Or(e.LastTimestamp, metav1.Time(e.EventTime), e.CreationTimestamp))
			}),
			registry.TextColumn("Type", func(e *corev1.Event) string { return e.Type }),
			registry.TextColumn("Reason", func(e *corev1.Event) string { return e.Reason }),
			registry.TextColumn("Object", func(e *corev1.Event) string {
				return strings.ToLower(e.InvolvedObject.Kind) + "/" + e.InvolvedObject.Name
			}),
			registry.TextColumn("Message", func(e *corev1.Event) string { return e.Message }),
		},
	}
}

// Rules offers the selectors that `kubectl describe` and `kubectl events` use.
func Rules() registry.Rules[*corev1.Event] {
	return registry.Rules[*corev1.Event]{
		// Kubernetes asks no more of an Event's name than that it fits in a path, which the registry checks.
		ValidName: func(string, bool) []string { return nil },
		Validate: func(e, _ *corev1.Event) field.ErrorList {
			if cmp.Or(e.InvolvedObject.Namespace, metav1.NamespaceDefault) != e.Namespace {
				return field.ErrorList{field.Invalid(field.NewPath("involvedObject", "namespace"), e.InvolvedObject.Namespace, "must be the Event's namespace")}
			}
			return nil
		},
		Fields: func(e *corev1.Event) fields.Set {
			object := &e.InvolvedObject
			return fields.Set{
				"involvedObject.apiVersion": object.APIVersion, "involvedObject.kind": object.Kind,
				"involvedObject.namespace": object.Namespace, "involvedObject.name": object.Name, "involvedObject.uid": string(object.UID),
				"involvedObject.resourceVersion": object.ResourceVersion, "involvedObject.fieldPath": object.FieldPath,
				"reason": e.Reason, "type": e.Type, "source": e.Source.Component, "reportingComponent": e.ReportingController,
			}
		},
	}
}
