package advice

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/storage/names"
	kjson "sigs.k8s.io/json"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/apiserver/internal/crd"
	"sluice.dev/sluice/apiserver/internal/registry"
	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/batchjob"
	"sluice.dev/sluice/internal/limits"
)

// batch turns a trial's objects into what would be stored, by the registry's own dry runs.
type batch struct {
	Config
	namespace string

	objects     []client.Object
	submissions []v1alpha1.Submission
	seen        map[client.Key]bool
}

func (b *batch) add(ctx context.Context, raw []byte) error {
	var document unstructured.Unstructured
	if err := kjson.UnmarshalCaseSensitivePreserveInts(raw, &document.Object); err != nil {
		return err
	}
	kind := document.GroupVersionKind()
	if kind == (batchjob.Adapter{}).Kind().GroupVersionKind {
		return b.addJob(ctx, raw)
	}
	r := b.stored(kind.Kind)
	if !slices.Contains([]string{"Workload", "ClusterQueue", "LocalQueue", "Cohort", "ResourceFlavor"}, kind.Kind) || !slices.Contains(r.Versions, kind.GroupVersion()) {
		return fmt.Errorf("the kind %q of %q cannot be tried: only a Workload, Job, ClusterQueue, LocalQueue, Cohort or ResourceFlavor can", kind.Kind, document.GetAPIVersion())
	}
	object, err := b.decode(r, &document)
	if err != nil {
		return err
	}
	if err := b.allow(ctx, r, object); err != nil {
		return err
	}
	if object, err = b.dryRun(about(ctx, kind.GroupVersion().WithResource(r.Names.Plural), object.GetNamespace()), r, object); err != nil {
		return err
	}
	if kind.Kind == "Workload" {
		b.submissions = append(b.submissions, v1alpha1.Submission{Kind: kind.Kind, Namespace: object.GetNamespace(), Name: object.GetName()})
	}
	return b.keep(client.KeyOf(object), object)
}

func (b *batch) keep(key client.Key, object client.Object) error {
	if b.seen[key] {
		return fmt.Errorf("%s is there twice", key)
	}
	b.seen[key], b.objects = true, append(b.objects, object)
	return nil
}

// decode does what precheck and the handler do for a write of its own.
func (b *batch) decode(r *registry.Resource, document *unstructured.Unstructured) (client.Object, error) {
	kind := document.GroupVersionKind()
	delete(document.Object, "status")
	root, content := r.Definition.Version(kind.Version).Schema.Root, maps.Clone(document.Object)
	delete(content, "metadata")
	strictness := crd.Strictness{Fractions: r.DecodedFirst}
	if r.DecodedFirst {
		strictness.Required = crd.Nowhere
	}
	if errs := root.Check(content, nil, strictness); len(errs) > 0 {
		return nil, apierrors.NewInvalid(kind.GroupKind(), document.GetName(), limits.Shorten(errs))
	}
	root.Normalize(document.Object, false)
	text, err := json.Marshal(document.Object)
	if err == nil {
		err = limits.CheckJSON(text, b.Scheme.AllKnownTypes()[kind])
	}
	if err != nil {
		return nil, err
	}
	object, err := runtime.Decode(serializer.NewCodecFactory(b.Scheme, serializer.EnableStrict).UniversalDecoder(), text)
	if err != nil {
		return nil, err
	}
	return object.(client.Object), nil
}

// allow gives an object its namespace. A trial tells of the queues that it names, so it takes the right to try in each
// namespace, and to read what has none.
func (b *batch) allow(ctx context.Context, r *registry.Resource, object metav1.Object) error {
	resource := r.Resource().GroupResource()
	if !r.Namespaced {
		if object.SetNamespace(""); !b.may(ctx, "get", resource, "", object.GetName()) {
			return apierrors.NewForbidden(resource, object.GetName(), errors.New("only somebody who may get it can try an edit of it"))
		}
		return nil
	}
	object.SetNamespace(cmp.Or(object.GetNamespace(), b.namespace))
	if namespace := object.GetNamespace(); namespace != b.namespace && !b.may(ctx, "create", trialsResource(), namespace, "") {
		return apierrors.NewForbidden(resource, object.GetName(), fmt.Errorf("you may not create trials in the namespace %q", namespace))
	}
	return nil
}

