package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"unique"

	"github.com/gpuwire/gpuwire/internal/analysis/diagnose"
	"github.com/gpuwire/gpuwire/internal/model/evidence"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

const (
	speedRule diagnose.RuleName = "bandwidth-below-expected"
	// deviations is how many robust standard deviations below the median a figure must lie.
	deviations = 5
	// madToSigma scales a median absolute deviation to the standard deviation of a normal distribution.
	madToSigma = 1.4826
	// fewest is the least number of figures that has a majority.
	fewest = 3
)

// margin is the shares of the median under which a figure is an outlier, and a clear one.
type margin struct{ low, clear float64 }

// speed is a figure that siblings should reach alike.
type speed struct {
	key  unique.Handle[speedKey]
	rate units.Rate
	margin
	on gpuSet
}

// speedKey is equal only for figures that were taken in the same way.
type speedKey struct {
	name, method string
	provenance   snapshot.Provenance
	// flow has no ends but the NUMA nodes, since ids differ between snapshots.
	flow snapshot.Flow
}

// marginOf is wider where host memory takes part, and widest in a guest, which shares that with its neighbours.
func marginOf(throughHost, guest bool) margin {
	switch {
	case !throughHost:
		return margin{0.9, 0.75}
	case guest:
		return margin{0.65, 0.5}
	}
	return margin{0.85, 0.7}
}

func speedsOf(g *topology.Graph, ignore []diagnose.RuleName, judged diagnose.Report) (speeds []speed) {
	if slices.Contains(ignore, speedRule) {
		return nil
	}
	accepted := map[snapshot.DeviceID]bool{}
	for _, f := range judged.Ignored {
		for _, id := range f.GPUs {
			accepted[id] = accepted[id] || f.Rule == speedRule
		}
	}
	figures := judged.Evidence.Distinct()
	guest, at := g.GPUs()[0].Host.Virtual.Or(false), make(map[unique.Handle[speedKey]]int, len(figures))
	speeds = slices.Grow(speeds, len(figures))
	// A collective may have been run several times.
	add := func(s speed) {
		if i, repeated := at[s.key]; repeated {
			speeds[i].rate = max(speeds[i].rate, s.rate)
		} else {
			at[s.key], speeds = len(speeds), append(speeds, s)
		}
	}
	for _, m := range figures {
		f := m.Flows[0]
		// What a broken pair seems to carry is no speed to hold others to.
		broken := f.IsDirect() && judged.Pairs.Of(f.From.GPU, f.To.GPU).State == diagnose.Broken
		if broken || !evidence.ShowsLinks(m) ||
			len(accepted) > 0 && slices.ContainsFunc(snapshot.GPUsOf(m.Flows...), func(id snapshot.DeviceID) bool { return accepted[id] }) {
			continue
		}
		name, method, within := g.FlowName(f), m.Case, marginOf(f.ThroughHost(), guest)
		for _, other := range m.Flows[1:] {
			method += " " + g.FlowName(other)
		}
		if len(m.Flows) > 1 {
			name += fmt.Sprintf(" with %d more at once", len(m.Flows)-1)
		}
		f.From, f.To = snapshot.End{NUMA: f.From.NUMA}, snapshot.End{NUMA: f.To.NUMA}
		add(speed{unique.Make(speedKey{name, method, m.Provenance, f}), m.Bandwidth.Value, within, setOfFlows(g, m.Flows)})
	}
	for _, c := range g.Snapshot().Collectives {
		if len(c.Results) == 0 || len(c.Caveats) > 0 || c.Partial || slices.ContainsFunc(c.Ranks, func(e snapshot.End) bool { return accepted[e.GPU] }) {
			continue
		}
		last := slices.MaxFunc(c.Results, func(a, b snapshot.CollectiveResult) int {
			return cmp.Or(cmp.Compare(a.Size, b.Size), cmp.Compare(a.Bus, b.Bus))
		})
		if last.Size > 0 && evidence.Large(last.Size) {
			name := fmt.Sprintf("%s of %v on %d GPUs", c.Operation.Or("a collective"), last.Size, len(c.Ranks))
			add(speed{unique.Make(speedKey{name: name, method: c.DataType, provenance: c.Provenance}), last.Bus, marginOf(true, guest), 0})
		}
	}
	return speeds
}

func setOfFlows(g *topology.Graph, flows []snapshot.Flow) (set gpuSet) {
	for _, f := range flows {
		for _, end := range [...]snapshot.End{f.From, f.To} {
			if gpu, known := g.GPU(end.GPU); known {
				set |= setOf(gpu)
			}
		}
	}
	return set
}

// slowing lists the rules whose findings would explain a low figure.
func slowing() []diagnose.RuleName {
	return append(nvlinkRules(), "pcie-width-degraded", "pcie-slot-narrow", "pcie-gen-degraded", "pcie-upstream-bottleneck", "c2c-degraded",
		"fabric-unhealthy", "acs-redirect", "p2p-slower-than-host", speedRule)
}

// median sorts the values.
func median(values []units.Rate) units.Rate {
	slices.Sort(values)
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

// compareSpeeds gives each slow node one outlier, for its worst figure.
func compareSpeeds(nodes []*entry) {
	type spread struct {
		rates         []units.Rate
		centre, floor units.Rate
	}
	spreads := map[unique.Handle[speedKey]]*spread{}
	for _, e := range nodes {
		for _, s := range e.speeds {
			all := spreads[s.key]
			if all == nil {
				all = &spread{}
				spreads[s.key] = all
			}
			all.rates = append(all.rates, s.rate)
		}
	}
	for _, all := range spreads {
		if len(all.rates) < fewest {
			continue
		}
		all.centre = median(all.rates)
		for i, rate := range all.rates {
			all.rates[i] = units.Rate(math.Abs(float64(rate - all.centre)))
		}
		all.floor = all.centre - deviations*madToSigma*median(all.rates)
	}
	for _, e := range nodes {
		what, severity, least, count := "", diagnose.Warn, 1.0, 0
		var worst symptom
		explained := true
		for _, s := range e.speeds {
			all := spreads[s.key]
			share := float64(s.rate / all.centre)
			if all.centre <= 0 || s.rate >= all.floor || share >= s.low {
				continue
			}
			if count++; share < s.clear {
				severity = diagnose.Fail
			}
			own := symptomOf(s.on, slowing()...)
			if explained = explained && e.causeOf(own) != ""; share < least {
				least, worst = share, own
				what = fmt.Sprintf("Speed of %s: %v %s, where the median of %d nodes is %s",
					s.key.Value().name, s.rate, s.key.Value().provenance, len(all.rates), all.centre.Number())
			}
		}
		if count > 1 {
			what += fmt.Sprintf("; %d figures are low in all", count)
		}
		if count == 0 {
			continue
		}
		o := Outlier{Topic: Speed, Severity: severity, What: what, symptom: worst}
		if explained {
			o.CausedBy = e.causeOf(worst)
		}
		e.differs(o)
	}
}
