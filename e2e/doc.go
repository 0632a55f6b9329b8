// Package e2e tests the built binary, with real kubectl. Run it with `make test`, which builds kubectl.
package e2e
