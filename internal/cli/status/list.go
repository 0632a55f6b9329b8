package status

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/cli/overview"
)

// selection is the flags of `sluice list`.
type selection struct {
	everywhere, finished     bool
	localQueue, clusterQueue string
}

// NewListCommand returns `sluice list`.
func NewListCommand() *cobra.Command {
	command := &cobra.Command{
		Use:     "list",
		Aliases: []string{"ls"},
		Short:   "List the Workloads, with their places in line",
		Long: "List the Workloads that run, and then those that wait, with a few words on why.\n" +
			"POS is the place in the ClusterQueue's line, which other namespaces may share. One that fits can pass those ahead of it, unless the queue is StrictFIFO.",
		Example: "  sluice list\n" +
			"  sluice list --all-namespaces --watch\n" +
			"  sluice list --queue gpu --finished -o json",
		Args: cobra.NoArgs,
	}
	var r reporter
	r.addFlags(command)
	var s selection
	command.Flags().BoolVarP(&s.everywhere, "all-namespaces", "A", false, "List those of all namespaces.")
	command.Flags().BoolVar(&s.finished, "finished", false, "List the finished ones too.")
	command.Flags().StringVarP(&s.localQueue, "queue", "q", "", "List only those of the LocalQueue of this `NAME`.")
	command.Flags().StringVar(&s.clusterQueue, "cluster-queue", "", "List only those of the ClusterQueue of this `NAME`.")
	flags := connect.AddFlags(command)
	connect.CompleteFlag(command, "queue", flags.LocalQueues)
	connect.CompleteFlag(command, "cluster-queue", flags.ClusterQueues)
	command.RunE = flags.RunE(func(command *cobra.Command, server *connect.Server, _ []string) error {
		options := overview.Options{Workloads: true}
		if !s.everywhere {
			options.Namespace = server.Namespace
		} else if server.NamespaceGiven {
			return errors.New("pass --namespace or --all-namespaces, not both")
		}
		return r.run(command, server, options, func(view *overview.Overview) (report, error) { return s.of(view, options.Namespace) })
	})
	return command
}

// listing is the report of `sluice list`.
type listing struct {
	Items      []overview.Workload `json:"items"`
	notes      []string
	everywhere bool
}

func (s selection) of(view *overview.Overview, namespace string) (report, error) {
	l, finished := listing{Items: []overview.Workload{}, notes: view.Notes, everywhere: s.everywhere}, 0
	for _, w := range view.Workloads {
		switch {
		case w.LocalQueue != cmp.Or(s.localQueue, w.LocalQueue) || w.ClusterQueue != cmp.Or(s.clusterQueue, w.ClusterQueue):
		case w.State == overview.Finished && !s.finished:
			finished++
		default:
			l.Items = append(l.Items, w)
		}
	}
	if len(l.Items) > 0 {
		return l, nil
	}
	if finished == 0 {
		if err := s.checkQueues(view); err != nil {
			return nil, err
		}
	}
	note := "No Workloads run or wait."
	if namespace != "" {
		note = "No Workloads run or wait in the namespace " + namespace + "."
	}
	if finished > 0 {
		note += fmt.Sprintf(" --finished lists the %d that did.", finished)
	}
	l.notes = append(slices.Clone(l.notes), note)
	return l, nil
}

// checkQueues tells a mistyped queue from an empty one, for a caller who sees the queues.
func (s selection) checkQueues(view *overview.Overview) error {
	queues := view.AllClusterQueues()
	hasCluster, hasLocal := s.clusterQueue == "", s.localQueue == ""
	for _, q := range queues {
		hasCluster = hasCluster || q.Name == s.clusterQueue
		hasLocal = hasLocal || slices.ContainsFunc(q.LocalQueues, func(local overview.LocalQueue) bool { return local.Name == s.localQueue })
	}
	switch {
	case len(queues) == 0:
	case !hasCluster:
		return fmt.Errorf("there is no ClusterQueue %q; 'sluice status' shows the queues", s.clusterQueue)
	case !hasLocal:
		return fmt.Errorf("no LocalQueue %q here leads to a ClusterQueue; 'sluice status' shows the queues", s.localQueue)
	}
	return nil
}

