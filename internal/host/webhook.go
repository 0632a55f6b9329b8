package host

import (
	"context"

	admissionv1 "k8s.io/api/admission/v1"
	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Webhook says which of the host's writes Sluice must see. It fails closed.
type Webhook struct {
	// Name is one DNS label, and unique.
	Name     string
	Mutating bool
	// Route, unless it is empty, is a path in one of Sluice's API groups. The host then calls itself there, with its
	// own credentials, and passes the call on. Only such a webhook may have side effects.
	Route string
	Rules []admissionregistrationv1.RuleWithOperations
	// A selector that is nil matches all.
	ObjectSelector, NamespaceSelector *metav1.LabelSelector
	MatchConditions                   []admissionregistrationv1.MatchCondition
}

// Webhooks is what the host has to ask Sluice, and the answers.
type Webhooks interface {
	// List is what should be in force now.
	List() []Webhook
	// Listen calls listener whenever List may have changed. It must not block.
	Listen(listener func())
	// Review answers for the webhook of that name. The caller fills in the response's UID.
	Review(ctx context.Context, name string, request *admissionv1.AdmissionRequest) *admissionv1.AdmissionResponse
}

// WebhookPath is where Sluice serves each webhook, under its name.
const WebhookPath = "/webhooks/"
