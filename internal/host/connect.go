package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"sluice.dev/sluice/internal/config"
)

// connectTimeout is for the first request, so that a wrong address is an error and not a silence.
const connectTimeout = 30 * time.Second

// Connect returns the host once Sluice can work there. With a ServiceAccount named as Sluice's, as in its pod, it
// changes nothing. With other credentials it sets up that account and its roles, and then impersonates it.
// Without a namespace in the settings, it is the account's, or else the default.
func Connect(ctx context.Context, given *rest.Config, settings *config.Settings) (*Host, error) {
	namespace := ptr.Deref(settings.Namespace, "")
	h, err := newHost(given, namespace)
	if err != nil {
		return nil, err
	}
	h.settings = settings
	if err := h.identify(ctx); err != nil {
		return nil, err
	}
	own, account, _ := serviceaccount.SplitUsername(h.User)
	switch {
	case account == Name && namespace != "" && namespace != own:
		return nil, fmt.Errorf("the configuration has the namespace %s, but Sluice's ServiceAccount is in %s", namespace, own)
	case account == Name:
		h.Namespace = own
		// The check comes first, because it names all that is missing.
		if err = h.CheckPermissions(ctx); err == nil {
			err = h.refuseKueue(ctx)
		}
	default:
		h, err = h.setUp(ctx)
	}
	if err != nil {
		return nil, err
	}
	klog.FromContext(ctx).Info("Connected to the host", "server", h.Config.Host, "version", h.Version, "user", h.User)
	return h, errors.Join(h.checkAggregation(ctx), h.findQuotaGroup(ctx))
}

func newHost(config *rest.Config, namespace string) (_ *Host, err error) {
	h := &Host{Config: rest.CopyConfig(config), Namespace: cmp.Or(namespace, DefaultNamespace)}
	h.Config.UserAgent = Name
	h.Config.ContentType = runtime.ContentTypeProtobuf
	h.Config.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if h.Client, err = kubernetes.NewForConfig(h.Config); err != nil {
		return nil, err
	}
	h.Dynamic, err = dynamic.NewForConfig(h.Config)
	return h, err
}

// VersionOf asks a cluster for its version of Kubernetes.
func VersionOf(ctx context.Context, config *rest.Config) (*version.Version, error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	info, err := client.ServerVersionWithContext(ctx)
	if err != nil {
		return nil, fmt.Errorf("reaching %s: %w", config.Host, err)
	}
	parsed, err := version.ParseGeneric(info.GitVersion)
	if err != nil {
		return nil, fmt.Errorf("reading the host's version: %w", err)
	}
	return parsed, nil
}

// identify asks the host what it is, and whom it takes us for.
func (h *Host) identify(ctx context.Context) (err error) {
	ctx, cancel := context.WithTimeout(ctx, connectTimeout)
	defer cancel()
	if h.Version, err = VersionOf(ctx, h.Config); err != nil {
		return err
	}
	if oldest := OldestVersion(); h.Version.LessThan(oldest) {
		return fmt.Errorf("the host runs Kubernetes %s, and Sluice needs %s or later", h.Version, oldest)
	}
	review, err := h.Client.AuthenticationV1().SelfSubjectReviews().Create(ctx, new(authenticationv1.SelfSubjectReview), metav1.CreateOptions{})
	if err != nil {
		return fmt.Errorf("asking the host whose credentials these are: %w", err)
	}
	h.User = review.Status.UserInfo.Username
	return nil
}

// setUp acts as an administrator, and returns the host as Sluice's ServiceAccount sees it.
func (h *Host) setUp(ctx context.Context) (*Host, error) {
	notAdministrator := func(err error) error {
		if apierrors.IsForbidden(err) {
			return fmt.Errorf("%s is neither an administrator nor the ServiceAccount %s: %w", h.User, Name, err)
		}
		return err
	}
	if err := h.refuseKueue(ctx); err != nil {
		return nil, notAdministrator(err)
	}
	_, err := h.Client.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: ObjectMeta("", h.Namespace)}, metav1.CreateOptions{})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, notAdministrator(err)
	}
	for _, object := range slices.Concat(RBAC(h.Namespace), h.autoscalerRBAC(), JobKindsRBAC(h.Namespace, h.settings.JobKinds)) {
		if err := Apply(ctx, h.Dynamic, object); err != nil {
			return nil, notAdministrator(err)
		}
	}
	// Unlike a token, this cannot expire, and leaves no second secret about.
	config := rest.CopyConfig(h.Config)
	config.Impersonate = rest.ImpersonationConfig{UserName: serviceaccount.MakeUsername(h.Namespace, Name)}
	account, err := newHost(config, h.Namespace)
	if err != nil {
		return nil, err
	}
	account.User, account.Version, account.settings = config.Impersonate.UserName, h.Version, h.settings
	return account, notAdministrator(account.CheckPermissions(ctx))
}

// refuseKueue waits for Kueue's definitions to go if a migration is about to remove them.
func (h *Host) refuseKueue(ctx context.Context) error {
	logged := false
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		names, err := h.definitionNames(ctx)
		if names = ofKueue(names); err != nil || len(names) == 0 {
			return true, err
		}
		pauses, err := h.Client.CoreV1().ConfigMaps(h.Namespace).List(ctx, metav1.ListOptions{FieldSelector: named(PauseConfigMap)})
		if err != nil {
			return false, err
		}
		if len(pauses.Items) == 0 {
			return false, fmt.Errorf("the host has Kueue's CustomResourceDefinitions (%s), and a group can have only one server; "+
				"to move from Kueue to Sluice, run 'sluice migrate'", strings.Join(names, ", "))
		}
		if !logged {
			klog.FromContext(ctx).Info("Waiting for the migration to remove Kueue's CustomResourceDefinitions")
			logged = true
		}
		return false, nil
	})
}

func (h *Host) checkAggregation(ctx context.Context) error {
	settings, err := h.Client.CoreV1().ConfigMaps(metav1.NamespaceSystem).Get(ctx, AuthenticationConfigMap, metav1.GetOptions{})
	if apierrors.IsNotFound(err) || err == nil && settings.Data[FrontProxyCAKey] == "" {
		return errors.New("the host has no aggregation layer: its kube-apiserver needs --requestheader-client-ca-file and --proxy-client-cert-file")
	}
	return err
}
