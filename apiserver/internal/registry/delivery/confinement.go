package delivery

import (
	"context"
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/selection"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/multikueue"
	"sluice.dev/sluice/internal/users"
)

const reasonConfined = "Deliveries hold the Workloads of all namespaces. Whoever lacks this verb on those gets only the Deliveries of a " +
	"MemberCluster on which they have the verb " + users.VerbActAsAgent + ", by name or with the field selector " + multikueue.ClusterField + "=NAME"

// Confinement narrows what a role allows on Deliveries down to one cluster's, which a role cannot say.
type Confinement struct{ Roles authorizer.Authorizer }

// Authorizer is Roles, for all else.
func (c Confinement) Authorizer() authorizer.Authorizer {
	return authorizer.AuthorizerFunc(c.authorize)
}

func (c Confinement) authorize(ctx context.Context, a authorizer.Attributes) (authorizer.Decision, string, error) {
	decision, reason, err := c.Roles.Authorize(ctx, a)
	// A creation names no object here. allowCreate sees it.
	if decision != authorizer.DecisionAllow || a.GetAPIGroup() != v1alpha1.GroupVersion().Group || a.GetResource() != resource || a.GetVerb() == "create" {
		return decision, reason, err
	}
	if c.isUnconfined(ctx, a.GetUser(), a.GetVerb()) || c.isAgent(ctx, a.GetUser(), clusterIn(a)) {
		return decision, reason, err
	}
	return authorizer.DecisionDeny, reasonConfined, nil
}

// clusterIn is empty if the request is not limited to one.
func clusterIn(a authorizer.Attributes) string {
	if a.GetName() != "" {
		return multikueue.ClusterOf(a.GetName())
	}
	requirements, _ := a.GetFieldSelector() // One that does not parse has none.
	for _, r := range requirements {
		if r.Field == multikueue.ClusterField && (r.Operator == selection.Equals || r.Operator == selection.DoubleEquals) {
			return r.Value
		}
	}
	return ""
}

// allowCreate lets an agent tell of a copy that it has found, and order nothing.
func (c Confinement) allowCreate(ctx context.Context, d *delivery) error {
	who, _ := request.UserFrom(ctx)
	isFinding := d.Spec.Action == v1alpha1.DeliveryObserve && d.Spec.Workload == nil && d.Spec.Job == nil && len(d.Finalizers)+len(d.OwnerReferences) == 0
	if c.isUnconfined(ctx, who, "create") || isFinding && c.isAgent(ctx, who, d.Spec.Copy.Cluster) {
		return nil
	}
	return apierrors.NewForbidden(v1alpha1.GroupVersion().WithResource(resource).GroupResource(), d.Name,
		errors.New("an agent may only create a bare Delivery with the action Observe, for its own cluster"))
}

func (c Confinement) isUnconfined(ctx context.Context, who user.Info, verb string) bool {
	return c.allows(ctx, authorizer.AttributesRecord{User: who, Verb: verb, APIGroup: kueue.GroupVersion.Group, Resource: "workloads"})
}

func (c Confinement) isAgent(ctx context.Context, who user.Info, cluster string) bool {
	return cluster != "" && c.allows(ctx, authorizer.AttributesRecord{
		User: who, Verb: users.VerbActAsAgent, APIGroup: v1alpha1.GroupVersion().Group, Resource: "memberclusters", Name: cluster,
	})
}

// allows takes a failure to answer for a no.
func (c Confinement) allows(ctx context.Context, question authorizer.AttributesRecord) bool {
	question.ResourceRequest, question.APIVersion = true, "*"
	decision, _, _ := c.Roles.Authorize(ctx, question)
	return decision == authorizer.DecisionAllow
}
