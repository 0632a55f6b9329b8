// Package description checks the description of a kind of job, and makes it ready to be asked about objects.
package description

import (
	"regexp"
	"strings"

	"github.com/google/cel-go/cel"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"sluice.dev/sluice/apis/v1alpha1"
)

// Description is the expressions and pod sets of a v1alpha1.JobKind, compiled.
type Description struct {
	PodSets                                  []PodSet
	Active, Ready, Succeeded, Failed, Exempt Expression[bool]
	Message, PodSelector                     Expression[string]
	Refusals                                 []Refusal
}

// PodSet is a v1alpha1.JobKindPodSet, compiled.
type PodSet struct {
	Name                     string
	Each, NameFrom, Template Path
	Count, Done              Expression[int64]
}

// Refusal is a v1alpha1.JobKindRefusal, compiled.
type Refusal struct {
	If             Expression[bool]
	Field, Message string
}

// compiler gathers errors.
type compiler struct {
	environment *cel.Env
	errs        field.ErrorList
}

// Compile reports all that is wrong with a kind.
func Compile(kind v1alpha1.JobKind, at *field.Path) (*Description, field.ErrorList) {
	environment, err := newEnvironment()
	if err != nil {
		return nil, field.ErrorList{field.InternalError(at, err)}
	}
	c := &compiler{environment: environment}
	c.checkNames(kind, at)
	test := func(text, name string) Expression[bool] {
		return expression[bool](c, text, cel.BoolType, at.Child(name))
	}
	d := &Description{
		Active: test(kind.Active, "active"), Ready: test(kind.Ready, "ready"), Succeeded: test(kind.Succeeded, "succeeded"),
		Failed: test(kind.Failed, "failed"), Exempt: test(kind.Exempt, "exempt"),
		Message:     expression[string](c, kind.Message, cel.StringType, at.Child("message")),
		PodSelector: expression[string](c, kind.PodSelector, cel.StringType, at.Child("podSelector")),
	}
	for i, set := range kind.PodSets {
		d.PodSets = append(d.PodSets, c.podSet(set, at.Child("podSets").Index(i)))
	}
	for i, refusal := range kind.Refuse {
		at := at.Child("refuse").Index(i)
		c.require(refusal.If, at.Child("if"))
		c.require(refusal.Field, at.Child("field"))
		c.require(refusal.Message, at.Child("message"))
		d.Refusals = append(d.Refusals, Refusal{expression[bool](c, refusal.If, cel.BoolType, at.Child("if")), refusal.Field, refusal.Message})
	}
	return d, c.errs
}

func (c *compiler) checkNames(kind v1alpha1.JobKind, at *field.Path) {
	version, err := schema.ParseGroupVersion(kind.APIVersion)
	if err != nil || len(validation.IsDNS1123Subdomain(version.Group))+len(validation.IsDNS1035Label(version.Version)) > 0 || !strings.Contains(version.Group, ".") {
		c.fail(field.Invalid(at.Child("apiVersion"), kind.APIVersion, "must be the GROUP/VERSION of a custom resource, such as example.com/v1"))
	}
	if len(validation.IsDNS1035Label(strings.ToLower(kind.Kind))) > 0 {
		c.fail(field.Invalid(at.Child("kind"), kind.Kind, "must be the name of a kind, such as Render"))
	}
	if len(validation.IsDNS1035Label(kind.Resource)) > 0 {
		c.fail(field.Invalid(at.Child("resource"), kind.Resource, "must be the kind's plural in lower case, such as renders"))
	}
	// The webhooks are asked about a change only if it is to the spec, the labels or the annotations.
	if c.path(kind.Suspend, at.Child("suspend")); !strings.HasPrefix(kind.Suspend, "spec.") {
		c.fail(field.Invalid(at.Child("suspend"), kind.Suspend, "must be a field of the spec, such as spec.suspend"))
	}
	c.path(kind.PriorityClass, at.Child("priorityClass"))
	if c.path(kind.ManagedBy, at.Child("managedBy")); kind.Controller != "" && kind.ManagedBy == "" {
		c.fail(field.Required(at.Child("managedBy"), "controller is a value of that field"))
	}
}

func (c *compiler) podSet(set v1alpha1.JobKindPodSet, at *field.Path) PodSet {
	c.require(set.Template, at.Child("template"))
	switch {
	case set.Each != "" && set.Name != "":
		c.fail(field.Forbidden(at.Child("name"), "the items of a list need names of their own: use nameFrom"))
	case (set.Name == "") == (set.NameFrom == ""):
		c.fail(field.Required(at.Child("name"), "give name or nameFrom, and not both"))
	case set.Name != "" && len(validation.IsDNS1123Label(set.Name)) > 0:
		c.fail(field.Invalid(at.Child("name"), set.Name, validation.IsDNS1123Label(set.Name)[0]))
	}
	return PodSet{
		Name: set.Name, Each: c.path(set.Each, at.Child("each")), NameFrom: c.path(set.NameFrom, at.Child("nameFrom")), Template: c.path(set.Template, at.Child("template")),
		Count: expression[int64](c, set.Count, cel.IntType, at.Child("count")), Done: expression[int64](c, set.Done, cel.IntType, at.Child("done")),
	}
}

var pathPattern = regexp.MustCompile(`^([\w-]+(\.[\w-]+)*)?$`)

func (c *compiler) path(text string, at *field.Path) Path {
	if !pathPattern.MatchString(text) {
		c.fail(field.Invalid(at, text, "must be field names with dots between them, such as spec.template"))
	}
	return Path(text)
}

func expression[T bool | int64 | string](c *compiler, text string, result *cel.Type, at *field.Path) Expression[T] {
	compiled, err := compile[T](c.environment, text, result)
	if err != nil {
		c.fail(field.Invalid(at, text, err.Error()))
	}
	return compiled
}

func (c *compiler) require(text string, at *field.Path) {
	if text == "" {
		c.fail(field.Required(at, ""))
	}
}

func (c *compiler) fail(err *field.Error) { c.errs = append(c.errs, err) }
