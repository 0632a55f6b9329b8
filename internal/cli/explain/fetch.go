// Package explain is the command that says why a Workload waits.
package explain

import (
	"context"
	"encoding/json"

	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/apis/v1alpha1"
)

// Fetch asks for a Workload's explanation. It waits a while if the server is busy with others.
func Fetch(ctx context.Context, config *rest.Config, namespace, name string) (*v1alpha1.Explanation, error) {
	explanation := new(v1alpha1.Explanation)
	return explanation, Ask(ctx, config, explanation, func(c rest.Interface) *rest.Request {
		return c.Get().Namespace(namespace).Resource("explanations").Name(name)
	})
}

// Ask makes a request to the group sluice.dev, and decodes the reply into answer.
func Ask(ctx context.Context, config *rest.Config, answer any, request func(rest.Interface) *rest.Request) error {
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	result := request(client.RESTClient()).AbsPath("/apis", v1alpha1.APIVersion).Do(ctx)
	if err := result.Error(); err != nil {
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, answer)
}
