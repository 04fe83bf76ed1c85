package engine

import (
	"errors"
	"fmt"

	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

const (
	// rotation is the least memory that copies move through: four times the largest GPU cache.
	rotation = 512 * units.MiB
	// hostCache is more than a CPU's cache keeps of what a device wrote.
	hostCache = 128 * units.MiB
	// headroom is left free on every GPU, for the driver and a desktop.
	headroom = 128 * units.MiB
	// granule is the driver's unit of allocation. A context's tally takes one.
	granule = 2 * units.MiB
)

// arena is all the memory that flows use at one end. It is handed out in a ring.
type arena struct {
	memory *cuda.Memory
	cursor units.Bytes
	// cache is how much must be written after a byte for no cache to hold it.
	cache units.Bytes
	// stray marks host memory that could not be put on its node.
	stray bool
}

// take returns the offset of the next size bytes. It reaches the very end before it wraps.
func (a *arena) take(size units.Bytes) units.Bytes {
	if a.cursor == a.memory.Size() {
		a.cursor = 0
	}
	offset := min(a.cursor, a.memory.Size()-size)
	a.cursor = offset + size
	return offset
}

// capacity is the most that a GPU's arena may hold.
func (e *Engine) capacity(end snapshot.End) (units.Bytes, error) {
	var held, repeats, waiting units.Bytes
	if a := e.arenas[end]; a != nil {
		held = a.memory.Size()
		if e.setup.Whole {
			return held, nil
		}
	}
	for _, g := range e.setup.GPUs {
		if g.End.GPU == end.GPU {
			repeats++
			if g.End == end || e.arenas[g.End] == nil {
				waiting++
			}
		}
	}
	c := e.contexts[end]
	free, err := c.FreeMemory()
	if err != nil {
		return 0, err
	}
	if c.Device.Integrated {
		free /= 2 // The rest is all that the host has.
	}
	size := held + max(0, free-headroom)/waiting
	if e.setup.Limit > 0 {
		size = min(size, e.setup.Limit/repeats-granule)
	}
	return size / granule * granule, nil
}

// Shortage is cuda.ErrOutOfMemory on one GPU, found before the driver was asked.
type Shortage struct {
	GPU        snapshot.DeviceID
	need, most units.Bytes
}

func (s Shortage) Error() string {
	return fmt.Sprintf("%v of GPU memory is needed and %v can be had", s.need, s.most)
}
func (s Shortage) Unwrap() error { return cuda.ErrOutOfMemory }

// reserve makes the arena at an end hold at least need bytes. user is a context that works with it.
func (e *Engine) reserve(end snapshot.End, need units.Bytes, user *context) error {
	old := e.arenas[end]
	if old != nil && old.memory.Size() >= need {
		return nil
	}
	e.begin(plan.Step{StartUp: true})
	size := roundUp(need, rotation)
	if !end.IsHost() {
		most, err := e.capacity(end)
		if err != nil {
			return err
		}
		if most < need {
			return Shortage{end.GPU, need, most}
		}
		if size = min(size, most); e.setup.Whole {
			size = most
		}
	}
	if old != nil {
		delete(e.arenas, end)
		if err := old.memory.Free(); err != nil {
			return err
		}
	}
	a, err := e.allocate(end, size, user)
	if least := roundUp(need, granule); errors.Is(err, cuda.ErrOutOfMemory) && least < size {
		a, err = e.allocate(end, least, user)
	}
	if err == nil {
		e.arenas[end] = a
	}
	return err
}

func (e *Engine) allocate(end snapshot.End, size units.Bytes, user *context) (*arena, error) {
	if !end.IsHost() {
		owner := e.contexts[end]
		memory, err := owner.Alloc(size)
		return &arena{memory: memory, cache: 2 * owner.Device.L2}, err
	}
	pages, err := e.hostPages(end, size)
	if err != nil {
		return nil, err
	}
	memory, placed, err := user.PinHost(pages)
	// Where there is a choice, a node without CPUs is never tried, and so is missed too.
	return &arena{memory: memory, cache: hostCache, stray: len(e.setup.Nodes) > 0 && end.NUMA != snapshot.AnyNUMA && !placed}, err
}

// asRun is the flow without the name of a node that its memory is not on.
func (e *Engine) asRun(flow snapshot.Flow) snapshot.Flow {
	a := e.arenas[flow.Target()]
	return strayed(flow, a != nil && a.stray)
}

func strayed(flow snapshot.Flow, stray bool) snapshot.Flow {
	for _, end := range []*snapshot.End{&flow.From, &flow.To} {
		if stray && end.IsHost() {
			end.NUMA = snapshot.AnyNUMA
		}
	}
	return flow
}

func roundUp(size, unit units.Bytes) units.Bytes { return (size + unit - 1) / unit * unit }
