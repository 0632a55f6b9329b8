package description

import (
	"fmt"
	"math"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/ext"
)

// costLimit is what Kubernetes allows a rule of a CustomResourceDefinition.
const costLimit = 1_000_000

// Scope is what expressions are about.
type Scope struct {
	// Self is the whole object. Item is the same, or one of a list.
	Self, Item map[string]any
}

// ScopeOf is for expressions about a whole object.
func ScopeOf(object map[string]any) Scope { return Scope{Self: object, Item: object} }

// condition is one that is true.
type condition struct{ name, message string }

func (s Scope) conditions() (holding []condition) {
	for _, item := range Path("status.conditions").Items(s.Self) {
		if Path("status").Text(item) == "True" {
			holding = append(holding, condition{Path("type").Text(item), Path("message").Text(item)})
		}
	}
	return holding
}

// LastMessage is that of the last condition that is true.
func (s Scope) LastMessage() (message string) {
	for _, c := range s.conditions() {
		message = c.message
	}
	return message
}

func newEnvironment() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("self", cel.DynType), cel.Variable("item", cel.DynType), cel.Variable("conditions", cel.MapType(cel.StringType, cel.StringType)),
		cel.OptionalTypes(), ext.Math(), ext.Strings(),
	)
}

// Expression gives a value of type T. The zero Expression gives none.
type Expression[T bool | int64 | string] struct {
	text    string
	program cel.Program
}

func compile[T bool | int64 | string](environment *cel.Env, text string, result *cel.Type) (Expression[T], error) {
	if text == "" {
		return Expression[T]{}, nil
	}
	tree, issues := environment.Compile(text)
	if issues.Err() != nil {
		return Expression[T]{}, fmt.Errorf("%s, at column %d", issues.Errors()[0].Message, issues.Errors()[0].Location.Column()+1)
	}
	if given := tree.OutputType(); !given.IsAssignableType(result) {
		return Expression[T]{}, fmt.Errorf("must be of type %s, not %s", result, given)
	}
	program, err := environment.Program(tree, cel.CostLimit(costLimit))
	return Expression[T]{text, program}, err
}

// Eval returns the fallback if there is no expression.
func (e Expression[T]) Eval(scope Scope, fallback T) (T, error) {
	if e.program == nil {
		return fallback, nil
	}
	conditions := map[string]string{}
	for _, c := range scope.conditions() {
		conditions[c.name] = c.message
	}
	value, _, err := e.program.Eval(map[string]any{"self": scope.Self, "item": scope.Item, "conditions": conditions})
	if err != nil {
		return fallback, fmt.Errorf("%s: %w", e.text, err)
	}
	result, ok := value.Value().(T)
	if !ok {
		return fallback, fmt.Errorf("%s: it gives %v, which is no %T", e.text, value.Value(), fallback)
	}
	return result, nil
}

// Of is the zero value if the expression cannot be worked out, as when it reads a status that is not there yet.
func (e Expression[T]) Of(scope Scope) (result T) {
	result, _ = e.Eval(scope, result)
	return result
}

// Count narrows a number of pods.
func Count(n int64) (int32, error) {
	if n < 0 || n > math.MaxInt32 {
		return 0, fmt.Errorf("%d is not a number of pods", n)
	}
	return int32(n), nil
}
