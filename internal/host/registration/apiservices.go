package registration

import (
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
)

func (r *Registration) apiServices(bundle []byte) (all []client.Object) {
	for _, version := range r.Versions {
		all = append(all, r.apiService(version, bundle))
	}
	return all
}

// apiService is unstructured to spare a dependency on the aggregator.
func (r *Registration) apiService(version schema.GroupVersion, bundle []byte) *unstructured.Unstructured {
	// The main group has the priority of a CustomResourceDefinition, and wins "clusterqueues" from the other.
	groupPriority := int64(100)
	if version.Group == kueue.GroupVersion.Group {
		groupPriority = 1000
	}
	object := &unstructured.Unstructured{Object: map[string]any{"spec": map[string]any{
		"group": version.Group, "version": version.Version, "groupPriorityMinimum": groupPriority, "versionPriority": int64(100),
		"service":  map[string]any{"namespace": r.Host.Namespace, "name": host.Name, "port": int64(r.servicePort())},
		"caBundle": base64.StdEncoding.EncodeToString(bundle), "insecureSkipTLSVerify": false,
	}}}
	object.SetGroupVersionKind(host.APIServices().GroupVersion().WithKind("APIService"))
	object.SetName(host.APIServiceName(version))
	object.SetLabels(host.Labels())
	// A change also makes the host try again at once, where it would back off for up to 30 s after an outage.
	object.SetAnnotations(r.apiServiceAnnotations())
	return object
}

// answers returns nil if the host passes requests for each version on, and lists each for its clients.
//
// After a restart the proxy may still answer while the failure of an earlier check is on its way to it. So the stored verdict
// comes first. No such failure can be stored any more, since this process has changed the APIService.
func (r *Registration) answers(ctx context.Context) error {
	for _, version := range r.Versions {
		err := r.checkAvailable(ctx, version)
		if err == nil {
			_, err = r.Host.Client.Discovery().ServerResourcesForGroupVersionWithContext(ctx, version.String())
		}
		if err != nil {
			return fmt.Errorf("%s: %w", version, err)
		}
	}
	groups, err := r.Host.Client.Discovery().ServerGroupsWithContext(ctx)
	if err != nil {
		return err
	}
	listed := metav1.ExtractGroupVersions(groups)
	for _, version := range r.Versions {
		if !slices.Contains(listed, version.String()) {
			return fmt.Errorf("%s is not in the host's discovery", version)
		}
	}
	return nil
}

// checkAvailable returns nil if that is the stored verdict on an APIService, and else the host's reason.
func (r *Registration) checkAvailable(ctx context.Context, version schema.GroupVersion) error {
	object, err := r.Host.Dynamic.Resource(host.APIServices()).Get(ctx, host.APIServiceName(version), metav1.GetOptions{})
	if err != nil {
		return err
	}
	var typed struct {
		Status struct {
			Conditions []metav1.Condition `json:"conditions"`
		} `json:"status"`
	}
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &typed); err != nil {
		return err
	}
	switch verdict := meta.FindStatusCondition(typed.Status.Conditions, "Available"); {
	case verdict == nil:
		return errors.New("the host has yet to check it")
	case verdict.Status != metav1.ConditionTrue:
		return errors.New(verdict.Message)
	}
	return nil
}
