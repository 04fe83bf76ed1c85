package engine

import (
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/gpuwire/gpuwire/internal/driver/gpu"
	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
	"github.com/gpuwire/gpuwire/internal/testkit"
)

func TestTheWatchdogOpensAStuckGateAndDropsTheSample(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &gate{flag: new(uint64)}
		waitsForGatedWork := func() error {
			for atomic.LoadUint64(g.flag) != uint64(g.round) {
				time.Sleep(time.Millisecond)
			}
			return nil
		}
		for i, want := range []bool{false, false, true} {
			if clean, err := g.behind(nil, waitsForGatedWork); clean != want || err != nil {
				t.Errorf("sample %d: clean is %v, %v; want %v", i, clean, err, want)
			}
		}
	})
}

func TestStallsFarApartDoNotCostTheGate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g := &gate{flag: new(uint64)}
		for i, took := range []time.Duration{2 * patience, 0, 2 * patience, 0, 2 * patience} {
			clean, err := g.behind(nil, func() error {
				time.Sleep(took)
				return nil
			})
			if clean != (took == 0) || err != nil || g.useless {
				t.Errorf("sample %d: clean is %v, %v, and the gate is useless: %v", i, clean, err, g.useless)
			}
		}
	})
}

func TestTheGateOpensOnlyAfterQueuingAndAlsoAfterAnError(t *testing.T) {
	g, failure := &gate{flag: new(uint64)}, errors.New("queuing failed")
	_, err := g.behind(nil, func() error {
		if *g.flag == uint64(g.round) {
			t.Error("the gate is open during queuing")
		}
		return failure
	})
	if !errors.Is(err, failure) || *g.flag != uint64(g.round) {
		t.Errorf("got %v, with the gate at %d of %d", err, *g.flag, g.round)
	}
}

func TestOverlap(t *testing.T) {
	timed, loaded := []plan.Load{{}, {}}, []plan.Load{{}, {Background: true}}
	for name, c := range map[string]struct {
		loads []plan.Load
		times []interval
		want  overlap
	}{
		"side by side":                 {timed, []interval{{1, 10}, {1, 20}}, together},
		"one after the other":          {timed, []interval{{11, 20}, {1, 10}}, serial},
		"covered by the background":    {loaded, []interval{{1, 10}, {1, 20}}, together},
		"the background ended early":   {loaded, []interval{{1, 10}, {1, 8}}, backgroundShort},
		"the background came too late": {loaded, []interval{{1, 10}, {11, 30}}, serial},
	} {
		if got := overlapOf(c.loads, c.times); got != c.want {
			t.Errorf("%s: got %v; want %v", name, got, c.want)
		}
	}
}

func TestAShortBackgroundIsStretchedAndThenReported(t *testing.T) {
	load := plan.Load{Flow: snapshot.Flow{Size: units.MiB}, Copies: 1}
	background := load
	background.Background = true
	s := series{loads: []plan.Load{load, background}, rates: make([][]units.Rate, 2), shape: shape{laps: 1, parts: 1}}
	for range 3 {
		s.add([]interval{{1, 10}, {1, 2}})
	}
	if s.laps != maxLaps || len(s.totals) != 1 || s.serials != 1 {
		t.Errorf("got %d laps, and %d samples of which %d are not concurrent", s.laps, len(s.totals), s.serials)
	}
}

func TestAColdSampleDoesNotCount(t *testing.T) {
	s := series{loads: []plan.Load{{Flow: snapshot.Flow{Size: 10}, Copies: 1}}, rates: make([][]units.Rate, 1), shape: shape{laps: 1, parts: 1}, cold: true}
	for _, end := range []units.Seconds{2, 1, 1} {
		s.add([]interval{{0, end}})
	}
	if want := units.Bytes(10).Per(1); !slices.Equal(s.rates[0], []units.Rate{want, want}) {
		t.Errorf("got the rates %v, want only the two after the first", s.rates[0])
	}
}

