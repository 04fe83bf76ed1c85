package engine

import (
	"time"

	"github.com/gpuwire/gpuwire/internal/driver/gpu"
	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

const (
	// latencySize is the buffer that a latency is measured over, as in nvbandwidth.
	latencySize = 2 * units.MiB
	// Bulk traffic raises the clocks along the path, and latency reads up to 8% low until they have fallen again.
	// That takes twice the tours of the buffer, which on PCIe is 40 ms.
	settlingTours = int(2 * latencySize / gpu.ChaseSize)
)

func (e *Engine) latency(trial plan.Trial) (plan.Result, error) {
	flow := trial.Loads[0].Flow
	flow.Size = 0
	reader := e.contexts[flow.To]
	if err := e.reserve(flow.From, latencySize, reader); err != nil {
		return plan.Result{}, err
	}
	source := e.arenas[flow.From]
	w := window{flow: flow, seed: e.nextSeed(), fromOffset: source.take(latencySize)}
	w.from = source.memory.Slice(w.fromOffset, latencySize)
	w.to, w.toOffset = w.from, w.fromOffset

	e.begin(plan.Step{})
	if err := e.filler(flow).Fill(w.from, w.seed); err != nil {
		return plan.Result{}, err
	}
	if err := e.filler(flow).Wait(); err != nil {
		return plan.Result{}, err
	}
	chase := reader.Chase
	if flow.Order == snapshot.Bulk {
		chase = reader.BulkChase
	}
	audit := newAudit(e)
	var samples []units.Nanoseconds
	for tour, began := 0, time.Now(); ; tour++ {
		e.begin(plan.Step{})
		part := w.part(units.Bytes(tour)*gpu.ChaseSize%latencySize, gpu.ChaseSize)
		latency, damage, err := chase(part.from, part.seed)
		if err != nil {
			return plan.Result{}, err
		}
		if !e.setup.SkipVerify {
			audit.record(part, damage)
		}
		if tour < settlingTours {
			began = time.Now()
			continue
		}
		samples = append(samples, latency)
		if len(samples) == trial.Samples || trial.Samples == 0 && more(flow, samples, time.Since(began)) == 0 {
			break
		}
	}
	return plan.Result{
		Flows:   []plan.FlowResult{{Flow: e.asRun(flow), Corrupt: audit.wrong(flow)}},
		Latency: new(figure(samples, e.estimator(trial))),
		Checks:  audit.checks(),
	}, nil
}
