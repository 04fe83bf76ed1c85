package engine

import (
	"errors"
	"time"

	"github.com/gpuwire/gpuwire/internal/driver/gpu"
	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// fences take one to three milliseconds on an idle GPU.
const fences = 4000

func operationsOf(probe plan.Probe) int {
	switch probe {
	case plan.Atomics:
		return gpu.Additions
	case plan.Glance:
		return gpu.GlanceLoads
	default:
		return fences
	}
}

func (e *Engine) probe(trial plan.Trial) (plan.Result, error) {
	flow := trial.Loads[0].Flow
	flow.Size = 0
	if err := e.reserve(flow.From, gpu.GlanceSize, e.contexts[flow.To]); err != nil {
		return plan.Result{}, err
	}
	lanes, err := e.lanes(trial.Loads)
	if err != nil {
		return plan.Result{}, err
	}
	audit, right := newAudit(e), true
	samples, err := gather(trial, func() (units.Nanoseconds, error) {
		e.begin(plan.Step{})
		// Loads need memory that no cache holds. A fence needs the same word each time, since its time depends on the place.
		w := window{flow: flow}
		if trial.Probe == plan.Glance {
			w.fromOffset = e.arenas[flow.From].take(gpu.GlanceSize)
		}
		w.from = e.arenas[flow.From].memory.Slice(w.fromOffset, gpu.GlanceSize)
		w.to, w.toOffset = w.from, w.fromOffset
		if err := e.refill(&w); err != nil {
			return 0, err
		}
		if trial.Probe == plan.Glance {
			latency, damage, err := lanes[0].context.Glance(w.from, w.seed)
			audit.record(w, damage)
			return latency, err
		}
		each, counted, err := e.count(trial.Probe, lanes[0], w)
		right = right && counted
		return each, err
	})
	if err != nil {
		return plan.Result{}, err
	}
	latency := figure(samples, e.estimator(trial))
	took := units.Seconds(latency.Value) * units.Seconds(operationsOf(trial.Probe)) / 1e9
	return plan.Result{
		Flows:   []plan.FlowResult{{Flow: e.asRun(flow), Corrupt: !right || audit.wrong(flow), Time: took}},
		Latency: &latency,
		Checks:  audit.checks(),
	}, nil
}

// gather takes samples one at a time, until there are as many as the trial asks for or the figure is stable.
func gather[T ~float64](trial plan.Trial, sample func() (T, error)) (samples []T, err error) {
	for began := time.Now(); len(samples) < trial.Samples || trial.Samples == 0 && more(trial.Loads[0].Flow, samples, time.Since(began)) > 0; {
		value, err := sample()
		if err != nil {
			return nil, err
		}
		samples = append(samples, value)
	}
	return samples, nil
}

// count times a probe that leaves a count in memory, and has the memory's owner check it.
func (e *Engine) count(probe plan.Probe, l *lane, w window) (each units.Nanoseconds, right bool, err error) {
	owner, operations := e.filler(w.flow), operationsOf(probe)
	target, queue := w.from.Slice(0, 8), func() error { return l.context.Fence(l.stream, w.from, fences, probe == plan.SystemFence) }
	var before uint64
	if probe == plan.Atomics {
		target, queue = w.from.Slice(0, gpu.CountersSize), func() error { return l.context.Add(l.stream, w.from) }
		if before, err = owner.Sum(target); err != nil {
			return 0, false, err
		}
	}
	runs := uint64(0)
	spent, err := e.timeOnce(l, true, func() error {
		runs++
		return queue()
	})
	if err != nil {
		return 0, false, err
	}
	if probe != plan.Atomics {
		runs = 1 // A fence's count starts afresh.
	}
	after, err := owner.Sum(target)
	return units.Nanoseconds(spent*1e9) / units.Nanoseconds(operations), after-before == runs*uint64(operations), err
}

// timeOnce times what queue puts on a lane, and again where the watchdog opened the gate.
// Work for which the driver may block must not be gated.
func (e *Engine) timeOnce(l *lane, gated bool, queue func() error) (units.Seconds, error) {
	all := func() error { return errors.Join(l.stream.Record(l.start), queue(), l.stream.Record(l.end)) }
	for clean := false; !clean; {
		var err error
		if gated {
			clean, err = e.gate.behind([]*cuda.Stream{l.stream}, all)
		} else {
			clean, err = true, all()
		}
		if err == nil {
			err = l.stream.Wait()
		}
		if err != nil {
			return 0, err
		}
	}
	spent, err := l.end.Since(l.start)
	return max(spent, eventResolution), err
}

// loadKernels loads what a trial needs beyond the kernels that every context has.
func (e *Engine) loadKernels(trial plan.Trial) error {
	for _, load := range trial.Loads {
		var err error
		switch c := e.contexts[load.Issuer()]; {
		case load.Order == snapshot.Bulk && !c.HasBulk():
			err = &Lack{"the bulk copy instructions of Hopper and later"}
		case load.Order == snapshot.Bulk:
			e.begin(plan.Step{StartUp: true})
			err = c.LoadBulk()
		case load.Order == snapshot.Strided || load.Order == snapshot.Random || trial.Probe != "" && trial.Probe != plan.Glance:
			e.begin(plan.Step{StartUp: true})
			err = c.LoadProbes()
		case trial.Memory == plan.Pageable && load.Engine == snapshot.Kernel && !c.Device.Coherent:
			err = &Lack{"a coherent link to the host, such as Grace's C2C"}
		case (trial.Memory == plan.Faulted || trial.Memory == plan.Prefetched) && !c.Device.Pages:
			err = &Lack{"managed memory that moves on demand"}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Lack is a trial that this machine has no means for. It leaves the engine as it was.
type Lack struct{ What string }

func (l *Lack) Error() string { return "it needs " + l.What }