func TestAnUnbrokenRunGivesTheSamplesAfterItsWarmUp(t *testing.T) {
	const size = units.Bytes(1e9)
	flow := snapshot.Flow{Size: size}
	loads := []plan.Load{{Flow: flow, Copies: 1, Repeats: 3}, {Flow: flow, Copies: 1, Repeats: 6, Background: true}}
	for name, c := range map[string]struct {
		backgroundEnd units.Seconds
		most, laps    int
		want          []units.Rate
	}{
		"each part is timed by itself":          {20, 3, 1, []units.Rate{1, 0.5, 0.25}},
		"no more are taken than are wanted":     {20, 2, 1, []units.Rate{1, 0.5}},
		"none counts that partly ran alone":     {14, 3, 2, []units.Rate{1, 0.5}},
		"the background is stretched only once": {9.5, 3, 2, nil},
	} {
		s := series{loads: loads, rates: make([][]units.Rate, 2), shape: shape{laps: 1, parts: plan.SwingParts}}
		s.addRun(split([]interval{{1, 16}, {1, c.backgroundEnd}}, []units.Seconds{8, 9, 11}), c.most)
		if !slices.Equal(s.rates[0], c.want) || s.laps != c.laps || s.serials != 0 {
			t.Errorf("%s: got %v with %d laps and %d serial samples, want %v with %d", name, s.rates[0], s.laps, s.serials, c.want, c.laps)
		}
		if want := (7 * size).Per(c.backgroundEnd - 1); slices.ContainsFunc(s.rates[1], func(r units.Rate) bool { return r != want }) {
			t.Errorf("%s: the background has the rates %v, want %v", name, s.rates[1], want)
		}
	}
}

func TestSamplingStopsOnceStable(t *testing.T) {
	peer := snapshot.Flow{From: snapshot.End{GPU: 1}, To: snapshot.End{GPU: 2}}
	host := snapshot.Flow{From: snapshot.HostEnd(1, snapshot.AnyNUMA), To: peer.To}
	steady, near, noisy := []units.Rate{50, 50.1, 50}, []units.Rate{54.8, 55.4, 55.4}, []units.Rate{50, 35, 50}
	for name, c := range map[string]struct {
		flow    snapshot.Flow
		samples []units.Rate
		spent   time.Duration
		want    int
	}{
		"too few, however slow":          {peer, steady[:1], time.Hour, 2},
		"steady":                         {peer, steady, 0, 0},
		"1% apart between GPUs":          {peer, near, 0, batches},
		"1% apart through the host":      {host, near, 0, 0},
		"noisy":                          {host, noisy, samplingTime / 2, batches},
		"noisy, and no time for a round": {host, noisy, samplingTime * 2 / 3, 0},
	} {
		if got := more(c.flow, c.samples, c.spent); got != c.want {
			t.Errorf("%s: got %d more samples; want %d", name, got, c.want)
		}
	}
}

func TestEstimators(t *testing.T) {
	samples := []units.Rate{50, 50, 20, 50, 35, 50, 50, 50, 50}
	for by, want := range map[estimator]units.Rate{plainMedian: 50, plainMean: 45, medianOfMeans: 45} {
		if got := figure(samples, by); got != (snapshot.Figure[units.Rate]{Value: want, Min: 20, Max: 50, Samples: 9}) {
			t.Errorf("estimator %d gives %+v; want %v", by, got, want)
		}
	}
	if got := figure([]units.Rate{50, 50, 50, 50, 2, 2}, medianOfMeans).Value; got != 50 {
		t.Errorf("one disturbed stretch moved the figure to %v", got)
	}
}

func TestWindowsLeaveNoGapAndSuitTheKernels(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		load := plan.Load{
			Flow:       snapshot.Flow{Size: gpu.Element * units.Bytes(rapid.IntRange(1, 1<<26).Draw(t, "elements"))},
			Copies:     rapid.IntRange(1, plan.MaxCopies).Draw(t, "copies"),
			Background: rapid.Bool().Draw(t, "background"),
		}
		if lead := leadIn(load); lead <= 0 || lead%gpu.Element != 0 || windowSize(load)%primer != 0 {
			t.Fatalf("a lead-in of %d in a window of %d", lead, windowSize(load))
		}
	})
}

func TestCoverageCountsEachByteOnce(t *testing.T) {
	testkit.Property(t, func(t *rapid.T) {
		var all extents
		bytes := map[units.Bytes]bool{}
		for _, start := range rapid.SliceOf(rapid.IntRange(0, 100)).Draw(t, "starts") {
			added := extent{units.Bytes(start), units.Bytes(start + rapid.IntRange(1, 20).Draw(t, "size"))}
			all = all.with(added)
			for b := added.start; b < added.end; b++ {
				bytes[b] = true
			}
		}
		if int(all.size()) != len(bytes) {
			t.Fatalf("got %d; want %d", all.size(), len(bytes))
		}
	})
}