// dryRun creates an object, or replaces one that is no Workload. Admission has no part in it: a trial may ask about
// what its author could not write.
func (b *batch) dryRun(ctx context.Context, r *registry.Resource, object client.Object) (client.Object, error) {
	dry := []string{metav1.DryRunAll}
	object.SetResourceVersion("")
	object.SetUID("")
	object.SetManagedFields(nil)
	result, err := r.Main.Create(ctx, object.DeepCopyObject(), rest.ValidateAllObjectFunc, &metav1.CreateOptions{DryRun: dry})
	if _, isWorkload := object.(*kueue.Workload); apierrors.IsAlreadyExists(err) && !isWorkload {
		overCurrent := func(_ context.Context, object, old runtime.Object) (runtime.Object, error) {
			object.(client.Object).SetResourceVersion(old.(client.Object).GetResourceVersion())
			object.(client.Object).SetFinalizers(old.(client.Object).GetFinalizers())
			return object, nil
		}
		result, _, err = r.Main.Update(ctx, object.GetName(), rest.DefaultUpdatedObjectInfo(object, overCurrent),
			rest.ValidateAllObjectFunc, rest.ValidateAllObjectUpdateFunc, false, &metav1.UpdateOptions{DryRun: dry})
	}
	if err != nil {
		return nil, err
	}
	return result.(client.Object), nil
}

func (b *batch) addJob(ctx context.Context, raw []byte) error {
	job, workloads := new(batchv1.Job), b.stored("Workload")
	if err := limits.CheckJSON(raw, reflect.TypeFor[batchv1.Job]()); err != nil {
		return err
	}
	// A host can have fields that Sluice does not know.
	if unknown, err := kjson.UnmarshalStrict(raw, job); err != nil {
		return err
	} else if len(unknown) > 0 && b.Host == nil {
		return runtime.NewStrictDecodingError(unknown)
	}
	if err := b.allow(ctx, workloads, job); err != nil {
		return err
	}
	if job.Name == "" && job.GenerateName == "" {
		return errors.New("a Job needs a name or a generateName")
	}
	job.Name, job.UID, job.Status = cmp.Or(job.Name, names.SimpleNameGenerator.GenerateName(job.GenerateName)), uuid.NewUUID(), batchv1.JobStatus{}
	preview, err := b.preview(ctx, job.Namespace)
	if err != nil {
		return apierrors.NewInternalError(err)
	}
	w, err := preview.Workload(batchjob.Adapter{}, job)
	if err != nil {
		return fmt.Errorf("the Job %q: %w", job.Name, err)
	}
	b.Scheme.Default(w)
	object, err := b.dryRun(about(ctx, workloads.Resource(), job.Namespace), workloads, w)
	if err != nil {
		return err
	}
	b.submissions = append(b.submissions, v1alpha1.Submission{Kind: "Job", Namespace: job.Namespace, Name: job.Name})
	return b.keep(client.KeyOf(job), object)
}

func (b *batch) preview(ctx context.Context, namespace string) (p jobs.Preview, _ error) {
	list := func(kind, namespace string) (runtime.Object, error) {
		r := b.stored(kind)
		return r.Main.List(about(ctx, r.Resource(), namespace), new(metainternalversion.ListOptions))
	}
	queues, queuesErr := list("LocalQueue", namespace)
	classes, classesErr := list("WorkloadPriorityClass", "")
	if err := errors.Join(queuesErr, classesErr); err != nil {
		return p, err
	}
	p = jobs.Preview{Settings: b.Settings, Queues: pointers(queues.(*kueue.LocalQueueList).Items), Classes: pointers(classes.(*kueue.WorkloadPriorityClassList).Items)}
	for _, object := range b.objects {
		if q, isQueue := object.(*kueue.LocalQueue); isQueue && q.Namespace == namespace {
			p.Queues = append(p.Queues, q)
		}
	}
	if b.Host == nil {
		return p, nil
	}
	podClasses, err := b.Host.SchedulingV1().PriorityClasses().List(ctx, metav1.ListOptions{})
	if err == nil {
		p.PodClasses = pointers(podClasses.Items)
	}
	return p, err
}

func pointers[T any](items []T) (all []*T) {
	for i := range items {
		all = append(all, &items[i])
	}
	return all
}
