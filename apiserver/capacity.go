package apiserver

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"

	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/apiserver/internal/registry/node"
	"sluice.dev/sluice/apiserver/internal/registry/volume"
)

// This file has the kinds with which a standalone server is told of nodes and their volumes.

func addCapacityTypes(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(corev1.SchemeGroupVersion,
		&corev1.Node{}, &corev1.NodeList{},
		&corev1.PersistentVolume{}, &corev1.PersistentVolumeList{},
		&corev1.PersistentVolumeClaim{}, &corev1.PersistentVolumeClaimList{},
	)
	return storagev1.AddToScheme(scheme)
}

func addCapacityResources(backend registry.Backend, add func(*registry.Resource, error)) {
	add(registry.New(backend, node.Shape(), node.Rules()))
	add(registry.New(backend, volume.PersistentVolumeShape(), volume.PersistentVolumeRules()))
	add(registry.New(backend, volume.ClaimShape(), volume.ClaimRules()))
	add(registry.New(backend, volume.ClassShape(), volume.ClassRules()))
	add(registry.New(backend, volume.CSINodeShape(), volume.CSINodeRules()))
	add(registry.New(backend, volume.CSIDriverShape(), volume.CSIDriverRules()))
	add(registry.New(backend, volume.AttachmentShape(), volume.AttachmentRules()))
}

func (s *Server) installStorageGroup() error {
	version := storagev1.SchemeGroupVersion
	return s.generic.InstallAPIGroup(&server.APIGroupInfo{
		PrioritizedVersions:          []schema.GroupVersion{version},
		VersionedResourcesStorageMap: map[string]map[string]rest.Storage{version.Version: s.endpointsOf(version)},
		OptionsExternalVersion:       &corev1.SchemeGroupVersion,
		Scheme:                       s.scheme, ParameterCodec: runtime.NewParameterCodec(s.scheme), NegotiatedSerializer: s.codecs,
	})
}
