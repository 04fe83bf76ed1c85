// Package assess sets each figure of a machine beside what its links should give. It joins the predictor and the
// rules, so that a view calls neither.
package assess

import (
	"slices"

	"github.com/gpuwire/gpuwire/internal/analysis/diagnose"
	"github.com/gpuwire/gpuwire/internal/analysis/predict"
	"github.com/gpuwire/gpuwire/internal/model/evidence"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
	"github.com/gpuwire/gpuwire/internal/model/traffic"
)

// Assessment is all that is known of some selected GPUs.
type Assessment struct {
	Report      diagnose.Report
	Figures     []Figure
	Collectives []Collective
	DataChecks  []snapshot.DataCheck
	Skips       []snapshot.Skip

	graph *topology.Graph
	gpus  []topology.GPU
}

// Of keeps the records that concern a selection of GPUs, which may have repeats, and gives each figure its range.
func Of(g *topology.Graph, gpus []topology.GPU, report diagnose.Report) Assessment {
	a, snap := Assessment{Report: report, graph: g, gpus: gpus}, g.Snapshot()
	selected := map[snapshot.DeviceID]bool{}
	for _, gpu := range gpus {
		selected[gpu.ID] = true
	}
	foreign := func(e snapshot.End) bool { return !e.IsHost() && !selected[e.GPU] }
	leaves := func(f snapshot.Flow) bool { return foreign(f.From) || foreign(f.To) }
	for _, m := range snap.Measurements {
		if !slices.ContainsFunc(m.Flows, leaves) {
			a.Figures = append(a.Figures, Measurement(g, m))
		}
	}
	for i, run := range snap.Collectives {
		if !slices.ContainsFunc(run.Ranks, func(rank snapshot.End) bool { return !selected[rank.GPU] }) {
			a.Collectives = append(a.Collectives, Run(g, &snap.Collectives[i]).between(g, report.Network))
		}
	}
	a.DataChecks = slices.DeleteFunc(slices.Clone(snap.DataChecks), func(c snapshot.DataCheck) bool { return leaves(c.Flow) })
	a.Skips = slices.DeleteFunc(slices.Clone(snap.Skips), func(s snapshot.Skip) bool {
		return len(s.GPUs) > 0 && !slices.ContainsFunc(s.GPUs, func(id snapshot.DeviceID) bool { return selected[id] })
	})
	return a
}

// Figure is a measurement with its range.
type Figure struct {
	snapshot.Measurement
	// Want is the range of a bandwidth, and WantLatency that of a latency. Each is nil where nothing can be predicted.
	Want        *predict.Range
	WantLatency *predict.LatencyRange
	// Spread is the share by which a repeat differs at most, nine times in ten, and 0 where that is unknown.
	Spread float64
	// Low means that the figure can be judged, and lies under its range.
	Low bool
}

// Measurement assesses one measurement.
func Measurement(g *topology.Graph, m snapshot.Measurement) Figure {
	f := Figure{Measurement: m}
	f.Spread, _ = evidence.Spread(m, g.Snapshot().Measurements)
	if m.Latency != nil && len(m.Flows) > 0 {
		f.WantLatency = known(predict.Latency(g, m.Flows[0]))
	}
	if m.Bandwidth != nil {
		f.Want = known(predict.For(g, m))
		f.Low = f.Want != nil && m.Bandwidth.Value < f.Want.Low && diagnose.Suspect(g, m)
	}
	return f
}

func known[T any](value T, ok bool) *T {
	if !ok {
		return nil
	}
	return &value
}

// Together gives the ranges of flows that run at once, where the turn of flow i is copies[i] copies in a row: that of
// their total, and that of each. It gives nil for both where the model has no range.
func Together(g *topology.Graph, flows []traffic.Flow, copies []int) (total *predict.Range, each []*predict.Range) {
	want, err := predict.New(g, predict.Options{}).Repeated(flows, copies)
	if err != nil || want.Healthy.Expected == 0 {
		return nil, nil
	}
	for _, flow := range want.Flows {
		each = append(each, known(flow.Healthy, flow.Healthy.Expected > 0))
	}
	return &want.Healthy, each
}
