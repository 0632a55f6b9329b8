package migrate

import (
	"context"
	"errors"
	"fmt"
	"slices"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/jobs"
	"sluice.dev/sluice/internal/jobs/frameworks"
)

const workloadKind = "Workload"

// servedKinds are those that Sluice serves, each after the kinds that it refers to.
func servedKinds() []string {
	return []string{
		"ResourceFlavor", "MultiKueueCluster", "MultiKueueConfig", "ProvisioningRequestConfig",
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

// collect reads all of Kueue's objects, and fails unless Sluice can take every one.
func (m *migration) collect(ctx context.Context) (all []*unstructured.Unstructured, err error) {
	for _, crd := range m.kueue.crds {
		objects, err := m.objectsOf(ctx, crd)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	marked, err := m.alreadyMarked(ctx)
	if err != nil {
		return nil, err
	}
	if found := append(obstacles(all), marked...); len(found) > 0 {
		return nil, errors.New(admin.Indent("these cannot be migrated; let them finish or delete them first:", found))
	}
	slices.SortStableFunc(all, func(a, b *unstructured.Unstructured) int {
		return slices.Index(servedKinds(), a.GetKind()) - slices.Index(servedKinds(), b.GetKind())
	})
	return all, nil
}

// alreadyMarked lists the unfinished work that has a record of admission. Sluice would believe it, and under Kueue
// anybody can write one.
func (m *migration) alreadyMarked(ctx context.Context) (found []string, _ error) {
	for _, adapter := range frameworks.Enabled(m.scope.Integrations.Frameworks) {
		queuer, queues := adapter.(jobs.Queuer)
		if !queues {
			continue
		}
		marked, err := m.List(ctx, queuer.Kind().GroupVersionKind, func(object *unstructured.Unstructured) bool { return jobs.RecordOn(object) != nil })
		if err != nil {
			return nil, err
		}
		for _, object := range marked {
			typed := queuer.New()
			if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, typed); err != nil {
				return nil, fmt.Errorf("reading %s: %w", admin.RefTo(object), err)
			}
			if queuer.Job([]jobs.Object{typed}, nil).State().Outcome == nil {
				found = append(found, fmt.Sprintf("%s: Sluice would take it for admitted, unless you remove its annotation %s", admin.RefTo(object), jobs.RecordAnnotation))
			}
		}
	}
	return found, nil
}

func obstacles(objects []*unstructured.Unstructured) (found []string) {
	for _, object := range objects {
		if !slices.Contains(servedKinds(), object.GetKind()) {
			found = append(found, fmt.Sprintf("%s: Sluice does not serve this kind", admin.RefTo(object)))
		}
		if object.GetKind() != workloadKind {
			continue
		}
		for _, owner := range object.GetOwnerReferences() {
			if kind := ownerKind(owner); !frameworks.HasAdapter(kind) {
				found = append(found, fmt.Sprintf("%s: Sluice has no adapter for its owner, %s %s", admin.RefTo(object), kind, owner.Name))
			}
		}
	}
	return found
}

func ownerKind(owner metav1.OwnerReference) schema.GroupKind {
	return schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()
}
