package run

import (
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestQuickStart(t *testing.T) {
	t.Parallel()
	readme, err := os.ReadFile("../../README.md")
	require.NoError(t, err)
	_, section, _ := strings.Cut(string(readme), "\n## Quick start\n")
	section, _, _ = strings.Cut(section, "\n## ")
	block := regexp.MustCompile("(?s)```sh\n(.*?)```").FindStringSubmatch(section)
	require.NotNil(t, block, "the README has a section Quick start, with a block of commands")

	port, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:10351")
	if err != nil {
		t.Skipf("the quick start needs the default port; stop `make run` first: %v", err)
	}
	require.NoError(t, port.Close())

	// It is a new user's home, but for what Go has cached.
	b := newBox(t)
	b.environment = []string{b.environment[0], "GOBIN=" + b.path("go/bin"), "PATH=" + b.path("go/bin") + ":" + os.Getenv("PATH")}
	for _, name := range []string{"GOCACHE", "GOMODCACHE", "GOENV", "GOFLAGS", "GOPROXY", "GOTOOLCHAIN", "CGO_ENABLED"} {
		value, err := exec.CommandContext(t.Context(), "go", "env", name).Output()
		require.NoError(t, err)
		b.environment = append(b.environment, name+"="+strings.TrimSpace(string(value)))
	}
	p := b.command("quick-start", "bash", "-e", "-c", block[1])
	p.command.Dir = "../.."
	// The first line builds, for which no patience is right.
	<-p.launch().exited
	require.Zero(t, p.status())
	require.Contains(t, p.stdout(), "hello\n")
	require.Regexp(t, `(?s)local.*cpu.*memory`, p.stdout())
	require.FileExists(t, b.path(".local/share/sluice/sluice.db"))
}
