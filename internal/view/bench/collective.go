package bench

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/gpuwire/gpuwire/internal/analysis/assess"
	"github.com/gpuwire/gpuwire/internal/doc"
	"github.com/gpuwire/gpuwire/internal/measure/collective"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
	"github.com/gpuwire/gpuwire/internal/view"
)

// Collectives is the outcome of `bench collective`.
type Collectives struct {
	Sweep   collective.Sweep
	Library string
	// Runs has two where peer access was compared, the one with it first.
	Runs []collective.Run
	// Assessed has the series of each run.
	Assessed [][]assess.Collective
}

func wrongCount(r snapshot.CollectiveResult, unchecked string) string {
	if r.Wrong == nil {
		return unchecked
	}
	return count(*r.Wrong)
}

func (c Collectives) describe(s *sheet) {
	for i, run := range c.Runs {
		title := fmt.Sprintf("NCCL %s, %s", run.Version, view.Count(len(s.GPUs), "rank")) +
			view.Word(run.P2P != collective.AsSet, ", peer access "+string(run.P2P))
		s.Add("", doc.Under(title, doc.Faint.Say(c.Library),
			view.When(len(run.Transports) > 0, doc.Say("By its own log, NCCL chose "+strings.Join(run.Transports, " and ")+".")),
			view.When(len(run.Transports) == 0 && len(s.GPUs) > 1, doc.Say("NCCL's log names no transport.")),
			view.When(run.Failure != "", doc.Fail.Sayf("It did not finish (%s: %s).", run.Failure, run.Detail))))
		for _, series := range c.Assessed[i] {
			name := strings.TrimSuffix(view.CollectiveName(series)+", "+series.Reduction, ", ")
			s.Add("", doc.Charts{view.CollectiveChart(series)}, doc.Say(name+c.how(series.Collective)+"; measured"),
				doc.Indented{sizes(series), judged(series)})
		}
	}
	if len(c.Runs) > 1 {
		s.Lead(2, "With and without peer access", doc.Say(collective.Compare(c.Runs)))
	}
}

// how names what sets a series apart from a plain one.
func (c Collectives) how(series *snapshot.Collective) string {
	return view.Word(series.Graph, ", in a CUDA graph") + view.Word(series.Buffers != "", ", on "+string(series.Buffers)+" buffers") +
		view.Word(c.Sweep.Groups != nil, fmt.Sprintf(", in %d groups of %d at once", len(c.Sweep.Groups), len(series.Ranks)))
}

func sizes(series assess.Collective) doc.Table {
	singly := series.Results[0].Iterations != nil
	columns := slices.Concat([]string{"µs"}, view.If(singly, "p99 µs"), []string{"alg GB/s", "bus GB/s", "wrong"})
	table := doc.Table{Head: slices.Concat([]string{"size"}, columns, []string{"in place:"}, columns), Align: "r"}
	for pair := range slices.Chunk(series.Results, 2) {
		row := []string{pair[0].Size.String()}
		for _, r := range pair {
			row = append(append(row, view.If(r.InPlace, "")...), fmt.Sprintf("%.1f", r.Time*1e6))
			if r.Iterations != nil {
				row = append(row, fmt.Sprintf("%.1f", r.Iterations.P99*1e6))
			}
			row = append(row, fmt.Sprintf("%.2f", r.Algorithm), fmt.Sprintf("%.2f", r.Bus), wrongCount(r, "–"))
		}
		if series.BySize != nil {
			// A run that was cut short may lack its last result in place.
			row = append(row, make([]string, len(table.Head)-len(row))...)
			row = append(row, fmt.Sprintf("%.2f", series.BySize[len(table.Rows)].Bus.Expected))
		}
		table.Add(row...)
	}
	table.Head = append(table.Head, view.If(series.BySize != nil, "expected bus GB/s")...)
	return table
}

