// Package v1 has the wire types of quota.openshift.io/v1: limits that span namespaces.
//
// +k8s:openapi-gen=true
package v1
