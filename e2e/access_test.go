package e2e

import (
	"context"
	"encoding/json"
	"net/http"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// memberVerbs is what a member may do with each served resource: in their own namespace, if it has any.
func memberVerbs() map[string]string {
	const nothing, read = "", "get list watch"
	return map[string]string{
		"admissionchecks.kueue.x-k8s.io":         read,
		"admissionchecks.kueue.x-k8s.io/status":  read,
		"clusterqueues.kueue.x-k8s.io":           read,
		"clusterqueues.kueue.x-k8s.io/status":    read,
		"cohorts.kueue.x-k8s.io":                 read,
		"cohorts.kueue.x-k8s.io/status":          read,
		"localqueues.kueue.x-k8s.io":             read,
		"localqueues.kueue.x-k8s.io/status":      read,
		"resourceflavors.kueue.x-k8s.io":         read,
		"workloadpriorityclasses.kueue.x-k8s.io": read,
		"workloads.kueue.x-k8s.io":               read + " create update patch delete deletecollection",
		"workloads.kueue.x-k8s.io/status":        "get update patch",

		"multikueueclusters.kueue.x-k8s.io":         nothing,
		"multikueueclusters.kueue.x-k8s.io/status":  nothing,
		"multikueueconfigs.kueue.x-k8s.io":          nothing,
		"provisioningrequestconfigs.kueue.x-k8s.io": nothing,
		"topologies.kueue.x-k8s.io":                 nothing,

		"clusterqueues.visibility.kueue.x-k8s.io":                  nothing,
		"clusterqueues.visibility.kueue.x-k8s.io/pendingworkloads": nothing,
		"localqueues.visibility.kueue.x-k8s.io":                    nothing,
		"localqueues.visibility.kueue.x-k8s.io/pendingworkloads":   "get",

		"appliedclusterresourcequotas.quota.openshift.io": "get list",
		"clusterresourcequotas.quota.openshift.io":        nothing,
		"clusterresourcequotas.quota.openshift.io/status": nothing,

		"backups.sluice.dev":      nothing,
		"explanations.sluice.dev": "get",
		"trials.sluice.dev":       "create",

		"deliveries.sluice.dev":            nothing,
		"deliveries.sluice.dev/status":     nothing,
		"memberclusters.sluice.dev":        nothing,
		"memberclusters.sluice.dev/status": nothing,
		"nodegroups.sluice.dev":            nothing,
		"nodegroups.sluice.dev/status":     nothing,
		"placementpolicies.sluice.dev":     nothing,
		"placements.sluice.dev":            read,
		"placements.sluice.dev/status":     read,

		"leases.coordination.k8s.io": nothing,

		"selfsubjectaccessreviews.authorization.k8s.io": "create",
		"selfsubjectrulesreviews.authorization.k8s.io":  "create",
		"selfsubjectreviews.authentication.k8s.io":      "create",

		"events":                read,
		"namespaces":            "get",
		"namespaces/status":     nothing,
		"resourcequotas":        read,
		"resourcequotas/status": read,

		"nodes":                                   nothing,
		"nodes/status":                            nothing,
		"persistentvolumes":                       nothing,
		"persistentvolumes/status":                nothing,
		"persistentvolumeclaims":                  nothing,
		"persistentvolumeclaims/status":           nothing,
		"csidrivers.storage.k8s.io":               nothing,
		"csinodes.storage.k8s.io":                 nothing,
		"csinodes.storage.k8s.io/status":          nothing,
		"storageclasses.storage.k8s.io":           nothing,
		"volumeattachments.storage.k8s.io":        nothing,
		"volumeattachments.storage.k8s.io/status": nothing,
	}
}

type audience int

const (
	administrators audience = iota + 1
	members
	everybody
)

// audienceOf says who may get a path that is no resource. All other methods are for administrators.
func audienceOf(route string) audience {
	root, _, isBelow := strings.Cut(route[1:], "/")
	switch root {
	case "healthz", "livez", "readyz":
		if isBelow {
			return administrators
		}
		return everybody
	case "api", "apis", "openapi", "version":
		return members
	case "", "metrics", "statusz", "users":
		return administrators
	}
	return 0
}

// visitor sends requests with one set of credentials.
type visitor struct {
	t      *testing.T
	host   string
	client *http.Client
}

func newVisitor(t *testing.T, config *rest.Config) visitor {
	client, err := rest.HTTPClientFor(config)
	require.NoError(t, err)
	return visitor{t: t, host: config.Host, client: client}
}

// open leaves the body to the caller.
func (v visitor) open(ctx context.Context, method, route, contentType, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, v.host+route, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", contentType)
	return v.client.Do(request)
}

func (v visitor) status(method, route string) int {
	v.t.Helper()
	response, err := v.open(v.t.Context(), method, route, "application/json", "")
	require.NoError(v.t, err)
	defer response.Body.Close()
	return response.StatusCode
}

// callers is the four kinds of caller.
type callers struct {
	anonymous, removed, member, admin visitor
	requests                          int
}

// expect tells being let in, whatever the handler then makes of an empty request, from 401 and 403.
func (c *callers) expect(method, route string, allowed audience) {
	t := c.admin.t
	t.Helper()
	check := func(who string, v visitor, isAllowed bool, refusal int) {
		t.Helper()
		c.requests++
		if got := v.status(method, route); isAllowed {
			assert.True(t, got != http.StatusUnauthorized && got != http.StatusForbidden && got < 500, "%s: %s %s got %d", who, method, route, got)
		} else {
			assert.Equal(t, refusal, got, "%s: %s %s", who, method, route)
		}
	}
	// Health checks take any method from an anonymous caller as far as authorization.
	anonymousRefusal := http.StatusUnauthorized
	if audienceOf(route) == everybody {
		anonymousRefusal = http.StatusForbidden
	}
	check("anonymous", c.anonymous, allowed == everybody, anonymousRefusal)
	check("removed member", c.removed, false, http.StatusUnauthorized)
	check("member", c.member, allowed >= members, http.StatusForbidden)
	check("administrator", c.admin, true, 0)
}

// TestAccess takes the routes from the server, so that a new one fails until it has a row above.
func TestAccess(t *testing.T) {
	t.Parallel()
	s := serve(t)
	s.Kubectl("create", "namespace", "own")
	s.Kubectl("create", "namespace", "other")
	removed := s.addUser("ada", "--namespace=own")
	s.user("remove", "ada")
	c := &callers{
		anonymous: newVisitor(t, rest.AnonymousClientConfig(s.Config)), removed: newVisitor(t, removed.Config),
		member: newVisitor(t, s.addUser("ada", "--namespace=own").Config), admin: newVisitor(t, s.addUser("grace", "--admin").Config),
	}

	// The aggregated document leaves out some of what each version's own has.
	client := discovery.NewDiscoveryClientForConfigOrDie(s.Config)
	client.UseLegacyDiscovery = true
	_, lists, err := client.ServerGroupsAndResources()
	require.NoError(t, err)
	resources := 0
	for _, list := range lists {
		version, err := schema.ParseGroupVersion(list.GroupVersion)
		require.NoError(t, err)
		for _, resource := range list.APIResources {
			c.tryResource(version, resource)
			resources++
		}
	}

	var root metav1.RootPaths
	require.NoError(t, json.Unmarshal([]byte(s.Kubectl("get", "--raw=/")), &root))
	require.Subset(t, root.Paths, []string{"/users", "/metrics", "/readyz"})
	routes := slices.DeleteFunc(append(root.Paths, "/", "/users/nobody"), func(route string) bool {
		// A resource with a handler of its own is listed here too.
		return strings.HasPrefix(route, "/apis/") && strings.Count(route, "/") > 3
	})
	for _, route := range routes {
		assert.NotZero(t, audienceOf(route), "audienceOf does not know %s", route)
		c.expect(http.MethodGet, route, audienceOf(route))
		for _, method := range []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete} {
			c.expect(method, route, administrators)
		}
	}
	for _, route := range []string{"/apis/../users", "/openapi/../metrics", "/api/../users"} {
		assert.Contains(t, []int{http.StatusNotFound, http.StatusForbidden}, c.member.status(http.MethodGet, route), route)
	}
	t.Logf("%d requests to %d resources and %d other routes", c.requests, resources, len(routes))
}

