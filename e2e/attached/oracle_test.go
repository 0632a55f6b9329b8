package attached

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	volumehelpers "k8s.io/component-helpers/storage/volume"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/internal/nodefit"
	"sluice.dev/sluice/internal/workload"
)

const oracleCases = 300

var oracleSeed = flag.Uint64("oracle-seed", 0, "the first seed of the clusters on which node fit is compared with kube-scheduler")

// TestNodeFitAgreesWithKubeScheduler wants Sluice to admit exactly the pods that the real kube-scheduler takes. The one
// exception is a node that does not list a CSI driver. The library, which must agree with the server, shows that this
// is the only cause of a difference, and which plugins have decided.
func TestNodeFitAgreesWithKubeScheduler(t *testing.T) {
	t.Parallel()
	c := quietCluster(t)
	var cases []*oracleCase
	for i := range uint64(oracleCases) {
		cases = append(cases, newOracleCase(*oracleSeed+i))
	}
	classes := oracleClasses()
	require.NoError(t, c.createAll(t.Context(), classes))
	forEachCase(t, cases, func(ctx context.Context, o *oracleCase) error { return c.createAll(ctx, o.objects) })
	admitted := c.askSluice(cases)
	taken := c.askKubeScheduler(cases)

	plugins, _ := nodefit.Plugins(func(string) string { return "" })
	counts := map[string]int{}
	for _, o := range cases {
		objects := slices.Concat(classes, o.objects)
		refusal := o.judge(plugins, objects)
		assert.Equal(t, admitted[o.name], refusal == nil, "case %s: the server differs from the library, whose refusal is %v", o.name, refusal)
		if taken[o.name] && refusal != nil {
			counts["held back for a driver"]++
		}
		objects = withAllDrivers(objects)
		refusal = o.judge(plugins, objects)
		if !assert.Equal(t, taken[o.name], refusal == nil, "case %s: node fit's refusal is %v", o.name, refusal) {
			continue
		}
		counts[fmt.Sprint("fits: ", refusal == nil)]++
		for i, plugin := range plugins {
			if refusal != nil && o.judge(slices.Delete(slices.Clone(plugins), i, i+1), objects) == nil {
				counts[plugin.Name]++
			}
		}
	}
	t.Log(counts)
	assert.Greater(t, min(counts["fits: true"], counts["fits: false"]), oracleCases/4)
	// Each of these alone has refused some pod, so the comparison would fail without it.
	for _, decisive := range []string{
		"NodeUnschedulable", "TaintToleration", "NodeAffinity", "NodePorts", "NodeResourcesFit", "NodeVolumeLimits", "VolumeBinding", "held back for a driver",
	} {
		assert.Positive(t, counts[decisive], decisive)
	}
}

// quietCluster is an API server on which nothing else acts: no scheduler yet, no controllers and no kubelet.
func quietCluster(t *testing.T) *cluster {
	h := ownHost(t)
	var err error
	h.plane, err = lab.Kubernetes{
		Programs: cmp.Or(os.Getenv("KUBERNETES_BIN"), programs), Etcd: cmp.Or(os.Getenv("ETCD"), filepath.Join(programs, "etcd")),
		EtcdFlags: []string{"--unsafe-no-fsync"}, APIServerFlags: []string{"--disable-admission-plugins", "TaintNodesByCondition"},
	}.Start(t.Context(), h.dir)
	require.NoError(t, err)
	ports, err := lab.FreePorts(t.Context(), 1)
	require.NoError(t, err)
	h.port = ports[0]
	c := connect(t, h, h.plane.Kubeconfig)
	// Random Pods draw many warnings.
	c.config.WarningHandler = rest.NoWarnings{}
	c.use(c.config)
	return c
}

func forEachCase(t *testing.T, cases []*oracleCase, do func(context.Context, *oracleCase) error) {
	group, ctx := errgroup.WithContext(t.Context())
	group.SetLimit(8)
	for _, o := range cases {
		group.Go(func() error { return do(ctx, o) })
	}
	require.NoError(t, group.Wait())
}

