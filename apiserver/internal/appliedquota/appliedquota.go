// Package appliedquota serves AppliedClusterResourceQuotas: the quotas on a namespace, for those who may not
// read ClusterResourceQuotas. It stores nothing.
package appliedquota

import (
	"context"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
)

// Resource is the plural name.
const Resource = "appliedclusterresourcequotas"

// Storage offers get and list.
type Storage struct {
	// Quotas has the ClusterResourceQuotas.
	Quotas    rest.Lister
	Namespace func(ctx context.Context, name string) (metav1.Object, error)
}

var (
	_ rest.Getter = Storage{}
	_ rest.Lister = Storage{}
)

// New implements rest.Storage.
func (Storage) New() runtime.Object { return new(quotav1.AppliedClusterResourceQuota) }

// NewList implements rest.Lister.
func (Storage) NewList() runtime.Object { return new(quotav1.AppliedClusterResourceQuotaList) }

// Destroy implements rest.Storage.
func (Storage) Destroy() {}

// NamespaceScoped implements rest.Scoper.
func (Storage) NamespaceScoped() bool { return true }

// GetSingularName implements rest.SingularNameProvider.
func (Storage) GetSingularName() string { return "appliedclusterresourcequota" }

// Get implements rest.Getter.
func (s Storage) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	applied, err := s.applied(ctx, &metainternalversion.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name)})
	if err != nil {
		return nil, err
	}
	if len(applied) == 0 {
		return nil, apierrors.NewNotFound(quotav1.GroupVersion.WithResource(Resource).GroupResource(), name)
	}
	return &applied[0], nil
}

// List implements rest.Lister.
func (s Storage) List(ctx context.Context, options *metainternalversion.ListOptions) (runtime.Object, error) {
	applied, err := s.applied(ctx, options)
	return &quotav1.AppliedClusterResourceQuotaList{Items: applied}, err
}

func (s Storage) applied(ctx context.Context, options *metainternalversion.ListOptions) ([]quotav1.AppliedClusterResourceQuota, error) {
	name := request.NamespaceValue(ctx)
	if name == "" {
		return nil, apierrors.NewBadRequest("namespace is required")
	}
	applied := []quotav1.AppliedClusterResourceQuota{}
	ctx = request.WithNamespace(ctx, metav1.NamespaceNone)
	namespace, err := s.Namespace(ctx, name)
	if apierrors.IsNotFound(err) {
		return applied, nil
	} else if err != nil {
		return nil, err
	}
	list, err := s.Quotas.List(ctx, &metainternalversion.ListOptions{LabelSelector: options.LabelSelector})
	if err != nil {
		return nil, err
	}
	for _, quota := range list.(*quotav1.ClusterResourceQuotaList).Items {
		selects, err := quota.Spec.Selector.Matcher()
		if err != nil {
			return nil, err
		}
		if selects(namespace) {
			quota.Namespace, quota.ManagedFields = name, nil
			applied = append(applied, quotav1.AppliedClusterResourceQuota(quota))
		}
	}
	return slices.DeleteFunc(applied, func(quota quotav1.AppliedClusterResourceQuota) bool {
		return options.FieldSelector != nil && !options.FieldSelector.Matches(fields.Set{"metadata.name": quota.Name, "metadata.namespace": name})
	}), nil
}

// ConvertToTable has the columns of ClusterResourceQuotas.
func (s Storage) ConvertToTable(ctx context.Context, object, options runtime.Object) (*metav1.Table, error) {
	items := []runtime.Object{object}
	if meta.IsListType(object) {
		var err error
		if items, err = meta.ExtractList(object); err != nil {
			return nil, err
		}
	}
	var quotas quotav1.ClusterResourceQuotaList
	for _, item := range items {
		quotas.Items = append(quotas.Items, quotav1.ClusterResourceQuota(*item.(*quotav1.AppliedClusterResourceQuota)))
	}
	table, err := s.Quotas.ConvertToTable(ctx, &quotas, options)
	if err != nil {
		return nil, err
	}
	for i, item := range items {
		table.Rows[i].Object.Object = item
	}
	return table, nil
}
