package dashboard

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/lab"
)

func TestGuards(t *testing.T) {
	s := serve(t, withQueues)
	d := s.dashboard()
	bearer := "Bearer " + d.Token
	for name, c := range map[string]struct {
		method, path, host, origin, authorization string
		want                                      int
	}{
		"the page":             {path: "/", want: http.StatusOK},
		"its own request":      {path: "/api/overview", origin: d.Origin, authorization: bearer, want: http.StatusOK},
		"through a tunnel":     {path: "/api/overview", host: "localhost:8080", origin: "http://localhost:8080", authorization: bearer, want: http.StatusOK},
		"no token":             {path: "/api/overview", want: http.StatusUnauthorized},
		"none for a list":      {path: "/api/workloads", want: http.StatusUnauthorized},
		"none for a chart":     {path: "/api/scope", want: http.StatusUnauthorized},
		"none to explain":      {path: "/api/explanation", want: http.StatusUnauthorized},
		"a token in the query": {path: "/api/overview?token=" + d.Token, want: http.StatusUnauthorized},
		"another's token":      {path: "/api/overview", authorization: "Bearer " + s.dashboard().Token, want: http.StatusUnauthorized},
		"a rebound name":       {path: "/api/overview", host: otherSite + ":" + d.Port, authorization: bearer, want: http.StatusMisdirectedRequest},
		"a look-alike":         {path: "/", host: "localhost." + otherSite, want: http.StatusMisdirectedRequest},
		"another site":         {path: "/api/overview", origin: "http://" + otherSite, authorization: bearer, want: http.StatusForbidden},
		"another port":         {path: "/api/overview", origin: "http://127.0.0.1:1", authorization: bearer, want: http.StatusForbidden},
		"a sandboxed frame":    {path: "/api/overview", origin: "null", authorization: bearer, want: http.StatusForbidden},
		"a write":              {method: http.MethodPost, path: "/api/overview", authorization: bearer, want: http.StatusMethodNotAllowed},
		"no proxy":             {path: "/api/v1/namespaces", authorization: bearer, want: http.StatusNotFound},
	} {
		request, err := http.NewRequestWithContext(t.Context(), c.method, d.Origin+c.path, nil)
		require.NoError(t, err)
		request.Host = c.host
		request.Header.Set("Origin", c.origin)
		request.Header.Set("Authorization", c.authorization)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		body, err := io.ReadAll(response.Body)
		require.NoError(t, err)
		response.Body.Close()
		assert.Equal(t, c.want, response.StatusCode, name)
		assert.NotContains(t, string(body), d.Token, name)
		assert.Contains(t, response.Header.Get("Content-Security-Policy"), "default-src 'none'", name)
		assert.Empty(t, response.Cookies(), name)
	}

	_, err := lab.StartDashboard(t.Context(), *binary, s.dir, "--kubeconfig", s.Kubeconfig, "--port", d.Port)
	assert.ErrorContains(t, err, "choose another --port")
	assert.NoError(t, d.Signal(syscall.SIGINT))
}

func TestOtherPagesGetNothing(t *testing.T) {
	b, s := newTab(t), serve(t, withQueues)
	d := s.dashboard()
	b.open(d.Origin)
	b.await("#welcome", "This page needs its link")
	b.setAddress(d.Link)
	b.await("#tree", "vision")
	assert.NotContains(t, evaluate[string](b, "location.href"), d.Token)
	assert.Empty(t, evaluate[[]string](b, `performance.getEntriesByType("resource").map((r) => r.name).filter((name) => !name.startsWith(location.origin) || name.includes(%q))`, d.Token))

	// Another user's server on the same host is the same site to cookies.
	var leaked atomic.Bool
	neighbour := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(fmt.Sprint(r.Header), d.Token) {
			leaked.Store(true)
		}
		fmt.Fprint(w, "<!doctype html><p>A neighbour")
	}))
	defer neighbour.Close()
	b.expectsViolations = true
	b.open(neighbour.URL)
	assert.False(t, leaked.Load())
	assert.Zero(t, evaluate[int](b, "localStorage.length + document.cookie.length"))
	assert.Equal(t, "refused", evaluate[string](b, `fetch(%q, {headers: {Authorization: %q}}).then((r) => r.text(), () => "refused")`, d.Origin+"/api/overview", "Bearer "+d.Token))

	b.open("http://" + otherSite + ":" + d.Port + "/#token=" + d.Token)
	b.await("body", "answers only to 127.0.0.1")
}

func TestOpenKeepsTheTokenOutOfArguments(t *testing.T) {
	b, s := newTab(t), serve(t, withQueues)
	tools := t.TempDir()
	arguments := filepath.Join(tools, "arguments")
	for _, opener := range []string{"xdg-open", "open"} {
		require.NoError(t, os.WriteFile(filepath.Join(tools, opener), []byte("#!/bin/sh\necho \"$@\" >\"$ARGUMENTS\"\nexit 3\n"), 0o700))
	}
	t.Setenv("PATH", tools)
	t.Setenv("ARGUMENTS", arguments)
	d := s.dashboard("--open")
	require.Eventually(t, func() bool { return strings.Contains(d.Output(), "exit status 3). Open the link yourself") }, patience, poll)

	given, err := os.ReadFile(arguments)
	require.NoError(t, err)
	launcher := strings.TrimSpace(string(given))
	assert.NotContains(t, launcher, d.Token)
	info, err := os.Stat(launcher)
	require.NoError(t, err)
	assert.Equal(t, os.FileMode(0o600), info.Mode())
	b.open("file://" + launcher)
	b.await("#tree", "vision")

	require.NoError(t, d.Signal(syscall.SIGTERM))
	assert.NoFileExists(t, launcher)
}
