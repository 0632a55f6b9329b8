package check

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
	kueuescheme "sigs.k8s.io/kueue/client-go/clientset/versioned/scheme"

	quotav1 "sluice.dev/sluice/apis/quota/v1"
	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/cli/admin"
	"sluice.dev/sluice/internal/workload"
)

// isServed reports whether an object is meant for one of Sluice's APIs, even if it has left out its apiVersion.
func isServed(o Object) bool {
	if o.GetAPIVersion() == "" {
		return kueuescheme.Scheme.Recognizes(kueue.GroupVersion.WithKind(o.GetKind()))
	}
	group, _, _ := strings.Cut(o.GetAPIVersion(), "/")
	return strings.Contains(strings.ToLower(group), "kueue") && group != "kueue.openshift.io" ||
		slices.Contains([]string{quotav1.GroupVersion.Group, v1alpha1.GroupVersion().Group}, group)
}

func (r *review) checkServed(ctx context.Context, server *scratch, objects []Object) error {
	for _, o := range objects {
		kind := o.GroupVersionKind()
		mapping, err := server.RESTMapping(kind.GroupKind(), kind.Version)
		if err != nil || kind.Version == "" || kind.Group == "" {
			r.noteUnserved(server, o)
			continue
		}
		warnings, err := server.try(ctx, mapping, o.Unstructured)
		refusal, isStatus := errors.AsType[*apierrors.StatusError](err)
		switch {
		case isStatus && refusal.ErrStatus.Code < 500:
			r.Add(Fails, o.String(), "Sluice refuses it: "+err.Error(), "Correct that. Sluice is stricter than Kueue in a few cases, which docs/compatibility.md lists")
			continue
		case err != nil:
			return fmt.Errorf("trying %s on a scratch server: %w", o, err)
		}
		for _, warning := range warnings {
			r.noteWarning(o, warning)
		}
		r.checkMeaning(o)
	}
	return nil
}

func (r *review) noteUnserved(server *scratch, o Object) {
	message := fmt.Sprintf("Sluice does not serve the kind %q in %q", o.GetKind(), o.GetAPIVersion())
	for _, group := range []string{o.GroupVersionKind().Group, kueue.GroupVersion.Group} {
		if mapping, err := server.RESTMapping(schema.GroupKind{Group: group, Kind: o.GetKind()}); err == nil {
			r.Add(Fails, o.String(), message, "Write apiVersion: "+mapping.GroupVersionKind.GroupVersion().String()+", and check it again")
			return
		}
	}
	r.Add(Fails, o.String(), message, "Correct the kind, or take the object out")
}

func (r *review) noteWarning(o Object, warning string) {
	switch {
	case strings.HasPrefix(warning, "unknown field"):
		r.Add(Fails, o.String(), fmt.Sprintf("%s of Kueue v0.17, which is Sluice's API, has an %s", o.GetKind(), warning),
			"Take the field out. kubectl refuses it, and a migration drops it")
	case strings.HasPrefix(warning, "This version is deprecated"): // Kueue says the same.
	// The first two come of the scratch server's own settings, and checkMeaning says more about topologies.
	case strings.HasSuffix(warning, "in the server's configuration"), strings.HasSuffix(warning, "attached to a cluster"), strings.HasPrefix(warning, workload.NoTopology):
	case strings.Contains(warning, "clusterProfileRef"): // That is worse than no effect, as checkMeaning says.
	default:
		r.Add(Differs, o.String(), warning, "Make sure that nothing depends on it")
	}
}

// checkMeaning is for an object that Sluice accepts.
func (r *review) checkMeaning(o Object) {
	spec := func(fields ...string) string {
		return admin.Text(o.Unstructured, append([]string{"spec"}, fields...)...)
	}
	heedsTopology := !r.settings.Gates.IgnoreTopology
	switch o.GetKind() {
	case "Topology":
		if heedsTopology {
			r.Add(Differs, o.String(), workload.NoTopology+": a Topology is stored, and its levels have no effect", "Give pods that must be close to each other a pod affinity")
		}
	case "ResourceFlavor":
		if heedsTopology && spec("topologyName") != "" {
			r.Add(Differs, o.String(), "A flavor's topologyName turns on node fit: a Workload is admitted if its pods fit on the nodes, and kube-scheduler places them",
				"To admit by quota alone, annotate the flavor with "+v1alpha1.NodeFitAnnotation+"=false")
		}
	case "MultiKueueCluster":
		switch {
		case spec("clusterSource", "clusterProfileRef", "name")+spec("clusterProfileRef", "name") != "":
			r.Add(Fails, o.String(), "Sluice reaches no member by a ClusterProfile", "Give it a kubeconfig in a Secret")
		case spec("clusterSource", "kubeConfig", "locationType")+spec("kubeConfig", "locationType") == string(kueue.PathLocationType):
			r.Add(Differs, o.String(), "A member's kubeconfig is read only from below --member-kubeconfig-dir", "Set that flag, or put the kubeconfig in a Secret")
		default:
			r.Add(Differs, o.String(), "A member's kubeconfig is read from a Secret in Sluice's namespace", "Install Sluice in Kueue's namespace, or copy the Secret")
		}
	case "AdmissionCheck":
		if name := spec("controllerName"); name != kueue.MultiKueueControllerName && name != kueue.ProvisioningRequestControllerName {
			r.Add(Works, o.String(), "AdmissionChecks that their own controller answers", "")
			return
		}
	case "Workload":
		r.checkPods(o)
	}
	r.Add(Works, o.String(), "Objects of the kind "+o.GetKind(), "")
}