// tryResource sends every verb, served or not, to the member's namespace, to another, and to all.
func (c *callers) tryResource(version schema.GroupVersion, resource metav1.APIResource) {
	name, subresource, _ := strings.Cut(resource.Name, "/")
	row := path.Join(version.WithResource(name).GroupResource().String(), subresource)
	verbs, found := memberVerbs()[row]
	if !assert.True(c.admin.t, found, "memberVerbs has no row for %s", row) {
		return
	}
	prefix := "/apis/" + version.String()
	if version.Group == "" {
		prefix = "/api/" + version.String()
	}
	for _, place := range []string{"own", "other", ""} {
		collection, object := path.Join(prefix, name), "nonesuch"
		switch {
		case place == "" && !resource.Namespaced && name != "namespaces":
		case place != "" && resource.Namespaced:
			collection = path.Join(prefix, "namespaces", place, name)
		case place != "" && name == "namespaces":
			object = place
		case place != "":
			continue
		}
		object = path.Join(collection, object, subresource)
		for _, request := range []struct{ verb, method, route string }{
			{"get", http.MethodGet, object}, {"update", http.MethodPut, object}, {"patch", http.MethodPatch, object},
			{"delete", http.MethodDelete, object + "?dryRun=All"},
			{"list", http.MethodGet, collection}, {"watch", http.MethodGet, collection + "?watch=true"},
			{"create", http.MethodPost, collection}, {"deletecollection", http.MethodDelete, collection + "?labelSelector=nonesuch"},
		} {
			if subresource != "" && !strings.HasPrefix(request.route, object) {
				continue
			}
			allowed := administrators
			if slices.Contains(strings.Fields(verbs), request.verb) && (place == "own" || !resource.Namespaced && name != "namespaces") {
				allowed = members
			}
			c.expect(request.method, request.route, allowed)
		}
	}
}
