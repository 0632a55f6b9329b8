package plan

import "slices"

// servePods finds or adds nodes for the Pods that kube-scheduler has found none for. Those that get none wait alone.
func (p *planner) servePods(stranded []*Pod) {
	mark, pending := p.mark(), stranded
	for _, pod := range p.state.Pods {
		if pod.isDemand() {
			pending = append(pending, pod)
		}
	}
	slices.SortFunc(pending, comparePods)
	// One that has been nominated gets its node when the victims of its preemption are gone.
	pending = slices.DeleteFunc(pending, func(pod *Pod) bool {
		if pod.nominated == "" {
			return false
		}
		i := slices.IndexFunc(p.open, func(n *node) bool { return n.object.Name == pod.nominated })
		if i >= 0 {
			p.put(p.open[i], p.kindOf(pod.shape), 1)
		}
		return i >= 0
	})
	var old, young []*Pod
	for _, pod := range pending {
		if p.isOlder(pod.created, max(p.NewPodScaleUpDelay, pod.scaleUpDelay)) {
			old = append(old, pod)
		} else {
			young = append(young, pod)
		}
	}

	afterNominated := p.mark()
	left := p.placeAll(p.batchesOf(old), slices.Concat(p.open, p.comingNodes(func(*group) bool { return true })))
	p.grow(left, p.groups, false)
	p.notify(old, p.shares[afterNominated:])
	p.placeAll(p.batchesOf(young), p.open)
	p.book(mark, "a pending Pod")
}

// notify tells Pods where the shares have put them, unless that is on a node which is there.
func (p *planner) notify(pods []*Pod, shares []share) {
	waiting := map[*kind][]*Pod{}
	for _, pod := range pods {
		k := p.kindOf(pod.shape)
		waiting[k] = append(waiting[k], pod)
	}
	helped := map[*group]int64{}
	for _, s := range shares {
		// The daemons of a new node are among the shares too.
		placed := waiting[s.kind][:min(int(s.count), len(waiting[s.kind]))]
		waiting[s.kind] = waiting[s.kind][len(placed):]
		if s.node.stage != imagined {
			continue
		}
		helped[s.node.group] += int64(len(placed))
		for _, pod := range placed {
			p.plan.Notices = append(p.plan.Notices, Notice{pod, "TriggeredScaleUp", "Waiting for a node of group " + s.node.group.Name})
		}
	}
	for _, g := range p.groups {
		if g.added > 0 {
			g.addedFor = append(g.addedFor, countText(helped[g], "pending Pod"))
		}
	}
	for _, pod := range pods {
		k := p.kindOf(pod.shape)
		if len(waiting[k]) == 0 {
			continue
		}
		message := "No node group can grow for it: " + p.whyNot(k)
		for _, pod := range waiting[k] {
			p.plan.Notices = append(p.plan.Notices, Notice{pod, "NotTriggerScaleUp", message})
		}
		delete(waiting, k)
	}
}
