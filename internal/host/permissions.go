package host

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"
)

const (
	// A role that has just been written takes a moment to count.
	permissionTries, permissionDelay = 20, 250 * time.Millisecond
	reviewers                        = 16
)

type permission authorizationv1.ResourceAttributes

// String is in the words of "kubectl auth can-i".
func (p permission) String() string {
	text := p.Verb + " " + schema.GroupResource{Group: p.Group, Resource: p.Resource}.String()
	if p.Name != "" {
		text += "/" + p.Name
	}
	if p.Subresource != "" {
		text += " --subresource " + p.Subresource
	}
	if p.Namespace != "" {
		text += " --namespace " + p.Namespace
	}
	return text
}

func permissionsOf(namespace string, rules []rbacv1.PolicyRule) (all []permission) {
	for _, whole := range rules {
		for _, r := range rbacvalidation.BreakdownRule(whole) {
			p := permission{Namespace: namespace, Verb: r.Verbs[0], Group: r.APIGroups[0], Name: strings.Join(r.ResourceNames, "")}
			p.Resource, p.Subresource, _ = strings.Cut(r.Resources[0], "/")
			all = append(all, p)
		}
	}
	return all
}

// MissingPermissionsError lists what Sluice needs and may not do.
type MissingPermissionsError struct {
	user    string
	missing []permission
}

func (e *MissingPermissionsError) Error() string {
	lines := []string{e.user + " lacks these permissions:"}
	for _, p := range e.missing {
		lines = append(lines, p.String())
	}
	return strings.Join(lines, "\n  ")
}

// CheckPermissions asks the host about each of Sluice's permissions.
func (h *Host) CheckPermissions(ctx context.Context) (err error) {
	scaling := scalingRules(h.settings.AutoscalerMode())
	missing := slices.Concat(
		permissionsOf("", slices.Concat(clusterRules(), scaling.cluster, jobKindRules(h.settings.JobKinds))),
		permissionsOf(h.Namespace, append(namespaceRules(), scaling.namespace...)),
	)
	for range permissionTries {
		if missing, err = h.denied(ctx, missing); err != nil || len(missing) == 0 {
			return err
		}
		select {
		case <-time.After(permissionDelay):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return &MissingPermissionsError{user: h.User, missing: missing}
}

func (h *Host) denied(ctx context.Context, asked []permission) (denied []permission, _ error) {
	allowed := make([]bool, len(asked))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(reviewers)
	for i, p := range asked {
		group.Go(func() error {
			review, err := h.Client.AuthorizationV1().SelfSubjectAccessReviews().Create(ctx, &authorizationv1.SelfSubjectAccessReview{
				Spec: authorizationv1.SelfSubjectAccessReviewSpec{ResourceAttributes: new(authorizationv1.ResourceAttributes(p))},
			}, metav1.CreateOptions{})
			allowed[i] = err == nil && review.Status.Allowed
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return nil, fmt.Errorf("checking permissions: %w", err)
	}
	for i, p := range asked {
		if !allowed[i] {
			denied = append(denied, p)
		}
	}
	return denied, nil
}
