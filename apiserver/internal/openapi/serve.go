package openapi

import (
	"net/http"
	"sync"

	"github.com/emicklei/go-restful/v3"
	"k8s.io/apiserver/pkg/server/mux"
	"k8s.io/apiserver/pkg/server/routes"
)

// Serve publishes the documents of a container's routes. Each version is built when it is first asked for, since
// that takes longer than all the rest of a start, and a third of an idle server's heap.
func (s *Specs) Serve(container *restful.Container, paths *mux.PathRecorderMux) {
	v2 := lazily(func(own *mux.PathRecorderMux) { routes.OpenAPI{Config: s.V2}.InstallV2(container, own) })
	v3 := lazily(func(own *mux.PathRecorderMux) { routes.OpenAPI{V3Config: s.V3}.InstallV3(container, own) })
	paths.Handle("/openapi/v2", v2)
	paths.Handle("/openapi/v3", v3)
	paths.HandlePrefix("/openapi/v3/", v3)
}

func lazily(install func(*mux.PathRecorderMux)) http.Handler {
	installed := sync.OnceValue(func() http.Handler {
		paths := mux.NewPathRecorderMux("openapi")
		install(paths)
		return paths
	})
	return http.HandlerFunc(func(response http.ResponseWriter, r *http.Request) { installed().ServeHTTP(response, r) })
}
