package view

import (
	"github.com/gpuwire/gpuwire/internal/analysis/assess"
	"github.com/gpuwire/gpuwire/internal/analysis/diagnose"
	"github.com/gpuwire/gpuwire/internal/analysis/predict"
	"github.com/gpuwire/gpuwire/internal/model/fact"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// SelectionJSON is the time that a run took, and its GPUs.
type SelectionJSON struct {
	Elapsed *units.Seconds `json:"elapsed_seconds"`
	GPUs    []gpuJSON      `json:"gpus"`
}

type gpuJSON struct {
	Index   int             `json:"index"`
	Context int             `json:"context"`
	Name    *string         `json:"name"`
	UUID    *snapshot.UUID  `json:"uuid"`
	BusID   *snapshot.BusID `json:"bus_id"`
}

// Selection converts the GPUs, with their repeats.
func (r Run) Selection() SelectionJSON {
	out := SelectionJSON{OrNull(units.SecondsOf(r.Elapsed)), []gpuJSON{}}
	for i, end := range topology.Ends(r.GPUs) {
		gpu := r.GPUs[i]
		out.GPUs = append(out.GPUs, gpuJSON{gpu.Number, end.Context, gpu.Name.Value, gpu.UUID.Value, gpu.BusID.Value})
	}
	return out
}

// FindingJSON is a finding, which keeps its own severity where another causes it.
type FindingJSON struct {
	Rule     diagnose.RuleName  `json:"rule"`
	Severity diagnose.Severity  `json:"severity"`
	Summary  string             `json:"summary"`
	Evidence []string           `json:"evidence"`
	Fix      string             `json:"fix"`
	CausedBy *diagnose.RuleName `json:"caused_by"`
	GPUs     []int              `json:"gpus"`
}

// FindingOf converts a finding.
func (m Machine) FindingOf(f diagnose.Finding) FindingJSON {
	return FindingJSON{f.Rule, f.Severity, f.Summary, NeverNull(f.Evidence), f.Fix, OrNull(f.CausedBy), m.numbers(f.GPUs)}
}

// CoverageJSON is what a run verified, and what it left out.
type CoverageJSON struct {
	DataChecks []dataCheckJSON `json:"data_checks"`
	Skips      []skipJSON      `json:"skips"`
}

type dataCheckJSON struct {
	Flow       FlowJSON            `json:"flow"`
	Provenance snapshot.Provenance `json:"provenance"`
	Covered    units.Bytes         `json:"covered_bytes"`
	Passed     bool                `json:"passed"`
	Mismatch   *snapshot.Mismatch  `json:"mismatch"`
}

type skipJSON struct {
	Reason snapshot.SkipReason `json:"reason"`
	GPUs   []int               `json:"gpus"`
	Why    string              `json:"why"`
	Next   *string             `json:"next"`
}

// Coverage converts the data checks and the skips.
func (r Run) Coverage() CoverageJSON {
	return CoverageJSON{
		Map(r.DataChecks, func(d snapshot.DataCheck) dataCheckJSON {
			return dataCheckJSON{r.FlowOf(d.Flow), d.Provenance, d.Covered, d.Mismatch == nil, d.Mismatch}
		}),
		Map(r.Skips, func(s snapshot.Skip) skipJSON {
			if len(s.GPUs) == 0 {
				s.GPUs = topology.IDs(r.Distinct().GPUs)
			}
			return skipJSON{s.Reason, r.numbers(s.GPUs), s.Why, OrNull(s.Next)}
		}),
	}
}

// FigureJSON is a measurement with its range.
type FigureJSON struct {
	Case       *string                             `json:"case"`
	Provenance snapshot.Provenance                 `json:"provenance"`
	Source     *fact.Source                        `json:"source,omitempty"`
	Flows      []FlowJSON                          `json:"flows"`
	Beside     []FlowJSON                          `json:"beside"`
	Bandwidth  *snapshot.Figure[units.Rate]        `json:"gb_per_s"`
	Latency    *snapshot.Figure[units.Nanoseconds] `json:"latency_ns"`
	// Spread is the share of the figure by which a repeat differs at most, nine times in ten.
	Spread    *float64          `json:"spread"`
	Predicted *RangeJSON        `json:"predicted_gb_per_s"`
	Retested  bool              `json:"retested"`
	Caveats   []snapshot.Caveat `json:"caveats"`
}

// SpreadOf converts a spread, which is null where none is known.
func SpreadOf(share float64) *float64 { return OrNull(Significant(share, 3)) }

// FigureOf converts a figure.
func (m Machine) FigureOf(f assess.Figure) FigureJSON {
	out := FigureJSON{
		Case: OrNull(f.Case), Provenance: f.Provenance, Flows: Map(f.Flows, m.FlowOf), Beside: Map(f.Beside, m.FlowOf),
		Bandwidth: f.Bandwidth, Latency: f.Latency, Spread: SpreadOf(f.Spread), Predicted: RangeOf(f.Want),
		Retested: f.Retested, Caveats: NeverNull(f.Caveats),
	}
	if f.Provenance == snapshot.Imported {
		out.Source = OrNull(f.Source)
	}
	return out
}

// CollectiveJSON is a run of a collective with its range.
type CollectiveJSON struct {
	Operation  *snapshot.Operation `json:"operation"`
	Provenance snapshot.Provenance `json:"provenance"`
	Source     *fact.Source        `json:"source"`
	// GPUs holds each rank's, in order.
	GPUs     []int   `json:"gpus"`
	DataType *string `json:"data_type"`
	// Correct is null where no value was checked.
	Correct   *bool                       `json:"correct"`
	Bus       units.Rate                  `json:"bus_gb_per_s"`
	Size      units.Bytes                 `json:"size_bytes"`
	Predicted *RangeJSON                  `json:"predicted_bus_gb_per_s"`
	NoRange   *string                     `json:"why_no_prediction"`
	Fits      []fitJSON                   `json:"fits_networks"`
	Results   []snapshot.CollectiveResult `json:"results"`
}

type fitJSON struct {
	Network   string     `json:"network"`
	Predicted *RangeJSON `json:"predicted_bus_gb_per_s"`
}

// CollectiveOf converts a run.
func (m Machine) CollectiveOf(run assess.Collective) CollectiveJSON {
	out := CollectiveJSON{
		Operation: run.Operation.Value, Provenance: run.Provenance, Source: OrNull(run.Source),
		GPUs:     m.numbers(Map(run.Ranks, func(rank snapshot.End) snapshot.DeviceID { return rank.GPU })),
		DataType: OrNull(run.DataType), Bus: run.Best.Bus, Size: run.Best.Size,
		Predicted: RangeOf(run.Want), NoRange: OrNull(run.Lacks), Results: run.Results,
		Fits: Map(run.Fits, func(f predict.Fit) fitJSON { return fitJSON{f.Network.String(), RangeOf(&f.Range)} }),
	}
	if correct, checked := run.Correct(); checked {
		out.Correct = &correct
	}
	return out
}
