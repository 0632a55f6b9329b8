// Package delegation leaves it to the host who a request is from, what it may do, and whether it is admitted.
// Kubernetes' own options for this take the path of a kubeconfig, and let anonymous requests in.
package delegation

import (
	"context"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/apis/apiserver"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/request/headerrequest"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/apiserver/pkg/authorization/path"
	"k8s.io/apiserver/pkg/authorization/union"
	"k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/apiserver/pkg/util/webhook"
	"k8s.io/client-go/kubernetes"
	authorizationv1client "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/apiserver/internal/healthpath"
	"sluice.dev/sluice/internal/host"
)

const (
	// verdictLifetime is Kubernetes' default. A permission that is given or taken can lag by as much.
	verdictLifetime = 10 * time.Second
	reviewTimeout   = 10 * time.Second
	syncTimeout     = time.Minute
)

func reviewBackoff() *wait.Backoff {
	return new(webhook.DefaultRetryBackoffWithInitialDelay(500 * time.Millisecond))
}

// Authenticate accepts the host's front proxy, and the certificates and tokens that the host accepts.
// Without any, only health checks get through. It follows the host's authorities until ctx ends.
func Authenticate(ctx context.Context, config *server.Config, client kubernetes.Interface) error {
	proxyCA, err := dynamiccertificates.NewDynamicCAFromConfigMapController("front-proxy", metav1.NamespaceSystem, host.AuthenticationConfigMap, host.FrontProxyCAKey, client)
	if err != nil {
		return err
	}
	clientCA, err := dynamiccertificates.NewDynamicCAFromConfigMapController("clients", metav1.NamespaceSystem, host.AuthenticationConfigMap, "client-ca-file", client)
	if err != nil {
		return err
	}
	headers := headerrequest.NewRequestHeaderAuthRequestController(host.AuthenticationConfigMap, metav1.NamespaceSystem, client,
		"requestheader-username-headers", "requestheader-uid-headers", "requestheader-group-headers", "requestheader-extra-headers-prefix", "requestheader-allowed-names")
	if err := headers.RunOnce(ctx); err != nil {
		return fmt.Errorf("reading the front proxy's headers: %w", err)
	}
	config.SecureServing.ClientCA = newAuthorities(proxyCA, clientCA)
	go proxyCA.Run(ctx, 1)
	go clientCA.Run(ctx, 1)
	go headers.Run(ctx, 1)
	err = wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, syncTimeout, true, func(context.Context) (bool, error) {
		return len(proxyCA.CurrentCABundleContent()) > 0, nil
	})
	if err != nil {
		return fmt.Errorf("reading the front proxy's authority: %w", err)
	}

	anonymous := &apiserver.AnonymousAuthConfig{Enabled: true}
	for _, check := range healthpath.Roots() {
		anonymous.Conditions = append(anonymous.Conditions, apiserver.AnonymousAuthCondition{Path: check})
	}
	config.Authentication.RequestHeaderConfig = &authenticatorfactory.RequestHeaderConfig{
		CAContentProvider:   proxyCA,
		AllowedClientNames:  headerrequest.StringSliceProviderFunc(headers.AllowedClientNames),
		UsernameHeaders:     headerrequest.StringSliceProviderFunc(headers.UsernameHeaders),
		UIDHeaders:          headerrequest.StringSliceProviderFunc(headers.UIDHeaders),
		GroupHeaders:        headerrequest.StringSliceProviderFunc(headers.GroupHeaders),
		ExtraHeaderPrefixes: headerrequest.StringSliceProviderFunc(headers.ExtraHeaderPrefixes),
	}
	config.Authentication.Authenticator, _, err = authenticatorfactory.DelegatingAuthenticatorConfig{
		Anonymous: anonymous, RequestHeaderConfig: config.Authentication.RequestHeaderConfig, ClientCertificateCAContentProvider: clientCA,
		TokenAccessReviewClient: client.AuthenticationV1(), TokenAccessReviewTimeout: reviewTimeout, WebhookRetryBackoff: reviewBackoff(), CacheTTL: verdictLifetime,
	}.New()
	return err
}

// Authorize asks the host about all but health checks and system:masters, as which the host itself calls.
func Authorize(config *server.Config, connection *rest.Config) error {
	// Unlike the authenticator, the authorizer leaves the timeout to its client.
	connection = rest.CopyConfig(connection)
	connection.Timeout = reviewTimeout
	client, err := authorizationv1client.NewForConfig(connection)
	if err != nil {
		return err
	}
	health, err := path.NewAuthorizer(healthpath.Roots())
	if err != nil {
		return err
	}
	ofHost, err := authorizerfactory.DelegatingAuthorizerConfig{
		SubjectAccessReviewClient: client, AllowCacheTTL: verdictLifetime, DenyCacheTTL: verdictLifetime, WebhookRetryBackoff: reviewBackoff(),
	}.New()
	if err != nil {
		return err
	}
	config.Authorization.Authorizer, err = union.New(
		union.NamedAuthorizer{AuthorizerName: "sluice.dev/masters", Authorizer: authorizerfactory.NewPrivilegedGroups(user.SystemPrivilegedGroup)},
		union.NamedAuthorizer{AuthorizerName: "sluice.dev/health", Authorizer: health},
		union.NamedAuthorizer{AuthorizerName: "sluice.dev/host", Authorizer: ofHost},
	)
	return err
}
