package diagnose

import (
	"cmp"
	"slices"

	"github.com/gpuwire/gpuwire/internal/analysis/predict"
	"github.com/gpuwire/gpuwire/internal/model/evidence"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// figure is a measured or imported bandwidth, with what it is held against.
type figure struct {
	snapshot.Measurement
	want  predict.Range
	rated bool
	// usual is what like paths of the host give, or 0 where there are none. odd means that this one falls short of them.
	usual units.Rate
	odd   bool
}

// likeness is the same for the paths of a host that should be equally fast.
type likeness struct {
	host         snapshot.HostID
	benchmark    string
	provenance   snapshot.Provenance
	from, to     string
	engine       snapshot.Engine
	pull, near   bool
	kind         topology.RouteKind
	label        snapshot.Label
	designed     units.Rate
	crossesNodes bool
	// least is the share of its siblings' rate that a healthy path reaches.
	least float64
}

// The shares of their siblings' rate that healthy paths reach.
const (
	// Twelve pairs of a four-GH200 node lay within 0.03% (https://github.com/openfabric-systems/simllm,
	// examples/gh200_hardware_envelope_v1/RESULTS.md), and one lost link of six is 17%.
	leastOverNVLink = 0.9
	// Root complexes differ in their distance from memory, and an imported figure cannot be measured again.
	leastOverSeenLinks = 0.75
	// Unseen, one path may cross between sockets and another not. Half the rate is still found.
	leastOverUnseenLinks = 0.6
	// leastUnderRange is for a figure that is under its range too, where its siblings are not.
	leastUnderRange = 0.85
)

func likenessOf(g *topology.Graph, f figure, route topology.Route) likeness {
	flow := f.Flows[0]
	issuer := flow.Issuer()
	name := func(end snapshot.End) string {
		if gpu, ok := g.GPU(end.GPU); ok {
			return "GPU " + gpu.Name.Or("")
		}
		return ""
	}
	l := likeness{
		host: issuer.Host, benchmark: f.Case, provenance: f.Provenance, from: name(flow.From), to: name(flow.To), engine: flow.Engine,
		pull: flow.Pull, near: flow.Target() == g.NearestMemory(issuer.GPU), kind: route.Kind, least: leastOverSeenLinks,
	}
	for _, hop := range route.Hops {
		if rate, known := hop.Designed.Get(); known {
			l.designed = min(cmp.Or(l.designed, rate), rate)
		}
		l.crossesNodes = l.crossesNodes || hop.ID.Kind == topology.HopSocket
	}
	switch {
	case route.Kind == topology.RoutePCIePeer || route.Kind == topology.RouteStaged:
		l.label = g.PCIeLabel(flow.From.GPU, flow.To.GPU).Or("")
	case flow.IsDirect() && f.Provenance == snapshot.Measured:
		l.least = leastOverNVLink
	}
	gpu, _ := g.GPU(issuer.GPU)
	switch {
	case len(f.want.Assumptions) > 0:
		l.least = 0 // Nothing shows that these paths are alike.
	case f.want.Assumed, route.ThroughCPU, route.Kind == topology.RouteStaged, !flow.IsPeer() && madeUpTree(gpu.Host):
		l.least = leastOverUnseenLinks
	}
	return l
}

// figuresOf gives each bandwidth its range, and holds each lone copy against those of like paths.
func figuresOf(g *topology.Graph, measurements []snapshot.Measurement) []figure {
	ranges := predict.NewRanges(g)
	figures, groups := make([]figure, 0, len(measurements)), map[likeness][]int{}
	for _, m := range measurements {
		if m.Bandwidth == nil {
			continue
		}
		f := figure{Measurement: m}
		f.want, f.rated = ranges.For(m)
		if flow := m.Flows[0]; f.rated && f.want.Expected > 0 && evidence.Lone(m) && evidence.ShowsLinks(m) && flow.From != flow.To &&
			!misplaced(g, snapshot.GPUsOf(flow)) {
			like := likenessOf(g, f, ranges.Route(flow))
			groups[like] = append(groups[like], len(figures))
		}
		figures = append(figures, f)
	}
	for like, members := range groups {
		compare(figures, members, like.least, measurements)
	}
	return figures
}

// compare marks the odd ones of a group. Shares of the expected rate are compared, since copies may differ in size.
func compare(figures []figure, members []int, least float64, run []snapshot.Measurement) {
	share := func(i int) float64 { return float64(figures[i].Bandwidth.Value / figures[i].want.Expected) }
	if !slices.ContainsFunc(members, func(i int) bool {
		return evidence.PathOf(figures[i].Flows[0]) != evidence.PathOf(figures[members[0]].Flows[0])
	}) {
		return
	}
	slices.SortFunc(members, func(a, b int) int { return cmp.Compare(share(a), share(b)) })
	middle := members[len(members)/2]
	median := share(middle)
	if len(members) > 2 {
		median = (median + share(members[(len(members)-1)/2])) / 2
	}
	for _, i := range members {
		f, limit := &figures[i], least
		if f.usual = units.Rate(median) * f.want.Expected; f.Bandwidth.Value < f.want.Low && f.usual >= f.want.Low {
			limit = max(limit, leastUnderRange)
		}
		f.odd = share(i) < limit*median && !evidence.Agree(f.Measurement, figures[middle].Measurement, run, run)
	}
}

// Odd gives the flows whose figure falls short of those of like paths. Each is reported only once it was measured again alone.
func Odd(g *topology.Graph) map[snapshot.Flow]bool {
	odd := map[snapshot.Flow]bool{}
	for _, f := range figuresOf(g, evidence.Of(g.Snapshot()).Standing()) {
		if f.odd {
			odd[f.Flows[0]] = true
		}
	}
	return odd
}
