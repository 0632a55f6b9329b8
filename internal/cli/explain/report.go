package explain

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/resource"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/cli/overview"
)

// maxRows is how many Workloads a list shows. The output for programs has more.
const maxRows = 10

// Report prints the scheduler's answers for people.
type Report struct {
	*output.Terminal
	// Now is the server's time of the answer.
	Now time.Time
	// Namespace is left out of the names in it.
	Namespace string
	// IsUnborn, unless nil, tells the changes to an object that does not exist yet. They make no command.
	IsUnborn func(v1alpha1.Change) bool
}

// Outlook prints all that is said of one Workload.
func (r Report) Outlook(name string, o v1alpha1.Outlook) {
	r.Wrap("", output.Join(output.Bold(name), output.Plain(" "), r.headline(o)))
	r.Wrap("", output.Plain(o.Message))
	r.Printf("\n")
	r.facts(o)
	r.verdicts(o.Verdicts)
	r.Workloads("Evicts", o.Victims)
	r.Workloads("In its way", o.Holders)
	if o.Preemption != "" {
		r.heading("Preemption")
		r.Wrap("  ", output.Plain(o.Preemption))
	}
	r.remedies(o)
	for _, note := range o.Notes {
		r.Printf("\n")
		r.Wrap("", output.Dim(note))
	}
}

func (r Report) headline(o v1alpha1.Outlook) output.Text {
	tense := func(is, would string) string {
		if r.IsUnborn != nil {
			return would
		}
		return is
	}
	switch o.Outcome {
	case v1alpha1.OutcomeAdmitted:
		return output.Good(tense("is admitted", "would be admitted now"))
	case v1alpha1.OutcomeReserved:
		return output.Warn(tense("waits for its checks", "would wait for its checks"))
	case v1alpha1.OutcomePreempting:
		return output.Warn(tense("starts once its victims have stopped", "would be admitted after evicting others"))
	case v1alpha1.OutcomeWaiting:
		return output.Warn(tense("is waiting", "would wait"))
	case v1alpha1.OutcomeNever:
		return output.Bad(tense("will", "would") + " never start, as things are configured")
	}
	return output.Dim("has ended")
}

func (r Report) heading(title string) { r.Printf("\n%s\n", output.Bold(title)) }

func (r Report) facts(o v1alpha1.Outlook) {
	fact := func(name string, text ...output.Text) { r.Wrap(fmt.Sprintf("  %-10s", name), output.Join(text...)) }
	queue := output.Plain(cmp.Or(o.LocalQueue, "none"))
	if o.ClusterQueue != "" {
		queue = output.Join(queue, output.Dim(" (ClusterQueue "+o.ClusterQueue+")"))
	}
	fact("Queue", queue)
	if o.Position > 0 {
		fact("Position", output.Plain(fmt.Sprintf("%d of %d", o.Position, o.Waiting)), output.Dim(fmt.Sprintf(" (priority %d)", o.Priority)))
	}
	for _, a := range o.Assignments {
		where := strings.Join(slices.Compact(slices.Sorted(maps.Values(a.Flavors))), ", ")
		pods := fmt.Sprint(a.Count, " pods")
		if a.Count == 1 {
			pods = "1 pod"
		}
		if len(o.Assignments) > 1 {
			pods = a.PodSet + ": " + pods
		}
		fact("Flavor", output.Plain(cmp.Or(where, "none")), output.Dim(" ("+strings.TrimSuffix(pods+", "+overview.Requests(a.Usage), ", ")+")"))
	}
	if e := o.Estimate; e.Start != nil {
		fact("Start", output.Good(r.moment(e.Start.Time)))
		fact("", output.Dim(e.Message))
	} else if e.Message != "" {
		fact("Start", output.Plain(e.Message))
	}
}

// moment has the date only if that is not today's.
func (r Report) moment(at time.Time) string {
	if at.Sub(r.Now) < time.Second {
		return "any moment now"
	}
	at, layout := at.Local(), "15:04:05"
	if at.Format(time.DateOnly) != r.Now.Local().Format(time.DateOnly) {
		layout = "Mon 2 Jan 15:04"
	}
	return fmt.Sprintf("in %s, at %s", output.Age(at.Sub(r.Now)), at.Format(layout))
}

func (r Report) verdicts(verdicts []v1alpha1.Verdict) {
	if len(verdicts) == 0 {
		return
	}
	r.heading("Stages")
	hasSeveralSets := slices.ContainsFunc(verdicts, func(v v1alpha1.Verdict) bool {
		return v.PodSet != "" && slices.ContainsFunc(verdicts, func(other v1alpha1.Verdict) bool { return other.PodSet != "" && other.PodSet != v.PodSet })
	})
	for _, v := range verdicts {
		mark := map[v1alpha1.Result]output.Text{v1alpha1.ResultPasses: output.Good("✓ passes"), v1alpha1.ResultLater: output.Warn("• later ")}[v.Result]
		if mark == nil {
			mark = output.Bad("✗ never ")
		}
		r.Printf("  %s  %s\n", mark, titleOf(v, hasSeveralSets))
		const indent = "            "
		if v.Result == v1alpha1.ResultPasses {
			continue
		}
		r.Wrap(indent, output.Plain(v.Message))
		if len(v.Resources) > 0 {
			r.Table(numbers(indent, v))
		}
	}
}

