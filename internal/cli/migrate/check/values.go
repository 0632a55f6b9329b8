package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/internal/cli/admin"
)

// counterparts has what to write for the values of Kueue's chart that Sluice's has under another name.
func counterparts() map[string]string {
	return map[string]string{
		"controllerManager.featureGates":              "Write extraArgs: [--feature-gates=NAME=BOOL]",
		"controllerManager.imagePullSecrets":          "Write imagePullSecrets",
		"controllerManager.manager.image":             "Name Sluice's image under image",
		"controllerManager.manager.logLevel":          "Write extraArgs: [-v=LEVEL]",
		"controllerManager.manager.podAnnotations":    "Write podAnnotations",
		"controllerManager.manager.priorityClassName": "Write priorityClassName",
		"controllerManager.manager.resources":         "Write resources. Sluice keeps its objects in memory, so leave out the limit on that",
		"controllerManager.nodeSelector":              "Write nodeSelector",
		"controllerManager.replicas":                  "Take it out, or write replicas and etcd.servers; see docs/replicas.md",
		"controllerManager.tolerations":               "Write tolerations",
		"enableCertManager":                           "Take it out. Sluice makes and rotates its own certificates",
		"enableKueueViz":                              "Take it out, and run sluice dashboard",
		"fullnameOverride":                            "Take it out. kueueNames=true gives Kueue's default names",
	}
}

func (r *review) takeValues(subject string, values map[string]any) {
	given := &unstructured.Unstructured{Object: values}
	r.takeConfiguration(subject, admin.Text(given, "managerConfig", "controllerManagerConfigYaml"))
	r.versions = append(r.versions, admin.Text(given, "controllerManager", "manager", "image", "tag"))
	var gates []string
	for _, gate := range admin.Items(given, "controllerManager", "featureGates") {
		gates = append(gates, fmt.Sprintf("%s=%v", admin.Text(gate, "name"), gate.Object["enabled"]))
	}
	if gates != nil {
		r.takeGates(subject, strings.Join(gates, ","))
	}
	r.checkValues(subject, "", values)
}

func (r *review) checkValues(subject, prefix string, values map[string]any) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		name, remedy := prefix+key, "Take it out"
		below, isBlock := values[key].(map[string]any)
		switch {
		case slices.Contains([]string{"managerConfig.controllerManagerConfigYaml", "enablePrometheus", "metrics.prometheusNamespace", "global"}, name):
			r.Add(Works, name+" in "+subject, "Values that Sluice's chart takes too", "")
			continue
		case isBlock && slices.Contains([]string{"controllerManager", "controllerManager.manager", "managerConfig", "metrics"}, name):
			r.checkValues(subject, name+".", below)
			continue
		case counterparts()[name] != "":
			remedy = counterparts()[name]
		}
		r.Add(Fails, subject, "Sluice's chart refuses the value "+name, remedy)
	}
}
