package node

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"
	"testing"
)

var (
	imageArchive  = flag.String("image", "", "the archive that `make image` wrote; without it, the tests are skipped")
	helmBinary    = flag.String("helm", "", "the path of helm")
	kubernetesBin = flag.String("kubernetes", "", "the folder of kubelet and the programs of the control plane")
	jobSetBinary  = flag.String("jobset", "", "the path of JobSet's operator")
	etcdBinary    = flag.String("etcd", "", "the path of etcd")
)

// TestMain runs the tests again as the first process of new namespaces. However that ends, the kernel ends
// all that it started, and drops its mounts and its network.
func TestMain(m *testing.M) {
	flag.Parse()
	if *imageArchive == "" || os.Getenv(dirVariable) != "" {
		m.Run()
		return
	}
	if err := runInNamespaces(); err != nil {
		fmt.Fprintln(os.Stderr, "the tests in their namespaces:", err)
		os.Exit(1)
	}
}

// dirVariable names the node's directory. It can be removed only from outside, when nothing is mounted in it any more.
const dirVariable = "SLUICE_NODE_DIR"

func runInNamespaces() error {
	dir, err := os.MkdirTemp("", "node")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	// Pdeathsig is sent when the thread that started the child ends.
	runtime.LockOSThread()
	sameIDs := []syscall.SysProcIDMap{{Size: 1 << 16}}
	tests := exec.CommandContext(ctx, "/proc/self/exe", os.Args[1:]...)
	tests.Env = append(os.Environ(), dirVariable+"="+dir)
	tests.Stdout, tests.Stderr = os.Stdout, os.Stderr
	tests.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID |
			syscall.CLONE_NEWNET | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		UidMappings: sameIDs, GidMappings: sameIDs, GidMappingsEnableSetgroups: true,
		Pdeathsig: syscall.SIGKILL,
	}
	return tests.Run()
}
