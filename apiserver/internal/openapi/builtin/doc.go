// Package builtin has the OpenAPI definitions of the served types that have no schema from Kueue: Kubernetes' own, and
// those under apis. make generate writes them.
package builtin
