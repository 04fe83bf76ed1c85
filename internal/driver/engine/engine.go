// Package engine times any set of concurrent flows behind a start gate, and verifies each on its destination.
// It runs in a worker, because any of its calls can hang for ever.
//
// Staged copies run without the gate, since the driver may wait for them; the clocks of all GPUs then start before
// anything is queued. The GPU takes a destination in host memory back from the CPU's caches first, since a write to a
// cached line is up to 20% slower. The two-way kernel goes 16 times over the same addresses, as nvbandwidth's does.
// Wherever copies go over the same memory again, the last of them is the one that is verified.
package engine

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/gpuwire/gpuwire/internal/driver/gpu"
	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
)

// Engine owns the contexts and the memory, and keeps them from trial to trial.
type Engine struct {
	setup plan.Setup
	begin func(plan.Step)
	// devices holds those GPUs of the setup that CUDA shows.
	devices  map[snapshot.End]cuda.Device
	contexts map[snapshot.End]*context
	arenas   map[snapshot.End]*arena
	// ahead is host memory that no trial has needed yet.
	ahead    map[snapshot.End]gpu.HostPages
	peers    peers
	relays   map[link]*relay
	gate     *gate
	seed     gpu.Seed
	pressure pressure
	// offered is memory that another process may have open.
	offered *offer
	rank    *rank
}

// context is a GPU with the streams that time flows on it.
type context struct {
	*gpu.GPU
	lanes   []*lane
	streams []*cuda.Stream
}

// New starts the driver, and creates no context. The engine calls begin before each step.
func New(setup plan.Setup, begin func(plan.Step)) (*Engine, error) {
	begin(plan.Step{StartUp: true})
	visible, err := cuda.Open()
	if err != nil {
		return nil, err
	}
	e := &Engine{
		setup: setup, begin: begin,
		devices:  map[snapshot.End]cuda.Device{},
		contexts: map[snapshot.End]*context{},
		arenas:   map[snapshot.End]*arena{},
		ahead:    map[snapshot.End]gpu.HostPages{},
		peers:    peers{},
		relays:   map[link]*relay{},
		pressure: pressure{pumps: map[[2]snapshot.End]*pump{}},
		// GPU memory may still hold the patterns of an earlier run.
		seed: gpu.Seed(rand.Uint64()),
	}
	for _, g := range setup.GPUs {
		if i := slices.IndexFunc(visible, func(d cuda.Device) bool { return d.UUID == string(g.UUID) }); i >= 0 {
			e.devices[g.End] = visible[i]
		}
	}
	return e, nil
}

// Ordinal is CUDA's number for a GPU of the setup, and false where CUDA does not show it.
func (e *Engine) Ordinal(end snapshot.End) (int, bool) {
	device, ok := e.devices[end]
	return device.Ordinal, ok
}

// Access asks CUDA about every ordered pair of different GPUs.
func (e *Engine) Access() ([]plan.Access, error) {
	var all []plan.Access
	for from, device := range e.devices {
		for to, peer := range e.devices {
			if from.GPU == to.GPU {
				continue
			}
			granted, err := device.CanAccess(peer)
			if err != nil {
				return nil, err
			}
			all = append(all, plan.Access{From: from, To: to, Granted: granted})
		}
	}
	return all, nil
}

// Open creates the missing contexts, all at once, and returns the error of each GPU that refused.
// Run opens what it needs by itself; calling Open first finds the refusals early.
// The memory of any ends in the host is made ready meanwhile.
func (e *Engine) Open(ends []snapshot.End) map[snapshot.End]error {
	hosts := slices.DeleteFunc(slices.Clone(ends), func(end snapshot.End) bool { return !end.IsHost() })
	ends = slices.DeleteFunc(slices.Clone(ends), func(end snapshot.End) bool { return end.IsHost() || e.contexts[end] != nil })
	if len(ends) > 0 {
		e.begin(plan.Step{StartUp: true})
	}
	failures := map[snapshot.End]error{}
	var lock sync.Mutex
	var group sync.WaitGroup
	for _, end := range ends {
		group.Go(func() {
			opened, err := e.open(end)
			lock.Lock()
			defer lock.Unlock()
			if err != nil {
				failures[end] = err
				return
			}
			e.contexts[end] = &context{GPU: opened}
		})
	}
	e.mapAhead(hosts, len(ends))
	group.Wait()
	return failures
}

