package check

import (
	"context"
	"errors"
	"os"

	"github.com/go-logr/logr"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/klog/v2"

	"sluice.dev/sluice/internal/workload"
	"sluice.dev/sluice/master"
)

// scratch is a Sluice on loopback, without controllers, whose data goes when it stops.
type scratch struct {
	meta.RESTMapper
	client rest.Interface
	stop   func() error
}

func startScratch(ctx context.Context) (_ *scratch, err error) {
	options := master.NewOptions()
	options.SecurePort, options.Controllers = 0, nil
	if options.DataDir, err = os.MkdirTemp("", "sluice-check-"); err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(klog.NewContext(ctx, logr.Discard()))
	var server *master.Master
	s := &scratch{stop: func() (err error) {
		if cancel(); server != nil {
			err = server.Wait()
		}
		return errors.Join(err, os.RemoveAll(options.DataDir))
	}}
	config, err := options.Config()
	if err == nil {
		server, err = config.Start(ctx)
	}
	if err == nil {
		err = s.connect(server.RESTConfig())
	}
	if err != nil {
		return nil, errors.Join(err, s.stop())
	}
	return s, nil
}

func (s *scratch) connect(config *rest.Config) error {
	config.QPS, config.WarningHandlerWithContext = -1, rest.NoWarnings{}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	groups, err := restmapper.GetAPIGroupResources(client)
	s.client, s.RESTMapper = client.RESTClient(), restmapper.NewDiscoveryRESTMapper(groups)
	return err
}

// try is the dry run of a creation.
func (s *scratch) try(ctx context.Context, mapping *meta.RESTMapping, given *unstructured.Unstructured) (warnings []string, _ error) {
	object := given.DeepCopy()
	for _, field := range []string{"namespace", "uid", "resourceVersion", "generation", "deletionTimestamp", "deletionGracePeriodSeconds", "managedFields"} {
		unstructured.RemoveNestedField(object.Object, "metadata", field)
	}
	unstructured.RemoveNestedField(object.Object, "metadata", "annotations", workload.QueuedAtAnnotation)
	body, err := object.MarshalJSON()
	if err != nil {
		return nil, err
	}
	result := s.client.Post().AbsPath("apis", mapping.Resource.Group, mapping.Resource.Version).
		NamespaceIfScoped(metav1.NamespaceDefault, mapping.Scope.Name() == meta.RESTScopeNameNamespace).Resource(mapping.Resource.Resource).
		Param("dryRun", metav1.DryRunAll).Param("fieldValidation", metav1.FieldValidationWarn).
		SetHeader("Content-Type", "application/json").Body(body).Do(ctx)
	for _, warning := range result.Warnings() {
		warnings = append(warnings, warning.Text)
	}
	return warnings, result.Error()
}
