// Package dashboard tests `sluice dashboard` in headless Chromium, against a real server. `make test-dashboard` runs
// it all; without -chromium, the tests that need a browser are skipped.
package dashboard
