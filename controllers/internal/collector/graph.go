package collector

import (
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"sluice.dev/sluice/internal/client"
)

// graph is who exists and who owns whom, as of one revision. An owner's UID is known only once it is
// stored, so one that a dependent names and the graph lacks has been deleted.
type graph struct {
	lock       sync.Mutex
	objects    map[types.UID]client.Object
	dependents map[types.UID]sets.Set[types.UID]
}

func newGraph() *graph {
	return &graph{objects: map[types.UID]client.Object{}, dependents: map[types.UID]sets.Set[types.UID]{}}
}

// apply returns the objects that the changes may have left something to do for.
func (g *graph) apply(changes []client.Change) (affected []client.Object) {
	g.lock.Lock()
	defer g.lock.Unlock()
	for _, change := range changes {
		uid := change.Latest().GetUID()
		if old := g.objects[uid]; old != nil {
			for _, owner := range old.GetOwnerReferences() {
				if g.dependents[owner.UID].Delete(uid).Len() == 0 {
					delete(g.dependents, owner.UID)
				}
				if object := g.objects[owner.UID]; object != nil && object.GetDeletionTimestamp() != nil {
					affected = append(affected, object)
				}
			}
			delete(g.objects, uid)
		}
		if now := change.New; now != nil {
			g.objects[uid] = now
			for _, owner := range now.GetOwnerReferences() {
				if g.dependents[owner.UID] == nil {
					g.dependents[owner.UID] = sets.New[types.UID]()
				}
				g.dependents[owner.UID].Insert(uid)
			}
			if len(now.GetOwnerReferences()) > 0 || now.GetDeletionTimestamp() != nil {
				affected = append(affected, now)
			}
		}
		if change.New == nil || change.New.GetDeletionTimestamp() != nil {
			affected = g.appendDependents(affected, uid)
		}
	}
	return affected
}

func (g *graph) appendDependents(objects []client.Object, owner types.UID) []client.Object {
	for uid := range g.dependents[owner] {
		objects = append(objects, g.objects[uid])
	}
	return objects
}

// family is an object with its neighbours.
type family struct {
	object client.Object
	// owners follows the object's references, with nil for each that is not in the graph.
	owners     []client.Object
	dependents []client.Object
}

func (g *graph) family(uid types.UID) (f family) {
	g.lock.Lock()
	defer g.lock.Unlock()
	if f.object = g.objects[uid]; f.object == nil {
		return f
	}
	for _, reference := range f.object.GetOwnerReferences() {
		f.owners = append(f.owners, g.objects[reference.UID])
	}
	f.dependents = g.appendDependents(nil, uid)
	return f
}

// blocks reports whether a dependent holds up its owner's foreground deletion.
func blocks(dependent, owner client.Object) bool {
	return slices.ContainsFunc(dependent.GetOwnerReferences(), func(r metav1.OwnerReference) bool {
		return r.UID == owner.GetUID() && ptr.Deref(r.BlockOwnerDeletion, false)
	})
}
