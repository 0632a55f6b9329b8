package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/cli/overview"
)

// tree is the report of `sluice status`.
type tree struct{ *overview.Overview }

func (r tree) remarks() []string {
	if len(r.Cohorts)+len(r.ClusterQueues)+len(r.Notes) == 0 {
		return []string{"There are no queues yet. 'sluice init' prints some for a cluster's Nodes, and 'sluice serve --local-queue' makes one for this machine."}
	}
	return r.Notes
}

func (r tree) draw(t *output.Terminal, _ time.Time) {
	var p page
	for _, c := range r.Cohorts {
		p.gap()
		p.cohort(c, "", "")
	}
	for _, q := range r.ClusterQueues {
		p.gap()
		p.clusterQueue(q, "", "")
	}
	for _, q := range r.TenantQuotas {
		p.gap()
		p.tenantQuota(q)
	}
	t.Table(p.rows(t.Width))
	drawNodeGroups(t, r.NodeGroups)
	drawUnplaced(t, r.Unplaced)
}

func drawNodeGroups(t *output.Terminal, groups []overview.NodeGroup) {
	for _, g := range groups {
		sizes := fmt.Sprintf("%d of %d ready", g.ReadyNodes, g.TargetSize)
		t.Printf("\n")
		t.Table([][]output.Text{{output.Join(output.Bold(g.Name), output.Dim(" node group")), output.Plain(sizes), output.Dim(fmt.Sprintf("min %d, max %d", g.MinSize, g.MaxSize))}})
		if g.IsStuck {
			t.Wrap("   ", output.Warn(g.Message))
		} else if g.Message != "" {
			t.Wrap("   ", output.Plain(g.Message))
		}
	}
}

func drawUnplaced(t *output.Terminal, groups []overview.Unplaced) {
	const most, inner = 5, "   "
	for _, group := range groups[:min(most, len(groups))] {
		var p page
		p.add(line{label: output.Join(output.Bold(group.Policy), output.Dim(" placement policy  "), output.Warn(fmt.Sprint(len(group.Workloads), " with no cluster")))})
		p.names(inner, "workload", group.Workloads)
		t.Printf("\n")
		t.Table(p.rows(t.Width))
		t.Wrap(inner, output.Plain(group.Message))
	}
	if len(groups) > most {
		t.Printf("\n%s\n", output.Dim("More fit on no cluster, for other reasons; 'sluice list' shows them all."))
	}
}

// line has a gauge, or else a text in its place.
type line struct {
	label, text output.Text
	gauge       *gauge
}

// page collects lines, because the bars get the width that the rest leaves.
type page []line

func (p *page) add(l line) { *p = append(*p, l) }

func (p *page) gap() {
	if len(*p) > 0 {
		p.add(line{})
	}
}

// cohort takes the tree's lines that are left of its heading, and of all below that.
func (p *page) cohort(c *overview.Cohort, branch, trunk string) {
	p.add(line{label: output.Join(output.Dim(branch), output.Bold(c.Name), output.Dim(" cohort")), text: describeCounts(c.Counts)})
	left := len(c.Cohorts) + len(c.ClusterQueues)
	inner := trunk + "│  "
	if left == 0 {
		inner = trunk + "   "
	}
	p.problem(c.Problem, inner)
	p.quotas(c.Quotas, inner)
	next := func() (childBranch, childTrunk string) {
		p.add(line{label: output.Dim(trunk + "│")})
		if left--; left > 0 {
			return trunk + "├─ ", trunk + "│  "
		}
		return trunk + "└─ ", trunk + "   "
	}
	for _, child := range c.Cohorts {
		branch, trunk := next()
		p.cohort(child, branch, trunk)
	}
	for _, child := range c.ClusterQueues {
		branch, trunk := next()
		p.clusterQueue(child, branch, trunk)
	}
}

func (p *page) clusterQueue(q *overview.ClusterQueue, branch, trunk string) {
	p.add(line{label: output.Join(output.Dim(branch), output.Bold(q.Name)), text: describeCounts(q.Counts)})
	inner := cmp.Or(trunk, "   ")
	p.problem(q.Problem, inner)
	p.quotas(q.Quotas, inner)
	var names []string
	for _, local := range q.LocalQueues {
		name := local.Namespace + "/" + local.Name
		if local.Problem != "" {
			name += " (" + local.Problem + ")"
		}
		names = append(names, name)
	}
	p.names(inner, "queue", names)
}

