package volume

import (
	"slices"
	"strconv"
	"strings"

	storagev1 "k8s.io/api/storage/v1"
	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/fieldrules"
)

// This file has the kinds of storage.k8s.io.

func storageShape(kind, plural string, columns ...registry.Column) registry.Shape {
	return registry.Shape{
		Versions: []schema.GroupVersion{storagev1.SchemeGroupVersion},
		Names:    crd.Names{Kind: kind, Plural: plural, Singular: strings.ToLower(kind)},
		Columns:  append(columns, registry.AgeColumn()),
	}
}

// ClassShape shows the provisioner.
func ClassShape() registry.Shape {
	shape := storageShape("StorageClass", "storageclasses", registry.TextColumn("Provisioner", func(c *storagev1.StorageClass) string { return c.Provisioner }))
	shape.Names.ShortNames = []string{"sc"}
	return shape
}

// ClassRules asks for a provisioner.
func ClassRules() registry.Rules[*storagev1.StorageClass] {
	return registry.Rules[*storagev1.StorageClass]{
		Validate: func(class, _ *storagev1.StorageClass) field.ErrorList {
			return required(class.Provisioner, field.NewPath("provisioner"))
		},
		Ignored: func(class *storagev1.StorageClass) []string {
			return fieldrules.Named(map[string]bool{"allowedTopologies": len(class.AllowedTopologies) > 0})
		},
	}
}

// CSINodeShape counts the drivers.
func CSINodeShape() registry.Shape {
	return storageShape("CSINode", "csinodes", registry.TextColumn("Drivers", func(n *storagev1.CSINode) string { return strconv.Itoa(len(n.Spec.Drivers)) }))
}

// CSINodeRules asks for one entry for each driver.
func CSINodeRules() registry.Rules[*storagev1.CSINode] {
	return registry.Rules[*storagev1.CSINode]{
		Validate: func(node, _ *storagev1.CSINode) (errs field.ErrorList) {
			for i, driver := range node.Spec.Drivers {
				path := field.NewPath("spec", "drivers").Index(i)
				errs = append(errs, required(driver.Name, path.Child("name"))...)
				if slices.ContainsFunc(node.Spec.Drivers[:i], func(earlier storagev1.CSINodeDriver) bool { return earlier.Name == driver.Name }) {
					errs = append(errs, field.Duplicate(path.Child("name"), driver.Name))
				}
				if driver.Allocatable != nil {
					errs = append(errs, apivalidation.ValidateNonnegativeField(int64(ptr.Deref(driver.Allocatable.Count, 0)), path.Child("allocatable", "count"))...)
				}
			}
			return errs
		},
	}
}

// CSIDriverShape shows only the name, which is all that node fit reads.
func CSIDriverShape() registry.Shape { return storageShape("CSIDriver", "csidrivers") }

// CSIDriverRules warns of the one setting that restricts nodes in Kubernetes, and not here.
func CSIDriverRules() registry.Rules[*storagev1.CSIDriver] {
	return registry.Rules[*storagev1.CSIDriver]{
		Ignored: func(driver *storagev1.CSIDriver) []string {
			return fieldrules.Named(map[string]bool{"spec.storageCapacity": ptr.Deref(driver.Spec.StorageCapacity, false)})
		},
	}
}

// AttachmentShape shows what is attached where.
func AttachmentShape() registry.Shape {
	shape := storageShape("VolumeAttachment", "volumeattachments",
		registry.TextColumn("Attacher", func(a *storagev1.VolumeAttachment) string { return a.Spec.Attacher }),
		registry.TextColumn("PV", func(a *storagev1.VolumeAttachment) string { return ptr.Deref(a.Spec.Source.PersistentVolumeName, "") }),
		registry.TextColumn("Node", func(a *storagev1.VolumeAttachment) string { return a.Spec.NodeName }),
	)
	shape.DeclaresStatus = true
	return shape
}

// AttachmentRules asks for an attacher, a node and one source.
func AttachmentRules() registry.Rules[*storagev1.VolumeAttachment] {
	return registry.Rules[*storagev1.VolumeAttachment]{
		Validate: func(attachment, _ *storagev1.VolumeAttachment) field.ErrorList {
			spec, path := &attachment.Spec, field.NewPath("spec")
			volume := ptr.Deref(spec.Source.PersistentVolumeName, "")
			errs := slices.Concat(
				required(spec.Attacher, path.Child("attacher")),
				required(spec.NodeName, path.Child("nodeName")), validateName(spec.NodeName, path.Child("nodeName")),
				validateName(volume, path.Child("source", "persistentVolumeName")),
			)
			if (volume == "") == (spec.Source.InlineVolumeSpec == nil) {
				errs = append(errs, field.Invalid(path.Child("source"), field.OmitValueType{}, "must have exactly one of persistentVolumeName and inlineVolumeSpec"))
			}
			return errs
		},
		Ignored: func(attachment *storagev1.VolumeAttachment) []string {
			return fieldrules.Named(map[string]bool{"spec.source.inlineVolumeSpec": attachment.Spec.Source.InlineVolumeSpec != nil})
		},
	}
}
