package machine

import (
	"os/exec"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestParseGPUs(t *testing.T) {
	const uuid = "GPU-8932f937-d72c-4106-c12f-20bd9faed9f6"
	gpus, err := parseGPUs("0, " + uuid + "\r\n10, GPU-0a\n\nWARNING: infoROM is corrupted at gpu 0000:04:00.0\n")
	require.NoError(t, err)
	assert.Equal(t, []GPU{{"0", uuid}, {"10", "GPU-0a"}}, gpus)

	for _, listing := range []string{"index, uuid\n", "0, [N/A]\n", "Unable to determine the device handle\n1, " + uuid} {
		_, err := parseGPUs(listing)
		assert.ErrorContains(t, err, "where a GPU's index and UUID were due", listing)
	}
}

func TestProcessIsGone(t *testing.T) {
	self := Self()
	assert.False(t, self.IsGone())
	earlier := self
	earlier.Started--
	assert.True(t, earlier.IsGone(), "its PID has been used again")

	command := exec.CommandContext(t.Context(), "sleep", "600")
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	require.NoError(t, command.Start())
	child := Process{PID: command.Process.Pid}
	assert.False(t, child.IsGone() || GroupIsGone(child.PID))
	require.NoError(t, command.Process.Kill())
	if runtime.GOOS == "linux" {
		require.Eventually(t, func() bool { return child.IsGone() && GroupIsGone(child.PID) }, time.Minute, time.Millisecond, "as a zombie")
	}
	require.Error(t, command.Wait())
	assert.True(t, child.IsGone() && GroupIsGone(child.PID))
}
