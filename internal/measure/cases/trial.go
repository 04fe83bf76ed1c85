package cases

import (
	"slices"

	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/benchcase"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

const (
	// Flows that contend for host memory swing between two rates for tens of milliseconds at a time. So a sample is
	// this many times as long as a lone copy's, without a pause.
	contendedFactor = 6
	// Each gap between two writes lets starved reads recover: beside writes of 64 MiB they were 8% faster than beside
	// one long write. So such a sample has few copies, which are large, and yet fit in one rotation of memory.
	contendedCopies, contendedSize = 2, 192 * units.MiB
	// twoWayPasses is how often nvbandwidth's two-way kernel copies each element.
	twoWayPasses = 16
	// A pass over a GPU's own memory takes a tenth of a millisecond, of which its start and end would be 5%.
	localPasses = 8
	// fresh is the most memory that the copies of --loopCount take. Further ones go over it again.
	fresh = 256 * units.MiB
)

// trial makes the trial of one cell, and reports whether it applies.
func (x expansion) trial(row, column snapshot.End) (plan.Trial, bool) {
	var timed, background []snapshot.Flow
	switch x.Shape {
	case benchcase.Local:
		timed = []snapshot.Flow{x.Flow(column, column, x.Size)}
	case benchcase.PerNode:
		timed = []snapshot.Flow{x.Flow(column, row, x.Size)}
	case benchcase.PerGPU:
		all := x.HostFlows(column, x.ends, x.memory, x.Size)
		timed, background = all[:1], all[1:]
	case benchcase.PerPair:
		timed = []snapshot.Flow{x.Flow(row, column, x.Size)}
		if x.TwoWay {
			timed = append(timed, x.Flow(column, row, x.Size))
		}
		if row == column || slices.ContainsFunc(timed, x.refused) {
			return plan.Trial{}, false
		}
	case benchcase.Fan:
		for _, peer := range x.ends {
			if flow := x.Flow(column, peer, x.Size); peer != column && !x.refused(flow) {
				timed = append(timed, flow)
			}
		}
	case benchcase.Bisection: // Only nvbandwidth runs it.
	}
	if len(timed) == 0 {
		return plan.Trial{}, false
	}
	trial := plan.Trial{Latency: x.Latency, Exact: x.Size > 0, Samples: x.Samples, Swings: len(background) > 0}
	most := plan.MaxCopies / parts(trial)
	trial.Runs = (x.Copies + most - 1) / most
	trial.Loads = x.loads(timed, trial)
	for _, flow := range background {
		trial.Loads = append(trial.Loads, competing(x.loads([]snapshot.Flow{flow}, trial)[0], timed[0]))
	}
	return trial, true
}

// parts is how many samples' worth of copies go through the gate at once.
func parts(trial plan.Trial) int {
	if trial.Swings {
		return plan.SwingParts
	}
	return 1
}

// competing makes a load the background of a timed flow. As in nvbandwidth, it has as many copies, each twice as large.
// Where a larger copy would only take more memory, it has more of them.
func competing(load plan.Load, timed snapshot.Flow) plan.Load {
	size := max(load.Size, min(2*load.Size, contendedSize))
	bytes := load.Size * units.Bytes(load.Passes())
	switch {
	case timed.From.IsHost() && load.To.IsHost():
		bytes += bytes * 3 / 4 // On a loaded host, a read gets 60% of the rate of a write beside it.
	case timed.To.IsHost() && load.From.IsHost():
		bytes += bytes / 8 // On a quiet one, it gets 105%.
	default:
		bytes += bytes / 2
	}
	passes := max(load.Passes(), int((bytes+size-1)/size))
	copies := max(1, int(load.Size*units.Bytes(load.Copies)/size))
	load.Size, load.Copies, load.Repeats, load.Background = size, copies, passes-copies, true
	return load
}

func (x expansion) memory(gpu snapshot.End) snapshot.End {
	memory := x.graph.NearestMemory(gpu.GPU)
	if x.AnyNode {
		memory.NUMA = snapshot.AnyNUMA
	}
	return memory
}

func (x expansion) refused(flow snapshot.Flow) bool {
	return !flow.Staged && !plan.Reaches(x.host, flow.Issuer(), flow.Target())
}

// loads gives flows that are timed together the same size, that of the fastest route.
func (x expansion) loads(flows []snapshot.Flow, trial plan.Trial) []plan.Load {
	var size units.Bytes
	copies := 0
	for _, flow := range flows {
		load := plan.Sized(x.graph, flow)
		size, copies = max(size, load.Size), max(copies, load.Copies)
	}
	passes, kernel := copies, x.Engine == snapshot.Kernel
	switch {
	case flows[0].TwoWay:
		copies, passes = 1, twoWayPasses
		if x.Size == 0 {
			size = max(4*units.MiB, size/(4*plan.KernelFactor))
		}
	case trial.Swings && kernel:
		passes *= contendedFactor / plan.KernelFactor
	case trial.Swings && x.Size == 0:
		bytes := contendedFactor * size
		size = max(size, min(bytes/contendedCopies, contendedSize))
		passes = int(bytes / size)
	case trial.Swings:
		passes *= contendedFactor
	case x.Shape == benchcase.Local && kernel:
		passes *= localPasses
	}
	if x.Copies > 0 {
		passes = (x.Copies + trial.Runs - 1) / trial.Runs
		if !flows[0].TwoWay {
			copies = max(1, int(fresh/size))
		}
	}
	passes = min(passes, plan.MaxCopies/parts(trial))
	copies = min(copies, passes)
	loads := make([]plan.Load, len(flows))
	for i, flow := range flows {
		flow.Size = size
		loads[i] = plan.Load{Flow: flow, Copies: copies, Repeats: passes*parts(trial) - copies}
	}
	return loads
}
