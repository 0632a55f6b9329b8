// Package users is who may use a standalone server, and what a member may do there or in a cluster.
package users

import (
	"regexp"

	apivalidation "k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/internal/pki"
)

const (
	// Path is where administrators list users with GET and add one with POST. DELETE on Path/NAME removes one.
	Path = "/users"
	// Founder is the administrator of admin.kubeconfig.
	Founder = "admin"
)

// validName has no colon, so nobody can pose as one of Kubernetes' system: users. A certificate has room for 64 characters.
var validName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9._@-]{0,63}$`)

// User is an administrator, a member of some namespaces, or the agent of a cluster. Its JSON is part of the stored format.
type User struct {
	Name string `json:"name"`
	// UID is in the user's certificate, which is thereby of no use for a later user of the same name.
	// The first Founder has none, like the certificates from before there were users.
	UID   string      `json:"uid,omitempty"`
	Added metav1.Time `json:"added,omitzero"`

	Admin      bool     `json:"admin,omitempty"`
	Namespaces []string `json:"namespaces,omitempty"`
	// PriorityClasses are the WorkloadPriorityClasses that a member may use.
	PriorityClasses []string `json:"priorityClasses,omitempty"`
	// AgentOf names the MemberCluster whose work the user fetches.
	AgentOf string `json:"agentOf,omitempty"`
}

// Credentials is the answer to adding a user. The server does not keep them.
type Credentials struct {
	// Authority is the PEM that verifies the server.
	Authority []byte   `json:"authority"`
	Client    pki.Pair `json:"client"`
}

func resource() schema.GroupResource { return schema.GroupResource{Resource: "users"} }

// Validate checks a user who is to be added.
func (u User) Validate() (errs field.ErrorList) {
	switch path := field.NewPath("name"); {
	case u.Name == Founder:
		errs = append(errs, field.Invalid(path, u.Name, "is taken by the server's own admin.kubeconfig"))
	case !validName.MatchString(u.Name):
		errs = append(errs, field.Invalid(path, u.Name, "must be up to 64 of the characters a-z A-Z 0-9 . _ @ -, and begin with a letter or digit"))
	}
	namespaces, classes := field.NewPath("namespaces"), field.NewPath("priorityClasses")
	switch agent := field.NewPath("agentOf"); {
	case u.AgentOf != "" && (u.Admin || len(u.Namespaces)+len(u.PriorityClasses) > 0):
		errs = append(errs, field.Forbidden(agent, "an agent is no administrator, and has no namespaces or priority classes"))
	case u.AgentOf != "":
		for _, fault := range apivalidation.NameIsDNSSubdomain(u.AgentOf, false) {
			errs = append(errs, field.Invalid(agent, u.AgentOf, fault))
		}
	case u.Admin && len(u.Namespaces) > 0:
		errs = append(errs, field.Forbidden(namespaces, "an administrator has them all"))
	case u.Admin && len(u.PriorityClasses) > 0:
		errs = append(errs, field.Forbidden(classes, "an administrator has them all"))
	case !u.Admin && len(u.Namespaces) == 0:
		errs = append(errs, field.Required(namespaces, "a member needs at least one"))
	}
	errs = append(errs, validateNames(u.Namespaces, apivalidation.ValidateNamespaceName, namespaces)...)
	return append(errs, validateNames(u.PriorityClasses, apivalidation.NameIsDNSSubdomain, classes)...)
}

func validateNames(names []string, faultsOf apivalidation.ValidateNameFunc, path *field.Path) field.ErrorList {
	for i, name := range names {
		if faults := faultsOf(name, false); len(faults) > 0 {
			return field.ErrorList{field.Invalid(path.Index(i), name, faults[0])}
		}
	}
	return nil
}
