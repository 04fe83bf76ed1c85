package engine

import (
	"errors"
	"slices"

	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// interval is when a flow's timed copies ran, counted from the opening of the gate.
type interval struct{ start, end units.Seconds }

const eventResolution units.Seconds = 0.5e-6

// intervals puts all lanes on one time line without subtracting events of two contexts:
// all are released at once, so in each context the first stream to be released marks time zero.
func intervals(lanes []*lane) ([]interval, error) {
	zero := map[*context]*cuda.Event{}
	for _, l := range lanes {
		if zero[l.context] == nil {
			zero[l.context] = l.released
			continue
		}
		later, err := l.released.Since(zero[l.context])
		if err != nil {
			return nil, err
		}
		if later < 0 {
			zero[l.context] = l.released
		}
	}
	all := make([]interval, len(lanes))
	for i, l := range lanes {
		start, errStart := l.start.Since(zero[l.context])
		length, errLength := l.end.Since(l.start)
		if err := errors.Join(errStart, errLength); err != nil {
			return nil, err
		}
		all[i] = interval{start, start + length}
	}
	return all, nil
}

// split cuts the first flow's interval at these times after its start. Each part is moved to where the first began,
// as though it were a run by itself, and the other flows move with it.
func split(whole []interval, at []units.Seconds) [][]interval {
	parts := make([][]interval, len(at)+1)
	var from units.Seconds
	for i := range parts {
		for _, t := range whole {
			parts[i] = append(parts[i], interval{t.start - from, t.end - from})
		}
		parts[i][0].start = whole[0].start
		if i < len(at) {
			parts[i][0].end, from = whole[0].start+at[i]-from, at[i]
		}
	}
	return parts
}

// overlap is how the flows of a sample lay in time.
type overlap int

const (
	together overlap = iota
	// backgroundShort means that a background flow ended while a timed one still ran.
	backgroundShort
	// serial means that a flow began only when a timed one was over, or the reverse.
	serial
)

func overlapOf(loads []plan.Load, times []interval) overlap {
	const slack = 0.02
	// Flows that take turns count as one, from the first's start to the last's end.
	times = slices.Clone(times)
	for i := range times {
		times[firstOnStream(loads, i)].end = times[i].end
	}
	for i := range times {
		times[i] = times[firstOnStream(loads, i)]
	}
	found := together
	for i, own := range times {
		for j, other := range times {
			switch {
			case i == j || loads[i].Background:
			case other.start >= own.end:
				return serial
			case loads[j].Background && other.end < own.end-slack*(own.end-own.start):
				found = backgroundShort
			}
		}
	}
	return found
}

// takeTurns reports whether two contexts of one GPU issue timed flows. The wait for a turn shows in no event of either.
func takeTurns(loads []plan.Load) bool {
	return slices.ContainsFunc(loads, func(a plan.Load) bool {
		return slices.ContainsFunc(loads, func(b plan.Load) bool {
			return !a.Background && !b.Background && a.Issuer().GPU == b.Issuer().GPU && a.Issuer() != b.Issuer()
		})
	})
}
