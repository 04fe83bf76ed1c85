package check

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwire/gpuwire/internal/analysis/assess"
	"github.com/gpuwire/gpuwire/internal/analysis/predict"
	"github.com/gpuwire/gpuwire/internal/doc"
	"github.com/gpuwire/gpuwire/internal/model/benchcase"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
	"github.com/gpuwire/gpuwire/internal/model/units"
	"github.com/gpuwire/gpuwire/internal/view"
)

// everyFigure lists all the bandwidths, the kernels' too.
func (r Result) everyFigure() doc.Block {
	table := doc.Table{Head: []string{"", "GB/s", "spread", "expected", ""}, Align: "lrrrl"}
	for _, f := range r.Figures {
		if f.Bandwidth == nil || len(f.Flows) == 0 {
			continue
		}
		name := r.Graph.FlowName(f.Flows[0]) + view.Word(len(f.Flows) > 1, fmt.Sprintf(" and %d more", len(f.Flows)-1))
		notes := string(f.Provenance) + view.Word(f.Retested, ", retested")
		for _, caveat := range f.Caveats {
			notes += ", " + string(caveat)
		}
		table.Add(name, f.Bandwidth.Value.Number(), view.Spread(f.Spread), view.Range(f.Want, "–"), notes)
	}
	return doc.Indented{table}
}

// besideRanges starts a table of figures with what their links should give.
func besideRanges(head ...string) doc.Table {
	return doc.Table{Head: append(head, "typical", "expected range", ""), Align: "lrrrrl"}
}

// expectation is the last cells of a row of such a table.
func expectation(want *predict.Range, low bool) []doc.Cell {
	cells := doc.Row("–", view.Range(want, "–"), "")
	if want != nil {
		cells[0].Text = want.Expected.Number()
	}
	if low {
		cells[2] = doc.Warn.Cell("◀ low")
	}
	return cells
}

// assumed says which links were guessed at for any of the ranges.
func assumed(ranges []*predict.Range) doc.Block {
	var all []string
	for _, want := range ranges {
		all = append(all, cmp.Or(want, &predict.Range{}).Assumptions...)
	}
	slices.Sort(all)
	return view.When(len(all) > 0, doc.Faint.Sayf("The input does not show every link, so the ranges are wide. Assumed: %s.",
		strings.Join(slices.Compact(all), "; ")))
}

// collectives gives each run one line, and a sweep also a chart.
func (r Result) collectives() doc.Block {
	table := besideRanges("best bus bandwidth", "size", "GB/s")
	var charts doc.Charts
	for _, run := range r.Collectives {
		name, end := view.CollectiveName(run), expectation(run.Want, run.Low)
		name += view.Word(!run.Partial, " on "+view.Count(len(run.Ranks), "GPU"))
		if correct, _ := run.Correct(); !correct {
			end[2] = doc.Fail.Cell("✗ wrong values")
		}
		table.Add(name+", "+string(run.Provenance), run.Best.Size.String(), run.Best.Bus.Number())
		table.Extend(end...)
		if chart := view.CollectiveChart(run); len(chart.Series[0].Points) > 1 {
			charts = append(charts, chart)
		}
	}
	b := doc.Indented{table, assumed(view.Map(r.Collectives, func(run assess.Collective) *predict.Range { return run.Want }))}
	for _, why := range view.Keys(r.Collectives, func(run assess.Collective) string { return run.Lacks }) {
		b = append(b, doc.Faint.Say("no range: "+why).Marked("–"))
	}
	return append(append(b, view.Map(r.Collectives, fits)...), charts)
}

// imported sets another tool's figures beside what their links should give. Those of one kind and range share a row.
func (r Result) imported() doc.Block {
	all := view.Filter(r.Figures, func(f assess.Figure) bool { return f.Provenance == snapshot.Imported && len(f.Flows) > 0 })
	tables := doc.Tables{besideRanges("imported", "figures", "GB/s"), besideRanges("imported", "figures", "µs")}
	kind := func(f assess.Figure) [2]string { return [2]string{r.importedName(f), view.Range(wanted(f), "")} }
	for _, row := range view.GroupBy(all, kind) {
		table := &tables[0]
		if row.Items[0].Bandwidth == nil {
			table = &tables[1]
		}
		table.Add(row.Key[0], strconv.Itoa(len(row.Items)), view.Span(view.Map(row.Items, value)...))
		low := slices.ContainsFunc(row.Items, func(f assess.Figure) bool { return f.Low })
		table.Extend(expectation(wanted(row.Items[0]), low)...)
	}
	return doc.Indented{
		tables, assumed(view.Map(all, wanted)),
		view.When(slices.ContainsFunc(all, func(f assess.Figure) bool { return f.Bandwidth != nil && f.Want == nil }),
			doc.Faint.Say("no range: the input shows neither the links nor a GPU model that gpuwire knows").Marked("–")),
	}
}

// microseconds lets a latency use the formats of a rate.
func microseconds(t units.Nanoseconds) units.Rate { return units.Rate(t / 1000) }

func value(f assess.Figure) units.Rate {
	if f.Bandwidth == nil {
		return microseconds(f.Latency.Value)
	}
	return f.Bandwidth.Value
}

func wanted(f assess.Figure) *predict.Range {
	if want := f.WantLatency; f.Bandwidth == nil && want != nil {
		return &predict.Range{Expected: microseconds(want.Expected), Low: microseconds(want.Low), High: microseconds(want.High)}
	}
	return f.Want
}

// importedName is nvbandwidth's name for a case, or words for the figures of the tools that have none.
func (r Result) importedName(m assess.Figure) string {
	f, summed, label := m.Flows[0], len(m.Flows) > 1, ""
	path := r.Graph.Label(f.From.GPU, f.To.GPU)
	if f.Staged {
		path = r.Graph.PCIeLabel(f.From.GPU, f.To.GPU)
	}
	if known, ok := path.Get(); ok && f.IsPeer() && len(m.Flows) <= 2 && known != snapshot.LabelNET {
		label = ", " + string(known)
	}
	if _, named := benchcase.OfNVBandwidth(m.Case); named || !f.IsPeer() {
		return cmp.Or(m.Case, r.Graph.FlowName(f)) + label + view.Word(summed, ", summed")
	}
	name := "P2P writes"
	switch {
	case r.Graph.Route(f).Kind == topology.RouteStaged:
		name = "staged copies"
	case f.Pull:
		name = "P2P reads"
	}
	switch {
	case m.Bandwidth == nil:
		return name + label + ", interval"
	case summed:
		return name + label + ", both ways summed"
	}
	return name + label + ", one way"
}
