package bench

import (
	"fmt"
	"io"

	"github.com/gpuwire/gpuwire/internal/analysis/assess"
	"github.com/gpuwire/gpuwire/internal/analysis/predict"
	"github.com/gpuwire/gpuwire/internal/doc"
	"github.com/gpuwire/gpuwire/internal/model/evidence"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/traffic"
	"github.com/gpuwire/gpuwire/internal/model/units"
	"github.com/gpuwire/gpuwire/internal/view"
)

// Flows is the outcome of `bench flows`.
type Flows struct {
	// Flows are as they really ran, and Figures has one for each.
	Flows   []traffic.Flow
	Figures []assess.Figure
	// Total is that of all but the background.
	Total snapshot.Figure[units.Rate]
	// WantTotal and WantEach are the ranges of the flows together, or nil. They go before each figure's own.
	WantTotal *predict.Range
	WantEach  []*predict.Range
}

func (f Flows) total() sample {
	all := snapshot.Measurement{Bandwidth: &f.Total}
	for _, flow := range f.Flows {
		if flow.Background {
			all.Beside = append(all.Beside, flow.Flow)
		} else {
			all.Flows = append(all.Flows, flow.Flow)
		}
	}
	share, _ := evidence.Spread(all, nil)
	return sampleOf(all, share)
}

func (f Flows) describe(s *sheet) {
	table := doc.Table{Head: []string{"flow", "route", "size", "GB/s", "spread", "expected", ""}, Align: "llrrrrl"}
	for i, flow := range f.Flows {
		figure := s.figure(f.Figures[i])
		if f.WantEach != nil {
			figure.Want, figure.expected = f.WantEach[i], view.Range(f.WantEach[i], unknown)
		}
		table.Add(s.Flow(flow), string(s.Graph.Route(flow.Flow).Kind), flow.Size.String(), "", figure.spread(),
			figure.expected, figure.marks)
		table.Rows[i][3] = figure.cell(figure.String())
	}
	total := f.total()
	table.Add("total", "", "", total.String(), total.spread(), view.Range(f.WantTotal, unknown))
	s.Add("Flows", table,
		doc.Faint.Say("Measured. The total is all bytes but the background's, over the time until the last flow ended."))
}

type flowJSON struct {
	view.FlowJSON
	Stream     *int                         `json:"stream"`
	Background bool                         `json:"background"`
	Bandwidth  *snapshot.Figure[units.Rate] `json:"gb_per_s"`
	Spread     *float64                     `json:"spread"`
	Predicted  *view.RangeJSON              `json:"predicted_gb_per_s"`
	Caveats    []snapshot.Caveat            `json:"caveats"`
}

func (f Flows) json(w io.Writer, r view.Run, h head) error {
	flows := []flowJSON{}
	for i, flow := range f.Flows {
		m := f.Figures[i]
		if f.WantEach != nil {
			m.Want = f.WantEach[i]
		}
		flows = append(flows, flowJSON{
			r.FlowOf(flow.Flow), view.OrNull(flow.Stream), flow.Background, m.Bandwidth, view.SpreadOf(m.Spread),
			view.RangeOf(m.Want), view.NeverNull(m.Caveats),
		})
	}
	return doc.JSON(w, struct {
		head
		Flows     []flowJSON                  `json:"flows"`
		Total     snapshot.Figure[units.Rate] `json:"total_gb_per_s"`
		Spread    *float64                    `json:"total_spread"`
		Predicted *view.RangeJSON             `json:"predicted_total_gb_per_s"`
	}{h, flows, f.Total, view.SpreadOf(f.total().share), view.RangeOf(f.WantTotal)})
}

func (f Flows) csv(r view.Run) (header string, rows [][]string) {
	for i, flow := range f.Flows {
		rate := f.Figures[i].Bandwidth
		rows = append(rows, []string{
			r.End(flow.From), r.End(flow.To), string(flow.Engine), fmt.Sprint(flow.Pull), string(r.Graph.Route(flow.Flow).Kind),
			count(flow.Size), count(flow.Stream), fmt.Sprint(flow.Background),
			number(rate.Value), number(rate.Min), number(rate.Max), caveatWords(f.Figures[i].Caveats),
		})
	}
	return "from to engine pull route size_bytes stream background gb_per_s min_gb_per_s max_gb_per_s caveats", rows
}
