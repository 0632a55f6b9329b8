package auth

import (
	"context"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	rbacvalidation "k8s.io/component-helpers/auth/rbac/validation"

	"sluice.dev/sluice/apiserver/internal/healthpath"
	"sluice.dev/sluice/internal/users"
)

// Policy lets administrators do anything, members what their rules say, and everybody read the health checks.
type Policy struct{ Roster *users.Roster }

// Authorizer enforces the policy.
func (p Policy) Authorizer() authorizer.Authorizer { return authorizer.AuthorizerFunc(p.authorize) }

func (p Policy) authorize(_ context.Context, request authorizer.Attributes) (authorizer.Decision, string, error) {
	who := request.GetUser()
	if isPrivileged(who) {
		return authorizer.DecisionAllow, "", nil
	}
	if covered, _ := rbacvalidation.Covers(p.rulesOf(who, request.GetNamespace()), []rbacv1.PolicyRule{ruleFor(request)}); covered {
		return authorizer.DecisionAllow, "", nil
	}
	reason := "only administrators and members have access"
	switch u, found := p.lookUp(who); {
	case !found:
	case u.AgentOf != "":
		reason = u.Name + " is only the agent of the cluster " + u.AgentOf
	case slices.Contains(u.Namespaces, request.GetNamespace()) || !request.IsResourceRequest():
		reason = "only administrators may"
	default:
		reason = u.Name + " is no administrator, and a member only of " + strings.Join(u.Namespaces, ", ")
	}
	return authorizer.DecisionNoOpinion, reason, nil
}

func isPrivileged(who user.Info) bool {
	return slices.Contains(who.GetGroups(), user.SystemPrivilegedGroup)
}

// lookUp goes by the name alone for a user whom an administrator impersonates.
func (p Policy) lookUp(who user.Info) (users.User, bool) {
	u, listed := p.Roster.Get(who.GetName())
	return u, listed != nil && (who.GetUID() == "" || who.GetUID() == u.UID)
}

// rulesOf is all that somebody may do in a namespace, or outside any.
func (p Policy) rulesOf(who user.Info, namespace string) []rbacv1.PolicyRule {
	u, found := p.lookUp(who)
	if all := []string{"*"}; isPrivileged(who) || found && u.Admin {
		return []rbacv1.PolicyRule{{Verbs: all, APIGroups: all, Resources: all}, {Verbs: all, NonResourceURLs: all}}
	}
	rules := []rbacv1.PolicyRule{{Verbs: []string{"get"}, NonResourceURLs: healthpath.Roots()}}
	if slices.Contains(who.GetGroups(), user.AllAuthenticated) {
		rules = append(rules, users.BasicRules()...)
	}
	if !found {
		return rules
	}
	if u.AgentOf != "" {
		return append(users.AgentRules(u.AgentOf), rules...)
	}
	if rules = slices.Concat(users.ClusterRules(), u.ClassRules(), rules); slices.Contains(u.Namespaces, namespace) {
		return append(users.NamespaceRules(), rules...)
	}
	return rules
}

// ruleFor is the least rule that allows a request.
func ruleFor(request authorizer.Attributes) rbacv1.PolicyRule {
	rule := rbacv1.PolicyRule{Verbs: []string{request.GetVerb()}}
	if !request.IsResourceRequest() {
		rule.NonResourceURLs = []string{request.GetPath()}
		return rule
	}
	rule.APIGroups, rule.Resources = []string{request.GetAPIGroup()}, []string{request.GetResource()}
	if request.GetSubresource() != "" {
		rule.Resources[0] += "/" + request.GetSubresource()
	}
	if request.GetName() != "" {
		rule.ResourceNames = []string{request.GetName()}
	}
	return rule
}
