package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"sync"

	"sluice.dev/sluice/internal/machine"
)

// claims keeps the ports that have been handed out from all other tests, also while their server is down.
var claims struct {
	sync.Mutex
	held []io.Closer
}

// FreePorts returns ports that were free a moment ago. They are below those that the kernel hands out, one of which
// any new connection could take before the server is up.
func FreePorts(ctx context.Context, n int) (ports []int, _ error) {
	const first, count, tries = 12000, 20000, 100
	claims.Lock()
	defer claims.Unlock()
	for range n + tries {
		port := first + rand.IntN(count)
		// Where there are no claims, listening has to do.
		claim, err := machine.Claim(fmt.Sprint("lab/port/", port))
		if claim == nil && err == nil {
			continue
		}
		claims.held = append(claims.held, claim)
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", fmt.Sprint("127.0.0.1:", port))
		if err != nil {
			continue
		}
		defer listener.Close()
		if ports = append(ports, port); len(ports) == n {
			return ports, nil
		}
	}
	return nil, errors.New("found no free port on 127.0.0.1")
}
