// Package machine is what Sluice knows of the computer that it runs on: its size, its GPUs and its processes.
package machine

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os/exec"
	"regexp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// GPUResource is the name that NVIDIA's device plugin gives GPUs in a cluster.
const GPUResource corev1.ResourceName = "nvidia.com/gpu"

// queryTimeout is generous because a driver that is not kept loaded takes seconds for each device.
const queryTimeout = time.Minute

// GPU is one of NVIDIA's devices.
type GPU struct {
	// Index is nvidia-smi's number for it, which differs among containers. UUID does not.
	Index, UUID string
}

// GPUs lists none if nvidia-smi is not installed.
func GPUs(ctx context.Context) ([]GPU, error) {
	ctx, cancel := context.WithTimeout(ctx, queryTimeout)
	defer cancel()
	query := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=index,uuid", "--format=csv,noheader")
	query.WaitDelay = time.Second
	listing, err := query.Output()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, nil
	}
	if failed, ok := errors.AsType[*exec.ExitError](err); ok {
		// It reports most troubles on standard output.
		return nil, fmt.Errorf("nvidia-smi: %w: %s", err, bytes.TrimSpace(append(listing, failed.Stderr...)))
	} else if err != nil {
		return nil, fmt.Errorf("nvidia-smi: %w", err)
	}
	return parseGPUs(string(listing))
}

var gpuLine = regexp.MustCompile(`^(\d+), *(GPU-[[:xdigit:]-]{1,64})$`)

func parseGPUs(listing string) (gpus []GPU, _ error) {
	for line := range strings.Lines(listing) {
		line = strings.TrimSpace(line)
		if fields := gpuLine.FindStringSubmatch(line); fields != nil {
			gpus = append(gpus, GPU{Index: fields[1], UUID: fields[2]})
		} else if line != "" && !strings.HasPrefix(line, "WARNING") {
			// After a device that has failed, the indexes of the others cannot be trusted.
			return nil, fmt.Errorf("nvidia-smi printed %q, where a GPU's index and UUID were due", line)
		}
	}
	return gpus, nil
}
