package multikueue

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// ClusterField selects the Deliveries of one member.
const ClusterField = "spec.copy.cluster"

// DeliveryName is that of the one Delivery that there can be for a name on a member. So a copy is not made
// before the last one of its name is known to be gone.
func DeliveryName(cluster, namespace, name string) string {
	sum := sha256.Sum256([]byte(cluster + "/" + namespace + "/" + name))
	return fmt.Sprintf("%s.%x", strings.TrimRight(fmt.Sprintf("%.200s", cluster), ".-"), sum[:10])
}

// ClusterOf reads the member from the name of a Delivery, which is all that an authorizer is told.
func ClusterOf(deliveryName string) string {
	return deliveryName[:max(0, strings.LastIndexByte(deliveryName, '.'))]
}
