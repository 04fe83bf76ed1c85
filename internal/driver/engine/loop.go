package engine

import (
	"errors"
	"slices"

	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// loop is a trial that copies the same memory again and again.
type loop struct {
	*Engine
	loads []plan.Load
	lanes []*lane
	slot  slot
	// bytes is what one iteration moves.
	bytes units.Bytes
}

// loop gives each flow the time of its stream, since those that take turns are done only when all are.
func (e *Engine) loop(trial plan.Trial) (plan.Result, error) {
	loads, err := e.fit(trial)
	if err != nil {
		return plan.Result{}, err
	}
	l := loop{Engine: e, loads: loads}
	if l.lanes, err = e.lanes(loads); err != nil {
		return plan.Result{}, err
	}
	for _, load := range loads {
		l.bytes += load.Size
	}
	e.begin(plan.Step{Bytes: l.bytes})
	slots, err := e.lay(loads, 1, false)
	if err != nil {
		return plan.Result{}, err
	}
	l.slot = slots[0]
	for i, load := range loads {
		w := &l.slot[i][0]
		w.from, w.to = w.from.Slice(0, load.Size), w.to.Slice(0, load.Size)
	}
	// The first iteration lets the driver set up what it needs, which it may not do behind the gate.
	if _, err := l.run(max(1, trial.Loop.Warmup), false, false); err != nil {
		return plan.Result{}, err
	}
	// A fresh pattern shows that the timed iterations delivered, and not only those before.
	for i := range l.slot {
		if err := e.refill(&l.slot[i][0]); err != nil {
			return plan.Result{}, err
		}
	}
	times, err := l.run(trial.Loop.Iterations, trial.Loop.Free, true)
	if err != nil {
		return plan.Result{}, err
	}
	e.begin(plan.Step{Bytes: l.bytes})
	audit := newAudit(e)
	if err := audit.verify(l.slot); err != nil {
		return plan.Result{}, err
	}
	n := units.Bytes(trial.Loop.Iterations)
	result := plan.Result{Serial: takeTurns(loads), Checks: audit.checks(), Total: figure([]units.Rate{(n * l.bytes).Per(slices.Max(times))}, plainMean)}
	for i, load := range loads {
		result.Flows = append(result.Flows, plan.FlowResult{
			Flow: e.asRun(load.Flow), Time: times[i], Corrupt: audit.wrong(load.Flow),
			Rate: figure([]units.Rate{(n * load.Size).Per(times[i])}, plainMean),
		})
	}
	return result, nil
}

func (e *Engine) refill(w *window) error {
	w.seed = e.nextSeed()
	if err := e.filler(w.flow).Fill(w.from, w.seed); err != nil {
		return err
	}
	return e.filler(w.flow).Wait()
}

func (l loop) run(iterations int, free, gated bool) ([]units.Seconds, error) {
	times := make([]units.Seconds, len(l.lanes))
	if free {
		return times, l.free(iterations, times)
	}
	for range iterations {
		l.begin(plan.Step{Bytes: l.bytes})
		if err := l.open(gated, 1); err != nil {
			return nil, err
		}
		if err := l.finish(times); err != nil {
			return nil, err
		}
	}
	return times, nil
}

// open starts the clocks, and queues the first iterations.
func (l loop) open(gated bool, iterations int) error {
	queue := func() error {
		return errors.Join(l.record(func(l *lane) *cuda.Event { return l.start }), l.queue(iterations))
	}
	if !gated {
		return queue()
	}
	// The gate gives up after a few samples that were not clean, so this ends.
	for {
		if clean, err := l.behindGate(l.loads, l.lanes, queue); clean || err != nil {
			return err
		}
		if err := waitAll(l.lanes); err != nil {
			return err
		}
	}
}

func (l loop) queue(iterations int) error {
	for range iterations {
		for i, lane := range l.lanes {
			if err := lane.copy(l.slot[i], 0, l.loads[i].Size); err != nil {
				return err
			}
		}
	}
	return nil
}

func (l loop) record(event func(*lane) *cuda.Event) error {
	for _, lane := range l.lanes {
		if err := lane.stream.Record(event(lane)); err != nil {
			return err
		}
	}
	return nil
}

// finish stops the clocks, and adds to each lane's time.
func (l loop) finish(times []units.Seconds) error {
	if err := l.record(func(l *lane) *cuda.Event { return l.end }); err != nil {
		return err
	}
	if err := waitAll(l.lanes); err != nil {
		return err
	}
	for i, lane := range l.lanes {
		spent, err := lane.end.Since(lane.start)
		if err != nil {
			return err
		}
		times[i] += max(spent, eventResolution)
	}
	return nil
}

// free keeps a batch queued beyond the one that it waits for. That bounds the queues and gives each batch a deadline.
func (l loop) free(iterations int, times []units.Seconds) error {
	const copiesQueued = 256
	batch := max(1, copiesQueued/len(l.lanes))
	queued := min(batch, iterations)
	err := l.open(true, queued)
	for ; err == nil && queued < iterations; queued += batch {
		l.begin(plan.Step{Bytes: 2 * l.bytes * units.Bytes(batch)})
		err = errors.Join(l.record(func(l *lane) *cuda.Event { return l.released }), l.queue(min(batch, iterations-queued)))
		for _, lane := range l.lanes {
			err = errors.Join(err, lane.released.Wait())
		}
	}
	if err != nil {
		return err
	}
	l.begin(plan.Step{Bytes: 2 * l.bytes * units.Bytes(batch)})
	return l.finish(times)
}
