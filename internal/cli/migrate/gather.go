package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/discovery"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/migrate/check"
	"sluice.dev/sluice/internal/host"
	"sluice.dev/sluice/internal/jobs"
)

// gather reads what --check looks at in a cluster, and notes all that would stop the migration itself.
func (m *migration) gather(ctx context.Context) (s check.Setup, err error) {
	if m.kueue, err = findKueue(ctx, m.Cluster); err != nil {
		return s, err
	}
	if len(m.kueue.crds) == 0 {
		return s, fmt.Errorf("%s has none of Kueue's CRDs; to check files, name them with --file", m.Address)
	}
	if err := m.kueue.checkVersion(); err != nil {
		s.Report.Add(check.Fails, m.Address, err.Error(), "Upgrade Kueue, and check again")
	}
	for _, step := range []func(context.Context, *check.Setup) error{m.gatherHost, m.gatherInstallation, m.gatherObjects, m.gatherDependents} {
		if err := step(ctx, &s); err != nil {
			return s, err
		}
	}
	return s, nil
}

func (m *migration) gatherHost(ctx context.Context, s *check.Setup) error {
	if _, err := m.administrator(ctx); err != nil {
		s.Report.Add(check.Differs, m.Address, err.Error(), "Run the migration itself as an administrator")
	}
	info, err := m.Typed.Discovery().ServerVersion()
	if err != nil {
		return err
	}
	if v, err := version.ParseGeneric(info.GitVersion); err == nil && v.LessThan(host.OldestVersion()) {
		s.Report.Add(check.Fails, m.Address, fmt.Sprintf("Sluice needs Kubernetes %s or later, and this is %s", host.OldestVersion(), info.GitVersion), "Upgrade the cluster")
	}
	classes, err := m.Typed.StorageV1().StorageClasses().List(ctx, metav1.ListOptions{})
	if err != nil {
		s.Report.Add(check.Unchecked, m.Address, "StorageClasses cannot be listed: "+err.Error(), "")
		return nil //nolint:nilerr // It has been reported.
	}
	for _, class := range classes.Items {
		if class.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" {
			return nil
		}
	}
	s.Report.Add(check.Differs, m.Address, "Sluice keeps the queues on a volume, and the cluster has no default StorageClass", "Give the chart persistence.storageClass")
	return nil
}

func (m *migration) gatherInstallation(ctx context.Context, s *check.Setup) (err error) {
	refs := slices.Clone(m.kueue.configurations)
	for _, deployment := range m.kueue.deployments {
		refs = append(refs, deploymentRef(&deployment))
	}
	for _, ref := range refs {
		if object, err := m.Find(ctx, ref); err != nil {
			return err
		} else if object != nil {
			s.Objects = append(s.Objects, check.Object{Unstructured: object})
		}
	}
	if m.scope, err = m.readScope(ctx); err == nil && m.scope.source == nil {
		s.Report.Add(check.Differs, m.Address, "Kueue's Configuration is not in the cluster, so all is judged by Sluice's defaults", "Check its file with --file")
	}
	for _, kind := range m.scope.Integrations.ExternalFrameworks {
		s.Report.Add(check.Differs, kind, "An outside controller would see its Workloads deleted and made again, and may stop their work",
			"Stop that controller before the migration, and start it afterwards")
	}
	return err
}

func (m *migration) gatherObjects(ctx context.Context, s *check.Setup) error {
	all, found, err := m.readObjects(ctx)
	for _, object := range all {
		s.Objects = append(s.Objects, check.Object{Unstructured: object})
	}
	for _, o := range found {
		s.Report.Add(check.Fails, o.ref.String(), "The migration would not begin: "+o.why, o.remedy)
	}
	return err
}

// mayNameKueue reports whether objects of a kind are apt to install Kueue, to lean on its installation, or to make queued work.
func mayNameKueue(kind schema.GroupKind) bool {
	return slices.Contains([]string{
		"Application.argoproj.io", "ClusterRoleBinding.rbac.authorization.k8s.io", "CronJob.batch", "HelmRelease.helm.toolkit.fluxcd.io",
		"Kueue.kueue.openshift.io", "Kustomization.kustomize.toolkit.fluxcd.io", "PodMonitor.monitoring.coreos.com",
		"RoleBinding.rbac.authorization.k8s.io", "ServiceMonitor.monitoring.coreos.com",
	}, kind.String())
}

// gatherDependents lists those kinds whole, and of every other the objects that name a queue and have no controller.
func (m *migration) gatherDependents(ctx context.Context, s *check.Setup) error {
	lists, err := m.Typed.Discovery().ServerPreferredResources()
	if failed, isPartial := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); isPartial {
		for group := range failed.Groups {
			if !strings.HasSuffix(group.Group, kueue.GroupVersion.Group) {
				s.Report.Add(check.Unchecked, group.String(), "The API does not answer", "")
			}
		}
	} else if err != nil {
		return err
	}
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch"}}, lists) {
		for _, resource := range list.APIResources {
			kind, options := schema.FromAPIVersionAndKind(list.GroupVersion, resource.Kind), metav1.ListOptions{LabelSelector: jobs.QueueLabel}
			if mayNameKueue(kind.GroupKind()) {
				options.LabelSelector = ""
			} else if !resource.Namespaced || kind.Group == "" && kind.Kind != "Pod" || strings.HasSuffix(kind.Group, kueue.GroupVersion.Group) || kind.Kind == "Event" {
				continue
			}
			err := connect.Each(ctx, m.Dynamic.Resource(kind.GroupVersion().WithResource(resource.Name)).List, options, func(object *unstructured.Unstructured) {
				if metav1.GetControllerOf(object) == nil {
					s.Objects = append(s.Objects, check.Object{Unstructured: object})
				}
			})
			if err != nil {
				s.Report.Add(check.Unchecked, admin.Resource(kind).GroupResource().String(), "It cannot be listed: "+err.Error(), "")
			}
		}
	}
	return nil
}
