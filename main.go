// Sluice is job queues and quotas for Kubernetes, in one binary.
package main

import (
	"os"

	"sluice.dev/sluice/internal/cli"
)

func main() { os.Exit(cli.Main()) }
