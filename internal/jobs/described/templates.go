package described

import (
	"cmp"
	"fmt"

	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/description"
)

// templates finds the pods where a description says that they are.
type templates struct{}

// site is one pod template in an object.
type site struct {
	description.PodSet
	name     kueue.PodSetReference
	scope    description.Scope
	template object
}

func (templates) sites(j job) (sites []site) {
	for _, set := range j.adapter.compiled().PodSets {
		items := []object{j.Object}
		if set.Each != "" {
			items = set.Each.Items(j.Object)
		}
		for _, item := range items {
			if template := set.Template.Object(item); template != nil {
				name := kueue.NewPodSetReference(cmp.Or(set.Name, set.NameFrom.Text(item)))
				sites = append(sites, site{set, name, description.Scope{Self: j.Object, Item: item}, template})
			}
		}
	}
	return sites
}

func (t templates) podSets(j job) (sets []podSet, _ error) {
	for _, s := range t.sites(j) {
		count, err := s.Count.Eval(s.scope, 1)
		if err != nil {
			return nil, fmt.Errorf("the count of the pod set %s: %w", s.name, err)
		}
		set, err := newPodSet(s.name, count, s.template)
		if err != nil {
			return nil, err
		}
		set.done = int32(min(max(s.Done.Of(s.scope), 0), count))
		sets = append(sets, set)
	}
	return sets, nil
}

func newPodSet(name kueue.PodSetReference, count int64, template object) (set podSet, err error) {
	set.Name = name
	if set.Count, err = description.Count(count); err == nil {
		err = description.Decode(template, &set.Template)
	}
	if err != nil {
		return set, fmt.Errorf("the pod set %s: %w", name, err)
	}
	return set, nil
}

func (t templates) place(j job, p placer) error {
	for _, s := range t.sites(j) {
		if err := p.place(s.name, inTemplate(s.template)); err != nil {
			return err
		}
	}
	return nil
}

func (t templates) restore(j job, originals []jobs.Original) error {
	for _, s := range t.sites(j) {
		if err := inTemplate(s.template).restore(s.name, originals); err != nil {
			return err
		}
	}
	return nil
}
