// Package bench shows the results of `gpuwire bench` and of its subcommands.
package bench

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/gpuwire/gpuwire/internal/analysis/assess"
	"github.com/gpuwire/gpuwire/internal/analysis/diagnose"
	"github.com/gpuwire/gpuwire/internal/doc"
	"github.com/gpuwire/gpuwire/internal/measure/cases"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
	"github.com/gpuwire/gpuwire/internal/view"
	"github.com/gpuwire/gpuwire/internal/view/wiring"
)

// sheet builds a document, and gathers the notes on the marks that its figures get.
type sheet struct {
	view.Run
	doc.Document
	notes  doc.Blocks
	marked string
	// ranged means that some figure has a range.
	ranged bool
}

func begin(command string, run view.Run) *sheet {
	s := &sheet{Run: run, Document: run.Begin(command)}
	s.Add("Wiring", wiring.Drawing(run))
	return s
}

// figure is a measurement in words.
type figure struct {
	assess.Figure
	sample
	expected, marks string
}

// sample is a rate in GB/s, or a latency in ns.
type sample struct {
	value float64
	// share is the spread: how far a repeat strays at most, nine times in ten.
	share   float64
	latency bool
}

func sampleOf(m snapshot.Measurement, share float64) sample {
	if m.Latency != nil {
		return sample{float64(m.Latency.Value), share, true}
	}
	return sample{float64(m.Bandwidth.Value), share, false}
}

func (s sample) String() string {
	switch {
	case s.latency || s.value >= 1000:
		return fmt.Sprintf("%.0f", s.value)
	case s.value < 1:
		return fmt.Sprintf("%.3f", s.value)
	}
	return fmt.Sprintf("%.2f", s.value)
}

func (s sample) spread() string { return view.Spread(s.share) }

// brief has the spread in the figure's own unit.
func (s sample) brief() string {
	if s.value >= 100 {
		return fmt.Sprintf("%.0f±%.0f", s.value, math.Ceil(s.share*s.value))
	}
	return fmt.Sprintf("%.1f±%.1f", s.value, math.Ceil(10*s.share*s.value)/10)
}

const unknown = "unknown"

func (s *sheet) figure(m assess.Figure) figure {
	if slices.Contains(m.Caveats, snapshot.CaveatLoopback) {
		m.Want = nil
	}
	s.ranged = s.ranged || m.Want != nil
	f := figure{Figure: m, sample: sampleOf(m.Measurement, m.Spread), expected: view.Range(m.Want, unknown)}
	if m.WantLatency != nil {
		f.expected = fmt.Sprintf("%.0f–%.0f", m.WantLatency.Low, m.WantLatency.High)
	}
	mark := func(applies bool, sign, note string) {
		if f.marks += view.Word(applies, sign); applies && !strings.Contains(s.marked, sign) {
			s.notes, s.marked = append(s.notes, doc.Line{{Text: sign + " " + note}}), s.marked+sign
		}
	}
	mark(m.Low, "◀", "under its expected range; `gpuwire check` looks for the cause")
	mark(slices.Contains(m.Caveats, snapshot.CaveatCorrupt), "✗", "the data arrived wrong")
	mark(slices.Contains(m.Caveats, snapshot.CaveatSerial), "†", "not concurrent: the flows ran one after another")
	mark(slices.Contains(m.Caveats, snapshot.CaveatUntimed), "‡", "the GPU's clock cannot be trusted, as in confidential computing")
	mark(slices.Contains(m.Caveats, snapshot.CaveatBusy), "?", "another process was using the GPU")
	return f
}

// cell has a page shade the figure by its share of the prediction, or flag it where it has a mark.
func (f figure) cell(text string) doc.Cell {
	cell := view.Shaded(doc.Cell{Text: text}, units.Rate(f.value), f.Want)
	if f.marks != "" {
		cell.Shade = doc.Flagged
	}
	return cell
}

// end explains the marks, and accounts for the cases, if there were any, and for the bytes.
func (s *sheet) end(results []cases.Result) doc.Document {
	if s.Repeats() {
		s.notes.Add(doc.Warn.Say("0/1 is a second context on GPU 0. " +
			"Contexts of one GPU share it: these are not link measurements."))
	}
	with := func(status cases.Status) []cases.Result {
		return view.Filter(results, func(r cases.Result) bool { return r.Status == status })
	}
	for _, waived := range view.GroupBy(with(cases.Waived), func(r cases.Result) string { return r.Lacks }) {
		s.notes.Add(caseNames(doc.Faint, "Not run, for want of "+waived.Key, waived.Items))
	}
	if incomplete := with(cases.Incomplete); len(incomplete) > 0 {
		s.notes.Add(caseNames(doc.Warn, "Incomplete", incomplete))
	}
	s.notes.Add(view.When(s.ranged, view.Shares()))
	s.Add("Notes", s.notes, doc.Faint.Sayf("%s Took %.1f s.", s.verified(len(results) > 0), s.Elapsed.Seconds()))
	s.Lead(1, "Findings", s.Findings())
	s.Add("Left open", s.Skipped())
	return s.Document
}

func caseNames(tone doc.Tone, what string, results []cases.Result) doc.Block {
	names := view.Keys(results, func(r cases.Result) string { return r.Case.Name })
	full := tone.Sayf("%s: %s.", what, strings.Join(names, ", "))
	if len(names) <= 2 {
		return full
	}
	return doc.Detail{Brief: tone.Sayf("%s: %d cases.", what, len(names)), Full: full}
}

// verified says what is known of the bytes. The cases verify each copy; the subcommands copy into one buffer again and again.
func (s *sheet) verified(eachCopy bool) string {
	const rates = "Rates are one way unless summed. "
	switch snap := s.Graph.Snapshot(); {
	case len(snap.Collectives) > 0 && len(snap.DataChecks) == 0:
		return "Bus bandwidth is as nccl-tests defines it."
	case len(snap.DataChecks) == 0:
		return rates + "No copy was verified."
	case slices.ContainsFunc(snap.DataChecks, func(c snapshot.DataCheck) bool { return c.Mismatch != nil }):
		return rates + "Some copies failed verification."
	case eachCopy:
		return rates + "Every copy was verified on its destination."
	case snap.Interrupted():
		return rates + "The last copies were not verified."
	}
	return rates + "Each destination was verified after its last copy."
}

// Warnings lists what a reader must know of a run, and the formats of other tools have no place for.
func Warnings(run view.Run, results ...cases.Result) []string {
	notes := view.If(run.Repeats(), "Several devices are contexts of one GPU: these are not link measurements.")
	for _, r := range results {
		for m := range r.Measurements() {
			note := r.Case.Name + " is not concurrent everywhere: some flows ran one after another."
			if slices.Contains(m.Caveats, snapshot.CaveatSerial) && !slices.Contains(notes, note) {
				notes = append(notes, note)
			}
		}
	}
	for _, f := range run.Report.Findings {
		notes = append(notes, view.If(f.Severity != diagnose.Info, f.Summary+". "+strings.Join(f.Evidence, " "))...)
	}
	return append(notes, view.Map(run.Skips, func(skip snapshot.Skip) string { return skip.Why + " " + skip.Next })...)
}
