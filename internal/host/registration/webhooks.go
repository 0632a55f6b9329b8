package registration

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"sluice.dev/sluice/internal/host"
)

// A stored configuration is not yet in force: the host reads it through a cache, and may be unable to reach Sluice.
// So each configuration has a probe, which matches only a label that holds a digest of the rest. If the probes
// answer a dry run with that label, the host is acting on these very configurations.
const (
	probeLabel      = "sluice.dev/probe"
	mutatingProbe   = "mutating-probe"
	validatingProbe = "validating-probe"
)

// webhookSet is what should be in force at one moment.
type webhookSet struct {
	digest     string
	bundle     []byte
	mutating   *admissionregistrationv1.MutatingWebhookConfiguration
	validating *admissionregistrationv1.ValidatingWebhookConfiguration
}

func (r *Registration) webhookSet() (webhookSet, error) {
	listed, bundle := r.Webhooks.List(), r.Certificate.bundle()
	content, err := json.Marshal([]any{listed, r.started})
	if err != nil {
		return webhookSet{}, err
	}
	version, meta := admissionregistrationv1.SchemeGroupVersion.String(), host.ObjectMeta("", host.Name)
	meta.Annotations = map[string]string{startedAnnotation: r.started}
	s := webhookSet{
		digest:     fmt.Sprintf("%.16x", sha256.Sum256(content)),
		bundle:     bundle,
		mutating:   &admissionregistrationv1.MutatingWebhookConfiguration{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "MutatingWebhookConfiguration"}, ObjectMeta: meta},
		validating: &admissionregistrationv1.ValidatingWebhookConfiguration{TypeMeta: metav1.TypeMeta{APIVersion: version, Kind: "ValidatingWebhookConfiguration"}, ObjectMeta: meta},
	}
	for _, w := range slices.Concat(listed, []host.Webhook{probe(mutatingProbe, s.digest), probe(validatingProbe, s.digest)}) {
		v := r.validatingWebhook(w, bundle)
		if !w.Mutating {
			s.validating.Webhooks = append(s.validating.Webhooks, v)
			continue
		}
		s.mutating.Webhooks = append(s.mutating.Webhooks, admissionregistrationv1.MutatingWebhook{
			Name: v.Name, ClientConfig: v.ClientConfig, Rules: v.Rules, FailurePolicy: v.FailurePolicy, SideEffects: v.SideEffects,
			NamespaceSelector: v.NamespaceSelector, ObjectSelector: v.ObjectSelector, MatchConditions: v.MatchConditions,
			AdmissionReviewVersions: v.AdmissionReviewVersions,
		})
	}
	return s, nil
}

func (c Config) validatingWebhook(w host.Webhook, bundle []byte) admissionregistrationv1.ValidatingWebhook {
	// Whatever a webhook asks for, the host must be able to start Sluice without Sluice.
	namespaces := cmp.Or(w.NamespaceSelector, new(metav1.LabelSelector)).DeepCopy()
	namespaces.MatchExpressions = append(namespaces.MatchExpressions, metav1.LabelSelectorRequirement{
		Key: corev1.LabelMetadataName, Operator: metav1.LabelSelectorOpNotIn, Values: []string{metav1.NamespaceSystem, c.Host.Namespace},
	})
	webhook := admissionregistrationv1.ValidatingWebhook{
		Name: w.Name + ".sluice.dev",
		ClientConfig: admissionregistrationv1.WebhookClientConfig{CABundle: bundle, Service: &admissionregistrationv1.ServiceReference{
			Namespace: c.Host.Namespace, Name: host.Name, Port: new(c.servicePort()), Path: new(host.WebhookPath + w.Name),
		}},
		Rules: w.Rules, NamespaceSelector: namespaces, ObjectSelector: cmp.Or(w.ObjectSelector, new(metav1.LabelSelector)), MatchConditions: w.MatchConditions,
		FailurePolicy: new(admissionregistrationv1.Fail), SideEffects: new(admissionregistrationv1.SideEffectClassNone),
		AdmissionReviewVersions: []string{admissionv1.SchemeGroupVersion.Version},
	}
	if w.Route != "" {
		webhook.SideEffects = new(admissionregistrationv1.SideEffectClassNoneOnDryRun)
		// The call passes the host twice, so a busy host needs more than the usual 10 s.
		webhook.TimeoutSeconds = new(int32(30))
		webhook.ClientConfig = admissionregistrationv1.WebhookClientConfig{
			Service: &admissionregistrationv1.ServiceReference{Namespace: metav1.NamespaceDefault, Name: "kubernetes", Path: &w.Route},
		}
	}
	return webhook
}

// probe is on APIServices because Sluice may write those anyway. It fails closed so that the host says why it failed.
func probe(name, digest string) host.Webhook {
	resource := host.APIServices()
	return host.Webhook{
		Name: name, Mutating: name == mutatingProbe,
		ObjectSelector: &metav1.LabelSelector{MatchLabels: labels.Set{probeLabel: digest}},
		Rules: []admissionregistrationv1.RuleWithOperations{{
			Operations: []admissionregistrationv1.OperationType{admissionregistrationv1.Create, admissionregistrationv1.Update},
			Rule:       admissionregistrationv1.Rule{APIGroups: []string{resource.Group}, APIVersions: []string{resource.Version}, Resources: []string{resource.Resource}},
		}},
	}
}

// Review answers for the webhook of that name, the probes included.
func (r *Registration) Review(ctx context.Context, name string, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse {
	if name == mutatingProbe || name == validatingProbe {
		return &admissionv1.AdmissionResponse{Allowed: true, Warnings: []string{r.answerOf(name)}}
	}
	return r.Webhooks.Review(ctx, name, request)
}

// answerOf tells this process from another that the Service may still lead to.
func (r *Registration) answerOf(probe string) string {
	return probe + " of the Sluice that started at " + r.started
}

type warnings []string

func (w *warnings) HandleWarningHeaderWithContext(_ context.Context, _ int, _, text string) {
	*w = append(*w, text)
}

// prove returns nil if a set is in force.
func (r *Registration) prove(ctx context.Context, set webhookSet) error {
	var answers warnings
	config := rest.CopyConfig(r.Host.Config)
	config.WarningHandlerWithContext = &answers
	listening, err := dynamic.NewForConfig(config)
	if err != nil {
		return err
	}
	object := r.apiService(r.Versions[0], set.bundle)
	object.SetLabels(labels.Merge(object.GetLabels(), labels.Set{probeLabel: set.digest}))
	if err := host.Apply(ctx, listening, object, metav1.DryRunAll); err != nil {
		return fmt.Errorf("dry run of %w", err)
	}
	if !slices.Contains(answers, r.answerOf(mutatingProbe)) || !slices.Contains(answers, r.answerOf(validatingProbe)) {
		return errors.New("the host does not call Sluice's webhooks; are its admission plugins MutatingAdmissionWebhook and ValidatingAdmissionWebhook on?")
	}
	return nil
}