func (p *page) tenantQuota(q overview.TenantQuota) {
	const inner = "   "
	p.add(line{label: output.Join(output.Bold(q.Name), output.Dim(" tenant quota"))})
	for _, limit := range q.Limits {
		name := strings.TrimPrefix(string(limit.Resource), "sluice.dev/")
		p.add(line{label: output.Plain(inner + name), gauge: &gauge{resource: limit.Resource, used: limit.Used, limit: limit.Hard}})
	}
	p.names(inner, "namespace", q.Namespaces)
}

func (p *page) problem(problem, trunk string) {
	if problem != "" {
		p.add(line{label: output.Join(output.Dim(trunk), output.Bad("admits nothing: "+problem))})
	}
}

func (p *page) names(trunk, noun string, names []string) {
	const most = 8
	if len(names) > 1 {
		noun = fmt.Sprintf("%d %ss:", len(names), noun)
	}
	if len(names) > most {
		names = append(names[:most:most], "…")
	}
	if len(names) > 0 {
		p.add(line{label: output.Dim(trunk + noun + " " + strings.Join(names, ", "))})
	}
}

// quotas leaves out what a flavor lists only because its group covers it.
func (p *page) quotas(all []overview.Quota, trunk string) {
	shown := slices.DeleteFunc(slices.Clone(all), func(q overview.Quota) bool { return q.Used.IsZero() && q.Nominal.IsZero() })
	flavorWidth := 0
	for _, q := range shown {
		flavorWidth = max(flavorWidth, len(q.Flavor))
	}
	// A long flavor gets a line of its own, rather than the room of every bar.
	const longFlavor = 12
	for i, q := range shown {
		flavor := q.Flavor
		if i > 0 && shown[i-1].Flavor == flavor {
			flavor = ""
		}
		label := fmt.Sprintf("%s%-*s  ", trunk, flavorWidth, flavor)
		if flavorWidth > longFlavor {
			if label = trunk + "  "; flavor != "" {
				p.add(line{label: output.Dim(trunk + flavor)})
			}
		}
		p.add(line{
			label: output.Join(output.Dim(label), output.Plain(nameAmong(q, shown))),
			gauge: &gauge{resource: q.Resource, used: q.Used, limit: q.Nominal, borrowed: q.Borrowed},
		})
	}
}

// nameAmong is a resource's short name, unless its flavor has another of that name.
func nameAmong(q overview.Quota, all []overview.Quota) string {
	short := overview.ShortName(q.Resource)
	if slices.ContainsFunc(all, func(other overview.Quota) bool {
		return other.Flavor == q.Flavor && other.Resource != q.Resource && overview.ShortName(other.Resource) == short
	}) {
		return string(q.Resource)
	}
	return short
}

func describeCounts(counts overview.Counts) (text output.Text) {
	add := func(n int, what string, style func(string) output.Text) {
		if n > 0 && text != nil {
			text = output.Join(text, output.Dim(", "))
		}
		if n > 0 {
			text = output.Join(text, style(fmt.Sprintf("%d %s", n, what)))
		}
	}
	add(counts.Running, "running", output.Good)
	add(counts.Reserved, "reserved", output.Accent)
	add(counts.Waiting, "waiting", output.Warn)
	if text == nil {
		return output.Dim("idle")
	}
	return text
}

func (p page) rows(columns int) (rows [][]output.Text) {
	var label, used, limit, remark int
	for _, l := range p {
		if l.gauge != nil || l.text != nil {
			label = max(label, l.label.Width())
		}
		if g := l.gauge; g != nil {
			used, limit, remark = max(used, len(g.amount(g.used))), max(limit, len(g.amount(g.limit))), max(remark, g.remark().Width())
		}
	}
	const shortest, longest, separators = 8, 30, len("  " + "  " + " / " + "  ")
	bar := longest
	if columns > 0 {
		bar = min(max(columns-label-used-limit-remark-separators, shortest), longest)
	}
	for _, l := range p {
		switch g := l.gauge; {
		case g != nil:
			rows = append(rows, []output.Text{l.label, g.bar(bar), g.numbers(used), g.remark()})
		case l.text != nil:
			rows = append(rows, []output.Text{l.label, l.text})
		default:
			rows = append(rows, []output.Text{l.label})
		}
	}
	return rows
}
