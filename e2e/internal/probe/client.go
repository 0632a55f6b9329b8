// Package probe drives any server of the kueue.x-k8s.io/v1beta2 API from outside, so that Sluice and
// Kueue can be compared on the same work. It decodes little, to leave the CPU to the server.
package probe

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	kueue "sigs.k8s.io/kueue/apis/kueue/v1beta2"
)

const apiVersion = "kueue.x-k8s.io/v1beta2"

// Client works in one namespace.
type Client struct {
	http              *http.Client
	server, namespace string
}

// StatusError is a reply other than success.
type StatusError struct {
	Code int
	Body string
}

func (e *StatusError) Error() string { return fmt.Sprint(e.Code, " ", e.Body) }

// NewClient works in a namespace that exists.
func NewClient(config *rest.Config, namespace string) (*Client, error) {
	httpClient, err := rest.HTTPClientFor(config)
	if err != nil {
		return nil, err
	}
	return &Client{http: httpClient, server: config.Host, namespace: namespace}, nil
}

// Connect creates the namespace, which must be new.
func Connect(ctx context.Context, config *rest.Config, namespace string) (*Client, error) {
	c, err := NewClient(config, namespace)
	if err != nil {
		return nil, err
	}
	body := fmt.Sprintf(`{"apiVersion":"v1","kind":"Namespace","metadata":{"name":%q}}`, namespace)
	_, err = c.call(ctx, http.MethodPost, "/api/v1/namespaces", runtime.ContentTypeJSON, []byte(body))
	return c, err
}

// open waits out 429s, as client-go does.
func (c *Client) open(ctx context.Context, method, path, contentType string, body []byte) (io.ReadCloser, error) {
	for attempt := 0; ; attempt++ {
		request, err := http.NewRequestWithContext(ctx, method, c.server+path, bytes.NewReader(body))
		if err != nil {
			return nil, err
		}
		request.Header.Set("Content-Type", contentType)
		response, err := c.http.Do(request)
		if err != nil {
			return nil, err
		}
		if response.StatusCode < http.StatusMultipleChoices {
			return response.Body, nil
		}
		message, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if response.StatusCode != http.StatusTooManyRequests || attempt == 10 {
			return nil, fmt.Errorf("%s %s: %w", method, path, &StatusError{Code: response.StatusCode, Body: string(message)})
		}
		time.Sleep(time.Second)
	}
}

func (c *Client) call(ctx context.Context, method, path, contentType string, body []byte) ([]byte, error) {
	reply, err := c.open(ctx, method, path, contentType, body)
	if err != nil {
		return nil, err
	}
	defer reply.Close()
	return io.ReadAll(reply)
}

func (c *Client) pathOf(kind string) string {
	path := "/apis/" + apiVersion
	if kind == "LocalQueue" || kind == "Workload" {
		path += "/namespaces/" + c.namespace
	}
	if strings.HasSuffix(kind, "s") {
		kind += "e"
	}
	return path + "/" + strings.ToLower(kind) + "s"
}

func (c *Client) post(ctx context.Context, object json.RawMessage, query string) ([]byte, error) {
	var meta metav1.TypeMeta
	if err := json.Unmarshal(object, &meta); err != nil {
		return nil, err
	}
	return c.call(ctx, http.MethodPost, c.pathOf(meta.Kind)+query, runtime.ContentTypeJSON, object)
}

// Create creates objects in order.
func (c *Client) Create(ctx context.Context, objects ...json.RawMessage) error {
	for _, object := range objects {
		if _, err := c.post(ctx, object, ""); err != nil {
			return err
		}
	}
	return nil
}

// Workload is what the probe reads of one.
type Workload struct {
	Metadata struct{ Name, ResourceVersion string }
	Status   struct {
		Conditions []condition
		Admission  *struct {
			ClusterQueue      string
			PodSetAssignments []struct {
				Flavors map[string]string
				Count   int
			}
		}
	}
}

type condition struct{ Type, Status string }

// Is reports whether a condition is true.
func (w *Workload) Is(conditionType string) bool {
	return slices.Contains(w.Status.Conditions, condition{Type: conditionType, Status: "True"})
}

// HoldsQuota reports whether it is admitted and not finished.
func (w *Workload) HoldsQuota() bool {
	return w.Status.Admission != nil && !w.Is(kueue.WorkloadFinished)
}

// Watch calls seen with each version of each Workload, until ctx ends or something fails.
// It resumes where the server cuts it off.
func (c *Client) Watch(ctx context.Context, seen func(*Workload) error) error {
	return c.watchFrom(ctx, "0", seen)
}

func (c *Client) watchFrom(ctx context.Context, version string, seen func(*Workload) error) error {
	for {
		stream, err := c.open(ctx, http.MethodGet, c.pathOf("Workload")+"?watch=1&resourceVersion="+version, "", nil)
		if err != nil {
			return err
		}
		version, err = follow(stream, version, seen)
		if stream.Close(); err != nil {
			return err
		}
	}
}

func follow(stream io.Reader, version string, seen func(*Workload) error) (string, error) {
	for decoder := json.NewDecoder(stream); ; {
		var event struct {
			Type   string
			Object json.RawMessage
		}
		if decoder.Decode(&event) != nil {
			return version, nil //nolint:nilerr // The stream has ended, and the caller opens the next.
		}
		if event.Type == "ERROR" {
			return version, fmt.Errorf("watch: %s", event.Object)
		}
		w := new(Workload)
		if err := json.Unmarshal(event.Object, w); err != nil {
			return version, err
		}
		if err := seen(w); err != nil {
			return version, err
		}
		version = w.Metadata.ResourceVersion
	}
}

// WatchDuring runs work while it watches. If the watch fails, that ends work's context and is the error.
func (c *Client) WatchDuring(ctx context.Context, seen func(*Workload) error, work func(context.Context) error) error {
	ctx, end := context.WithCancelCause(ctx)
	watched := make(chan struct{})
	go func() {
		defer close(watched)
		end(c.Watch(ctx, seen))
	}()
	err := work(ctx)
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	end(nil)
	<-watched
	return err
}

// parallel calls do(0) to do(n-1), so many at a time, until one fails.
func parallel(ctx context.Context, n, workers int, do func(context.Context, int) error) error {
	group, limited := errgroup.WithContext(ctx)
	group.SetLimit(workers)
	for i := 0; i < n && limited.Err() == nil; i++ {
		group.Go(func() error { return do(limited, i) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	return ctx.Err()
}
