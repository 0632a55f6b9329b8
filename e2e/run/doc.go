// Package run tests `sluice run` and `sluice serve --local-queue`, as built, with real processes and terminals.
package run
