// Package overview is what status, list and the dashboard show: the cohort tree with its usage, the tenant
// quotas, and the Workloads in their order.
package overview

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

// Overview never changes once it is made. Its JSON is that of `sluice status`, which scripts rely on.
type Overview struct {
	Counts `json:",inline"`
	// Cohorts are the roots, and ClusterQueues those in no cohort.
	Cohorts       []*Cohort       `json:"cohorts"`
	ClusterQueues []*ClusterQueue `json:"clusterQueues"`
	TenantQuotas  []TenantQuota   `json:"tenantQuotas"`
	NodeGroups    []NodeGroup     `json:"nodeGroups,omitempty"`
	Unplaced      []Unplaced      `json:"unplaced,omitempty"`
	// Notes are sentences about what is left out, and about LocalQueues that lead nowhere.
	Notes []string `json:"notes,omitempty"`
	// Workloads are sorted by ClusterQueue, then by State in the order of the constants, then by their turn.
	Workloads []Workload `json:"-"`
}

// Counts come from the queues' status, so they include Workloads that the caller may not read.
type Counts struct {
	Running int `json:"running"`
	// Reserved ones hold quota, and wait for admission checks.
	Reserved int `json:"reserved"`
	Waiting  int `json:"waiting"`
}

// Cohort has the counts and quotas of its whole subtree.
type Cohort struct {
	Name string `json:"name"`
	// Problem is empty unless it admits nothing.
	Problem       string `json:"problem,omitempty"`
	Counts        `json:",inline"`
	Quotas        []Quota         `json:"quotas"`
	Cohorts       []*Cohort       `json:"cohorts,omitempty"`
	ClusterQueues []*ClusterQueue `json:"clusterQueues,omitempty"`
}

// ClusterQueue has its quotas in the order of its spec.
type ClusterQueue struct {
	Name string `json:"name"`
	// Problem is empty unless it admits nothing.
	Problem     string                 `json:"problem,omitempty"`
	Strategy    kueue.QueueingStrategy `json:"strategy"`
	Counts      `json:",inline"`
	Quotas      []Quota      `json:"quotas"`
	LocalQueues []LocalQueue `json:"localQueues,omitempty"`
	// Holding and Queued are the parts of Overview.Workloads that hold its quota, and that wait for it.
	Holding []Workload `json:"-"`
	Queued  []Workload `json:"-"`
}

// LocalQueue is a namespace's way into a ClusterQueue.
type LocalQueue struct {
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	// Problem is empty unless it is stopped.
	Problem string `json:"problem,omitempty"`
	Counts  `json:",inline"`
}

// Quota is one resource of one flavor. Used includes Borrowed.
type Quota struct {
	Flavor         string              `json:"flavor"`
	Resource       corev1.ResourceName `json:"resource"`
	Used           resource.Quantity   `json:"used"`
	Nominal        resource.Quantity   `json:"nominal"`
	Borrowed       resource.Quantity   `json:"borrowed"`
	BorrowingLimit *resource.Quantity  `json:"borrowingLimit,omitempty"`
	LendingLimit   *resource.Quantity  `json:"lendingLimit,omitempty"`
}

// TenantQuota is a ClusterResourceQuota.
type TenantQuota struct {
	Name       string   `json:"name"`
	Namespaces []string `json:"namespaces"`
	Limits     []Limit  `json:"limits"`
}

// Limit is one entry of a TenantQuota.
type Limit struct {
	Resource corev1.ResourceName `json:"resource"`
	Used     resource.Quantity   `json:"used"`
	Hard     resource.Quantity   `json:"hard"`
}

// State is where a Workload is in its life.
type State string

// The states. The first three hold quota.
const (
	Running State = "Running"
	// Stopping is evicted or deleted, and its owner has not stopped the work yet.
	Stopping State = "Stopping"
	// Reserved waits for admission checks.
	Reserved State = "Reserved"
	Waiting  State = "Waiting"
	// Inactive has spec.active set to false.
	Inactive State = "Inactive"
	Finished State = "Finished"
)

// Workload is what little is kept of one.
type Workload struct {
	Namespace string    `json:"namespace"`
	Name      string    `json:"name"`
	UID       types.UID `json:"uid"`
	// Owner is such as job/train.
	Owner      string `json:"owner,omitempty"`
	LocalQueue string `json:"localQueue"`
	// ClusterQueue is empty if the LocalQueue does not exist.
	ClusterQueue string `json:"clusterQueue,omitempty"`
	Priority     int32  `json:"priority"`
	State        State  `json:"state"`
	// Position is 1 for the next in its ClusterQueue, and 0 for one that is not in line.
	Position int `json:"position,omitempty"`
	// Requests are summed over all pods.
	Requests   corev1.ResourceList `json:"requests,omitempty"`
	Flavors    []string            `json:"flavors,omitempty"`
	QueuedAt   time.Time           `json:"queuedAt"`
	AdmittedAt time.Time           `json:"admittedAt,omitzero"`
	FinishedAt time.Time           `json:"finishedAt,omitzero"`
	// Reason is a few words on why it is in its state, and Message the server's whole text.
	Reason  string `json:"reason,omitempty"`
	Message string `json:"message,omitempty"`
}

// AllClusterQueues returns them in the order of the tree.
func (o *Overview) AllClusterQueues() []*ClusterQueue {
	return queuesBelow(&Cohort{Cohorts: o.Cohorts, ClusterQueues: o.ClusterQueues})
}

func queuesBelow(c *Cohort) (all []*ClusterQueue) {
	for _, child := range c.Cohorts {
		all = append(all, queuesBelow(child)...)
	}
	return append(all, c.ClusterQueues...)
}

// Add is for summing up a tree.
func (c *Counts) Add(other Counts) {
	c.Running += other.Running
	c.Reserved += other.Reserved
	c.Waiting += other.Waiting
}

func countsOf(admitted, reserving, pending int32) Counts {
	return Counts{Running: int(admitted), Reserved: int(reserving - admitted), Waiting: int(pending)}
}
