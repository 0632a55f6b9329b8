package connect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/workload"
)

// FindWorkloads takes a Workload's name, or KIND/NAME of what owns it, such as job/train. It returns at least
// one Workload of the namespace, and the newest first.
func (s *Server) FindWorkloads(ctx context.Context, reference string) ([]kueue.Workload, error) {
	kind, name, hasKind := strings.Cut(reference, "/")
	if !hasKind {
		kind, name = "workload", reference
	}
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return nil, fmt.Errorf("%q is neither a Workload's name nor KIND/NAME, such as job/train", reference)
	}
	// kubectl also takes jobs/NAME and job.batch/NAME, and prints the latter.
	kind, group, _ := strings.Cut(strings.ToLower(kind), ".")
	if owner := (Owner{kind, group, name}); !owner.isKind("Workload") && !owner.isKind("wl") {
		return s.ownedBy(ctx, owner)
	}
	found, err := s.Kueue.KueueV1beta2().Workloads(s.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) && !isUnserved(err) {
		return nil, explained{fmt.Sprintf("there is no Workload %q in the namespace %s; see 'sluice list', or name a Job as job/NAME", name, s.Namespace), err}
	} else if err != nil {
		return nil, err
	}
	return []kueue.Workload{*found}, nil
}

// ownedBy reads only Workloads, which is all that a member is sure to be allowed.
func (s *Server) ownedBy(ctx context.Context, owner Owner) (owned []kueue.Workload, err error) {
	err = Each(ctx, s.Kueue.KueueV1beta2().Workloads(s.Namespace).List, metav1.ListOptions{}, func(w *kueue.Workload) {
		if slices.ContainsFunc(workload.Owners(w), owner.is) {
			owned = append(owned, *w)
		}
	})
	if err != nil {
		return nil, err
	}
	if len(owned) == 0 {
		return nil, NoWorkloadError{s.Namespace, owner}
	}
	slices.SortStableFunc(owned, func(a, b kueue.Workload) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return owned, nil
}

// Owner is KIND[.GROUP]/NAME, as a user has typed it.
type Owner struct{ kind, group, name string }

// NameAs returns the name, if the user may have meant that kind.
func (o Owner) NameAs(kind schema.GroupVersionKind) (string, bool) {
	// What follows a kind for kubectl is nothing, GROUP or VERSION.GROUP.
	isInGroup := o.group == "" || o.group == kind.Group || strings.TrimSuffix(o.group, ".") == strings.TrimSuffix(kind.Version+"."+kind.Group, ".")
	return o.name, isInGroup && o.isKind(kind.Kind)
}

func (o Owner) isKind(kind string) bool {
	return strings.EqualFold(o.kind, kind) || strings.EqualFold(o.kind, kind+"s")
}

func (o Owner) is(reference metav1.OwnerReference) bool {
	name, isKind := o.NameAs(schema.FromAPIVersionAndKind(reference.APIVersion, reference.Kind))
	return isKind && name == reference.Name
}

// NoWorkloadError says that an owner has no Workload. It may not exist either.
type NoWorkloadError struct {
	namespace string
	Owner     Owner
}

func (e NoWorkloadError) Error() string {
	kind := strings.TrimSuffix(strings.TrimSuffix(e.Owner.kind, "s")+"."+e.Owner.group, ".")
	return fmt.Sprintf("no Workload in the namespace %s belongs to the %s %q; see 'sluice list', and check that it has the label kueue.x-k8s.io/queue-name", e.namespace, kind, e.Owner.name)
}
