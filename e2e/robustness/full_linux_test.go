package robustness

import (
	"bufio"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/e2e/internal/lab"
	"sluice.dev/sluice/e2e/internal/traffic"
)

// mountSmallDisk puts the data on a tmpfs in a namespace of its own, which needs no root where the system
// lets users have one. Other processes reach it through /proc, by way of the process that holds it.
func (s *server) mountSmallDisk(size string) {
	mountPoint := s.t.TempDir()
	holder := exec.CommandContext(s.t.Context(), "sh", "-c", `mount -t tmpfs -o mode=700,size=$1 small "$2" && echo mounted && exec cat`, "sh", size, mountPoint)
	holder.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  syscall.CLONE_NEWUSER | syscall.CLONE_NEWNS,
		UidMappings: []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}},
	}
	_, err := holder.StdinPipe()
	require.NoError(s.t, err)
	output, err := holder.StdoutPipe()
	require.NoError(s.t, err)
	holder.Stderr = holder.Stdout
	var line string
	if err = holder.Start(); err == nil {
		s.t.Cleanup(func() { _ = holder.Wait() }) // It has been killed.
		line, err = bufio.NewReader(output).ReadString('\n')
	}
	if line != "mounted\n" && os.Geteuid() != 0 {
		s.t.Skipf("this system lets no user mount in a namespace, so run this test as root: %s%v", line, err)
	}
	require.Equal(s.t, "mounted\n", line, err)
	require.NoError(s.t, os.Remove(s.data))
	require.NoError(s.t, os.Symlink(fmt.Sprintf("/proc/%d/root%s", holder.Process.Pid, mountPoint), s.data))
}

// filling is the Workloads that were accepted before the store was full.
type filling struct {
	*server
	names []string
}

// submit tries one more.
func (f *filling) submit() error {
	name := fmt.Sprint("w-", len(f.names))
	err := f.Submit(f.t.Context(), name, 1, strings.Repeat("x", 30<<10))
	if err == nil {
		f.names = append(f.names, name)
	}
	return err
}

// fill goes on until compaction has nothing more to give.
func (f *filling) fill(want string) {
	f.await("the store to stay full", poll, func() bool {
		state := f.metrics("sluice_storage_revision", "sluice_storage_compacted_revision")
		before := len(f.names)
		err := f.submit()
		for ; err == nil; err = f.submit() {
			require.Less(f.t, len(f.names), 1000)
		}
		require.Equal(f.t, http.StatusInsufficientStorage, traffic.Code(err), err)
		require.ErrorContains(f.t, err, want)
		return len(f.names) == before && state[0] == state[1]
	})
	require.Equal(f.t, []float64{1}, f.metrics("sluice_storage_full"))
}

// work needs all that must go on: reads, admissions, finishes and deletions.
func (f *filling) work() {
	f.get("/readyz")
	f.run("backup", filepath.Join(f.dir, "backup"))
	for _, name := range f.names {
		require.NoError(f.t, f.AwaitAdmission(f.t.Context(), name))
		require.NoError(f.t, f.Finish(f.t.Context(), name))
	}
	for _, name := range f.names {
		require.NoError(f.t, f.Delete(f.t.Context(), name))
	}
	f.names = nil
	f.await("room after the deletions", poll, func() bool { return f.submit() == nil })
}

func TestQuotaRefusesCreatesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	f := &filling{server: newServer(t, "--storage-quota=1Mi")}
	f.start()
	require.NoError(t, traffic.Prepare(t.Context(), f.Client))
	f.fill("quota of 1Mi")
	f.work()
}

func TestFullDiskRefusesCreatesUntilThereIsRoom(t *testing.T) {
	t.Parallel()
	ports, err := lab.FreePorts(t.Context(), 1)
	require.NoError(t, err)
	f := &filling{server: newServer(t, "--secure-port", fmt.Sprint(ports[0]))}
	f.mountSmallDisk("16m")
	f.start()
	require.NoError(t, traffic.Prepare(t.Context(), f.Client))
	ballast := filepath.Join(f.data, "ballast")
	require.ErrorIs(t, os.WriteFile(ballast, make([]byte, 16<<20), 0o600), syscall.ENOSPC)
	f.fill("the disk has no room")

	// Only a server that starts can have anything deleted.
	manifest := filepath.Join(f.dir, "flavor.yaml")
	require.NoError(t, os.WriteFile(manifest, []byte("{apiVersion: kueue.x-k8s.io/v1beta2, kind: ResourceFlavor, metadata: {name: new}}"), 0o600))
	f.Kill()
	f.flags = append(f.flags, "--manifests", manifest)
	f.start()
	f.work()

	f.fill("the disk has no room")
	require.NoError(t, os.Remove(ballast))
	require.NoError(t, f.submit(), "room on the disk is used at once")
	require.Equal(t, []float64{0}, f.metrics("sluice_storage_full"))
	f.Kill()
	require.Contains(t, f.run("db", "check", "--data-dir", f.data), "is whole")
}
