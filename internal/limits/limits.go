// Package limits has the bounds on what Sluice accepts, and the checks of a document that must come before it is
// decoded. docs/limits.md states them for users.
package limits

import "time"

// One request, object or file.
const (
	// BodyBytes is Kubernetes' own limit.
	BodyBytes = 3 << 20
	// ObjectBytes leaves room for the key in a write of 1.5 MiB, which is the store's limit and etcd's.
	ObjectBytes = 1535 << 10
	// Depth is of objects and lists in each other. A Workload's managed fields reach about 20.
	Depth = 100
	// Values bounds the memory for decoding: the three bytes "{}," can become a Container of 400.
	Values = 100_000
	// ExpansionBytes is what YAML aliases, or the copies of a JSON patch, may add to a document.
	ExpansionBytes = 512 << 10
	// QuantityExponent bounds a quantity such as 1e999999999, whose arithmetic would take minutes.
	QuantityExponent = 100
	// QuantityLength does the same for one that is written out.
	QuantityLength = 128
	// Errors is how many faults one refusal lists. Kubernetes joins them in quadratic time.
	Errors = 100
)

// What is stored.
const (
	// CohortDepth is the number of Cohorts from a root down to a leaf.
	CohortDepth = 64
	Users       = 1000
)

// Requests in flight.
const (
	// ReadsAtOnce is for each user, and low because a read keeps a processor busy.
	ReadsAtOnce = 16
	// WritesAtOnce is for each user too. Writes mostly wait for the disk, and share its commits.
	WritesAtOnce = 64
	// RequestsOfUser is for reads and for writes, each with those that wait their turn.
	RequestsOfUser = 500
	WatchesOfUser  = 2000
	// RequestsOfAll is for reads and for writes. Administrators are let past it.
	RequestsOfAll = 8 * RequestsOfUser
	WaitForTurn   = 10 * time.Second
)
