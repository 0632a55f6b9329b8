package provisioning

import (
	"context"
	_ "embed"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
)

// DefinitionName is that of the CustomResourceDefinition.
const DefinitionName = "provisioningrequests." + Group

// establishTimeout is well above the 5 s that a host with several API servers takes to serve a new kind.
const establishTimeout = 20 * time.Second

//go:embed definition.yaml
var definition []byte

// Client reaches the requests on a host.
type Client struct {
	rest       rest.Interface
	parameters runtime.ParameterCodec
}

// NewClient does not connect yet.
func NewClient(host *rest.Config) (*Client, error) {
	version, scheme := Resource().GroupVersion(), runtime.NewScheme()
	scheme.AddKnownTypeWithName(version.WithKind(Kind), new(Request))
	scheme.AddKnownTypeWithName(version.WithKind(Kind+"List"), new(RequestList))
	metav1.AddToGroupVersion(scheme, version)

	config := rest.CopyConfig(host)
	config.APIPath, config.GroupVersion = "/apis", &version
	config.ContentType, config.AcceptContentTypes = runtime.ContentTypeJSON, runtime.ContentTypeJSON
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	return &Client{client, runtime.NewParameterCodec(scheme)}, err
}

// In is for one namespace, or for all if that is empty.
func (c *Client) In(namespace string) *gentype.ClientWithList[*Request, *RequestList] {
	return gentype.NewClientWithList(Resource().Resource, c.rest, c.parameters, namespace,
		func() *Request { return new(Request) }, func() *RequestList { return new(RequestList) })
}

// NewInformer returns one for all namespaces, which the caller runs. The selector may be empty.
func (c *Client) NewInformer(labelSelector string) cache.SharedIndexInformer {
	source := cache.NewFilteredListWatchFromClient(c.rest, Resource().Resource, metav1.NamespaceAll, func(options *metav1.ListOptions) {
		options.LabelSelector = labelSelector
	})
	return cache.NewSharedIndexInformer(source, new(Request), 0, cache.Indexers{})
}

// Install returns once the host serves requests. A definition that is already there is never changed.
func (c *Client) Install(ctx context.Context) error {
	const path = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/" + DefinitionName
	if served, err := c.Served(ctx); served || err != nil {
		return err
	}
	err := c.rest.Get().AbsPath(path).Do(ctx).Error()
	if apierrors.IsNotFound(err) {
		klog.FromContext(ctx).Info("Installing a CustomResourceDefinition that the host lacks", "name", DefinitionName)
		// Unlike a create, an apply can be permitted for just this name.
		err = c.rest.Patch(types.ApplyYAMLPatchType).AbsPath(path).Param("fieldManager", "sluice").Body(definition).Do(ctx).Error()
	}
	if err != nil {
		return fmt.Errorf("installing the CustomResourceDefinition %s: %w", DefinitionName, err)
	}
	err = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, establishTimeout, true, c.Served)
	if wait.Interrupted(err) {
		return fmt.Errorf("the host has the CustomResourceDefinition %s, but does not serve its version %s", DefinitionName, Resource().Version)
	}
	return err
}

// Served reports whether the host serves requests.
func (c *Client) Served(ctx context.Context) (bool, error) {
	_, err := c.In(metav1.NamespaceAll).List(ctx, metav1.ListOptions{Limit: 1})
	if apierrors.IsNotFound(err) {
		return false, nil
	}
	return err == nil, err
}