func (l listing) remarks() []string { return l.notes }

type column struct {
	title string
	cell  func(*overview.Workload) output.Text
}

func (l listing) draw(t *output.Terminal, now time.Time) {
	if len(l.Items) == 0 {
		return
	}
	columns := []column{
		{"NAMESPACE", func(w *overview.Workload) output.Text { return output.Plain(w.Namespace) }},
		{"NAME", func(w *overview.Workload) output.Text { return output.Plain(w.Name) }},
		{"QUEUE", func(w *overview.Workload) output.Text { return orDash(w.LocalQueue) }},
		{"STATE", stateOf},
		{"POS", positionOf},
		{"PRIORITY", func(w *overview.Workload) output.Text { return output.Plain(strconv.Itoa(int(w.Priority))) }},
		{"AGE", func(w *overview.Workload) output.Text { return output.Plain(output.Age(now.Sub(w.QueuedAt))) }},
		{"REQUESTS", func(w *overview.Workload) output.Text { return orDash(overview.Requests(w.Requests)) }},
		{"REASON", func(w *overview.Workload) output.Text { return reasonOf(w, now) }},
	}
	if !l.everywhere {
		columns = columns[1:]
	}
	rows, widths := make([][]output.Text, len(l.Items)+1), make([]int, len(columns))
	for i := range rows {
		for j, c := range columns {
			cell := output.Dim(c.title)
			if i > 0 {
				cell = c.cell(&l.Items[i-1])
			}
			rows[i], widths[j] = append(rows[i], cell), max(widths[j], cell.Width())
		}
	}
	// The reason is worth more than these. A pipe gets all columns, so that they stay in their places.
	for _, title := range []string{"PRIORITY", "REQUESTS"} {
		if t.Width > 0 && !fits(widths, t.Width) {
			j := slices.IndexFunc(columns, func(c column) bool { return c.title == title })
			columns, widths = slices.Delete(columns, j, j+1), slices.Delete(widths, j, j+1)
			for i := range rows {
				rows[i] = slices.Delete(rows[i], j, j+1)
			}
		}
	}
	t.Table(rows)
}

func fits(widths []int, room int) bool {
	const gap, enoughForReason = 2, 24
	last := len(widths) - 1
	for _, width := range widths[:last] {
		room -= width + gap
	}
	return room >= min(widths[last], enoughForReason)
}

func orDash(s string) output.Text {
	if s == "" {
		return output.Dim("-")
	}
	return output.Plain(s)
}

func stateOf(w *overview.Workload) output.Text {
	switch w.State {
	case overview.Running:
		return output.Good(string(w.State))
	case overview.Reserved:
		return output.Accent(string(w.State))
	case overview.Waiting:
		return output.Warn(string(w.State))
	case overview.Finished:
		return output.Dim(string(w.State))
	default:
		return output.Bad(string(w.State))
	}
}

func positionOf(w *overview.Workload) output.Text {
	if w.Position == 0 {
		return orDash("")
	}
	return output.Plain(strconv.Itoa(w.Position))
}

func reasonOf(w *overview.Workload, now time.Time) output.Text {
	switch {
	case w.State == overview.Finished:
		return output.Dim(w.Reason + " " + output.Age(now.Sub(w.FinishedAt)) + " ago")
	case w.State == overview.Running && w.Reason == "" && len(w.Flavors) > 0:
		// The time of admission has whole seconds, and can seem to precede the arrival.
		return output.Dim(output.Age(min(now.Sub(w.AdmittedAt), now.Sub(w.QueuedAt))) + " on " + strings.Join(w.Flavors, ", "))
	}
	return output.Plain(w.Reason)
}
