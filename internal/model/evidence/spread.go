package evidence

import (
	"math"
	"slices"

	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// A run's samples span milliseconds, and do not show how a figure drifts over seconds. These shares do: they come
// from repeated runs on H100 and H200 guests, whose hosts were quiet in some and loaded in others.
const (
	hostWriteDrift = 0.03
	// A read waits for host memory, and so has slow spells while other work loads that. A spell can outlast all the
	// samples, which then look steady. Of two copies that contend for the memory, one swings as much.
	hostReadDrift = 0.08
	latencyDrift  = 0.04
	deviceDrift   = 0.005
)

// A read that contends with another copy has no slack, so any other work on the host slows it. Between runs it moves
// this many times as far as its own samples suggest.
const contendedReadSwing = 3

// Spread is the share of a figure by which a repeat differs from it at most, nine times in ten. run holds the figures
// that were taken with it. It is unknown for a figure of fewer than two samples, as an imported one is.
func Spread(m snapshot.Measurement, run []snapshot.Measurement) (share float64, known bool) {
	if m.Latency != nil {
		if own, known := scatter(*m.Latency); known {
			return join(latencyDrift, own), true
		}
	}
	if m.Bandwidth == nil {
		return 0, false
	}
	contends := len(slices.DeleteFunc(slices.Concat(m.Flows, m.Beside), func(f snapshot.Flow) bool { return !f.ThroughHost() })) > 1
	reads := slices.ContainsFunc(m.Flows, readsHost)
	switch own, known := scatter(*m.Bandwidth); {
	case !known:
		return 0, false
	case !slices.ContainsFunc(m.Flows, snapshot.Flow.ThroughHost):
		return join(deviceDrift, own), true
	case reads && contends:
		return join(hostReadDrift, max(contendedReadSwing*spellScatter(*m.Bandwidth), unsteadiness(m, run))), true
	case reads || contends || len(m.Beside) > 0:
		return join(hostReadDrift, max(own, unsteadiness(m, run))), true
	default:
		return join(hostWriteDrift, max(own, unsteadiness(m, run))), true
	}
}

func readsHost(f snapshot.Flow) bool { return f.From.IsHost() || f.Staged || f.TwoWay && f.To.IsHost() }

func join(drift, scatter float64) float64 { return min(1, math.Hypot(drift, scatter)) }

func scatter[T ~float64](f snapshot.Figure[T]) (float64, bool) {
	if f.Samples < 2 || f.Value <= 0 {
		return 0, false
	}
	// By Student's t, the medians of two runs differ by less than 1.5 times the range of three samples, nine times in
	// ten, and by less than 0.3 times the range of fifteen.
	factor := 0.05 + 3.3/(float64(f.Samples)-0.7)
	return factor * float64((f.Max-f.Min)/f.Value), true
}

// spellScatter is scatter for samples that share their slow spells: five count as one, but all as at least three.
func spellScatter(f snapshot.Figure[units.Rate]) float64 {
	f.Samples = min(f.Samples, max(3, f.Samples/5))
	share, _ := scatter(f)
	return share
}

// unsteadiness is the scatter that other work on the host causes. That work comes and goes, so one figure may be
// steady by luck, and the most erratic host copy of the same GPU tells more.
// A retest is left out, since over its many samples some dip is bound to come.
func unsteadiness(m snapshot.Measurement, run []snapshot.Measurement) (most float64) {
	gpu := m.Flows[0].Issuer().GPU
	for _, other := range run {
		if len(other.Flows) != 1 || other.Bandwidth == nil || other.Bandwidth.Samples < 3 || other.Retested {
			continue
		}
		if flow := other.Flows[0]; flow.ThroughHost() && flow.Issuer().GPU == gpu && ShowsLinks(other) {
			most = max(most, spellScatter(*other.Bandwidth))
		}
	}
	return most
}

// Agree reports whether two figures of one kind, each of its run, differ by no more than the wider of their spreads.
// However erratic their samples, they do not where one is under two thirds of the other.
func Agree(a, b snapshot.Measurement, runA, runB []snapshot.Measurement) bool {
	first, _ := Spread(a, runA)
	second, _ := Spread(b, runB)
	x, y := valueOf(a), valueOf(b)
	return math.Abs(x-y) <= min(max(first*x, second*y), max(x, y)/3)
}

func valueOf(m snapshot.Measurement) float64 {
	if m.Latency != nil {
		return float64(m.Latency.Value)
	}
	if m.Bandwidth != nil {
		return float64(m.Bandwidth.Value)
	}
	return 0
}
