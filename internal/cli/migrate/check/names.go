package check

import (
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// dependence is a way to lean on how Kueue is installed.
type dependence struct {
	pattern         *regexp.Regexp
	verdict         Verdict
	message, remedy string
}

const (
	installsKueue = "It installs Kueue, beside whose CRDs Sluice decides nothing"
	installSluice = "Install Sluice's chart in its place, when sluice migrate says so"
)

func dependences() []dependence {
	return []dependence{
		{
			regexp.MustCompile(`(?i)(\b(crds?|customresourcedefinitions?)[\w.]*[/\s]\s*|\bname: )["']?[a-z]+s\.kueue\.x-k8s\.io`), Fails,
			"It looks for one of Kueue's CRDs, and Sluice has none",
			"Wait for the APIService: kubectl wait --for=condition=Available apiservice/v1beta2.kueue.x-k8s.io",
		},
		{
			regexp.MustCompile(`kueue-(webhook-service|webhook-server-cert|visibility-server|(mutating|validating)-webhook-configuration)`), Fails,
			"It names Kueue's webhooks or their Service, for which Sluice has its own",
			"Take that out. Sluice's Deployment turns ready only once its webhooks are in force",
		},
		{
			regexp.MustCompile(`kueue-(batch-(admin|user)|[a-z]+-(editor|viewer))-role`), Fails,
			"It names a ClusterRole that goes with Kueue's installation",
			"Keep a copy of that role, whose rules hold under Sluice too, or bind sluice-view or sluice-member",
		},
		{
			regexp.MustCompile(`kueue-(controller-manager|manager-config|metrics-reader)|app\.kubernetes\.io/name["']?\s*[=:]\s*["']?kueue\b`), Differs,
			"It depends on the names or labels of Kueue's Deployment, ConfigMap or metrics Service",
			"Install the chart in Kueue's namespace, with kueueNames=true",
		},
		{regexp.MustCompile(`kubernetes-sigs/kueue(\.git)?/+(releases/download|config)|kueue/charts`), Differs, installsKueue, installSluice},
	}
}

func (r *review) checkNamesIn(o Object) {
	declared := o.DeepCopy()
	unstructured.RemoveNestedField(declared.Object, "status")
	unstructured.RemoveNestedField(declared.Object, "metadata", "managedFields")
	// What was decoded from JSON encodes.
	text, _ := yaml.Marshal(declared.Object)
	r.checkNames(o.String(), string(text))
}

func (r *review) checkNamesByLine(text Text) {
	// A command that goes on over several lines counts as its first.
	var command string
	var first int
	for i, line := range strings.Split(text.Content+"\n", "\n") {
		if command == "" {
			first = i + 1
		}
		start, goesOn := strings.CutSuffix(strings.TrimSpace(line), `\`)
		if command += " " + start; goesOn {
			continue
		}
		if !strings.HasPrefix(command, " #") {
			r.checkNames(fmt.Sprintf("%s, line %d", text.Source, first), command)
		}
		command = ""
	}
}

func (r *review) checkNames(subject, text string) {
	if !strings.Contains(text, "kueue") {
		return
	}
	for _, d := range dependences() {
		if d.pattern.MatchString(text) {
			r.Add(d.verdict, subject, d.message, d.remedy)
		}
	}
}
