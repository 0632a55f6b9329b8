package traffic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"k8s.io/client-go/rest"

	"sluice.dev/sluice/e2e/internal/probe"
)

// Client reaches one server. Unlike client-go it never repeats a request, which a history must not hide.
type Client struct {
	server string
	http   *http.Client
}

// NewClient takes a kubeconfig's client certificate.
func NewClient(config *rest.Config) (*Client, error) {
	tls, err := rest.TLSConfigFor(config)
	// With so small a window, a watcher that reads slowly is felt by the server at once.
	transport := &http.Transport{TLSClientConfig: tls, ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{MaxReceiveBufferPerStream: 4 << 10}}
	return &Client{server: config.Host, http: &http.Client{Transport: transport}}, err
}

// Code is the status of a reply that is an error, or 0.
func Code(err error) int {
	if status, ok := errors.AsType[*probe.StatusError](err); ok {
		return status.Code
	}
	return 0
}

func (c *Client) open(ctx context.Context, method, path, body string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.server+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if method == http.MethodPatch {
		request.Header.Set("Content-Type", "application/merge-patch+json")
	}
	response, err := c.http.Do(request)
	if err != nil {
		return nil, err
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	message, _ := io.ReadAll(response.Body)
	return nil, fmt.Errorf("%s %s: %w", method, path, &probe.StatusError{Code: response.StatusCode, Body: string(message)})
}

// Do returns the body of a successful reply.
func (c *Client) Do(ctx context.Context, method, path, body string) ([]byte, error) {
	reply, err := c.open(ctx, method, path, body)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(reply)
}

// object is what the traffic reads of an object, a list or a status.
type object struct {
	Metadata struct {
		Name            string
		ResourceVersion int64 `json:",string"`
		Annotations     struct{ Value string }
	}
	Items  []object
	Code   int
	Status json.RawMessage
}

func (c *Client) call(ctx context.Context, method, path, body string) (o object, _ error) {
	reply, err := c.Do(ctx, method, path, body)
	if err == nil {
		err = json.Unmarshal(reply, &o)
	}
	return o, err
}

// watch calls seen with each event, until it returns false, which is the only end without an error.
func (c *Client) watch(ctx context.Context, path, query string, seen func(eventType string, o object) bool) error {
	stream, err := c.open(ctx, http.MethodGet, path+"?watch=1&"+query, "")
	if err != nil {
		return err
	}
	defer stream.Close()
	for decoder := json.NewDecoder(stream); ; {
		var event struct {
			Type   string
			Object object
		}
		if err := decoder.Decode(&event); err != nil {
			return err
		} else if event.Type == "ERROR" {
			return &probe.StatusError{Code: event.Object.Code}
		} else if !seen(event.Type, event.Object) {
			return nil
		}
	}
}
