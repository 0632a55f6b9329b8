package host

import (
	"context"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/klog/v2"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
)

// APIServices is the resource by which an API group is registered.
func APIServices() schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "apiregistration.k8s.io", Version: "v1", Resource: "apiservices"}
}

// Registered reports whether a version has an APIService, and whether that leads to Sluice.
func (h *Host) Registered(ctx context.Context, version schema.GroupVersion) (exists, ours bool, _ error) {
	object, err := h.Dynamic.Resource(APIServices()).Get(ctx, APIServiceName(version), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return false, false, nil
	} else if err != nil {
		return false, false, err
	}
	name, _, _ := unstructured.NestedString(object.Object, "spec", "service", "name")
	return true, name == Name, nil
}

// findQuotaGroup sets OwnsQuotaGroup. OpenShift has both a definition and an APIService in the group.
func (h *Host) findQuotaGroup(ctx context.Context) error {
	defined, err := h.definitionNames(ctx)
	if err != nil {
		return err
	}
	registered, ours, err := h.Registered(ctx, quotav1.GroupVersion)
	if err != nil {
		return fmt.Errorf("looking for %s on the host: %w", quotav1.GroupVersion, err)
	}
	if h.OwnsQuotaGroup = registered && !ours || len(inGroups(defined, quotav1.GroupVersion)) > 0; h.OwnsQuotaGroup {
		klog.FromContext(ctx).Info("The host serves this group already, so Sluice leaves it alone and enforces no ClusterResourceQuota", "group", quotav1.GroupVersion.Group)
	}
	return nil
}
