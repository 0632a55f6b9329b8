package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/frameworks"
	"sluice.dev/sluice/internal/workload"
)

const workloadKind = "Workload"

// servedKinds are those that Sluice serves, each after the kinds that it refers to.
func servedKinds() []string {
	return []string{
		"Topology", "ResourceFlavor", "MultiKueueCluster", "MultiKueueConfig", "ProvisioningRequestConfig",
		"AdmissionCheck", "WorkloadPriorityClass", "Cohort", "ClusterQueue", "LocalQueue", workloadKind,
	}
}

// preflight finds what would stop the migration, while nothing has been changed.
func (m *migration) preflight(ctx context.Context) (err error) {
	if m.user, err = m.administrator(ctx); err != nil {
		return err
	}
	if m.scope, err = m.readScope(ctx); err != nil {
		return err
	}
	if m.objects, m.saved, err = m.load(); err != nil || m.saved {
		return err
	}
	if err := checkWritable(m.file); err != nil {
		return err
	}
	m.objects, err = m.collect(ctx)
	return err
}

// administrator returns the user's name. Sluice lets nobody else choose a Workload's place in line.
func (m *migration) administrator(ctx context.Context) (string, error) {
	self, err := m.Typed.AuthenticationV1().SelfSubjectReviews().Create(ctx, new(authenticationv1.SelfSubjectReview), metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking who you are: %w", err)
	}
	everything := &authorizationv1.ResourceAttributes{Verb: "*", Group: "*", Resource: "*"}
	review, err := m.Typed.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx,
		&authorizationv1.SelfSubjectAccessReview{Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: everything}}, metav1.CreateOptions{})
	if err != nil {
		return "", fmt.Errorf("asking what you may do: %w", err)
	}
	if !review.Status.Allowed {
		return "", fmt.Errorf("a migration needs the role cluster-admin, which %s does not have", self.Status.UserInfo.Username)
	}
	return self.Status.UserInfo.Username, nil
}

// obstacle is an object that the migration cannot take along.
type obstacle struct {
	ref         admin.Ref
	why, remedy string
}

func (o obstacle) String() string { return fmt.Sprintf("%s: %s", o.ref, o.why) }

func (m *migration) readObjects(ctx context.Context) (all []*unstructured.Unstructured, _ []obstacle, _ error) {
	for _, crd := range m.kueue.crds {
		objects, err := m.objectsOf(ctx, crd)
		if err != nil {
			return nil, nil, err
		}
		all = append(all, objects...)
	}
	marked, markedErr := m.alreadyMarked(ctx)
	grown, grownErr := m.undercounted(ctx, all)
	return all, slices.Concat(m.scope.obstacles(all), awaitingNodes(all), marked, grown), errors.Join(markedErr, grownErr)
}

// collect reads all of Kueue's objects, and fails unless Sluice can take every one.
func (m *migration) collect(ctx context.Context) ([]*unstructured.Unstructured, error) {
	all, found, err := m.readObjects(ctx)
	if err != nil {
		return nil, err
	}
	if len(found) > 0 {
		var lines []string
		for _, o := range found {
			lines = append(lines, o.String())
		}
		return nil, errors.New(admin.Indent("these cannot be migrated; let them finish or delete them first, or see sluice migrate --check:", lines))
	}
	slices.SortStableFunc(all, func(a, b *unstructured.Unstructured) int {
		return slices.Index(servedKinds(), a.GetKind()) - slices.Index(servedKinds(), b.GetKind())
	})
	return all, nil
}

// alreadyMarked lists the unfinished work that has a record of admission. Sluice would believe it, and under Kueue
// anybody can write one.
func (m *migration) alreadyMarked(ctx context.Context) (found []obstacle, _ error) {
	for _, adapter := range frameworks.Enabled(m.scope.Integrations.Frameworks) {
		queuer, queues := adapter.(jobs.Queuer)
		if !queues {
			continue
		}
		marked, err := m.List(ctx, queuer.Kind().GroupVersionKind, func(object *unstructured.Unstructured) bool { return jobs.RecordOn(object) != nil })
		if err != nil && !apierrors.IsNotFound(err) {
			return nil, err
		}
		for _, object := range marked {
			typed := queuer.New()
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
				return nil, fmt.Errorf("reading %s: %w", admin.RefTo(object), err)
			}
			if queuer.Job([]jobs.Object{typed}, nil).State().Outcome == nil {
				found = append(found, obstacle{admin.RefTo(object), "Sluice would take it for admitted, unless you remove its annotation " + jobs.RecordAnnotation, "Remove that"})
			}
		}
	}
	return found, nil
}

func (s scope) obstacles(objects []*unstructured.Unstructured) (found []obstacle) {
	for _, object := range objects {
		if !slices.Contains(servedKinds(), object.GetKind()) {
			found = append(found, obstacle{admin.RefTo(object), "Sluice does not serve this kind", "Delete it"})
		}
		if object.GetKind() != workloadKind {
			continue
		}
		for _, owner := range object.GetOwnerReferences() {
			if kind := ownerKind(owner); !frameworks.HasAdapter(kind) && !s.isExternal(kind) {
				found = append(found, obstacle{admin.RefTo(object), fmt.Sprintf("Sluice has no adapter for its owner, a %s", kind),
					"Name the kind under integrations.externalFrameworks if a controller of its own makes its Workloads. Otherwise let it finish, and delete it"})
			}
		}
		if gatesNewPods(object) {
			found = append(found, obstacle{admin.RefTo(object), "Kueue has placed it by topology, and a pod that it made later would wait for Kueue for ever",
				holdAndFinish})
		}
	}
	return found
}

// gatesNewPods reports whether Kueue has put the gate of its topology-aware scheduling into the template of a Workload's owner.
// Sluice lifts that gate only from the Pods that it queues itself.
func gatesNewPods(object *unstructured.Unstructured) bool {
	w := new(kueue.Workload)
	if runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, w) != nil || !workload.HoldsQuota(w) {
		return false
	}
	owner := metav1.GetControllerOfNoCopy(w)
	return owner != nil && ownerKind(*owner) != schema.GroupKind{Kind: "Pod"} &&
		slices.ContainsFunc(w.Status.Admission.PodSetAssignments, func(set kueue.PodSetAssignment) bool { return set.TopologyAssignment != nil })
}

func ownerKind(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}
