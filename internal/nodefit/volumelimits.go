package nodefit

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	csitranslation "k8s.io/csi-translation-lib"
	csiplugins "k8s.io/csi-translation-lib/plugins"
)

const reasonVolumeCount = "node(s) exceed max volume count"

// podVolumes is a pod's volumes, resolved once for all plugins.
type podVolumes struct {
	all []resolution
	// flaw is what keeps the pod off every node, if anything does.
	flaw Verdict
	// reads is the storage objects that were looked up.
	reads []storageKey
}

func (s *storage) volumesOf(pod *needs) (v podVolumes) {
	for _, disk := range pod.inline {
		v.all = append(v.all, resolution{volume: disk})
	}
	for _, key := range pod.sources {
		r := s.resolve(key)
		v.all, v.reads = append(v.all, r), append(append(v.reads, key), r.via...)
		if r.isPlanned {
			v.reads = append(v.reads, storageKey{kind: kindDriver, name: r.volume.csi.pool})
		}
		if _, exists := s.claims[key]; key.kind != kindClaim || exists || v.flaw.Code != Fits {
			continue
		}
		if v.flaw = refuse(Unresolvable, fmt.Sprintf("persistentvolumeclaim %q not found", key.name)); key.name == "" {
			v.flaw = refuse(Error, "PersistentVolumeClaim had no name")
		}
	}
	return v
}

// demand is what the pods of one set take from one pool.
type demand struct {
	pool string
	// shared is the distinct volumes that all pods name, and own how many each gets for itself.
	shared []slot
	own    int64
}

func (d *demand) add(wanted slot) {
	if wanted.id == "" {
		d.own++
	} else if !slices.Contains(d.shared, wanted) {
		d.shared = append(d.shared, wanted)
	}
}

// added is how many volumes count pods would bring to a node.
func (d *demand) added(n *Node, count int32) int64 {
	added := d.own * int64(count)
	for _, wanted := range d.shared {
		if n.slots.uses[wanted].pods == 0 {
			added++
		}
	}
	return added
}

// overLimit is the verdict where the volumes do not fit beside those of others.
func (d *demand) overLimit(count int32, limit int64, reasons []string) Verdict {
	if int64(len(d.shared))+d.own*int64(count) > limit {
		return Verdict{Code: Unresolvable, Reasons: reasons}
	}
	return Verdict{Code: DoesNotFit, Reasons: reasons}
}

// diskKind is an in-tree volume plugin with a limit of its own.
type diskKind struct {
	plugin       string
	pool         string
	allocatable  corev1.ResourceName
	defaultLimit func(*corev1.Node) int64
}

func diskKinds() []diskKind {
	fixed := func(limit int64) func(*corev1.Node) int64 { return func(*corev1.Node) int64 { return limit } }
	return []diskKind{
		{"EBSLimits", csiplugins.AWSEBSInTreePluginName, "attachable-volumes-aws-ebs", defaultEBSLimit},
		{"GCEPDLimits", csiplugins.GCEPDInTreePluginName, "attachable-volumes-gce-pd", fixed(16)},
		{"AzureDiskLimits", csiplugins.AzureDiskInTreePluginName, "attachable-volumes-azure-disk", fixed(16)},
		{"CinderLimits", csiplugins.CinderInTreePluginName, "attachable-volumes-cinder", fixed(256)},
	}
}

// nitroTypes is Kubernetes' pattern, which knows no instance type from after 2018.
var nitroTypes = regexp.MustCompile(`^[cmr]5|t3|z1d`)

func defaultEBSLimit(node *corev1.Node) int64 {
	if nitroTypes.MatchString(cmp.Or(node.Labels[corev1.LabelInstanceTypeStable], node.Labels[corev1.LabelInstanceType])) {
		return 25
	}
	return 39
}

// limits is the plugin. override replaces the default limit, unless it is 0.
func (k diskKind) limits(override int64) func(*Candidate) Check {
	limitOf := func(node *corev1.Node) int64 {
		if quantity, has := node.Status.Allocatable[k.allocatable]; has {
			return quantity.Value()
		}
		if override > 0 {
			return override
		}
		return k.defaultLimit(node)
	}
	reasons := []string{reasonVolumeCount}
	return func(c *Candidate) Check {
		if c.volumes.flaw.Code != Fits {
			return always(c.volumes.flaw)
		}
		d := demand{pool: k.pool}
		for _, r := range c.volumes.all {
			if r.volume.inTree.pool == k.pool {
				d.add(r.volume.inTree)
			}
		}
		if d.own == 0 && len(d.shared) == 0 {
			return nil
		}
		return func(n *Node, count int32) Verdict {
			if n.csi.countsDisksOf(k.pool) {
				return Verdict{}
			}
			if limit := limitOf(n.object); n.slots.tally(k.pool).mounted+d.added(n, count) > limit {
				return d.overLimit(count, limit, reasons)
			}
			return Verdict{}
		}
	}
}

// driverDemand is a demand on a CSI driver.
type driverDemand struct {
	demand
	// inTreePlugin is set if some volumes are disks of that plugin, and isNeeded if some are the driver's own.
	inTreePlugin string
	isNeeded     bool
	notInstalled Verdict
}

func driverDemands(c *Candidate) (demands []driverDemand) {
	for _, r := range c.volumes.all {
		driver := r.volume.csi.pool
		if driver == "" {
			continue
		}
		i := slices.IndexFunc(demands, func(d driverDemand) bool { return d.pool == driver })
		if i < 0 {
			i, demands = len(demands), append(demands, driverDemand{
				demand: demand{pool: driver}, notInstalled: refuse(Unresolvable, driver+" CSI driver is not installed on the node"),
			})
		}
		d := &demands[i]
		if d.add(r.volume.csi); r.volume.inTree.pool != "" {
			d.inTreePlugin = r.volume.inTree.pool
		} else if !r.isPlanned || c.storage.isDriver(driver) || csitranslation.New().IsMigratedCSIDriverByName(driver) {
			d.isNeeded = true
		}
	}
	return demands
}

func nodeVolumeLimits(c *Candidate) Check {
	if c.volumes.flaw.Code != Fits {
		return always(c.volumes.flaw)
	}
	demands, reasons := driverDemands(c), []string{reasonVolumeCount}
	if len(demands) == 0 {
		return nil
	}
	return func(n *Node, count int32) Verdict {
		for i := range demands {
			d := &demands[i]
			limit, isInstalled := n.csi.limit(d.pool)
			// kube-scheduler takes a driver that has not reported yet for one without a limit, and overfills the node.
			if !isInstalled && (d.isNeeded || (d.inTreePlugin != "" && n.csi.hasMigrated(d.inTreePlugin))) {
				return d.notInstalled
			}
			if !isInstalled || limit == noLimit {
				continue
			}
			tally := n.slots.tally(d.pool)
			if c.isPatient {
				tally.lingering = 0
			}
			if added := d.added(n, count); added > 0 && tally.mounted+tally.lingering+added > limit {
				return d.overLimit(count, limit, reasons)
			}
		}
		return Verdict{}
	}
}
