package dashboard

import (
	"crypto/subtle"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// contentPolicy lets the page load its own files and nothing else. With no Trusted Types policy allowed, a browser
// refuses to parse any string as markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// refuseOtherSites keeps out the other pages that the user's browser has open.
func refuseOtherSites(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		header := w.Header()
		header.Set("Content-Security-Policy", contentPolicy)
		header.Set("Cross-Origin-Opener-Policy", "same-origin")
		header.Set("Cross-Origin-Resource-Policy", "same-origin")
		header.Set("Referrer-Policy", "no-referrer")
		header.Set("X-Content-Type-Options", "nosniff")
		header.Set("Cache-Control", "no-store")

		switch origin := r.Header.Get("Origin"); {
		case !namesLoopback(r.Host):
			http.Error(w, "The dashboard answers only to 127.0.0.1, [::1] and localhost.", http.StatusMisdirectedRequest)
		case origin != "" && origin != "http://"+r.Host:
			http.Error(w, "The dashboard does not answer other sites.", http.StatusForbidden)
		default:
			next.ServeHTTP(w, r)
		}
	})
}

// namesLoopback defeats DNS rebinding: a site that points its name at this machine still sends that name. The port
// is free, because a tunnel may have another.
func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	return slices.Contains([]string{"127.0.0.1", "::1", "localhost"}, strings.ToLower(name))
}

// requireToken keeps out the machine's other users, who can reach any loopback port.
func requireToken(token string, next http.Handler) http.Handler {
	want := []byte("Bearer " + token)
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if subtle.ConstantTimeCompare([]byte(r.Header.Get("Authorization")), want) != 1 {
			w.Header().Set("WWW-Authenticate", "Bearer")
			http.Error(w, "Open the whole link that `sluice dashboard` printed.", http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, r)
	})
}
