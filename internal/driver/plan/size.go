package plan

import (
	"math"

	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

const (
	// A copy costs about 3 µs beyond its bytes, which over a millisecond is lost in the noise.
	sampleTime units.Seconds = 1e-3
	// KernelFactor lengthens the sample of a kernel, which also takes up to 20 µs to fill the link and to drain it.
	KernelFactor = 2
	// The largest is nvbandwidth's default. The fallback suits any PCIe link.
	smallest, fallback, largest = 4 * units.MiB, 64 * units.MiB, 512 * units.MiB
	// MaxCopies keeps a sample far below the depth of a driver's queue.
	MaxCopies = 64
	// SwingParts is a warm-up and three samples, which follow it without a pause.
	// After a pause, contending copies were slow for their first 6 ms.
	SwingParts = 4
)

// Sized makes a load of a flow. Unless the flow has a size, it gets the smallest that shows its route's full rate.
func Sized(g *topology.Graph, flow snapshot.Flow) Load {
	fit := fallback
	if flow.From == flow.To || flow.IsLoopback() {
		fit = largest
	} else if rate, ok := g.Route(flow).Nominal(); ok {
		for fit = smallest; fit < min(rate.In(sampleTime), largest); {
			fit *= 2
		}
	}
	if flow.Engine == snapshot.Kernel {
		fit = min(KernelFactor*fit, largest)
	}
	if flow.Size == 0 {
		flow.Size = fit
	}
	return Load{Flow: flow, Copies: int(max(1, min(fit/flow.Size, MaxCopies)))}
}

// Outlast gives each background load enough copies to run for longer than the others are likely to.
// The engine stretches it further where that is not enough.
func Outlast(g *topology.Graph, loads []Load) {
	duration := func(load Load) float64 {
		rate, known := g.Route(load.Flow).Nominal()
		if !known {
			rate = fallback.Per(sampleTime)
		}
		return float64(load.Size) * float64(load.Copies) / float64(rate)
	}
	// Flows of one issuer share its links, or take turns.
	busy, longest := map[snapshot.End]float64{}, 0.0
	for _, load := range loads {
		if !load.Background {
			busy[load.Issuer()] += duration(load)
			longest = max(longest, busy[load.Issuer()])
		}
	}
	const margin = 1.5
	for i, load := range loads {
		if load.Background {
			loads[i].Copies = min(MaxCopies, int(math.Ceil(margin*longest/duration(load)*float64(load.Copies))))
		}
	}
}