// createAll replaces each object with the stored one.
func (c *cluster) createAll(ctx context.Context, objects []metav1.Object) (err error) {
	core, storage, options := c.kube.CoreV1(), c.kube.StorageV1(), metav1.CreateOptions{}
	for i := range objects {
		switch object := objects[i].(type) {
		case *corev1.Node:
			objects[i], err = core.Nodes().Create(ctx, object, options)
		case *corev1.Pod:
			if objects[i], err = core.Pods(c.namespace).Create(ctx, object, options); err == nil && object.Status.Phase != "" {
				stored := objects[i].(*corev1.Pod)
				stored.Status.Phase = object.Status.Phase
				objects[i], err = core.Pods(c.namespace).UpdateStatus(ctx, stored, metav1.UpdateOptions{})
			}
		case *corev1.PersistentVolume:
			objects[i], err = core.PersistentVolumes().Create(ctx, object, options)
		case *corev1.PersistentVolumeClaim:
			objects[i], err = core.PersistentVolumeClaims(c.namespace).Create(ctx, object, options)
		case *storagev1.StorageClass:
			objects[i], err = storage.StorageClasses().Create(ctx, object, options)
		case *storagev1.CSIDriver:
			objects[i], err = storage.CSIDrivers().Create(ctx, object, options)
		case *storagev1.CSINode:
			objects[i], err = storage.CSINodes().Create(ctx, object, options)
		case *storagev1.VolumeAttachment:
			objects[i], err = storage.VolumeAttachments().Create(ctx, object, options)
		default:
			err = fmt.Errorf("cannot create a %T", object)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

const oracleQueue = `
apiVersion: kueue.x-k8s.io/v1beta2
kind: ResourceFlavor
metadata: {name: all, annotations: {sluice.dev/node-fit: "true"}}
---
apiVersion: kueue.x-k8s.io/v1beta2
kind: ClusterQueue
metadata: {name: all}
spec:
  namespaceSelector: {}
  resourceGroups:
  - coveredResources: [cpu, memory, pods, example.com/gpu]
    flavors:
    - name: all
      resources:
      - {name: cpu, nominalQuota: 1P}
      - {name: memory, nominalQuota: 1P}
      - {name: pods, nominalQuota: 1P}
      - {name: example.com/gpu, nominalQuota: 1P}
---
{apiVersion: kueue.x-k8s.io/v1beta2, kind: LocalQueue, metadata: {name: main}, spec: {clusterQueue: all}}`

// askSluice attaches it, and returns whether a Workload of each case's probe was admitted.
func (c *cluster) askSluice(cases []*oracleCase) map[string]bool {
	c.attach()
	c.Apply(oracleQueue)
	forEachCase(c.t, cases, func(ctx context.Context, o *oracleCase) error {
		w := bareWorkload(metav1.ObjectMeta{Name: o.name})
		w.Spec.PodSets[0].Template.Spec = o.probe.Spec
		_, err := c.kueue.Workloads(c.namespace).Create(ctx, w, metav1.CreateOptions{})
		return err
	})
	admitted := map[string]bool{}
	for _, o := range cases {
		c.awaitBareWorkload(o.name, func(t *assert.CollectT, w *kueue.Workload) {
			if admitted[o.name] = w.Status.Admission != nil; !admitted[o.name] {
				assert.Contains(t, fmt.Sprint(w.Status.Conditions), "nodes are available")
			}
		})
	}
	return admitted
}

// askKubeScheduler creates the probes, and returns whether each case's was taken. The scheduler starts last, so that
// it has seen all objects before it decides.
func (c *cluster) askKubeScheduler(cases []*oracleCase) map[string]bool {
	forEachCase(c.t, cases, func(ctx context.Context, o *oracleCase) error {
		probe := []metav1.Object{o.probe}
		if err := c.createAll(ctx, probe); err != nil {
			return err
		}
		var claims []metav1.Object
		for _, claim := range o.afterProbe {
			claim.OwnerReferences = []metav1.OwnerReference{*metav1.NewControllerRef(probe[0], corev1.SchemeGroupVersion.WithKind("Pod"))}
			claims = append(claims, claim)
		}
		return c.createAll(ctx, claims)
	})
	require.NoError(c.t, c.plane.StartScheduler(c.t.Context()))
	taken := map[string]bool{}
	for _, o := range cases {
		c.eventually(func(t *assert.CollectT) {
			pod, err := c.kube.CoreV1().Pods(c.namespace).Get(c.t.Context(), o.probe.Name, metav1.GetOptions{})
			require.NoError(t, err)
			isRefused := slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Reason == corev1.PodReasonUnschedulable })
			// With no provisioner, kube-scheduler's last word on a pod that needs one is the node that it names on the claim.
			if taken[o.name] = pod.Spec.NodeName != ""; o.waitingClaim != "" && !isRefused {
				claim, err := c.kube.CoreV1().PersistentVolumeClaims(c.namespace).Get(c.t.Context(), o.waitingClaim, metav1.GetOptions{})
				require.NoError(t, err)
				taken[o.name] = metav1.HasAnnotation(claim.ObjectMeta, volumehelpers.AnnSelectedNode)
			}
			assert.True(t, isRefused || taken[o.name], "no verdict on %s: %v", pod.Name, pod.Status.Conditions)
		})
	}
	return taken
}

// judge asks the library about the probe as a template, which lacks the API server's defaults.
func (o *oracleCase) judge(plugins []nodefit.Plugin, objects []metav1.Object) *nodefit.Refusal {
	nodes := nodefit.New(plugins)
	for _, object := range objects {
		if pod, isPod := object.(*corev1.Pod); !isPod {
			nodes.Set(object)
		} else if slim := nodefit.NewPod(pod); slim != nil {
			nodes.SetPod(slim)
		}
	}
	requests, _ := workload.PodCost(&o.probe.Spec, nil, nil)
	_, refusal := nodes.Fit([]nodefit.PodSet{{Pod: o.probe, Requests: requests, Count: 1}})
	return refusal
}

// withAllDrivers lists each missing driver without a limit, which is what kube-scheduler takes its absence for.
func withAllDrivers(objects []metav1.Object) []metav1.Object {
	objects = slices.Clone(objects)
	for i, object := range objects {
		if node, isCSINode := object.(*storagev1.CSINode); isCSINode {
			node = node.DeepCopy()
			for _, driver := range []string{oracleDriver, ebsDriver} {
				if !slices.ContainsFunc(node.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == driver }) {
					node.Spec.Drivers = append(node.Spec.Drivers, storagev1.CSINodeDriver{Name: driver})
				}
			}
			objects[i] = node
		}
	}
	return objects
}
