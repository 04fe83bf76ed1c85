package engine

import (
	"cmp"
	"slices"
	"time"

	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

const (
	// maxLaps bounds how far a background flow is stretched, and with it the work behind the gate.
	maxLaps = 4
	// maxRound bounds the samples laid out at once.
	maxRound = 8
)

// series gathers the samples of one trial.
type series struct {
	shape
	loads   []plan.Load
	rates   [][]units.Rate
	totals  []units.Rate
	runs    int
	serials int
	// untimed counts the samples with a time that is not positive.
	untimed int
	// cold drops the next sample.
	cold bool
}

func (e *Engine) bandwidth(trial plan.Trial) (plan.Result, error) {
	loads, err := e.fit(trial)
	if err != nil {
		return plan.Result{}, err
	}
	lanes, err := e.lanes(loads)
	if err != nil {
		return plan.Result{}, err
	}
	s := series{loads: loads, rates: make([][]units.Rate, len(loads)), shape: shape{laps: 1, parts: 1}, runs: max(1, trial.Runs)}
	// A process's first large copy within a GPU is 10% slow, which would pass for scatter.
	s.cold = loads[0].From == loads[0].To
	fixed := trial.Samples
	if trial.Swings {
		fixed, s.parts = cmp.Or(fixed, leastSamples), plan.SwingParts
	}
	audit := newAudit(e)
	for began := time.Now(); ; {
		wanted := s.wanted(fixed, time.Since(began))
		switch {
		case trial.Cover && !audit.coveredAll():
			wanted = maxRound
		case audit.anyWrong() && len(s.totals) > 0:
			wanted = 0 // The rate of a copy that loses bytes is of no interest.
		case time.Since(began) < trial.AtLeast:
			wanted = maxRound
		}
		if wanted == 0 {
			return s.result(e, audit, e.estimator(trial)), nil
		}
		if err := e.round(&s, lanes, audit, min(wanted, maxRound)); err != nil {
			return plan.Result{}, err
		}
	}
}

// round lays out the patterns for up to so many samples, times them, and only then verifies them,
// so that nothing disturbs the timing.
func (e *Engine) round(s *series, lanes []*lane, audit *audit, wanted int) error {
	var size units.Bytes
	for _, load := range s.loads {
		size += windowSize(load)
	}
	patterns := min(wanted, e.room(s.loads))
	if s.warms() {
		patterns = 1
	}
	e.begin(plan.Step{Bytes: size * units.Bytes(patterns)})
	slots, err := e.lay(s.loads, patterns, s.warms())
	if err != nil {
		return err
	}
	for _, slot := range slots {
		parts, err := e.samples(s, lanes, slot)
		if err != nil {
			return err
		}
		s.addRun(parts, wanted)
	}
	for _, slot := range slots {
		e.begin(plan.Step{Bytes: size})
		if err := audit.verify(slot); err != nil {
			return err
		}
	}
	return nil
}

// warms reports whether each run begins with a part that is no sample.
func (s *series) warms() bool { return s.parts > 1 }

// addRun takes at most so many samples from the parts of one run.
func (s *series) addRun(parts [][]interval, most int) {
	s.cold = s.cold || s.warms()
	laps, enough := s.laps, len(s.totals)+most
	for _, times := range parts {
		// Once the background has ended, the later parts ran alone too.
		if s.laps == laps && len(s.totals) < enough {
			s.add(times)
		}
	}
}

func (s *series) add(times []interval) {
	if s.cold {
		s.cold = false
		return
	}
	if slices.ContainsFunc(times, func(t interval) bool { return t.end <= t.start }) {
		// Where the clock never recovers, the trial must still end and verify its bytes.
		if s.untimed++; s.untimed <= maxRound {
			return
		}
		for i := range times {
			times[i] = interval{0, max(times[i].end-times[i].start, times[i].start-times[i].end, eventResolution)}
		}
	}
	switch overlapOf(s.loads, times) {
	case together:
	case backgroundShort:
		if s.laps < maxLaps {
			s.laps *= 2
			return
		}
		s.serials++
	case serial:
		s.serials++
	}
	var bytes units.Bytes
	var last units.Seconds
	for i, load := range s.loads {
		moved := moved(load)
		if load.Background {
			moved *= units.Bytes(s.laps)
		} else {
			moved /= units.Bytes(s.parts)
			// Lead-ins end at different times, so the total counts them and runs from the gate.
			bytes, last = bytes+moved+leadIn(load), max(last, times[i].end)
		}
		s.rates[i] = append(s.rates[i], moved.Per(times[i].end-times[i].start))
	}
	s.totals = append(s.totals, bytes.Per(last))
}

// wanted is how many more samples to take.
func (s *series) wanted(fixed int, spent time.Duration) int {
	if fixed > 0 {
		return max(0, fixed-len(s.totals))
	}
	wanted := 0
	for i, load := range s.loads {
		if !load.Background {
			wanted = max(wanted, more(load.Flow, s.rates[i], spent))
		}
	}
	return wanted
}

func (s *series) result(e *Engine, audit *audit, by estimator) plan.Result {
	result := plan.Result{
		Total:   figure(s.totals, by),
		Serial:  2*s.serials >= len(s.totals) || takeTurns(s.loads),
		Untimed: s.untimed > maxRound,
		Checks:  audit.checks(),
	}
	for i, load := range s.loads {
		result.Flows = append(result.Flows, plan.FlowResult{
			Flow: e.asRun(load.Flow), Rate: figure(s.rates[i], by), Corrupt: audit.wrong(load.Flow),
		})
	}
	return result
}
