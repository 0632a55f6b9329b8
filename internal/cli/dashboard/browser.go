package dashboard

import (
	"context"
	"fmt"
	"html"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// writeLauncher writes a page that leads to the link, and that only this user can read. A browser is given its path,
// because every user can read a process's arguments.
func writeLauncher(link string) (path string, err error) {
	file, err := os.CreateTemp("", "sluice-dashboard-*.html")
	if err != nil {
		return "", err
	}
	defer file.Close()
	const page = `<!doctype html><title>Sluice</title><meta http-equiv="refresh" content="0; url=%[1]s"><a href="%[1]s">Open the dashboard</a>`
	_, err = fmt.Fprintf(file, page, html.EscapeString(link))
	return file.Name(), err
}

// openInBrowser may last as long as the browser does, which it leaves running when ctx ends.
func openInBrowser(ctx context.Context, path string) error {
	opener := "xdg-open"
	if runtime.GOOS == "darwin" {
		opener = "open"
	}
	command := exec.CommandContext(context.WithoutCancel(ctx), opener, path)
	// In a process group of its own, a browser that this starts does not get the dashboard's Ctrl-C.
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	if err := command.Run(); err != nil {
		return fmt.Errorf("%s: %w", opener, err)
	}
	return nil
}
