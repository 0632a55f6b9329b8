package dashboard

import (
	"context"
	"embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"strconv"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/apimachinery/pkg/util/validation"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/cli/explain"
	"sluice.dev/sluice/internal/cli/overview"
)

const (
	// heartbeat is how long a request waits for a change. Ages and charts move on even without one.
	heartbeat = time.Second
	// mostRows is far more than a screen holds.
	mostRows = 500
	// explainTimeout is shorter than the page's patience, so that the page learns the cause.
	explainTimeout = 15 * time.Second
)

//go:embed page
var files embed.FS

// api answers the page, and nobody else: its routes are no promise.
type api struct {
	// server is its URL, and namespace the only one whose Workloads are shown, if any.
	server, namespace string
	monitor           *monitor
	explain           func(ctx context.Context, namespace, name string) (*v1alpha1.Explanation, error)
}

// newHandler serves the page's files to anybody on this machine: they hold no data.
func newHandler(token string, a *api) http.Handler {
	data := http.NewServeMux()
	data.Handle("GET /api/overview", answer(a.overview))
	data.Handle("GET /api/scope", answer(a.scope))
	data.Handle("GET /api/workloads", answer(a.workloads))
	data.Handle("GET /api/explanation", answer(a.explanation))

	page, err := fs.Sub(files, "page")
	runtime.Must(err)
	mux := http.NewServeMux()
	mux.Handle("GET /", http.FileServerFS(page))
	mux.Handle("GET /api/", requireToken(token, data))
	return refuseOtherSites(mux)
}

// answer writes a result as JSON, and an error as text.
func answer[T any](handle func(*http.Request) (T, error)) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		result, err := handle(r)
		if err != nil {
			http.Error(w, err.Error(), statusOf(err))
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // It fails only if the page has gone.
	})
}

var errNoScope = errors.New("there is no such scope")

// statusOf never passes on the server's 401, which to the page would mean a wrong token.
func statusOf(err error) int {
	switch {
	case apierrors.IsBadRequest(err):
		return http.StatusBadRequest
	case apierrors.IsNotFound(err), errors.Is(err, errNoScope):
		return http.StatusNotFound
	default:
		return http.StatusBadGateway
	}
}

type overviewAnswer struct {
	*picture
	Version   int    `json:"version"`
	Server    string `json:"server"`
	Namespace string `json:"namespace,omitempty"`
	Problem   string `json:"problem,omitempty"`
	// AsOf is absent until there is a picture.
	AsOf int64 `json:"asOf,omitempty"`
}

// overview waits a while if the page has the latest version already.
func (a *api) overview(r *http.Request) (overviewAnswer, error) {
	if s := a.monitor.snapshot(); r.FormValue("after") == strconv.Itoa(s.version) {
		select {
		case <-s.replaced:
		case <-time.After(heartbeat):
		case <-r.Context().Done():
		}
	}
	s := a.monitor.snapshot()
	result := overviewAnswer{picture: s.picture, Version: s.version, Server: a.server, Namespace: a.namespace, Problem: s.problem}
	if s.picture != nil {
		result.AsOf = s.asOf(a.monitor.now()).UnixMilli()
	}
	return result, nil
}

func (s *snapshot) scope(r *http.Request) (*scope, error) {
	id := scopeID(r.FormValue("scope"))
	if s.picture == nil || s.picture.byID[id] == nil {
		return nil, fmt.Errorf("%w: %q", errNoScope, id)
	}
	return s.picture.byID[id], nil
}

type scopeAnswer struct {
	Quotas  []quota `json:"quotas"`
	History chart   `json:"history"`
}

func (a *api) scope(r *http.Request) (*scopeAnswer, error) {
	span, err := time.ParseDuration(r.FormValue("range"))
	if err != nil {
		return nil, apierrors.NewBadRequest("range: " + err.Error())
	}
	s, err := a.monitor.snapshot().scope(r)
	if err != nil {
		return nil, err
	}
	return &scopeAnswer{Quotas: s.quotas, History: a.monitor.chart(s.ID, min(span, retention))}, nil
}

type workloadsAnswer struct {
	// Total counts all that match.
	Total     int   `json:"total"`
	Now       int64 `json:"now"`
	Workloads []row `json:"workloads"`
}

func (a *api) workloads(r *http.Request) (*workloadsAnswer, error) {
	offset, offsetErr := strconv.ParseUint(r.FormValue("offset"), 10, 30)
	limit, limitErr := strconv.ParseUint(r.FormValue("limit"), 10, 30)
	if err := errors.Join(offsetErr, limitErr); err != nil {
		return nil, apierrors.NewBadRequest("offset and limit are counts: " + err.Error())
	}
	latest := a.monitor.snapshot()
	s, err := latest.scope(r)
	if err != nil {
		return nil, err
	}
	var list []*overview.Workload
	switch r.FormValue("state") {
	case "waiting":
		list = matching(s.queued, r.FormValue("search"))
	case "running":
		list = matching(s.running, r.FormValue("search"))
	default:
		return nil, apierrors.NewBadRequest("state is waiting or running")
	}
	result := &workloadsAnswer{Total: len(list), Now: latest.asOf(a.monitor.now()).UnixMilli(), Workloads: []row{}}
	list = list[min(int(offset), len(list)):]
	for _, w := range list[:min(int(limit), mostRows, len(list))] {
		result.Workloads = append(result.Workloads, newRow(w))
	}
	return result, nil
}

type explanationAnswer struct {
	Outlook v1alpha1.Outlook `json:"outlook"`
	Message string           `json:"message,omitempty"`
	// Commands has, for each remedy, the shell commands that apply it.
	Commands [][]string `json:"commands"`
}

func (a *api) explanation(r *http.Request) (*explanationAnswer, error) {
	// These become part of a request with the caller's credentials, which must be for an explanation and nothing else.
	namespace, name, _ := strings.Cut(r.FormValue("workload"), "/")
	if len(validation.IsDNS1123Label(namespace)) > 0 || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, apierrors.NewBadRequest(fmt.Sprintf("%q is not a Workload's NAMESPACE/NAME", r.FormValue("workload")))
	}
	ctx, cancel := context.WithTimeout(r.Context(), explainTimeout)
	defer cancel()
	explanation, err := a.explain(ctx, namespace, name)
	if err != nil {
		return nil, err
	}
	result := &explanationAnswer{Outlook: explanation.Status}
	if p := a.monitor.snapshot().picture; p != nil {
		result.Message = p.messageOf(namespace, name)
	}
	for _, remedy := range explanation.Status.Remedies {
		commands := []string{}
		for _, change := range remedy.Changes {
			commands = append(commands, explain.Command(change))
		}
		result.Commands = append(result.Commands, commands)
	}
	return result, nil
}