func judged(series assess.Collective) doc.Block {
	switch want := series.Want; {
	case slices.Contains(series.Caveats, snapshot.CaveatLoopback), slices.Contains(series.Caveats, snapshot.CaveatP2POff),
		slices.Contains(series.Caveats, snapshot.CaveatSplit):
		return nil
	case want == nil:
		return doc.Faint.Say("No range to judge by: " + series.Lacks + ".")
	default:
		return doc.Blocks{
			doc.Sayf("Best bus bandwidth %s GB/s; expected %s (%s), limited by %s.",
				series.Best.Bus.Number(), want.Expected.Number(), view.Range(want, ""), want.LimitedBy),
			view.When(series.Low, doc.Warn.Say("That is under the expected range; `gpuwire check` looks for the cause.")),
		}
	}
}

type runJSON struct {
	P2P         collective.P2P         `json:"p2p"`
	Version     *snapshot.Version      `json:"nccl_version"`
	Transports  []string               `json:"transports"`
	Failure     *snapshot.IncidentKind `json:"failure"`
	Detail      *string                `json:"failure_detail"`
	Collectives []seriesJSON           `json:"collectives"`
}

type seriesJSON struct {
	Reduction *string           `json:"reduction"`
	Graph     bool              `json:"graph"`
	Buffers   *snapshot.Buffers `json:"buffers"`
	Caveats   []snapshot.Caveat `json:"caveats"`
	view.CollectiveJSON
	BySize []sizedJSON `json:"predicted_by_size"`
}

type sizedJSON struct {
	Size units.Bytes               `json:"size_bytes"`
	Bus  view.SpanJSON[units.Rate] `json:"bus_gb_per_s"`
}

func (c Collectives) json(w io.Writer, r view.Run, h head) error {
	runs := []runJSON{}
	for i, run := range c.Runs {
		series := view.Map(c.Assessed[i], func(s assess.Collective) seriesJSON {
			bySize := view.Map(s.BySize, func(want assess.Sized) sizedJSON { return sizedJSON{want.Size, view.SpanOf(want.Bus)} })
			return seriesJSON{view.OrNull(s.Reduction), s.Graph, view.OrNull(s.Buffers), view.NeverNull(s.Caveats), r.CollectiveOf(s), bySize}
		})
		runs = append(runs, runJSON{
			run.P2P, view.OrNull(run.Version), view.NeverNull(run.Transports), view.OrNull(run.Failure),
			view.OrNull(run.Detail), series,
		})
	}
	var speedup float64
	if len(c.Runs) > 1 {
		speedup = c.Runs[0].Speedup(c.Runs[1])
	}
	return doc.JSON(w, struct {
		head
		Library    string    `json:"library"`
		Runs       []runJSON `json:"runs"`
		Speedup    *float64  `json:"p2p_speedup"`
		Comparison *string   `json:"comparison"`
	}{h, c.Library, runs, view.OrNull(speedup), view.OrNull(collective.Compare(c.Runs))})
}

func (c Collectives) csv(view.Run) (header string, rows [][]string) {
	for _, run := range c.Runs {
		for _, s := range run.Series {
			for _, r := range s.Results {
				p99 := ""
				if r.Iterations != nil {
					p99 = number(r.Iterations.P99)
				}
				rows = append(rows, []string{
					string(s.Operation.Or("")), s.DataType, s.Reduction, count(len(s.Ranks)), string(run.P2P),
					strings.Join(run.Transports, " "), count(r.Size), fmt.Sprint(r.InPlace), number(r.Time), number(r.Algorithm),
					cmp.Or(number(r.Bus), "0"), wrongCount(r, ""), caveatWords(s.Caveats), fmt.Sprint(s.Graph), string(s.Buffers), p99,
				})
			}
		}
	}
	return "operation type reduction ranks p2p transports size_bytes in_place seconds " +
		"algorithm_gb_per_s bus_gb_per_s wrong caveats graph buffers p99_seconds", rows
}
