// Package quotas is a typed client for ClusterResourceQuotas, and a check of their status.
package quotas

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/util/wait"
	quotamath "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/gentype"
	"k8s.io/client-go/rest"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
)

// Client has the usual verbs.
type Client = gentype.ClientWithList[*quotav1.ClusterResourceQuota, *quotav1.ClusterResourceQuotaList]

// NewClient reaches the server of config.
func NewClient(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := quotav1.AddToScheme(scheme); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.GroupVersion, config.APIPath, config.NegotiatedSerializer = &quotav1.GroupVersion, "/apis", serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, err
	}
	return gentype.NewClientWithList("clusterresourcequotas", client, runtime.NewParameterCodec(scheme), metav1.NamespaceNone,
		func() *quotav1.ClusterResourceQuota { return new(quotav1.ClusterResourceQuota) },
		func() *quotav1.ClusterResourceQuotaList { return new(quotav1.ClusterResourceQuotaList) }), nil
}

// AwaitServed waits until a host passes the group on, which can be later than it does Kueue's.
func AwaitServed(ctx context.Context, client *Client) (err error) {
	// The last error says more than that the time is up.
	_ = wait.PollUntilContextTimeout(ctx, 50*time.Millisecond, 2*time.Minute, true, func(context.Context) (bool, error) {
		_, err = client.List(ctx, metav1.ListOptions{Limit: 1})
		return err == nil, nil
	})
	return err
}

// TeamLabel is on the namespaces of a quota that OfTeam returns.
const TeamLabel = "team"

// OfTeam is named after the team.
func OfTeam(team string, hard corev1.ResourceList) *quotav1.ClusterResourceQuota {
	return &quotav1.ClusterResourceQuota{ObjectMeta: metav1.ObjectMeta{Name: team}, Spec: quotav1.ClusterResourceQuotaSpec{
		Selector: quotav1.ClusterResourceQuotaSelector{LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{TeamLabel: team}}},
		Quota:    corev1.ResourceQuotaSpec{Hard: hard},
	}}
}

// CheckSum fails unless the total is the sum of the namespaces.
func CheckSum(status quotav1.ClusterResourceQuotaStatus) error {
	sum := corev1.ResourceList{}
	for _, part := range status.Namespaces {
		sum = quotamath.Add(sum, part.Status.Used)
	}
	if !quotamath.Equals(quotamath.RemoveZeros(sum), quotamath.RemoveZeros(status.Total.Used)) {
		return fmt.Errorf("the total is %s, and the namespaces add up to %s", Format(status.Total.Used), Format(sum))
	}
	return nil
}

// Parse reads what Format writes, and panics on anything else.
func Parse(text string) corev1.ResourceList {
	amounts := corev1.ResourceList{}
	for pair := range strings.SplitSeq(text, ",") {
		name, amount, _ := strings.Cut(pair, "=")
		amounts[corev1.ResourceName(name)] = resource.MustParse(amount)
	}
	return amounts
}

// Format writes amounts in order, as in "cpu=500m,pods=2".
func Format(amounts corev1.ResourceList) string {
	var pairs []string
	for _, name := range slices.Sorted(maps.Keys(amounts)) {
		pairs = append(pairs, fmt.Sprintf("%s=%s", name, new(amounts[name])))
	}
	return strings.Join(pairs, ",")
}
