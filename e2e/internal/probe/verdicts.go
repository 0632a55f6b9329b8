package probe

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
)

// ObjectCase is an object, and what a server said of it.
type ObjectCase struct {
	Name   string          `json:"name"`
	Object json.RawMessage `json:"object"`
	Answer Verdict         `json:"answer"`
}

// Verdict is the outcome of a dry-run creation.
type Verdict struct {
	Accepted bool `json:"accepted"`
	// Spec has its defaults, and no empty values: typed and schemaless servers write those differently.
	Spec any `json:"spec,omitempty"`
}

// Judge asks for a dry run with strict field validation, as kubectl does.
func (c *Client) Judge(ctx context.Context, object json.RawMessage) (Verdict, error) {
	reply, err := c.post(ctx, object, "?dryRun=All&fieldValidation=Strict")
	// Kueue's webhooks refuse with 403.
	refusals := []int{http.StatusBadRequest, http.StatusForbidden, http.StatusUnprocessableEntity}
	if status, ok := errors.AsType[*StatusError](err); ok && slices.Contains(refusals, status.Code) {
		return Verdict{}, nil
	} else if err != nil {
		return Verdict{}, err
	}
	created := struct{ Spec map[string]any }{Spec: map[string]any{}}
	err = json.Unmarshal(reply, &created)
	dropEmpty(created.Spec)
	return Verdict{Accepted: true, Spec: created.Spec}, err
}

// dropEmpty cleans a value in place, and reports whether it is then empty itself.
func dropEmpty(value any) bool {
	switch value := value.(type) {
	case map[string]any:
		maps.DeleteFunc(value, func(_ string, child any) bool { return dropEmpty(child) })
		return len(value) == 0
	case []any:
		for _, item := range value {
			dropEmpty(item)
		}
		return len(value) == 0
	}
	return value == nil || value == ""
}