func (e *Engine) open(end snapshot.End) (*gpu.GPU, error) {
	device, ok := e.devices[end]
	if !ok {
		return nil, fmt.Errorf("finding the GPU: %w", cuda.ErrNoDevice)
	}
	primary := slices.ContainsFunc(e.setup.GPUs, func(g plan.GPU) bool { return g.End == end && g.Primary })
	return gpu.Open(device, end.Context > 0 && !primary)
}

// Run does one trial. Wrong bytes are a result, not an error.
// After any error but cuda.ErrOutOfMemory and a *Lack, a context may be poisoned and the engine is of no more use.
func (e *Engine) Run(trial plan.Trial) (plan.Result, error) {
	if err := e.prepare(trial); err != nil {
		return plan.Result{}, err
	}
	switch {
	case trial.Latency:
		return e.latency(trial)
	case trial.Probe != "":
		return e.probe(trial)
	case trial.Loop != nil:
		return e.loop(trial)
	case trial.Memory != "":
		return e.otherMemory(trial)
	case trial.Shared != nil:
		return e.shared(trial)
	}
	return e.bandwidth(trial)
}

// prepare does all that may wait for a GPU, which nothing may do once a gate is closed.
func (e *Engine) prepare(trial plan.Trial) error {
	var ends []snapshot.End
	for _, load := range trial.Loads {
		for _, end := range []snapshot.End{load.From, load.To} {
			elsewhere := trial.Shared != nil && end != load.Issuer()
			if !end.IsHost() && !elsewhere && !slices.Contains(ends, end) {
				ends = append(ends, end)
			}
		}
	}
	for _, err := range e.Open(ends) {
		return err
	}
	e.begin(plan.Step{})
	if err := e.onEach(ends, (*context).Warm); err != nil {
		return fmt.Errorf("trying the kernels: %w", err)
	}
	if err := e.loadKernels(trial); err != nil {
		return err
	}
	if e.gate == nil {
		var err error
		if e.gate, err = newGate(e.contexts[ends[0]].Context); err != nil {
			return err
		}
	}
	if trial.Shared != nil || trial.Memory != "" {
		return nil // The driver maps these by itself.
	}
	return e.arrangePeers(trial.Flows())
}

// onEach works in several contexts at once, since what the driver does for one GPU can take a tenth of a second.
func (e *Engine) onEach(ends []snapshot.End, work func(*context) error) error {
	var group errgroup.Group
	for _, end := range ends {
		group.Go(func() error { return work(e.contexts[end]) })
	}
	return group.Wait()
}

func (e *Engine) nextSeed() gpu.Seed {
	e.seed = e.seed.Next()
	return e.seed
}

// Close releases everything, contexts last.
func (e *Engine) Close() error {
	e.pressure.stop()
	errs := []error{e.rank.leave(), e.dropPeers(func(link) bool { return true }), e.offered.withdraw(), free(e.pressure.memory...)}
	for _, r := range e.relays {
		errs = append(errs, r.Wait(), r.Close())
	}
	for _, a := range e.arenas {
		errs = append(errs, a.memory.Free())
	}
	for _, pages := range e.ahead {
		errs = append(errs, pages.Free())
	}
	if e.gate != nil {
		errs = append(errs, e.gate.word.Free())
	}
	return errors.Join(append(errs, e.onEach(slices.Collect(maps.Keys(e.contexts)), (*context).Close))...)
}
