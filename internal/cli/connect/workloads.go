package connect

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/tools/pager"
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
	kind = strings.TrimSuffix(kind, "s")
	if kind != "workload" && kind != "wl" {
		return s.ownedBy(ctx, kind, group, name)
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
func (s *Server) ownedBy(ctx context.Context, kind, group, name string) (owned []kueue.Workload, err error) {
	pages := pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return s.Kueue.KueueV1beta2().Workloads(s.Namespace).List(ctx, options)
	})
	err = pages.EachListItem(ctx, metav1.ListOptions{}, func(item runtime.Object) error {
		w := item.(*kueue.Workload)
		if slices.ContainsFunc(workload.Owners(w), func(owner metav1.OwnerReference) bool {
			return owner.Name == name && strings.EqualFold(owner.Kind, kind) && isInGroup(owner, group)
		}) {
			owned = append(owned, *w)
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	if len(owned) == 0 {
		return nil, fmt.Errorf("no Workload in the namespace %s belongs to the %s %q; see 'sluice list', and check that it has the label kueue.x-k8s.io/queue-name", s.Namespace, strings.TrimSuffix(kind+"."+group, "."), name)
	}
	slices.SortStableFunc(owned, func(a, b kueue.Workload) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	return owned, nil
}

// isInGroup takes what follows a kind for kubectl: nothing, GROUP or VERSION.GROUP.
func isInGroup(owner metav1.OwnerReference, group string) bool {
	kind := schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind)
	return group == "" || group == kind.Group || strings.TrimSuffix(group, ".") == strings.TrimSuffix(kind.Version+"."+kind.Group, ".")
}
