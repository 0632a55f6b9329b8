package run

import (
	"context"
	"fmt"
	"io"
	"strings"

	"sluice.dev/sluice/internal/machine"
)

// listGPUs fails unless the machine has as many as are wanted.
func listGPUs(ctx context.Context, wanted int) ([]machine.GPU, error) {
	gpus, err := machine.GPUs(ctx)
	switch {
	case err != nil:
		return nil, fmt.Errorf("--gpu: %w", err)
	case len(gpus) == 0:
		return nil, fmt.Errorf("--gpu %d: this machine has no GPU, or nvidia-smi is not in PATH", wanted)
	case len(gpus) < wanted:
		return nil, fmt.Errorf("--gpu %d: this machine has only %d", wanted, len(gpus))
	}
	return gpus, nil
}

// devices are GPUs that no other run on this machine has, whatever its user, queue or server.
type devices struct {
	indexes []string
	claims  []io.Closer
}

// claimGPUs takes all that are wanted or none, so that two runs cannot each wait for the other's.
func claimGPUs(gpus []machine.GPU, wanted int) (*devices, error) {
	d := new(devices)
	for _, gpu := range gpus {
		if len(d.claims) == wanted {
			break
		}
		claim, err := machine.Claim("gpu/" + gpu.UUID)
		if err != nil {
			d.release()
			return nil, err
		}
		if claim != nil {
			d.indexes, d.claims = append(d.indexes, gpu.Index), append(d.claims, claim)
		}
	}
	if len(d.claims) < wanted {
		d.release()
		return nil, nil
	}
	return d, nil
}

func (d *devices) release() {
	for _, claim := range d.claims {
		claim.Close()
	}
}

func (d *devices) String() string { return strings.Join(d.indexes, ",") }

// environment hides all GPUs from a command that has asked for none.
func (d *devices) environment() []string {
	variables := []string{"CUDA_VISIBLE_DEVICES=" + d.String()}
	if len(d.indexes) > 0 {
		// By default CUDA numbers the fastest first, and not as nvidia-smi does.
		variables = append(variables, "CUDA_DEVICE_ORDER=PCI_BUS_ID")
	}
	return variables
}
