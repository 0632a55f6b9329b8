package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/types"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const (
	// growthName is that of the namespace, the flavor and the root cohort.
	growthName = "growth"
	// runningEach is how many Workloads a queue runs: one on its own quota, and one on the root's.
	runningEach = 2
	// fanOut is how many children a cohort of the deep tree has.
	fanOut = 5
	// spareResource is one that the backlog does not ask for.
	spareResource = corev1.ResourceMemory
)

func growthQueue(i int) string { return fmt.Sprint("q", i) }

func growthQuota(cpus int) []kueue.ResourceGroup {
	return []kueue.ResourceGroup{{
		CoveredResources: []corev1.ResourceName{corev1.ResourceCPU, spareResource},
		Flavors: []kueue.FlavorQuotas{{Name: growthName, Resources: []kueue.ResourceQuota{
			{Name: corev1.ResourceCPU, NominalQuota: *resource.NewQuantity(int64(cpus), resource.DecimalSI)},
			{Name: spareResource, NominalQuota: resource.MustParse("1Gi")},
		}}},
	}}
}

// addQueues leaves the tree full, and each queue with an equal share. The new queues' Workloads come first and the
// root's quota last, so that the older queues have nothing to borrow.
func (g *Growth) addQueues(ctx context.Context, total int) error {
	first, added := g.queues, total-g.queues
	err := parallel(ctx, added*runningEach, loadClients, func(ctx context.Context, i int) error {
		return g.submit(ctx, growthQueue(first+i%added))
	})
	if err != nil {
		return err
	}
	err = parallel(ctx, added, loadClients, func(ctx context.Context, i int) error {
		objects := withLocalQueue(growthQueue(first+i), kueue.ClusterQueueSpec{
			CohortName: growthName, ResourceGroups: growthQuota(1),
			Preemption: &kueue.ClusterQueuePreemption{WithinClusterQueue: kueue.PreemptionPolicyLowerPriority, ReclaimWithinCohort: kueue.PreemptionPolicyAny},
		})
		return g.client.Create(ctx, objects[1], objects[0])
	})
	if err != nil {
		return err
	}
	g.queues = total
	return g.client.patchSpec(ctx, "Cohort", growthName, kueue.CohortSpec{ResourceGroups: growthQuota(total * (runningEach - 1))})
}

// reshape puts each queue right under the root, or under as many levels of cohorts as leave it a few siblings.
// Those cohorts have no quota, so the tree stays as full as it was.
func (g *Growth) reshape(ctx context.Context, deep bool) (levels int, err error) {
	cohortOf := make([]string, g.queues)
	for i := range cohortOf {
		cohortOf[i] = growthName
	}
	for span := 1; deep && span*fanOut < g.queues; span *= fanOut {
		levels++
		var cohorts []json.RawMessage
		for i, parent := range cohortOf {
			if cohortOf[i] = fmt.Sprint(parent, i/span%fanOut); !g.cohorts.Has(cohortOf[i]) {
				g.cohorts.Insert(cohortOf[i])
				cohorts = append(cohorts, object("Cohort", cohortOf[i], kueue.CohortSpec{ParentName: kueue.CohortReference(parent)}))
			}
		}
		if err := parallel(ctx, len(cohorts), loadClients, func(ctx context.Context, i int) error { return g.client.Create(ctx, cohorts[i]) }); err != nil {
			return 0, err
		}
	}
	return levels + 1, parallel(ctx, g.queues, loadClients, func(ctx context.Context, i int) error {
		return g.client.patchSpec(ctx, "ClusterQueue", growthQueue(i), map[string]string{"cohortName": cohortOf[i]})
	})
}

func (c *Client) patchSpec(ctx context.Context, kind, name string, spec any) error {
	patch, err := json.Marshal(map[string]any{"spec": spec})
	if err == nil {
		_, err = c.call(ctx, http.MethodPatch, c.pathOf(kind)+"/"+name, string(types.MergePatchType), patch)
	}
	return err
}
