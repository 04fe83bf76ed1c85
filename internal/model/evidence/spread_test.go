package evidence_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/gpuwire/gpuwire/internal/model/evidence"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

func measured(flow snapshot.Flow, samples ...units.Rate) snapshot.Measurement {
	slices.Sort(samples)
	n := len(samples)
	figure := snapshot.Figure[units.Rate]{Value: samples[n/2], Min: samples[0], Max: samples[n-1], Samples: n}
	return snapshot.Measurement{Flows: []snapshot.Flow{flow}, Bandwidth: &figure}
}

func TestASpreadHoldsNineRepeatsInTen(t *testing.T) {
	peer := snapshot.Flow{From: snapshot.GPUEnd(1, 1), To: snapshot.GPUEnd(1, 2)}
	random := rand.New(rand.NewPCG(1, 2))
	for _, n := range []int{3, 5, 9, 15} {
		run := func() snapshot.Measurement {
			samples := make([]units.Rate, n)
			for i := range samples {
				samples[i] = units.Rate(100 + 3*random.NormFloat64())
			}
			return measured(peer, samples...)
		}
		const runs = 4000
		held := 0
		for range runs {
			first, repeat := run(), run()
			share, _ := evidence.Spread(first)
			if gap := float64(repeat.Bandwidth.Value/first.Bandwidth.Value - 1); -share <= gap && gap <= share {
				held++
			}
		}
		if held < runs*88/100 || held > runs*98/100 {
			t.Errorf("the spread of %d samples held %d of %d repeats", n, held, runs)
		}
	}
}

func TestAgree(t *testing.T) {
	peer := snapshot.Flow{From: snapshot.GPUEnd(1, 1), To: snapshot.GPUEnd(1, 2)}
	host := snapshot.Flow{From: snapshot.HostEnd(1, 0), To: snapshot.GPUEnd(1, 2)}
	out := snapshot.Flow{From: host.To, To: host.From}
	for name, c := range map[string]struct {
		a, b snapshot.Measurement
		want bool
	}{
		"a host drifts":       {measured(host, 55, 55, 55), measured(host, 54, 54, 54), true},
		"a read's slow spell": {measured(host, 53.1, 53.2, 53.2), measured(host, 48.9, 49, 49.3), true},
		"a write has none":    {measured(out, 53.1, 53.2, 53.2), measured(out, 48.9, 49, 49.3), false},
		"a link does not":     {measured(peer, 55, 55, 55), measured(peer, 54, 54, 54), false},
		"noisy samples":       {measured(peer, 50, 55, 56), measured(peer, 50, 50, 50), true},
		"erratic and slow":    {measured(host, 5, 20, 55), measured(host, 55, 55, 55), false},
		"imported":            {measured(host, 55), measured(host, 54), false},
	} {
		if got := evidence.Agree(c.a, c.b); got != c.want {
			t.Errorf("%s: they agree: %v", name, got)
		}
	}
}
