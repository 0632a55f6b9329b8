package nodefit

import (
	"slices"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	csitranslation "k8s.io/csi-translation-lib"
	csiplugins "k8s.io/csi-translation-lib/plugins"
)

// slot is one of the places that a node has for volumes. A pool is those under one limit, and has the name of a CSI
// driver or of an in-tree plugin.
type slot struct {
	pool string
	// id is empty for a volume that every pod gets for itself.
	id string
}

// volume is the slot that something takes under each kind of limit. An in-tree disk has both, and the node decides
// which is checked. The zero value takes none.
type volume struct{ csi, inTree slot }

// csiDriverOf returns the driver that replaces an in-tree plugin whose volumes kube-scheduler counts, or "".
func csiDriverOf(inTreePlugin string) string {
	switch inTreePlugin {
	case csiplugins.AWSEBSInTreePluginName:
		return csiplugins.AWSEBSDriverName
	case csiplugins.GCEPDInTreePluginName:
		return csiplugins.GCEPDDriverName
	case csiplugins.AzureDiskInTreePluginName:
		return csiplugins.AzureDiskDriverName
	case csiplugins.CinderInTreePluginName:
		return csiplugins.CinderDriverName
	case csiplugins.PortworxVolumePluginName:
		return csiplugins.PortworxDriverName
	}
	return ""
}

// inTreeSlot is the zero value for other sources.
func inTreeSlot(source *corev1.PersistentVolumeSource) slot {
	switch {
	case source.AWSElasticBlockStore != nil:
		return slot{csiplugins.AWSEBSInTreePluginName, source.AWSElasticBlockStore.VolumeID}
	case source.GCEPersistentDisk != nil:
		return slot{csiplugins.GCEPDInTreePluginName, source.GCEPersistentDisk.PDName}
	case source.AzureDisk != nil:
		return slot{csiplugins.AzureDiskInTreePluginName, source.AzureDisk.DiskName}
	case source.Cinder != nil:
		return slot{csiplugins.CinderInTreePluginName, source.Cinder.VolumeID}
	case source.PortworxVolume != nil:
		return slot{csiplugins.PortworxVolumePluginName, source.PortworxVolume.VolumeID}
	}
	return slot{}
}

// inTreeVolume takes the disk's translation to CSI. A disk that has none is known by its own ID there too.
func inTreeVolume(disk slot, translated *corev1.PersistentVolume) volume {
	v := volume{inTree: disk, csi: slot{csiDriverOf(disk.pool), disk.id}}
	if translated != nil && translated.Spec.CSI != nil {
		v.csi.id = translated.Spec.CSI.VolumeHandle
	}
	return v
}

func inlineVolume(v *corev1.Volume, namespace string) volume {
	source := corev1.PersistentVolumeSource{
		AWSElasticBlockStore: v.AWSElasticBlockStore, GCEPersistentDisk: v.GCEPersistentDisk, AzureDisk: v.AzureDisk, PortworxVolume: v.PortworxVolume,
	}
	if v.Cinder != nil {
		source.Cinder = &corev1.CinderPersistentVolumeSource{VolumeID: v.Cinder.VolumeID}
	}
	disk := inTreeSlot(&source)
	if disk.pool == "" {
		return volume{}
	}
	translated, _ := csitranslation.New().TranslateInTreeInlineVolumeToCSI(logr.Discard(), v, namespace)
	return inTreeVolume(disk, translated)
}

// provisionedVolume is what a provisioner will make.
func provisionedVolume(provisioner, id string) volume {
	if driver := csiDriverOf(provisioner); driver != "" {
		return volume{csi: slot{driver, id}, inTree: slot{provisioner, id}}
	}
	if csitranslation.New().IsMigratableIntreePluginByName(provisioner) {
		return volume{}
	}
	return volume{csi: slot{provisioner, id}}
}

// use counts what keeps a volume on a node.
type use struct{ pods, attachments int64 }

func (u use) plus(other use) use { return use{u.pods + other.pods, u.attachments + other.attachments} }

func (u use) negated() use { return use{-u.pods, -u.attachments} }

// slots is the volumes on one node.
type slots struct {
	uses  map[slot]use
	pools []poolTally
}

// poolTally counts distinct volumes: those of pods, and those that are attached although no pod uses them.
type poolTally struct {
	pool               string
	mounted, lingering int64
}

func (t *poolTally) count(u use, delta int64) {
	if u.pods > 0 {
		t.mounted += delta
	} else if u.attachments > 0 {
		t.lingering += delta
	}
}

func (s *slots) tally(pool string) poolTally {
	for _, t := range s.pools {
		if t.pool == pool {
			return t
		}
	}
	return poolTally{}
}

func (s *slots) add(v volume, delta use) {
	for _, taken := range [...]slot{v.csi, v.inTree} {
		if taken.pool != "" {
			s.addSlot(taken, delta)
		}
	}
}

func (s *slots) addSlot(taken slot, delta use) {
	i := slices.IndexFunc(s.pools, func(t poolTally) bool { return t.pool == taken.pool })
	if i < 0 {
		i, s.pools = len(s.pools), append(s.pools, poolTally{pool: taken.pool})
	}
	if taken.id == "" {
		s.pools[i].mounted += delta.pods
		return
	}
	before := s.uses[taken]
	s.uses = addUse(s.uses, taken, delta)
	s.pools[i].count(before, -1)
	s.pools[i].count(before.plus(delta), 1)
}

// addUse is addTo for uses.
func addUse[K comparable](uses map[K]use, key K, delta use) map[K]use {
	if uses == nil {
		uses = map[K]use{}
	}
	if uses[key] = uses[key].plus(delta); uses[key] == (use{}) {
		delete(uses, key)
	}
	return uses
}
