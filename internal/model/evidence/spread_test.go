package evidence_test

import (
	"encoding/json"
	"errors"
	"math"
	"math/rand/v2"
	"os"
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
	return snapshot.Measurement{Provenance: snapshot.Measured, Flows: []snapshot.Flow{flow}, Bandwidth: &figure}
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
			share, _ := evidence.Spread(first, nil)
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
		if got := evidence.Agree(c.a, c.b, nil, nil); got != c.want {
			t.Errorf("%s: they agree: %v", name, got)
		}
	}
}

// The figures are those of the 16 host cases of bench, run again and again on an H200 whose host was shared.
// "contended" has only the two cases that read beside a write, on a lightly loaded host.
func TestASpreadHoldsRealRepeats(t *testing.T) {
	for name, want := range map[string]struct{ held, widest float64 }{
		"quiet": {0.99, 0.1}, "loaded": {0.89, 0.5}, "contended": {0.9, 0.4},
	} {
		data, err := os.ReadFile("testdata/repeats-" + name + ".json")
		var runs [][]snapshot.Measurement
		if err := errors.Join(err, json.Unmarshal(data, &runs)); err != nil {
			t.Fatal(err)
		}
		var held float64
		var shares []float64
		for i, repeat := range runs[1:] {
			for j, m := range runs[i] {
				share, _ := evidence.Spread(m, runs[i])
				if shares = append(shares, share); math.Abs(float64(repeat[j].Bandwidth.Value/m.Bandwidth.Value-1)) <= share {
					held++
				}
			}
		}
		slices.Sort(shares)
		if usual := shares[len(shares)/2]; held < want.held*float64(len(shares)) || usual > want.widest {
			t.Errorf("%s: the spread held %v of %d repeats, and was usually %.2f", name, held, len(shares), usual)
		}
	}
}

func TestOneErraticGPUDoesNotWidenAnothersSpread(t *testing.T) {
	out := func(gpu snapshot.DeviceID) snapshot.Flow {
		return snapshot.Flow{From: snapshot.GPUEnd(1, gpu), To: snapshot.HostEnd(1, 0), Size: 64 * units.MiB}
	}
	run := []snapshot.Measurement{measured(out(1), 40, 50, 55)}
	same, _ := evidence.Spread(measured(out(1), 55, 55, 55), run)
	other, _ := evidence.Spread(measured(out(2), 55, 55, 55), run)
	if same < 0.4 || other > 0.04 {
		t.Errorf("steady figures have the spreads %.2f on that GPU and %.2f on another", same, other)
	}
}

func TestManySamplesDoNotWidenASpread(t *testing.T) {
	out := snapshot.Flow{From: snapshot.GPUEnd(1, 1), To: snapshot.HostEnd(1, 0), Size: 64 * units.MiB}
	m := measured(out, append(slices.Repeat([]units.Rate{55}, 999), 40)...)
	if share, _ := evidence.Spread(m, []snapshot.Measurement{m}); share > 0.04 {
		t.Errorf("one dip in 1,000 samples gives the spread %.2f", share)
	}
}
