package v1alpha1

// JobKind describes a kind of job that can be suspended, so that Sluice can queue it.
//
// A path is field names with dots between them. An expression is in CEL. It has the object as self, and the messages
// of its true conditions, by type, as conditions.
type JobKind struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Resource is the plural, as in the kind's URL.
	Resource string `json:"resource"`

	// Suspend is the path of the switch that keeps the job's pods from being made, and removes those that exist.
	Suspend string          `json:"suspend"`
	PodSets []JobKindPodSet `json:"podSets"`

	// Active, Ready, Succeeded and Failed are expressions, and false if they read a field that is absent.
	// Active is true while pods may take up room, and Ready when all of them are ready.
	Active    string `json:"active,omitempty"`
	Ready     string `json:"ready,omitempty"`
	Succeeded string `json:"succeeded,omitempty"`
	Failed    string `json:"failed,omitempty"`
	// Message is an expression for how the job ended. Without it, that is the message of its last true condition.
	Message string `json:"message,omitempty"`
	// PodSelector is an expression for a label selector. Quota is held until no pod that it finds is left.
	PodSelector string `json:"podSelector,omitempty"`
	// PriorityClass is the path of the name of a PriorityClass, which prevails over those of the templates.
	PriorityClass string `json:"priorityClass,omitempty"`

	// Exempt is an expression that is true for an object which makes no pods of its own, and is not queued.
	Exempt string `json:"exempt,omitempty"`
	// Refuse lists what a queued object must not ask for.
	Refuse []JobKindRefusal `json:"refuse,omitempty"`

	// ManagedBy is the path of the field that keeps the kind's controller away. With it, MultiKueue can carry the kind.
	ManagedBy string `json:"managedBy,omitempty"`
	// Controller is the value of that field which stands for the kind's own controller.
	Controller string `json:"controller,omitempty"`
}

// JobKindPodSet is one pod template of a job, or one for each item of a list. A job that lacks it has no such set.
type JobKindPodSet struct {
	// Each is the path of a list. The other paths then begin at its items, and expressions have one as item.
	Each string `json:"each,omitempty"`
	// Name is that of the pod set. NameFrom is a path instead.
	Name     string `json:"name,omitempty"`
	NameFrom string `json:"nameFrom,omitempty"`
	// Template is the path of a pod template.
	Template string `json:"template"`
	// Count is an expression for the most pods that run at once. The default is 1.
	Count string `json:"count,omitempty"`
	// Done is an expression for how many of them are over for good, and need no more quota.
	Done string `json:"done,omitempty"`
}

// JobKindRefusal is a rule for the objects of a kind.
type JobKindRefusal struct {
	// If is an expression, and false if it reads a field that is absent.
	If string `json:"if"`
	// Field and Message are for the error.
	Field   string `json:"field"`
	Message string `json:"message"`
}