func titleOf(v v1alpha1.Verdict, withSet bool) output.Text {
	title := map[v1alpha1.Stage]string{
		v1alpha1.StageTenantQuota: cmp.Or(v.Subject, "Tenant quota"), v1alpha1.StageNodeFit: "Nodes", v1alpha1.StagePlugin: "Plugin " + v.Subject,
		v1alpha1.StagePlacement: strings.TrimSuffix("Clusters, policy "+v.Subject, ", policy "),
	}[v.Stage]
	if title = cmp.Or(title, string(v.Stage)); v.Flavor != "" {
		title += ", flavor " + v.Flavor
	}
	if withSet && v.PodSet != "" {
		title += ", pod set " + v.PodSet
	}
	if v.Result == v1alpha1.ResultPasses {
		return output.Join(output.Plain(title), output.Dim(" · "+v.Message))
	}
	return output.Plain(title)
}

func numbers(indent string, v v1alpha1.Verdict) [][]output.Text {
	rows := [][]output.Text{output.Header(indent+"RESOURCE", "NEEDS", "FREE", "USED", "QUOTA", "AT MOST")}
	for _, fit := range v.Resources {
		amount := func(q resource.Quantity) string { return overview.Amount(fit.Name, q) }
		needs := output.Plain
		if fit.Requested.Cmp(fit.Capacity) > 0 {
			needs = output.Bad
		} else if fit.Requested.Cmp(fit.Available) > 0 {
			needs = output.Warn
		}
		rows = append(rows, []output.Text{
			output.Plain(indent + string(fit.Name)), needs(amount(fit.Requested)), output.Plain(amount(fit.Available)),
			output.Plain(amount(fit.Used)), output.Plain(amount(fit.Quota)), output.Plain(amount(fit.Capacity)),
		})
	}
	return rows
}

func (r Report) nameOf(w v1alpha1.Workload) output.Text {
	switch {
	case w.Name == "":
		return output.Dim("(another namespace's)")
	case w.Namespace == r.Namespace:
		return output.Plain(w.Name)
	}
	return output.Plain(w.Namespace + "/" + w.Name)
}

// Workloads prints a table under a heading, unless there are none.
func (r Report) Workloads(title string, list v1alpha1.Workloads) {
	if list.Total == 0 {
		return
	}
	r.heading(title)
	shown := list.Items[:min(len(list.Items), maxRows)]
	rows := [][]output.Text{output.Header("  NAME", "QUEUE", "PRIORITY", "FLAVOR", "HOLDS", "ENDS IN", "")}
	for _, w := range shown {
		ends := output.Dim("unknown")
		if w.EndsBy != nil {
			ends = output.Plain(output.Age(w.EndsBy.Sub(r.Now)))
		}
		rows = append(rows, []output.Text{
			output.Join(output.Plain("  "), r.nameOf(w)), output.Plain(w.ClusterQueue), output.Plain(fmt.Sprint(w.Priority)),
			output.Plain(strings.Join(w.Flavors, ",")), output.Plain(overview.Requests(w.Usage)), ends, output.Dim(w.Message),
		})
	}
	if r.Table(rows); int(list.Total) > len(shown) {
		r.Printf("  %s\n", output.Dim(fmt.Sprintf("and %d more", int(list.Total)-len(shown))))
	}
}

func (r Report) names(list v1alpha1.Workloads) (text output.Text) {
	shown := 0
	for _, w := range list.Items {
		if w.Name != "" && shown < maxRows {
			text, shown = output.Join(text, r.nameOf(w), output.Plain(", ")), shown+1
		}
	}
	switch rest := int(list.Total) - shown; {
	case rest == 0:
		return text[:len(text)-1]
	case shown == maxRows:
		return output.Join(text, output.Plain(fmt.Sprintf("and %d more", rest)))
	default:
		return output.Join(text, output.Plain(fmt.Sprintf("%d that you may not list", rest)))
	}
}

func (r Report) remedies(o v1alpha1.Outlook) {
	if len(o.Remedies) == 0 {
		return
	}
	title := "To start it now"
	if len(o.Remedies) > 1 {
		title += ", do one of these"
	}
	r.heading(title)
	for i, remedy := range o.Remedies {
		text := output.Plain(remedy.Message)
		if remedy.Ends.Total > 0 {
			text = output.Join(output.Plain(strings.TrimSuffix(remedy.Message, ".")+": "), r.names(remedy.Ends), output.Plain("."))
		}
		if remedy.Victims.Total > 0 {
			text = output.Join(text, output.Warn(" That evicts "), r.names(remedy.Victims), output.Plain("."))
		}
		r.Wrap(fmt.Sprintf("  %d. ", i+1), text)
		if r.IsUnborn != nil && slices.ContainsFunc(remedy.Changes, r.IsUnborn) {
			continue
		}
		for _, change := range remedy.Changes {
			r.Printf("     %s\n", output.Accent(Command(change)))
		}
	}
}
