// Package runs has what marks a Workload as a command of `sluice run`, for the runner, the server and those who list them.
package runs

import (
	"encoding/json"
	"maps"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/machine"
	"sluice.dev/sluice/internal/workload"
)

const (
	// Annotation holds a Run.
	Annotation = "sluice.dev/run"
	// Finalizer keeps a deleted Workload, and so its quota, until the command has gone.
	Finalizer = "sluice.dev/run"
	// MachineLabel lets a machine find its own runs. It comes and goes with the finalizer.
	MachineLabel = "sluice.dev/run-machine"

	// ReasonLost is that of the Finished condition when the runner died without a report.
	ReasonLost = "RunnerLost"
)

// Run is a command, and where it runs. All of it is its user's own word.
type Run struct {
	// ID stays when the Workload is made again.
	ID string `json:"id"`
	// Command is quoted as for a shell, and may be cut short.
	Command string `json:"command"`
	User    string `json:"user"`
	Host    string `json:"host"`
	// Output is the file of a detached run.
	Output string `json:"output,omitempty"`
	// Process is the runner, which is the command's parent.
	Process machine.Process `json:"process"`
	// Group is the command's process group, and GPUs its CUDA_VISIBLE_DEVICES, as of its last start.
	Group int    `json:"group,omitempty"`
	GPUs  string `json:"gpus,omitempty"`
}

// Of returns the run that a Workload stands for. One with an owner is that owner's, whatever it has inherited.
func Of(w metav1.Object) (run Run, isRun bool) {
	text, found := w.GetAnnotations()[Annotation]
	return run, found && len(w.GetOwnerReferences()) == 0 && json.Unmarshal([]byte(text), &run) == nil
}

// Mark returns a copy of a Workload that stands for the run.
func (r Run) Mark(w *kueue.Workload) *kueue.Workload {
	text, err := json.Marshal(r)
	if err != nil {
		panic(err) // No value of these types fails to encode.
	}
	w = w.DeepCopy()
	metav1.SetMetaDataAnnotation(&w.ObjectMeta, Annotation, string(text))
	metav1.SetMetaDataLabel(&w.ObjectMeta, MachineLabel, r.Process.Machine)
	if !IsHeld(w) {
		w.Finalizers = append(w.Finalizers, Finalizer)
	}
	return w
}

// IsHeld reports whether a Workload has the finalizer.
func IsHeld(w *kueue.Workload) bool { return slices.Contains(w.Finalizers, Finalizer) }

// LetGo returns a copy without the finalizer.
func LetGo(w *kueue.Workload) *kueue.Workload {
	w = workload.WithoutFinalizer(w, Finalizer)
	w.Labels = maps.Clone(w.Labels)
	delete(w.Labels, MachineLabel)
	return w
}

// Finish returns a copy that has ended, which frees its quota.
func Finish(w *kueue.Workload, now time.Time, reason, message string) *kueue.Workload {
	w = workload.Edit(w)
	workload.SetCondition(w, now, metav1.Condition{Type: kueue.WorkloadFinished, Status: metav1.ConditionTrue, Reason: reason, Message: message})
	return w
}

// Loss says how a run has ended without its runner's report. It is empty unless this process, self, can prove
// that neither the runner nor the command is left: silence may be a network's.
func (r Run) Loss(self machine.Process, created time.Time) string {
	switch {
	case self.RebootedSince(r.Process, created):
		return "Its machine was restarted"
	case self.Sees(r.Process) && r.Process.IsGone() && (r.Group == 0 || machine.GroupIsGone(r.Group)):
		return "Its runner is gone, and did not report how it ended"
	}
	return ""
}
