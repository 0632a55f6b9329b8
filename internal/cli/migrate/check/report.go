package check

import (
	"cmp"
	"fmt"
	"slices"

	"sluice.dev/sluice/internal/cli/output"
)

// Verdict is what would become of something.
type Verdict string

// The verdicts, worst first.
const (
	Fails     Verdict = "WouldNotWork"
	Unchecked Verdict = "NotChecked"
	Differs   Verdict = "Differs"
	Works     Verdict = "Works"
)

// Finding is one statement about one or more subjects.
type Finding struct {
	Verdict  Verdict  `json:"verdict"`
	Message  string   `json:"message"`
	Remedy   string   `json:"remedy,omitempty"`
	Subjects []string `json:"subjects"`
}

// Report is the findings.
type Report struct {
	Findings []Finding `json:"findings"`
}

// Add joins the subject to those of which the same was said.
func (r *Report) Add(verdict Verdict, subject, message, remedy string) {
	i := slices.IndexFunc(r.Findings, func(f Finding) bool { return f.Verdict == verdict && f.Message == message && f.Remedy == remedy })
	if i < 0 {
		i, r.Findings = len(r.Findings), append(r.Findings, Finding{Verdict: verdict, Message: message, Remedy: remedy})
	}
	r.Findings[i].Subjects = append(r.Findings[i].Subjects, subject)
}

// IsClear reports that all was checked, and that nothing would fail.
func (r Report) IsClear() bool {
	return !slices.ContainsFunc(r.Findings, func(f Finding) bool { return f.Verdict == Fails || f.Verdict == Unchecked })
}

// sorted also keeps a subject from being said to work if anything else is said of it.
func (r Report) sorted() (sorted Report) {
	remarked := map[string]bool{}
	order := []Verdict{Fails, Unchecked, Differs, Works}
	for _, f := range slices.SortedStableFunc(slices.Values(r.Findings), func(a, b Finding) int {
		return cmp.Or(cmp.Compare(slices.Index(order, a.Verdict), slices.Index(order, b.Verdict)), cmp.Compare(a.Message, b.Message))
	}) {
		seen := map[string]bool{}
		f.Subjects = slices.DeleteFunc(slices.Clone(f.Subjects), func(subject string) bool {
			drop := seen[subject] || f.Verdict == Works && remarked[subject]
			seen[subject], remarked[subject] = true, remarked[subject] || f.Verdict != Works
			return drop
		})
		if len(f.Subjects) > 0 {
			sorted.Findings = append(sorted.Findings, f)
		}
	}
	return sorted
}

// Print is for people. It ends with the worst, which is what stays on the screen.
func (r Report) Print(t *output.Terminal) {
	const maxSubjects = 5
	counts := map[Verdict]int{}
	for _, section := range []struct {
		verdict Verdict
		heading output.Text
	}{
		{Works, output.Good("Works as it is")}, {Differs, output.Warn("Differs")}, {Unchecked, output.Warn("Not checked")}, {Fails, output.Bad("Would not work")},
	} {
		for _, f := range r.Findings {
			if f.Verdict != section.verdict {
				continue
			}
			if counts[f.Verdict]++; counts[f.Verdict] == 1 {
				t.Printf("%s\n", section.heading)
			}
			t.Wrap("- ", output.Bold(f.Message))
			for _, subject := range f.Subjects[:min(len(f.Subjects), maxSubjects)] {
				t.Printf("    %s\n", subject)
			}
			if more := len(f.Subjects) - maxSubjects; more > 0 {
				t.Printf("    %s\n", output.Dim(fmt.Sprintf("and %d more, which -o yaml lists", more)))
			}
			if f.Remedy != "" {
				t.Wrap("  Remedy: ", output.Plain(f.Remedy))
			}
		}
		if counts[section.verdict] > 0 {
			t.Printf("\n")
		}
	}
	t.Printf("Would not work: %d. Not checked: %d. Differs: %d. Nothing was changed.\n", counts[Fails], counts[Unchecked], counts[Differs])
}
