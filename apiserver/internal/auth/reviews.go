package auth

import (
	"context"
	"reflect"
	"strings"

	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/registry/rest"
	"k8s.io/apiserver/pkg/server"
)

// AddReviewsToScheme adds the external versions of the reviews.
func AddReviewsToScheme(scheme *runtime.Scheme) {
	scheme.AddKnownTypes(authorizationv1.SchemeGroupVersion, &authorizationv1.SelfSubjectAccessReview{}, &authorizationv1.SelfSubjectRulesReview{})
	scheme.AddKnownTypes(authenticationv1.SchemeGroupVersion, &authenticationv1.SelfSubjectReview{})
	metav1.AddToGroupVersion(scheme, authorizationv1.SchemeGroupVersion)
	metav1.AddToGroupVersion(scheme, authenticationv1.SchemeGroupVersion)
}

// Reviews returns the API groups that `kubectl auth can-i` and `kubectl auth whoami` ask.
func (p Policy) Reviews(scheme *runtime.Scheme, serializer runtime.NegotiatedSerializer) []*server.APIGroupInfo {
	group := func(version schema.GroupVersion, endpoints map[string]rest.Storage) *server.APIGroupInfo {
		for _, endpoint := range endpoints {
			scheme.AddKnownTypes(schema.GroupVersion{Group: version.Group, Version: runtime.APIVersionInternal}, endpoint.New())
		}
		return &server.APIGroupInfo{
			PrioritizedVersions: []schema.GroupVersion{version}, VersionedResourcesStorageMap: map[string]map[string]rest.Storage{version.Version: endpoints},
			OptionsExternalVersion: &schema.GroupVersion{Version: "v1"},
			Scheme:                 scheme, ParameterCodec: metav1.ParameterCodec, NegotiatedSerializer: serializer,
		}
	}
	return []*server.APIGroupInfo{
		group(authorizationv1.SchemeGroupVersion, map[string]rest.Storage{
			"selfsubjectaccessreviews": review[*authorizationv1.SelfSubjectAccessReview](p.canI),
			"selfsubjectrulesreviews":  review[*authorizationv1.SelfSubjectRulesReview](p.whatCanI),
		}),
		group(authenticationv1.SchemeGroupVersion, map[string]rest.Storage{"selfsubjectreviews": review[*authenticationv1.SelfSubjectReview](whoAmI)}),
	}
}

// review is a resource whose objects are questions about the caller. It fills in their status, and stores nothing.
type review[T runtime.Object] func(ctx context.Context, caller user.Info, question T) error

func (review[T]) New() runtime.Object {
	return reflect.New(reflect.TypeFor[T]().Elem()).Interface().(T)
}
func (review[T]) Destroy()                {}
func (review[T]) NamespaceScoped() bool   { return false }
func (review[T]) GetSingularName() string { return strings.ToLower(reflect.TypeFor[T]().Elem().Name()) }

func (answer review[T]) Create(ctx context.Context, question runtime.Object, _ rest.ValidateObjectFunc, _ *metav1.CreateOptions) (runtime.Object, error) {
	caller, _ := request.UserFrom(ctx)
	return question, answer(ctx, caller, question.(T))
}

func (p Policy) canI(ctx context.Context, caller user.Info, question *authorizationv1.SelfSubjectAccessReview) error {
	var asked authorizer.AttributesRecord
	switch resource, other := question.Spec.ResourceAttributes, question.Spec.NonResourceAttributes; {
	case (resource == nil) == (other == nil):
		return apierrors.NewBadRequest("spec needs either resourceAttributes or nonResourceAttributes")
	case resource == nil:
		asked = authorizer.AttributesRecord{User: caller, Verb: other.Verb, Path: other.Path}
	default:
		asked = authorizer.AttributesRecord{
			User: caller, ResourceRequest: true, Verb: resource.Verb, Namespace: resource.Namespace,
			APIGroup: resource.Group, Resource: resource.Resource, Subresource: resource.Subresource, Name: resource.Name,
		}
	}
	decision, reason, err := p.authorize(ctx, asked)
	question.Status = authorizationv1.SubjectAccessReviewStatus{Allowed: decision == authorizer.DecisionAllow, Reason: reason}
	return err
}

func (p Policy) whatCanI(_ context.Context, caller user.Info, question *authorizationv1.SelfSubjectRulesReview) error {
	var status authorizationv1.SubjectRulesReviewStatus
	for _, rule := range p.rulesOf(caller, question.Spec.Namespace) {
		if rule.NonResourceURLs != nil {
			status.NonResourceRules = append(status.NonResourceRules, authorizationv1.NonResourceRule{Verbs: rule.Verbs, NonResourceURLs: rule.NonResourceURLs})
			continue
		}
		status.ResourceRules = append(status.ResourceRules, authorizationv1.ResourceRule{
			Verbs: rule.Verbs, APIGroups: rule.APIGroups, Resources: rule.Resources, ResourceNames: rule.ResourceNames,
		})
	}
	question.Status = status
	return nil
}

func whoAmI(_ context.Context, caller user.Info, question *authenticationv1.SelfSubjectReview) error {
	info := authenticationv1.UserInfo{Username: caller.GetName(), UID: caller.GetUID(), Groups: caller.GetGroups(), Extra: map[string]authenticationv1.ExtraValue{}}
	for key, values := range caller.GetExtra() {
		info.Extra[key] = values
	}
	question.Status.UserInfo = info
	return nil
}
