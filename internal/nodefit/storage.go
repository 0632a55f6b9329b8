package nodefit

import (
	"cmp"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	csitranslation "k8s.io/csi-translation-lib"
)

// This file keeps what is needed of each storage object.

type storage struct {
	claims      map[storageKey]claim
	volumes     map[string]persistentVolume
	classes     map[string]class
	attachments map[string]attachment
	// declaredDrivers is the CSIDriver objects, and installedDrivers counts the CSINodes that list each driver.
	declaredDrivers  sets.Set[string]
	installedDrivers map[string]int64

	// sources is those in use on some node. dependents has them under each other object that they were resolved by.
	sources    map[storageKey]*source
	dependents map[storageKey]sets.Set[*source]
}

func newStorage() storage {
	return storage{
		claims:           map[storageKey]claim{},
		volumes:          map[string]persistentVolume{},
		classes:          map[string]class{},
		attachments:      map[string]attachment{},
		declaredDrivers:  sets.New[string](),
		installedDrivers: map[string]int64{},
		sources:          map[storageKey]*source{},
		dependents:       map[storageKey]sets.Set[*source]{},
	}
}

// storageKey names a storage object, which need not exist.
type storageKey struct {
	kind            storageKind
	namespace, name string
}

type storageKind uint8

const (
	kindClaim storageKind = iota
	kindVolume
	kindClass
	// kindDefaultClass is whichever class is the default, and has no name.
	kindDefaultClass
	kindDriver
)

func claimKey(namespace, name string) storageKey { return storageKey{kindClaim, namespace, name} }

// templateKey is the class from which each pod will get an ephemeral volume.
func templateKey(v *corev1.Volume) storageKey {
	var claim corev1.PersistentVolumeClaim
	if template := v.Ephemeral.VolumeClaimTemplate; template != nil {
		claim.Annotations, claim.Spec = template.Annotations, template.Spec
	}
	return classKey(&claim)
}

// classKey is the class that a claim names, or else the one that it will be given.
func classKey(claim *corev1.PersistentVolumeClaim) storageKey {
	if !volumehelpers.PersistentVolumeClaimHasClass(claim) {
		return storageKey{kind: kindDefaultClass}
	}
	return storageKey{kind: kindClass, name: volumehelpers.GetPersistentVolumeClaimClass(claim)}
}

// replace stores a record, or deletes it if it is nil, and reports whether that is a change.
func replace[K, V comparable](records map[K]V, key K, record *V) bool {
	old, existed := records[key]
	if record == nil {
		delete(records, key)
		return existed
	}
	records[key] = *record
	return !existed || old != *record
}

type claim struct {
	volume string
	class  storageKey
	// isBound is the volume controller's word. A user can name a volume before it exists.
	isBound, isDeleted bool
}

func (c *Cluster) setClaim(key storageKey, object *corev1.PersistentVolumeClaim) {
	var record *claim
	if object != nil {
		record = &claim{
			volume:    object.Spec.VolumeName,
			class:     classKey(object),
			isBound:   object.Spec.VolumeName != "" && metav1.HasAnnotation(object.ObjectMeta, volumehelpers.AnnBindCompleted),
			isDeleted: object.DeletionTimestamp != nil,
		}
	}
	if replace(c.storage.claims, key, record) {
		c.storageChanged(key)
	}
}

type persistentVolume struct {
	volume volume
	// affinity holds on most nodes, and migratedAffinity on those where CSI has taken over the in-tree plugin.
	affinity, migratedAffinity *corev1.NodeSelector
}

func (c *Cluster) setVolume(name string, object *corev1.PersistentVolume) {
	old, existed := c.storage.volumes[name]
	if delete(c.storage.volumes, name); object != nil {
		record := newPersistentVolume(object)
		c.storage.volumes[name] = record
		if existed && old.volume == record.volume && equality.Semantic.DeepEqual(old.affinity, record.affinity) &&
			equality.Semantic.DeepEqual(old.migratedAffinity, record.migratedAffinity) {
			return
		}
	}
	c.storageChanged(storageKey{kind: kindVolume, name: name})
}

func newPersistentVolume(object *corev1.PersistentVolume) persistentVolume {
	required := func(object *corev1.PersistentVolume) *corev1.NodeSelector {
		if object.Spec.NodeAffinity == nil {
			return nil
		}
		return object.Spec.NodeAffinity.Required
	}
	record := persistentVolume{affinity: required(object), migratedAffinity: required(object)}
	if csi := object.Spec.CSI; csi != nil {
		record.volume.csi = slot{csi.Driver, csi.VolumeHandle}
	} else if disk := inTreeSlot(&object.Spec.PersistentVolumeSource); disk.pool != "" {
		translated, _ := csitranslation.New().TranslateInTreePVToCSI(logr.Discard(), object)
		if record.volume = inTreeVolume(disk, translated); translated != nil {
			record.migratedAffinity = required(translated)
		}
	}
	return record
}

type class struct {
	provisioner string
	isDefault   bool
	created     time.Time
}

func (c *Cluster) setClass(name string, object *storagev1.StorageClass) {
	var record *class
	if object != nil {
		record = &class{
			provisioner: object.Provisioner,
			isDefault: object.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
				object.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true",
			created: object.CreationTimestamp.UTC(),
		}
	}
	before := c.storage.defaultClass()
	if replace(c.storage.classes, name, record) {
		c.storageChanged(storageKey{kind: kindClass, name: name})
	}
	if c.storage.defaultClass() != before {
		c.storageChanged(storageKey{kind: kindDefaultClass})
	}
}

func (s *storage) provisioner(class storageKey) string {
	if class.kind == kindDefaultClass {
		return s.defaultClass().provisioner
	}
	return s.classes[class.name].provisioner
}

// defaultClass is the newest that is marked so, as in kube-apiserver, or the zero value.
func (s *storage) defaultClass() (newest class) {
	var newestName string
	for name, c := range s.classes {
		if c.isDefault && (!newest.isDefault || cmp.Or(c.created.Compare(newest.created), cmp.Compare(newestName, name)) > 0) {
			newest, newestName = c, name
		}
	}
	return newest
}

type attachment struct{ node, volume string }

func (c *Cluster) setAttachment(name string, object *storagev1.VolumeAttachment) {
	var record *attachment
	if object != nil && object.Spec.Source.PersistentVolumeName != nil {
		record = &attachment{node: object.Spec.NodeName, volume: *object.Spec.Source.PersistentVolumeName}
	}
	old, existed := c.storage.attachments[name]
	if !replace(c.storage.attachments, name, record) {
		return
	}
	if existed {
		n := c.attach(old, -1)
		c.loosen(n)
		c.forgetIfUnused(n)
	}
	if record != nil {
		c.crowd(c.attach(*record, 1))
	}
}

func (c *Cluster) attach(a attachment, delta int) *Node {
	n := c.node(a.node)
	n.attachments += delta
	c.storage.mount(n, storageKey{kind: kindVolume, name: a.volume}, use{attachments: int64(delta)})
	return n
}
