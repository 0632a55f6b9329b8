package nodefit

import (
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
)

// This file keeps the CSI drivers: which exist, and what each node reports of them.

// csiNode is a CSINode. Its methods take nil for a node that has none.
type csiNode struct {
	// limits has every driver of the node, with noLimit for one that reports no count.
	limits   map[string]int64
	migrated []string
}

const noLimit = -1

func (n *csiNode) limit(driver string) (limit int64, isInstalled bool) {
	if n == nil {
		return 0, false
	}
	limit, isInstalled = n.limits[driver]
	return limit, isInstalled
}

func (n *csiNode) hasMigrated(inTreePlugin string) bool {
	return n != nil && slices.Contains(n.migrated, inTreePlugin)
}

// countsDisksOf reports whether the disks of an in-tree plugin fall under the CSI driver's limit, not the plugin's.
func (n *csiNode) countsDisksOf(inTreePlugin string) bool {
	limit, isInstalled := n.limit(csiDriverOf(inTreePlugin))
	return (isInstalled && limit != noLimit) || n.hasMigrated(inTreePlugin)
}

func newCSINode(object *storagev1.CSINode) *csiNode {
	if object == nil {
		return nil
	}
	record := &csiNode{limits: map[string]int64{}, migrated: strings.Split(object.Annotations[corev1.MigratedPluginsAnnotationKey], ",")}
	for _, driver := range object.Spec.Drivers {
		if record.limits[driver.Name] = noLimit; driver.Allocatable != nil && driver.Allocatable.Count != nil {
			record.limits[driver.Name] = int64(max(*driver.Allocatable.Count, 0))
		}
	}
	return record
}

func (c *Cluster) setCSINode(name string, object *storagev1.CSINode) {
	n, record := c.node(name), newCSINode(object)
	if n.csi != nil && record != nil && maps.Equal(n.csi.limits, record.limits) && slices.Equal(n.csi.migrated, record.migrated) {
		return
	}
	c.countDrivers(record, 1)
	c.countDrivers(n.csi, -1)
	n.csi = record
	c.loosen(n)
	c.crowd(n)
	c.forgetIfUnused(n)
}

func (c *Cluster) countDrivers(n *csiNode, delta int64) {
	if n == nil {
		return
	}
	for driver := range n.limits {
		if addTo(c.storage.installedDrivers, driver, delta); !c.storage.isDriver(driver) {
			c.storageChanged(storageKey{kind: kindDriver, name: driver})
		}
	}
}

func (c *Cluster) setCSIDriver(name string, exists bool) {
	if exists {
		c.storage.declaredDrivers.Insert(name)
	} else if c.storage.declaredDrivers.Delete(name); !c.storage.isDriver(name) {
		c.storageChanged(storageKey{kind: kindDriver, name: name})
	}
}

// isDriver tells a CSI driver from the other provisioners that a class can name, which no CSINode ever lists.
func (s *storage) isDriver(name string) bool {
	return s.declaredDrivers.Has(name) || s.installedDrivers[name] > 0
}
