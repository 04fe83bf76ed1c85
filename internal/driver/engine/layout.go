package engine

import (
	"errors"
	"slices"

	"github.com/gpuwire/gpuwire/internal/driver/gpu"
	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// A flow's window of memory has three parts, each copied once in a sample and all verified:
// a primer, copied before the gate closes so that the driver sets up whatever it needs;
// a lead-in, which brings the link up to speed; and the timed copies.
const (
	primer    = 64 * units.KiB
	leadShare = 16
	// leastShrunk is the size below which a copy no longer shows a link's rate.
	leastShrunk = units.MiB
)

func timed(load plan.Load) units.Bytes { return load.Size * units.Bytes(load.Copies) }

func moved(load plan.Load) units.Bytes { return load.Size * units.Bytes(load.Passes()) }

// leadIn also pads the window, so that windows leave no gap between them.
func leadIn(load plan.Load) units.Bytes {
	size := timed(load)
	lead := size / leadShare
	if load.Background {
		lead /= units.Bytes(load.Copies)
	}
	return roundUp(size+max(lead, gpu.Element), primer) - size
}

func windowSize(load plan.Load) units.Bytes { return primer + leadIn(load) + timed(load) }

// directions lists the ways in which a flow moves bytes.
func directions(flow snapshot.Flow) []snapshot.Flow {
	if !flow.TwoWay {
		return []snapshot.Flow{flow}
	}
	back := flow
	back.From, back.To, back.Pull = flow.To, flow.From, flow.Issuer() == flow.From && flow.IsPeer()
	return []snapshot.Flow{flow, back}
}

// needs is the memory that one sample takes at each end.
func needs(loads []plan.Load) map[snapshot.End]units.Bytes {
	need := map[snapshot.End]units.Bytes{}
	for _, load := range loads {
		for _, flow := range directions(load.Flow) {
			need[flow.From] += windowSize(load)
			need[flow.To] += windowSize(load)
		}
	}
	return need
}

// fit reserves the memory for a sample, halving the copies until they fit where the trial allows that.
func (e *Engine) fit(trial plan.Trial) ([]plan.Load, error) {
	loads := slices.Clone(trial.Loads)
	for {
		err := e.reserveAll(loads)
		if !errors.Is(err, cuda.ErrOutOfMemory) || trial.Exact {
			return loads, err
		}
		shrunk := false
		for i := range loads {
			if loads[i].Size > leastShrunk {
				loads[i].Size, shrunk = roundUp(loads[i].Size/2, gpu.Element), true
			}
		}
		if !shrunk {
			return nil, err
		}
	}
}

func (e *Engine) reserveAll(loads []plan.Load) error {
	need := needs(loads)
	for _, load := range loads {
		issuer := load.Issuer()
		for _, end := range []snapshot.End{issuer, load.Target()} {
			if err := e.reserve(end, need[end], e.contexts[issuer]); err != nil {
				return err
			}
		}
	}
	return nil
}

// room is how many samples the arenas hold at once.
func (e *Engine) room(loads []plan.Load) int {
	var counts []int
	for end, need := range needs(loads) {
		counts = append(counts, int(e.arenas[end].memory.Size()/need))
	}
	return slices.Min(counts)
}

// window is the memory of one direction of one flow in one sample.
type window struct {
	flow     snapshot.Flow
	from, to cuda.Span
	// fromOffset and toOffset place the spans in their arenas.
	fromOffset, toOffset units.Bytes
	seed                 gpu.Seed
}

func (w window) part(offset, size units.Bytes) window {
	return window{
		flow: w.flow, from: w.from.Slice(offset, size), to: w.to.Slice(offset, size),
		fromOffset: w.fromOffset + offset, toOffset: w.toOffset + offset, seed: w.seed.At(offset),
	}
}

// slot is the memory of one sample: for each load, a window for each direction.
type slot [][]window

// lay hands out the memory for several samples, and writes a fresh pattern into each source.
// They are copied in the order in which they were written, so no source is still in a cache by its turn.
// A run that warms up goes over its destinations before it is timed, and so needs none reclaimed.
func (e *Engine) lay(loads []plan.Load, samples int, warms bool) ([]slot, error) {
	next, spare := map[snapshot.End]units.Bytes{}, map[snapshot.End]units.Bytes{}
	for end, need := range needs(loads) {
		a, size := e.arenas[end], need*units.Bytes(samples)
		// Small samples would fit in a cache, and are pushed out of it by writing more behind them.
		spare[end] = max(0, min(a.cache, a.memory.Size())-size) / primer * primer
		next[end] = a.take(size + spare[end])
	}
	take := func(end snapshot.End, size units.Bytes) (cuda.Span, units.Bytes) {
		next[end] += size
		return e.arenas[end].memory.Slice(next[end]-size, size), next[end] - size
	}
	slots := make([]slot, samples)
	for i := range slots {
		slots[i] = make(slot, len(loads))
		for j, load := range loads {
			for _, flow := range directions(load.Flow) {
				w := window{flow: flow, seed: e.nextSeed()}
				w.from, w.fromOffset = take(flow.From, windowSize(load))
				w.to, w.toOffset = take(flow.To, windowSize(load))
				if load.Order == snapshot.ReadOnly {
					w.to, w.toOffset = w.from, w.fromOffset
				}
				if err := e.filler(flow).Fill(w.from, w.seed); err != nil {
					return nil, err
				}
				if !warms {
					if err := e.reclaim(w); err != nil {
						return nil, err
					}
				}
				slots[i][j] = append(slots[i][j], w)
			}
		}
	}
	for _, w := range slices.Concat(slots[0]...) {
		if size := spare[w.flow.From]; size > 0 {
			spare[w.flow.From] = 0
			span, _ := take(w.flow.From, size)
			if err := e.filler(w.flow).Fill(span, e.nextSeed()); err != nil {
				return nil, err
			}
		}
	}
	for _, w := range slices.Concat(slots[0]...) {
		if err := e.filler(w.flow).Wait(); err != nil {
			return nil, err
		}
	}
	return slots, nil
}

// reclaim has the GPU write over a destination in host memory. The CPU may have verified an earlier sample there,
// and writes to lines that its caches still hold were up to 20% slower.
func (e *Engine) reclaim(w window) error {
	if !w.flow.To.IsHost() {
		return nil
	}
	return e.filler(w.flow).Fill(w.to, e.nextSeed())
}

// filler is the context that writes a flow's source. Host memory is written by its GPU,
// because lines left in the CPU's caches would change the rate.
func (e *Engine) filler(flow snapshot.Flow) *context {
	if flow.From.IsHost() {
		return e.contexts[flow.To]
	}
	return e.contexts[flow.From]
}
