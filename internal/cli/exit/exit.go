// Package exit lets a command choose the status that the process ends with.
package exit

import (
	"errors"
	"fmt"
)

// Status ends a command that has said all it has to say.
type Status int

func (s Status) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

type failure struct {
	error
	status int
}

func (f failure) Unwrap() error { return f.error }

// With gives an error a status other than 1. It returns nil for nil.
func With(status int, err error) error {
	if err == nil {
		return nil
	}
	return failure{err, status}
}

// Of returns the status for a command's result, and the error to print, if any.
func Of(err error) (int, error) {
	if err == nil {
		return 0, nil
	}
	if f, ok := errors.AsType[failure](err); ok {
		return f.status, err
	}
	if s, ok := errors.AsType[Status](err); ok {
		return int(s), nil
	}
	return 1, err
}
