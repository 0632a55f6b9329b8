package try

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	batchv1 "k8s.io/api/batch/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/connect"
	"sluice.dev/sluice/internal/cli/output"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/manifests"
	"sluice.dev/sluice/internal/workload"
)

// object is one that a trial takes.
type object struct {
	manifests.Manifest
	// wasRehearsed says that the server would have created it.
	wasRehearsed bool
}

func (o *object) is(group string, kinds ...string) bool {
	kind := o.Object.GroupVersionKind()
	return kind.Group == group && slices.Contains(kinds, kind.Kind)
}

func (o *object) isJob() bool        { return o.is(batchv1.GroupName, "Job") }
func (o *object) isSubmission() bool { return o.isJob() || o.is(kueue.GroupVersion.Group, "Workload") }

// read leaves out, with a warning, what else a file has: a Job often comes with its ConfigMap.
func read(paths []string, stdin io.Reader, server *connect.Server, warnings *output.Terminal) (objects []*object, _ error) {
	all, err := manifests.ReadOnce(paths, stdin)
	if err != nil {
		return nil, err
	}
	for _, m := range all {
		o := &object{Manifest: m}
		switch namespace := m.Object.GetNamespace(); {
		case o.is(kueue.GroupVersion.Group, "ClusterQueue", "Cohort", "ResourceFlavor"):
		case !o.isSubmission() && !o.is(kueue.GroupVersion.Group, "LocalQueue"):
			warnings.Printf("Warning: %s: a %s of %s is not tried, so the answer is as if it were not there\n", m.Source, m.Object.GetKind(), m.Object.GetAPIVersion())
			continue
		case server.NamespaceGiven && cmp.Or(namespace, server.Namespace) != server.Namespace:
			return nil, fmt.Errorf("%s: it is in the namespace %q, but --namespace says %q", m.Source, namespace, server.Namespace)
		default:
			m.Object.SetNamespace(cmp.Or(namespace, server.Namespace))
		}
		objects = append(objects, o)
	}
	if len(objects) == 0 {
		return nil, fmt.Errorf("%s has no Workload, Job, ClusterQueue, LocalQueue, Cohort or ResourceFlavor to try", strings.Join(paths, ", "))
	}
	return objects, nil
}

// rehearse has the server create a Workload or Job as a dry run, with the caller's own rights, and keeps the result.
// So a refusal shows, and so does what defaults and webhooks would change.
func (o *object) rehearse(ctx context.Context, server *connect.Server, all []*object, warnings *output.Terminal) error {
	if !o.isSubmission() {
		return nil
	}
	kind := o.Object.GroupVersionKind()
	resource := kind.GroupVersion().WithResource(strings.ToLower(kind.Kind) + "s")
	created, err := server.Dynamic.Resource(resource).Namespace(o.Object.GetNamespace()).Create(ctx, o.Object, metav1.CreateOptions{
		DryRun: []string{metav1.DryRunAll}, FieldValidation: metav1.FieldValidationStrict,
	})
	switch {
	case err != nil && o.isJob() && !servesJobs(server):
		warnings.Printf("Warning: %s: this server has no Jobs, so the answer is for the Workload that the Job would get\n", o.Source)
		return nil
	case apierrors.IsAlreadyExists(err):
		return fmt.Errorf("%w; rename it, or see 'sluice explain %s/%s'", err, strings.ToLower(kind.Kind), o.Object.GetName())
	case err != nil:
		return fmt.Errorf("it would be refused: %w", err)
	}
	makesDefaultQueue := slices.ContainsFunc(all, func(other *object) bool {
		return other.is(kueue.GroupVersion.Group, "LocalQueue") && other.Object.GetName() == "default" && other.Object.GetNamespace() == created.GetNamespace()
	})
	if _, isQueued := created.GetAnnotations()[workload.QueuedAtAnnotation]; !isQueued && created.GetLabels()[jobs.QueueLabel] != "" {
		return errors.New("it would not be queued: Sluice does not manage such Jobs in this namespace")
	} else if !isQueued && !makesDefaultQueue {
		return fmt.Errorf("it would not be queued: give it the label %s", jobs.QueueLabel)
	}
	// The server has stamped its arrival, which only an administrator may supply.
	if _, supplied := o.Object.GetAnnotations()[workload.QueuedAtAnnotation]; !supplied {
		unstructured.RemoveNestedField(created.Object, "metadata", "annotations", workload.QueuedAtAnnotation)
	}
	created.SetManagedFields(nil)
	o.Object, o.wasRehearsed = created, true
	return nil
}

func servesJobs(server *connect.Server) bool {
	_, err := server.Kube.Discovery().ServerResourcesForGroupVersion(batchv1.SchemeGroupVersion.String())
	return !apierrors.IsNotFound(err)
}
