// Package provider stands in for Cluster API and a cloud. It turns the replicas of a MachineDeployment into Machines,
// and those into Nodes, which the test kubelet then makes ready.
package provider

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
)

// Hold is an annotation on a MachineDeployment. While it is there, its Machines get no Nodes: the cloud is slow, or
// has failed, for just as long as a test likes.
const Hold = "test.sluice.dev/hold"

const (
	deploymentLabel  = "cluster.x-k8s.io/deployment-name"
	deleteAnnotation = "cluster.x-k8s.io/delete-machine"
)

func resourceOf(plural string) schema.GroupVersionResource {
	return schema.GroupVersionResource{Group: "cluster.x-k8s.io", Version: "v1beta2", Resource: plural}
}

// deployment is a MachineDeployment. In place of an infrastructure template, it describes its nodes itself.
type deployment struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Replicas int32 `json:"replicas"`
		Node     struct {
			Labels       map[string]string   `json:"labels"`
			Capacity     corev1.ResourceList `json:"capacity"`
			VolumeLimits map[string]int32    `json:"volumeLimits"`
		} `json:"node"`
	} `json:"spec"`
}

// Resize is a change of a MachineDeployment's replicas.
type Resize struct {
	To int32
	At time.Time
}

// Provider remembers what it was asked to do.
type Provider struct {
	kube    kubernetes.Interface
	dynamic dynamic.Interface
	queue   workqueue.TypedRateLimitingInterface[cache.ObjectName]

	mu       sync.Mutex
	resizes  map[string][]Resize
	mistakes []string
}

// Start runs a Provider until ctx ends. The host must have the Definitions.
func Start(ctx context.Context, config *rest.Config) (*Provider, error) {
	p := &Provider{
		kube: kubernetes.NewForConfigOrDie(config), dynamic: dynamic.NewForConfigOrDie(config), resizes: map[string][]Resize{},
		queue: workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedItemBasedRateLimiter[cache.ObjectName]()),
	}
	context.AfterFunc(ctx, p.queue.ShutDown)
	informer := dynamicinformer.NewFilteredDynamicInformer(p.dynamic, resourceOf("machinedeployments"), metav1.NamespaceAll, 0, nil, nil).Informer()
	replicasOf := func(object any) int32 {
		replicas, _, _ := unstructured.NestedInt64(object.(*unstructured.Unstructured).Object, "spec", "replicas")
		return int32(replicas)
	}
	enqueue := func(object any) { p.queue.Add(cache.MetaObjectToName(object.(metav1.Object))) }
	_, err := informer.AddEventHandler(cache.ResourceEventHandlerFuncs{AddFunc: enqueue, UpdateFunc: func(old, updated any) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if name := updated.(metav1.Object).GetName(); replicasOf(old) != replicasOf(updated) {
			p.resizes[name] = append(p.resizes[name], Resize{replicasOf(updated), time.Now()})
		}
		enqueue(updated)
	}})
	if err != nil {
		return nil, err
	}
	go informer.RunWithContext(ctx)
	go p.work(ctx)
	cache.WaitFor(ctx, "", informer.HasSyncedChecker())
	return p, ctx.Err()
}

// Resizes lists those of the MachineDeployments of a name.
func (p *Provider) Resizes(name string) []Resize {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.resizes[name])
}

// Mistakes lists the nodes that it had to choose itself, or that had pods when they went.
func (p *Provider) Mistakes() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Clone(p.mistakes)
}

func (p *Provider) mistake(format string, args ...any) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.mistakes = append(p.mistakes, fmt.Sprintf(format, args...))
}

func (p *Provider) work(ctx context.Context) {
	for name, stopped := p.queue.Get(); !stopped; name, stopped = p.queue.Get() {
		if err := p.sync(ctx, name); err != nil && ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "The test provider will try again", "machineDeployment", name)
			p.queue.AddRateLimited(name)
		}
		p.queue.Done(name)
	}
}

