// Package volume has the rules for the storage kinds of a standalone server. They describe volumes to node fit, and
// nothing provisions, binds or attaches by them. So only the fields that node fit reads are checked.
package volume

import (
	"cmp"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	volumehelpers "k8s.io/component-helpers/storage/volume"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
)

// PersistentVolumeShape has those of Kubernetes' columns that mean something without a volume controller.
func PersistentVolumeShape() registry.Shape {
	return registry.Shape{
		Versions:       []schema.GroupVersion{corev1.SchemeGroupVersion},
		Names:          crd.Names{Kind: "PersistentVolume", Plural: "persistentvolumes", Singular: "persistentvolume", ShortNames: []string{"pv"}},
		DeclaresStatus: true,
		Columns: []registry.Column{
			registry.TextColumn("Capacity", func(v *corev1.PersistentVolume) string { return v.Spec.Capacity.Storage().String() }),
			registry.TextColumn("StorageClass", volumehelpers.GetPersistentVolumeClass),
			registry.AgeColumn(),
		},
	}
}

// PersistentVolumeRules asks for one source, which says what disk it is.
func PersistentVolumeRules() registry.Rules[*corev1.PersistentVolume] {
	return registry.Rules[*corev1.PersistentVolume]{
		Validate: func(volume, _ *corev1.PersistentVolume) field.ErrorList {
			path := field.NewPath("spec")
			errs := validateSource(&volume.Spec.PersistentVolumeSource, path)
			if affinity := volume.Spec.NodeAffinity; affinity != nil {
				errs = append(errs, validateSelector(affinity.Required, path.Child("nodeAffinity", "required"))...)
			}
			return errs
		},
	}
}

func validateSource(source *corev1.PersistentVolumeSource, path *field.Path) field.ErrorList {
	sources := 0
	for _, value := range reflect.ValueOf(*source).Fields() {
		if !value.IsZero() {
			sources++
		}
	}
	switch {
	case sources == 0:
		return field.ErrorList{field.Required(path, "must specify a volume type")}
	case sources > 1:
		return field.ErrorList{field.Forbidden(path, "may not specify more than 1 volume type")}
	case source.CSI != nil:
		return append(required(source.CSI.Driver, path.Child("csi", "driver")), required(source.CSI.VolumeHandle, path.Child("csi", "volumeHandle"))...)
	case source.AWSElasticBlockStore != nil:
		return required(source.AWSElasticBlockStore.VolumeID, path.Child("awsElasticBlockStore", "volumeID"))
	case source.GCEPersistentDisk != nil:
		return required(source.GCEPersistentDisk.PDName, path.Child("gcePersistentDisk", "pdName"))
	case source.AzureDisk != nil:
		return required(source.AzureDisk.DiskName, path.Child("azureDisk", "diskName"))
	case source.Cinder != nil:
		return required(source.Cinder.VolumeID, path.Child("cinder", "volumeID"))
	case source.PortworxVolume != nil:
		return required(source.PortworxVolume.VolumeID, path.Child("portworxVolume", "volumeID"))
	}
	return nil
}

func validateSelector(selector *corev1.NodeSelector, path *field.Path) field.ErrorList {
	if selector == nil || len(selector.NodeSelectorTerms) == 0 {
		return field.ErrorList{field.Required(path.Child("nodeSelectorTerms"), "must have at least one term")}
	}
	if _, err := nodeaffinity.NewNodeSelector(selector); err != nil {
		return field.ErrorList{field.Invalid(path, field.OmitValueType{}, err.Error())}
	}
	return nil
}

// ClaimShape has those of Kubernetes' columns that mean something without a volume controller.
func ClaimShape() registry.Shape {
	return registry.Shape{
		Versions:       []schema.GroupVersion{corev1.SchemeGroupVersion},
		Names:          crd.Names{Kind: "PersistentVolumeClaim", Plural: "persistentvolumeclaims", Singular: "persistentvolumeclaim", ShortNames: []string{"pvc"}},
		Namespaced:     true,
		DeclaresStatus: true,
		Columns: []registry.Column{
			registry.TextColumn("Volume", func(c *corev1.PersistentVolumeClaim) string { return cmp.Or(c.Spec.VolumeName, "<none>") }),
			registry.TextColumn("StorageClass", volumehelpers.GetPersistentVolumeClaimClass),
			registry.AgeColumn(),
		},
	}
}

// ClaimRules lets a claim be bound, and bound anew, by an edit.
func ClaimRules() registry.Rules[*corev1.PersistentVolumeClaim] {
	return registry.Rules[*corev1.PersistentVolumeClaim]{
		Validate: func(claim, _ *corev1.PersistentVolumeClaim) field.ErrorList {
			path := field.NewPath("spec")
			errs := validateName(claim.Spec.VolumeName, path.Child("volumeName"))
			if class := claim.Spec.StorageClassName; class != nil {
				errs = append(errs, validateName(*class, path.Child("storageClassName"))...)
			}
			// A negative request would give a quota room.
			return append(errs, fieldrules.NotNegative(*claim.Spec.Resources.Requests.Storage(), path.Child("resources", "requests").Key("storage"))...)
		},
		Ignored: func(claim *corev1.PersistentVolumeClaim) []string {
			return fieldrules.Named(map[string]bool{"spec.selector": claim.Spec.Selector != nil})
		},
	}
}

func required(value string, path *field.Path) field.ErrorList {
	if value == "" {
		return field.ErrorList{field.Required(path, "")}
	}
	return nil
}

// validateName checks a reference to another object, which may be empty.
func validateName(name string, path *field.Path) field.ErrorList {
	if name == "" {
		return nil
	}
	return fieldrules.Name(name, apivalidation.NameIsDNSSubdomain, path)
}
