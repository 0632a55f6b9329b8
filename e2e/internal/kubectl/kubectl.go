// Package kubectl runs the real kubectl for a test.
package kubectl

import (
	"bytes"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

const (
	patience = 2 * time.Minute
	poll     = 100 * time.Millisecond
)

// Client fails its test when kubectl does not do as expected.
type Client struct {
	t      *testing.T
	binary string
	flags  []string
}

// New starts with an empty discovery cache.
func New(t *testing.T, binary, kubeconfig string) *Client {
	return &Client{t: t, binary: binary, flags: []string{"--kubeconfig", kubeconfig, "--cache-dir", t.TempDir()}}
}

// With is a client that also passes these flags, before those of each command.
func (c *Client) With(flags ...string) *Client {
	return &Client{t: c.t, binary: c.binary, flags: slices.Concat(c.flags, flags)}
}

// Try runs kubectl, and returns its standard output and error.
func (c *Client) Try(input string, args ...string) (stdout, stderr string, err error) {
	command := exec.CommandContext(c.t.Context(), c.binary, slices.Concat(c.flags, args)...)
	// It lives for a moment, and would spend a sixth of that on collecting garbage.
	command.Env = append(os.Environ(), "GOGC=400")
	var out, errOut bytes.Buffer
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(input), &out, &errOut
	err = command.Run()
	return out.String(), errOut.String(), err
}

// Kubectl must succeed without a warning.
func (c *Client) Kubectl(args ...string) string {
	c.t.Helper()
	return c.Pipe("", args...)
}

// Pipe is Kubectl with input.
func (c *Client) Pipe(input string, args ...string) string {
	c.t.Helper()
	stdout, stderr, err := c.Try(input, args...)
	require.NoError(c.t, err, "kubectl %q: %s", args, stderr)
	require.NotContains(c.t, strings.ToLower(stderr), "warning", "kubectl %q", args)
	return stdout
}

// Warned must succeed, and returns the warnings.
func (c *Client) Warned(input string, args ...string) string {
	c.t.Helper()
	_, stderr, err := c.Try(input, args...)
	require.NoError(c.t, err, "kubectl %q: %s", args, stderr)
	return stderr
}

// Refused must fail, and returns the error.
func (c *Client) Refused(input string, args ...string) string {
	c.t.Helper()
	stdout, stderr, err := c.Try(input, args...)
	require.Error(c.t, err, "kubectl %q: %s", args, stdout)
	return stderr
}

// Apply applies YAML documents.
func (c *Client) Apply(documents ...string) {
	c.t.Helper()
	c.Pipe(strings.Join(documents, "\n---\n"), "apply", "-f", "-")
}

// Field reads a JSONPath template of an object.
func (c *Client) Field(object, path string) string {
	c.t.Helper()
	return c.Kubectl("get", object, "-o", "jsonpath="+path)
}

// Await waits until a JSONPath template of an object reads as wanted.
func (c *Client) Await(object, path, want string) {
	c.t.Helper()
	require.EventuallyWithT(c.t, func(collect *assert.CollectT) {
		got, stderr, _ := c.Try("", "get", object, "-o", "jsonpath="+path)
		assert.Equal(collect, want, got, stderr)
	}, patience, poll, "%s %s", object, path)
}

// AwaitGone waits until an object does not exist.
func (c *Client) AwaitGone(object string) {
	c.t.Helper()
	c.Kubectl("wait", "--for=delete", "--timeout="+patience.String(), object)
}
