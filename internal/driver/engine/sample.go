package engine

import (
	"errors"
	"slices"

	"github.com/gpuwire/gpuwire/internal/driver/gpu"
	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// lane is the stream of one flow, which others may share, and the events that time it.
type lane struct {
	context *context
	stream  *cuda.Stream
	relay   *relay
	// kernels counts the streams of its context that copy by kernel in this trial.
	kernels int
	// released comes right after the gate, start after the lead-in, and end after the timed copies.
	released, start, end *cuda.Event
	// splits come between the parts of a run that is timed in parts.
	splits []*cuda.Event
}

// lanes gives each load a stream in the context that issues it.
func (e *Engine) lanes(loads []plan.Load) ([]*lane, error) {
	usedLanes, usedStreams, kernels := map[*context]int{}, map[*context]int{}, map[*context]int{}
	lanes := make([]*lane, len(loads))
	for i, load := range loads {
		c := e.contexts[load.Issuer()]
		l, err := nth(&c.lanes, usedLanes[c], c.newLane)
		if err != nil {
			return nil, err
		}
		lanes[i] = l
		usedLanes[c]++
		if l.relay, err = e.relayFor(load.Flow); err != nil {
			return nil, err
		}
		if first := firstOnStream(loads, i); first < i {
			l.stream = lanes[first].stream
			continue
		}
		if l.stream, err = nth(&c.streams, usedStreams[c], c.Stream); err != nil {
			return nil, err
		}
		usedStreams[c]++
		if load.Engine == snapshot.Kernel {
			kernels[c]++
		}
	}
	for _, l := range lanes {
		l.kernels = kernels[l.context]
	}
	return lanes, nil
}

// firstOnStream is the first of the loads with which load i takes turns.
func firstOnStream(loads []plan.Load, i int) int {
	if loads[i].Stream == 0 {
		return i
	}
	return slices.IndexFunc(loads, func(l plan.Load) bool { return l.Stream == loads[i].Stream && l.Issuer() == loads[i].Issuer() })
}

// nth takes from a pool, which grows by one where it is too small.
func nth[T any](pool *[]*T, n int, create func() (*T, error)) (*T, error) {
	if n == len(*pool) {
		item, err := create()
		if err != nil {
			return nil, err
		}
		*pool = append(*pool, item)
	}
	return (*pool)[n], nil
}

func (c *context) newLane() (*lane, error) {
	l := &lane{context: c}
	var errs [3]error
	l.released, errs[0] = c.Event()
	l.start, errs[1] = c.Event()
	l.end, errs[2] = c.Event()
	return l, errors.Join(errs[:]...)
}

// copy queues one part of a flow's windows.
func (l *lane) copy(windows []window, offset, size units.Bytes) error {
	flow, to, from := windows[0].flow, windows[0].to.Slice(offset, size), windows[0].from.Slice(offset, size)
	switch {
	case flow.TwoWay:
		return l.exchange(windows, offset, size, 1)
	case l.relay != nil:
		return l.relay.Copy(l.stream, l.relay.mark, to, from)
	case flow.Staged:
		return l.stream.CopyPeer(to, from)
	case flow.Order == snapshot.Strided:
		return l.context.Hop(l.stream, to, from, gpu.Strided)
	case flow.Order == snapshot.Random:
		return l.context.Hop(l.stream, to, from, gpu.Random)
	case flow.Order == snapshot.Bulk:
		return l.context.Bulk(l.stream, to, from)
	case flow.Order == snapshot.ReadOnly:
		return l.context.Read(l.stream, from, windows[0].seed.At(offset))
	case flow.Order == snapshot.WriteOnly:
		return l.context.Write(l.stream, to, windows[0].seed.At(offset))
	case flow.Engine == snapshot.Kernel && l.kernels > 1:
		return l.context.CopyBeside(l.stream, to, from, l.kernels)
	case flow.Engine == snapshot.Kernel:
		return l.context.Copy(l.stream, to, from)
	default:
		return l.stream.Copy(to, from)
	}
}

func (l *lane) exchange(windows []window, offset, size units.Bytes, passes int) error {
	out, back := windows[0], windows[1]
	return l.context.Exchange(l.stream, out.to.Slice(offset, size), out.from.Slice(offset, size),
		back.to.Slice(offset, size), back.from.Slice(offset, size), passes)
}

// shape is how one run through the gate is made of the loads.
type shape struct {
	// laps is how often a background flow goes over its copies.
	laps int
	// parts is the number of equal stretches in which a trial's one timed flow is timed, with no pause between them.
	parts int
}

// ends gives the event after each part.
func (l *lane) ends(parts int) ([]*cuda.Event, error) {
	for i := range parts - 1 {
		if _, err := nth(&l.splits, i, l.context.Event); err != nil {
			return nil, err
		}
	}
	return append(slices.Clone(l.splits[:parts-1]), l.end), nil
}

// queue puts one run of a flow on its lane.
func (l *lane) queue(load plan.Load, windows []window, how shape) error {
	each, parts := load.Passes()/how.parts, how.parts
	if load.Background {
		each, parts = load.Passes()*how.laps, 1
	}
	ends, err := l.ends(parts)
	if err != nil {
		return err
	}
	// The lead-in lies last in memory, so that the timed copies stay aligned.
	if err := errors.Join(l.copy(windows, primer+timed(load), leadIn(load)), l.stream.Record(l.start)); err != nil {
		return err
	}
	for _, end := range ends {
		if err := errors.Join(l.passes(load, windows, each), l.stream.Record(end)); err != nil {
			return err
		}
	}
	return nil
}

func (l *lane) passes(load plan.Load, windows []window, count int) error {
	if load.TwoWay {
		return l.exchange(windows, primer, timed(load), count/load.Copies)
	}
	for i := range count {
		if err := l.copy(windows, primer+units.Bytes(i%load.Copies)*load.Size, load.Size); err != nil {
			return err
		}
	}
	return nil
}

// run copies one slot, and gives the intervals of each part. It gives none where the watchdog had to open the gate.
func (e *Engine) run(loads []plan.Load, lanes []*lane, s slot, how shape) ([][]interval, error) {
	for i, l := range lanes {
		if err := l.copy(s[i], 0, primer); err != nil {
			return nil, err
		}
	}
	if err := waitAll(lanes); err != nil {
		return nil, err
	}
	queue := func() (err error) {
		// With no gate, nothing else gives several GPUs one time zero: queuing a flow may take until it is done.
		early := (e.gate.useless || anyStaged(loads)) &&
			slices.ContainsFunc(loads, func(l plan.Load) bool { return l.Issuer().GPU != loads[0].Issuer().GPU })
		for i, l := range lanes {
			switch {
			case !early:
				err = release(l)
			case i == 0:
				err = release(lanes...)
			}
			if err := errors.Join(err, l.queue(loads[i], s[i], how)); err != nil {
				return err
			}
		}
		return nil
	}
	clean, err := e.behindGate(loads, lanes, queue)
	if err != nil {
		return nil, err
	}
	if err := waitAll(lanes); err != nil || !clean {
		return nil, err
	}
	whole, err := intervals(lanes)
	if err != nil {
		return nil, err
	}
	splits := make([]units.Seconds, how.parts-1)
	for i := range splits {
		if splits[i], err = lanes[0].splits[i].Since(lanes[0].start); err != nil {
			return nil, err
		}
	}
	return split(whole, splits), nil
}

// samples goes through the gate as often as a sample needs, and gives the mean intervals of each part.
func (e *Engine) samples(s *series, lanes []*lane, slot slot) ([][]interval, error) {
	means := make([][]interval, s.parts)
	for i := range means {
		means[i] = make([]interval, len(lanes))
	}
	for range s.runs {
		var bytes units.Bytes
		for _, load := range s.loads {
			bytes += windowSize(load) + moved(load)*units.Bytes(s.laps)
		}
		e.begin(plan.Step{Bytes: bytes})
		parts, err := e.run(s.loads, lanes, slot, s.shape)
		if err != nil || parts == nil {
			return nil, err
		}
		for part, times := range parts {
			for i, t := range times {
				means[part][i].start += t.start / units.Seconds(s.runs)
				means[part][i].end += t.end / units.Seconds(s.runs)
			}
		}
	}
	return means, nil
}

func release(lanes ...*lane) (err error) {
	for _, l := range lanes {
		err = errors.Join(err, l.stream.Record(l.released))
	}
	return err
}

func anyStaged(loads []plan.Load) bool {
	return slices.ContainsFunc(loads, func(l plan.Load) bool { return l.Staged })
}

func (e *Engine) behindGate(loads []plan.Load, lanes []*lane, queue func() error) (clean bool, err error) {
	if anyStaged(loads) {
		// The driver may wait for one leg of a staged copy before it queues the next.
		return true, queue()
	}
	return e.gate.behind(streamsOf(lanes), queue)
}

func streamsOf(lanes []*lane) (streams []*cuda.Stream) {
	for _, l := range lanes {
		if !slices.Contains(streams, l.stream) {
			streams = append(streams, l.stream)
		}
	}
	return streams
}

func waitAll(lanes []*lane) error {
	for _, stream := range streamsOf(lanes) {
		if err := stream.Wait(); err != nil {
			return err
		}
	}
	return nil
}