func (p *Provider) sync(ctx context.Context, name cache.ObjectName) error {
	deployments, machines := p.dynamic.Resource(resourceOf("machinedeployments")).Namespace(name.Namespace), p.dynamic.Resource(resourceOf("machines")).Namespace(name.Namespace)
	object, err := deployments.Get(ctx, name.Name, metav1.GetOptions{})
	if err != nil {
		return unlessGone(err)
	}
	var d deployment
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &d); err != nil {
		return err
	}
	selector := deploymentLabel + "=" + d.Name
	list, err := machines.List(ctx, metav1.ListOptions{LabelSelector: selector})
	if err != nil {
		return err
	}
	all := list.Items
	for len(all) > int(d.Spec.Replicas) {
		i := slices.IndexFunc(all, func(m unstructured.Unstructured) bool { return m.GetAnnotations()[deleteAnnotation] != "" })
		if i < 0 {
			i = 0
			p.mistake("%s shrank, and no Machine was marked", d.Name)
		}
		if err := errors.Join(p.removeNode(ctx, all[i].GetName()), machines.Delete(ctx, all[i].GetName(), metav1.DeleteOptions{})); err != nil {
			return err
		}
		all = slices.Delete(all, i, i+1)
	}
	for len(all) < int(d.Spec.Replicas) {
		made, err := machines.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": object.GetAPIVersion(), "kind": "Machine", "metadata": map[string]any{"generateName": d.Name + "-", "labels": map[string]any{deploymentLabel: d.Name}},
		}}, metav1.CreateOptions{})
		if err != nil {
			return err
		}
		all = append(all, *made)
	}
	for _, m := range all {
		if _, hasNode := m.Object["spec"]; hasNode || metav1.HasAnnotation(d.ObjectMeta, Hold) {
			continue
		}
		if err := p.addNode(ctx, &d, m.GetName()); err != nil {
			return err
		}
		if _, err := machines.Patch(ctx, m.GetName(), types.MergePatchType, fmt.Appendf(nil, `{"spec":{"providerID":"test://%s"}}`, m.GetName()), metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	_, err = deployments.Patch(ctx, d.Name, types.MergePatchType, fmt.Appendf(nil, `{"status":{"replicas":%d,"selector":%q}}`, len(all), selector), metav1.PatchOptions{}, "status")
	return err
}

func (p *Provider) addNode(ctx context.Context, d *deployment, name string) error {
	csi := &storagev1.CSINode{ObjectMeta: metav1.ObjectMeta{Name: name}}
	for driver, limit := range d.Spec.Node.VolumeLimits {
		csi.Spec.Drivers = append(csi.Spec.Drivers, storagev1.CSINodeDriver{Name: driver, NodeID: name, Allocatable: &storagev1.VolumeNodeResources{Count: &limit}})
	}
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelOSStable: "linux", corev1.LabelHostname: name}},
		Spec:       corev1.NodeSpec{ProviderID: "test://" + name}, Status: corev1.NodeStatus{Capacity: d.Spec.Node.Capacity},
	}
	maps.Copy(node.Labels, d.Spec.Node.Labels)
	_, csiErr := p.kube.StorageV1().CSINodes().Create(ctx, csi, metav1.CreateOptions{})
	_, nodeErr := p.kube.CoreV1().Nodes().Create(ctx, node, metav1.CreateOptions{})
	return errors.Join(slices.DeleteFunc([]error{csiErr, nodeErr}, apierrors.IsAlreadyExists)...)
}

func (p *Provider) removeNode(ctx context.Context, name string) error {
	pods, err := p.kube.CoreV1().Pods(metav1.NamespaceAll).List(ctx, metav1.ListOptions{FieldSelector: "status.phase=Running,spec.nodeName=" + name})
	if err != nil {
		return err
	}
	for _, pod := range pods.Items {
		if owner := metav1.GetControllerOf(&pod); owner == nil || owner.Kind != "DaemonSet" {
			p.mistake("the node %s went with the Pod %s", name, klog.KObj(&pod))
		}
	}
	return errors.Join(
		unlessGone(p.kube.CoreV1().Nodes().Delete(ctx, name, metav1.DeleteOptions{})), unlessGone(p.kube.StorageV1().CSINodes().Delete(ctx, name, metav1.DeleteOptions{})),
	)
}

func unlessGone(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}
