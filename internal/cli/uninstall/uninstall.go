// Package uninstall takes Sluice off a cluster. It needs nothing of the server, which may be dead or alive.
package uninstall

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/host"
)

// NewCommand returns `sluice uninstall`.
func NewCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Sluice from a cluster, whether its server runs or not",
		Long: "Remove Sluice's permissions, webhooks, APIServices and Service from a cluster, and let go of the Pods that it holds.\n" +
			"Running work goes on, gated Pods start, and suspended Jobs are listed. ClusterResourceQuotas are no longer enforced.\n" +
			"Sluice's data and its namespace stay.",
		Example: "  sluice uninstall\n" +
			"  sluice uninstall --context staging --yes",
		Args: cobra.NoArgs,
	}
	admin.Bind(command, func(ctx context.Context, cluster *admin.Cluster, console *admin.Console) error {
		return removal{cluster, console}.run(ctx)
	})
	return command
}

type removal struct {
	*admin.Cluster
	*admin.Console
}

func (r removal) run(ctx context.Context) error {
	found, err := r.present(ctx)
	if err != nil {
		return err
	}
	held, err := r.workIsHeldForAnother(ctx)
	if err != nil {
		return err
	}
	var steps []string
	for _, ref := range found {
		steps = append(steps, "delete "+ref.String())
	}
	if !held {
		pods, err := r.heldPods(ctx)
		if err != nil {
			return err
		}
		steps = append(steps, describePods(pods)...)
	}
	if len(steps) == 0 {
		r.Say("Nothing of Sluice's is on %s.", r.Address)
	} else {
		r.Enumerate(fmt.Sprintf("On %s, this will:", r.Address), steps)
		if err := r.Confirm(); err != nil {
			return err
		}
		if err := r.unregister(ctx); err != nil {
			return err
		}
		if !held {
			if err := r.Await(ctx, "the Pods to be let go", r.releasePods); err != nil {
				return err
			}
		}
		r.Say("Sluice is uninstalled.")
	}
	if held {
		return nil
	}
	return r.reportSuspended(ctx)
}

// workIsHeldForAnother reports whether the gates and finalizers, whose names are Kueue's, are not Sluice's to remove.
func (r removal) workIsHeldForAnother(ctx context.Context) (bool, error) {
	crds, crdErr := r.KueueCRDs(ctx)
	pause, pauseErr := r.Find(ctx, r.Pause())
	switch err := errors.Join(crdErr, pauseErr); {
	case err != nil:
		return false, err
	case pause != nil:
		r.Say("A migration is under way (%s), so Pods and Jobs are left as they are for it.", r.Pause())
	case len(crds) > 0:
		r.Say("Kueue is installed, so Pods and Jobs are left to it.")
	}
	return pause != nil || len(crds) > 0, nil
}

// unregister first takes a live server's permissions, or it would put everything back.
func (r removal) unregister(ctx context.Context) error {
	if err := r.Delete(ctx, permissions(r.Namespace)...); err != nil {
		return err
	}
	user := serviceaccount.MakeUsername(r.Namespace, host.Name)
	err := r.Await(ctx, user+" to lose its permissions", func(ctx context.Context) error { return r.isPowerless(ctx, user) })
	if err != nil {
		return err
	}
	// A write that was authorized just before may still land, so it takes a pass that finds nothing.
	return r.Await(ctx, "Sluice's objects to go", func(ctx context.Context) error {
		found, err := r.present(ctx)
		if err != nil || len(found) == 0 {
			return err
		}
		return errors.Join(fmt.Errorf("%s is still there", found[0]), r.Delete(ctx, found...))
	})
}

// isPowerless asks the host's authorizer, which learns of a deleted binding a little later.
func (r removal) isPowerless(ctx context.Context, user string) error {
	review, err := r.Typed.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{User: user, ResourceAttributes: &authorizationv1.ResourceAttributes{
			Verb: "patch", Group: admin.APIService.Group, Resource: admin.Resource(admin.APIService).Resource, Name: host.APIServiceNames()[0],
		}},
	}, metav1.CreateOptions{})
	if err == nil && review.Status.Allowed {
		return fmt.Errorf("it may still register Sluice, so remove what lets it: %s", review.Status.Reason)
	}
	return err
}

// present returns what is left of Sluice's, in the order in which to delete it.
func (r removal) present(ctx context.Context) (found []admin.Ref, err error) {
	for _, ref := range slices.Concat(permissions(r.Namespace), registration(r.Namespace)) {
		object, err := r.Find(ctx, ref)
		if err != nil {
			return nil, err
		}
		ours := object != nil
		if ours && ref.Kind == admin.APIService {
			if ours, err = r.LeadsToSluice(object); err != nil {
				return nil, err
			}
		}
		if ours {
			found = append(found, ref)
		}
	}
	return found, nil
}
