// Package multikueuecluster has the rules for MultiKueueClusters.
package multikueuecluster

import (
	"k8s.io/apimachinery/pkg/util/validation/field"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
)

// Rules asks for one source of credentials.
func Rules() registry.Rules[*kueue.MultiKueueCluster] {
	return registry.Rules[*kueue.MultiKueueCluster]{
		Validate: func(cluster, _ *kueue.MultiKueueCluster) field.ErrorList {
			if source := cluster.Spec.ClusterSource; (source.KubeConfig == nil) == (source.ClusterProfileRef == nil) {
				return field.ErrorList{field.Invalid(field.NewPath("spec", "clusterSource"), field.OmitValueType{}, "must have exactly one of kubeConfig and clusterProfileRef")}
			}
			return nil
		},
		Ignored: func(cluster *kueue.MultiKueueCluster) []string {
			return fieldrules.Named(map[string]bool{"spec.clusterSource.clusterProfileRef": cluster.Spec.ClusterSource.ClusterProfileRef != nil})
		},
	}
}
