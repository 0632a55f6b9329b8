package nodefit

import (
	"fmt"
	"sort"

	corev1 "k8s.io/api/core/v1"
)

// PodSet is a number of pods that are alike and do not exist yet.
type PodSet struct {
	Name string
	// Pod is the template, with its namespace and with what admission would add to its spec.
	Pod *corev1.Pod
	// Requests is what one pod takes. It is not read from Pod, since it depends on LimitRanges and RuntimeClasses.
	Requests corev1.ResourceList
	Count    int32
	// NodeLabels selects the nodes to consider. Others are not even counted in a refusal.
	NodeLabels map[string]string
}

// Candidate is a pod set as the plugins see it. It is good until the cluster's next event.
type Candidate struct {
	// Pod must not be changed.
	Pod *corev1.Pod

	needs      needs
	nodeLabels []label
	storage    *storage
	volumes    podVolumes
	// isPatient is for a question about the time when what is leaving has left.
	isPatient bool
	checks    []namedCheck
}

type namedCheck struct {
	plugin string
	Check
}

func (s *PodSet) needs() needs { return needsOf(s.Pod, s.Requests, templateKey) }

func (c *Cluster) prepare(set *PodSet, isPatient bool) *Candidate {
	candidate := &Candidate{Pod: set.Pod, needs: set.needs(), nodeLabels: labelsOf(set.NodeLabels), storage: &c.storage, isPatient: isPatient}
	candidate.volumes = c.storage.volumesOf(&candidate.needs)
	for _, plugin := range c.plugins {
		if check := plugin.Prepare(candidate); check != nil {
			candidate.checks = append(candidate.checks, namedCheck{plugin.Name, check})
		}
	}
	return candidate
}

func (c *Candidate) considers(n *Node) bool { return n.object != nil && n.hasLabels(c.nodeLabels) }

// room is how many pods a node takes, up to wanted. If that is fewer, limit is the verdict on one more.
func (c *Candidate) room(n *Node, wanted int32) (count int32, limit Verdict) {
	for _, check := range c.checks {
		if verdict := check.Check(n, 1); verdict.Code != Fits {
			return 0, check.signed(verdict)
		}
	}
	count = wanted
	for _, check := range c.checks {
		if count <= 1 || check.Check(n, count).Code == Fits {
			continue
		}
		// Few pods fit on one node, so the search for the first refusal starts from below.
		fits, refused := int32(1), count
		for fits <= refused/2 && check.Check(n, 2*fits).Code == Fits {
			fits *= 2
		}
		between := min(fits, refused-fits) - 1
		count = fits + int32(sort.Search(int(between), func(i int) bool { return check.Check(n, fits+1+int32(i)).Code != Fits }))
		if limit = check.signed(check.Check(n, count+1)); limit.Code == Error {
			return 0, limit
		}
	}
	return count, limit
}

// signed names the plugin in an error, and in a refusal that has no reason.
func (c namedCheck) signed(verdict Verdict) Verdict {
	switch {
	case verdict.Code == Error:
		return refuse(Error, fmt.Sprintf("plugin %s failed: %s", c.plugin, joinReasons(verdict.Reasons)))
	case len(verdict.Reasons) == 0:
		return refuse(verdict.Code, "node(s) didn't satisfy plugin "+c.plugin)
	}
	return verdict
}

// spread calls take for the first nodes that have room, until count pods have one.
func (c *Candidate) spread(nodes []*Node, count int32, take func(n *Node, count int32)) {
	for _, n := range nodes {
		if count <= 0 {
			return
		}
		if !c.considers(n) {
			continue
		}
		if room, _ := c.room(n, count); room > 0 {
			take(n, room)
			count -= room
		}
	}
}
