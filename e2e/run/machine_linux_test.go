package run

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
)

// nvidiaSMI is a stand-in for a machine with so many GPUs, which are no other test's.
func nvidiaSMI(gpus int) string {
	script := "#!/bin/sh\n[ \"$*\" = '--query-gpu=index,uuid --format=csv,noheader' ] || exit 2\n"
	for index := range gpus {
		script += fmt.Sprintf("echo '%d, GPU-%s'\n", index, uuid.NewUUID())
	}
	return script
}

const showGPUs = `echo "started [$CUDA_VISIBLE_DEVICES] $CUDA_DEVICE_ORDER"; read status`

func TestGPUs(t *testing.T) {
	// The quota is for 8.
	b := boxForOne(t)
	b.write("bin/nvidia-smi", nvidiaSMI(3))
	b.environment = append(b.environment, "CUDA_VISIBLE_DEVICES=7")
	tooMany := b.run("too-many", "--gpu", "4", "true")
	assert.Equal(t, 125, tooMany.status())
	assert.Contains(t, tooMany.stderr(), "this machine has only 3")

	var all []*process
	for i := range 3 {
		all = append(all, b.run(fmt.Sprint("gpu-", i), append([]string{"--cpu", "0", "--gpu", "1"}, shell(showGPUs)...)...))
	}
	for _, p := range all {
		p.awaitOutput("\n")
	}
	slices.SortFunc(all, func(p, q *process) int { return strings.Compare(p.stdout(), q.stdout()) })
	for i, p := range all {
		assert.Equal(t, fmt.Sprintf("started [%d] PCI_BUS_ID\n", i), p.stdout())
	}
	none := b.occupy("none", showGPUs)
	assert.Equal(t, "started [] \n", none.stdout())
	none.tell(0)

	pair := b.run("pair", append([]string{"--gpu", "2"}, shell(showGPUs)...)...)
	b.awaitText("pair.err", "Admitted, and waiting for GPUs")
	all[0].tell(0)
	all[2].killBoth()
	pair.awaitOutput("started [0,2]")
	pair.tell(0)
	all[1].tell(0)
	b.awaitNothingLeft()
}

func TestGPUsOfAnotherUser(t *testing.T) {
	if os.Getuid() != 0 {
		t.Skip("only root can act as two users")
	}
	b := boxForOne(t)
	b.write("bin/nvidia-smi", nvidiaSMI(2))
	b.sluice("user", "add", "ada", "--namespace", "default")
	program, err := os.ReadFile(binary)
	require.NoError(t, err)
	for _, path := range []string{filepath.Dir(b.dir), b.dir, b.path("ada.kubeconfig")} {
		require.NoError(t, os.Chmod(path, 0o755))
	}
	const nobody = 65534
	theirs := b.command("theirs", append([]string{b.write("bin/sluice", string(program)), "run", "--kubeconfig=ada.kubeconfig", "--cpu=0", "--gpu=1"}, shell(showGPUs)...)...)
	theirs.command.SysProcAttr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	ours := b.occupy("ours", showGPUs, "--gpu=1")
	theirs.launch().awaitOutput("started [1]")
	assert.Contains(t, ours.stdout(), "started [0]")
	ours.tell(0)
	theirs.tell(0)
	b.awaitNothingLeft()
}

// It cannot run in parallel, since the server gets the test's own PATH.
func TestLocalQueue(t *testing.T) {
	b := newBox(t)
	t.Setenv("PATH", b.path("bin")+":"+os.Getenv("PATH"))
	quota := func() map[string]int64 {
		queue, err := b.ClusterQueues().Get(t.Context(), "local", metav1.GetOptions{})
		require.NoError(t, err)
		amounts := map[string]int64{}
		for _, r := range queue.Spec.ResourceGroups[0].Flavors[0].Resources {
			amounts[string(r.Name)] = r.NominalQuota.Value()
		}
		return amounts
	}
	edit := func(patch string) {
		_, err := b.ClusterQueues().Patch(t.Context(), "local", types.JSONPatchType, []byte(patch), metav1.PatchOptions{})
		require.NoError(t, err)
	}
	restartWith := func(script string) {
		b.Kill()
		b.write("bin/nvidia-smi", script)
		b.start()
	}
	meminfo, err := os.ReadFile("/proc/meminfo")
	require.NoError(t, err)
	kibibytes, err := strconv.ParseInt(regexp.MustCompile(`\d+`).FindString(string(meminfo)), 10, 64)
	require.NoError(t, err)
	want := map[string]int64{"cpu": int64(runtime.NumCPU()), "memory": kibibytes >> 10 << 20, "nvidia.com/gpu": 2}

	b.write("bin/nvidia-smi", nvidiaSMI(2))
	b.serve("--local-queue")
	assert.Equal(t, want, quota())
	assert.Equal(t, "0,1\n", b.sluice("run", "--gpu", "2", "--memory", "1Mi", "printenv", "CUDA_VISIBLE_DEVICES"))

	edit(`[{"op": "replace", "path": "/spec/queueingStrategy", "value": "StrictFIFO"}]`)
	restartWith(nvidiaSMI(4))
	want["nvidia.com/gpu"] = 4
	assert.Equal(t, want, quota(), "an unedited quota follows the machine")
	assert.Contains(t, b.Output(), "The machine has changed")

	restartWith("#!/bin/sh\necho 'The driver is not loaded'; exit 9\n")
	assert.Equal(t, want, quota())
	assert.Contains(t, b.Output(), "The driver is not loaded")

	edit(`[{"op": "replace", "path": "/spec/resourceGroups/0/flavors/0/resources/0/nominalQuota", "value": "1000"}]`)
	restartWith(nvidiaSMI(1))
	want["cpu"] = 1000
	assert.Equal(t, want, quota())
	assert.Contains(t, b.Output(), "was edited, and is left so")
	queue, err := b.ClusterQueues().Get(t.Context(), "local", metav1.GetOptions{})
	require.NoError(t, err)
	assert.EqualValues(t, "StrictFIFO", queue.Spec.QueueingStrategy)

	attached := b.command("attached", binary, "serve", "--local-queue", "--kubeconfig", b.Kubeconfig, "--advertise-host", "localhost").launch()
	assert.Equal(t, 1, attached.status())
	assert.Contains(t, attached.stderr(), "--local-queue is for a standalone server")
}
