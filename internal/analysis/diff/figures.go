package diff

import (
	"fmt"
	"maps"
	"slices"

	"github.com/gpuwire/gpuwire/internal/analysis/diagnose"
	"github.com/gpuwire/gpuwire/internal/model/evidence"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// How far a figure moves from day to day on one healthy machine, as a share of it. Its own spread, which is that of
// a prompt repeat, counts where it is wider. A guest shares its host's memory with neighbours that it cannot see.
const (
	linkNoise  = 0.05
	hostNoise  = 0.12
	guestNoise = 0.35
)

// sameFlow reports whether y, in the second snapshot, is x of the first.
func (c *comparison) sameFlow(x, y snapshot.Flow) bool {
	if evidence.Large(x.Size) && evidence.Large(y.Size) {
		x.Size = y.Size
	}
	for _, ends := range [][2]*snapshot.End{{&x.From, &y.From}, {&x.To, &y.To}} {
		end, other := ends[0], ends[1]
		if !end.IsHost() && c.gpus[end.GPU] == 0 {
			return false
		}
		end.Host, end.GPU = c.hosts[end.Host], c.gpus[end.GPU]
		if end.NUMA == snapshot.AnyNUMA || other.NUMA == snapshot.AnyNUMA {
			end.NUMA = other.NUMA
		}
	}
	return x == y
}

func (c *comparison) compareFigures() {
	others := evidence.Of(c.b.Snapshot()).Distinct()
	for _, x := range evidence.Of(c.a.Snapshot()).Distinct() {
		alike := func(y snapshot.Measurement) bool {
			return (x.Latency == nil) == (y.Latency == nil) && (x.Case == y.Case || x.Case == "" || y.Case == "") &&
				slices.EqualFunc(x.Flows, y.Flows, c.sameFlow) && slices.EqualFunc(x.Beside, y.Beside, c.sameFlow)
		}
		i := slices.IndexFunc(others, alike)
		if i < 0 {
			continue
		}
		y := others[i]
		others = slices.Delete(others, i, i+1)
		if evidence.Agree(x, y, c.a.Snapshot().Measurements, c.b.Snapshot().Measurements) {
			continue
		}
		flow := about{c, c.a.FlowName(x.Flows[0])}
		if len(x.Flows)+len(x.Beside) > 1 && x.Case != "" {
			flow.subject += " in " + x.Case
		}
		compareFigure(flow, "bandwidth", units.Rate.String, x.Bandwidth, y.Bandwidth, c.noise(x.Flows))
		compareFigure(flow, "latency", nanoseconds, x.Latency, y.Latency, max(hostNoise, c.noise(x.Flows)))
	}
}

func (c *comparison) noise(flows []snapshot.Flow) float64 {
	guest := func(h snapshot.Host) bool { return h.Virtual.Or(false) }
	switch {
	case !slices.ContainsFunc(flows, snapshot.Flow.ThroughHost):
		return linkNoise
	case slices.ContainsFunc(c.a.Snapshot().Hosts, guest), slices.ContainsFunc(c.b.Snapshot().Hosts, guest):
		return guestNoise
	}
	return hostNoise
}

func compareFigure[T ~float64](c about, topic Topic, text func(T) string, a, b *snapshot.Figure[T], noise float64) {
	if a == nil || b == nil {
		return
	}
	c.unless(near(a.Value, b.Value, noise), topic, string(topic), text(a.Value), text(b.Value))
}

func nanoseconds(t units.Nanoseconds) string { return fmt.Sprintf("%.4g ns", t) }

// compareCollectives goes by the best bus bandwidth at the largest size that both runs have.
func (c *comparison) compareCollectives() {
	sameRank := func(x, y snapshot.End) bool { return c.gpus[x.GPU] == y.GPU }
	for _, x := range c.a.Snapshot().Collectives {
		others := c.b.Snapshot().Collectives
		i := slices.IndexFunc(others, func(y snapshot.Collective) bool {
			return len(x.Caveats)+len(y.Caveats) == 0 && x.Operation.Or("") == y.Operation.Or("") && x.DataType == y.DataType &&
				x.Graph == y.Graph && x.Buffers == y.Buffers && slices.EqualFunc(x.Ranks, y.Ranks, sameRank)
		})
		if i < 0 {
			continue
		}
		before, after := bestBySize(x), bestBySize(others[i])
		for _, size := range slices.Backward(slices.Sorted(maps.Keys(before))) {
			if after[size] > 0 && evidence.Large(size) {
				run := about{c, fmt.Sprintf("%s of %v on %d GPUs", x.Operation.Or("a collective"), size, len(x.Ranks))}
				run.unless(near(before[size], after[size], hostNoise), "bus-bandwidth", "bus bandwidth",
					before[size].String(), after[size].String())
				break
			}
		}
	}
}

func bestBySize(run snapshot.Collective) map[units.Bytes]units.Rate {
	best := map[units.Bytes]units.Rate{}
	for _, r := range run.Results {
		best[r.Size] = max(best[r.Size], r.Bus)
	}
	return best
}

func (c *comparison) compareData() {
	arrival := func(check snapshot.DataCheck) string {
		if check.Mismatch != nil {
			return "wrong"
		}
		return "right"
	}
	others := c.b.Snapshot().DataChecks
	for _, x := range c.a.Snapshot().DataChecks {
		if i := slices.IndexFunc(others, func(y snapshot.DataCheck) bool { return c.sameFlow(x.Flow, y.Flow) }); i >= 0 {
			about{c, c.a.FlowName(x.Flow)}.text("data", "data", arrival(x), arrival(others[i]))
		}
	}
}

// compareFindings covers every setting that a rule judges, such as ACS and the IOMMU.
func (c *comparison) compareFindings() {
	before, after := diagnose.Run(c.a, nil), diagnose.Run(c.b, nil)
	state := func(r diagnose.Report, rule diagnose.RuleName) string {
		if outcome := r.Outcome(rule); outcome == diagnose.Found || outcome == diagnose.Clear {
			return string(outcome)
		}
		return ""
	}
	for _, rule := range diagnose.Rules() {
		about{c, "rule"}.text("rule", string(rule), state(before, rule), state(after, rule))
	}
}
