package advice

import (
	"context"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/duration"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
)

// explanations cannot be listed: each takes a copy of the scheduler's state.
type explanations struct{ Config }

var _ interface {
	rest.Getter
	rest.TableConvertor
} = explanations{}

func (explanations) New() runtime.Object     { return new(v1alpha1.Explanation) }
func (explanations) Destroy()                {}
func (explanations) NamespaceScoped() bool   { return true }
func (explanations) GetSingularName() string { return "explanation" }

func (e explanations) Get(ctx context.Context, name string, _ *metav1.GetOptions) (runtime.Object, error) {
	workloads := e.stored("Workload")
	object, err := workloads.Main.Get(about(ctx, workloads.Resource(), request.NamespaceValue(ctx)), name, new(metav1.GetOptions))
	if err != nil {
		return nil, err
	}
	w := object.(*kueue.Workload)
	outlook, err := e.Adviser.Explain(ctx, w, e.mayList(ctx))
	if err != nil {
		return nil, err
	}
	return &v1alpha1.Explanation{
		ObjectMeta: metav1.ObjectMeta{Namespace: w.Namespace, Name: w.Name, UID: w.UID, CreationTimestamp: metav1.Now()}, Status: outlook,
	}, nil
}

func (explanations) ConvertToTable(_ context.Context, object, _ runtime.Object) (*metav1.Table, error) {
	e := object.(*v1alpha1.Explanation)
	row := metav1.TableRow{Object: runtime.RawExtension{Object: e}, Cells: []any{e.Name, string(e.Status.Outcome), nil, nil, e.Status.Message}}
	if e.Status.Position > 0 {
		row.Cells[2] = int64(e.Status.Position)
	}
	if start := e.Status.Estimate.Start; start != nil {
		row.Cells[3] = duration.HumanDuration(max(0, time.Until(start.Time)))
	}
	return &metav1.Table{Rows: []metav1.TableRow{row}, ColumnDefinitions: []metav1.TableColumnDefinition{
		{Name: "Name", Type: "string", Format: "name", Description: "The Workload's name."},
		{Name: "Outcome", Type: "string", Description: "What becomes of it."},
		{Name: "Position", Type: "integer", Description: "Its place in its ClusterQueue."},
		{Name: "Starts In", Type: "string", Description: "The estimated wait, if it can be known."},
		{Name: "Message", Type: "string", Description: "The cause."},
	}}, nil
}
