package registration

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/version"

	"sluice.dev/sluice/internal/client"
	"sluice.dev/sluice/internal/host"
)

const portName = "https"

// Address is where the host reaches Sluice: by a name, by an IP address, or with neither in its pod.
type Address struct {
	Name string
	IP   netip.Addr
	// PodSelector finds that pod.
	PodSelector map[string]string
}

// ParseAddress takes a host name or an IP address.
func ParseAddress(text string) (Address, error) {
	ip, err := netip.ParseAddr(text)
	if err != nil {
		if name := strings.ToLower(text); len(validation.IsDNS1123Subdomain(strings.TrimSuffix(name, "."))) == 0 {
			return Address{Name: name}, nil
		}
		return Address{}, fmt.Errorf("%q is neither a host name nor an IP address", text)
	}
	if ip = ip.Unmap(); ip.IsLoopback() {
		return Address{}, errors.New("a Service may not have a loopback address as its endpoint; write localhost")
	}
	if !ip.IsGlobalUnicast() || ip.Zone() != "" {
		return Address{}, fmt.Errorf("a Service may not have %s as its endpoint", ip)
	}
	return Address{IP: ip}, nil
}

// servicePort is Sluice's own for an ExternalName, which maps no ports.
func (c Config) servicePort() int32 {
	if c.Address.Name != "" {
		return int32(c.Port)
	}
	return 443
}

// service is the Service, with the endpoints that no controller would give it.
func (c Config) service() []client.Object {
	service := &corev1.Service{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Service"}, ObjectMeta: host.ObjectMeta(c.Host.Namespace, host.Name),
		Spec: corev1.ServiceSpec{
			Type:  corev1.ServiceTypeClusterIP,
			Ports: []corev1.ServicePort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: c.servicePort(), TargetPort: intstr.FromInt32(int32(c.Port))}},
		},
	}
	switch {
	case c.Address.Name != "":
		service.Spec.Type, service.Spec.ExternalName = corev1.ServiceTypeExternalName, c.Address.Name
	case c.Address.IP.IsValid():
		slice := c.endpointSlice()
		service.Spec.IPFamilies = []corev1.IPFamily{corev1.IPFamily(slice.AddressType)}
		// Before 1.34 the aggregator reads only Endpoints.
		if c.Host.Version.LessThan(version.MajorMinor(1, 34)) {
			return []client.Object{service, slice, c.endpoints()}
		}
		return []client.Object{service, slice}
	default:
		// A lone pod turns ready once the host reaches it, so reaching it must not wait for that.
		service.Spec.Selector, service.Spec.PublishNotReadyAddresses = c.Address.PodSelector, c.Shared == nil
	}
	return []client.Object{service}
}

func (c Config) endpointSlice() *discoveryv1.EndpointSlice {
	slice := &discoveryv1.EndpointSlice{
		TypeMeta:    metav1.TypeMeta{APIVersion: discoveryv1.SchemeGroupVersion.String(), Kind: "EndpointSlice"},
		ObjectMeta:  host.ObjectMeta(c.Host.Namespace, host.Name),
		AddressType: discoveryv1.AddressTypeIPv4,
		Endpoints:   []discoveryv1.Endpoint{{Addresses: []string{c.Address.IP.String()}, Conditions: discoveryv1.EndpointConditions{Ready: new(true)}}},
		Ports:       []discoveryv1.EndpointPort{{Name: new(portName), Protocol: new(corev1.ProtocolTCP), Port: new(int32(c.Port))}},
	}
	slice.Labels[discoveryv1.LabelServiceName], slice.Labels[discoveryv1.LabelManagedBy] = host.Name, "sluice.dev"
	if c.Address.IP.Is6() {
		slice.AddressType = discoveryv1.AddressTypeIPv6
	}
	return slice
}

//nolint:staticcheck // Endpoints are for the hosts on which they are not deprecated yet.
func (c Config) endpoints() *corev1.Endpoints {
	endpoints := &corev1.Endpoints{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Endpoints"}, ObjectMeta: host.ObjectMeta(c.Host.Namespace, host.Name),
		Subsets: []corev1.EndpointSubset{{
			Addresses: []corev1.EndpointAddress{{IP: c.Address.IP.String()}},
			Ports:     []corev1.EndpointPort{{Name: portName, Protocol: corev1.ProtocolTCP, Port: int32(c.Port)}},
		}},
	}
	endpoints.Labels[discoveryv1.LabelSkipMirror] = "true"
	return endpoints
}
