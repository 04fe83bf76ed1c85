// Package gpu is a CUDA context with gpuwire's kernels in it, and the host memory that goes with it.
package gpu

import (
	"errors"
	"slices"

	"github.com/gpuwire/gpuwire/internal/driver/gpu/kernels"
	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// Element is what a kernel's thread moves at a time. Sizes and offsets are multiples of it.
const Element units.Bytes = 16

const (
	scratchSize = 4 * units.KiB
	blockSize   = 512
)

// GPU is one context. One goroutine at a time may use it.
type GPU struct {
	*cuda.Context
	Device cuda.Device

	fill, verify, copy, exchange, chase cuda.Kernel
	probes                              probes
	bulk                                bulkKernels
	// work carries everything that is not timed.
	work *cuda.Stream
	// Kernels count in tally, because atomics do not cross PCIe. mailbox carries it to and from the CPU.
	tally, mailbox *cuda.Memory
	warm           bool
	undo           []func() error
}

// Open takes the device's primary context, or creates a separate one, and loads the kernels.
func Open(device cuda.Device, separate bool) (*GPU, error) {
	g := &GPU{Device: device}
	if err := g.open(separate); err != nil {
		return nil, errors.Join(err, g.Close())
	}
	return g, nil
}

func (g *GPU) open(separate bool) (err error) {
	create := g.Device.Primary
	if separate {
		create = g.Device.NewContext
	}
	if g.Context, err = create(); err != nil {
		return err
	}
	g.onClose(g.Context.Close)
	err = g.load(kernels.PTX(), map[string]*cuda.Kernel{
		"fill": &g.fill, "verify": &g.verify, "copy": &g.copy, "exchange": &g.exchange, "chase": &g.chase,
	})
	if err != nil {
		return err
	}
	if g.work, err = g.Stream(); err != nil {
		return err
	}
	if g.tally, err = g.Alloc(scratchSize); err != nil {
		return err
	}
	g.onClose(g.tally.Free)
	if g.mailbox, err = g.AllocPinned(scratchSize); err != nil {
		return err
	}
	g.onClose(g.mailbox.Free)
	return nil
}

func (g *GPU) load(ptx string, wanted map[string]*cuda.Kernel) error {
	module, err := g.Load(ptx)
	if err != nil {
		return err
	}
	g.onClose(module.Close)
	for name, kernel := range wanted {
		if *kernel, err = module.Kernel(name); err != nil {
			return err
		}
	}
	return nil
}

// scratch is a line of the GPU's memory to warm a kernel on.
func (g *GPU) scratch(i units.Bytes) cuda.Span {
	return g.tally.Slice(units.KiB+i*chaseLine, chaseLine)
}

func (g *GPU) onClose(undo func() error) { g.undo = append(g.undo, undo) }

// Close frees what the GPU made, newest first. Memory that the caller allocated must be freed before.
func (g *GPU) Close() error {
	var errs []error
	for _, undo := range slices.Backward(g.undo) {
		errs = append(errs, undo())
	}
	g.undo = nil
	return errors.Join(errs...)
}

// Stream creates a stream that lasts until Close.
func (g *GPU) Stream() (*cuda.Stream, error) {
	stream, err := g.NewStream()
	if err == nil {
		g.onClose(stream.Close)
	}
	return stream, err
}

// Event creates an event that lasts until Close.
func (g *GPU) Event() (*cuda.Event, error) {
	event, err := g.NewEvent()
	if err == nil {
		g.onClose(event.Close)
	}
	return event, err
}

// Warm runs every kernel once. The driver loads a kernel at its first launch and waits for the whole
// context to do so, which behind a closed gate would be for ever.
func (g *GPU) Warm() error {
	if g.warm {
		return nil
	}
	part := g.scratch
	err := errors.Join(
		g.Fill(part(0), 0),
		g.Copy(g.work, part(1), part(0)),
		g.Exchange(g.work, part(2), part(1), part(3), part(0), 1),
	)
	if err != nil {
		return err
	}
	if _, _, err := g.chaseWith(g.chase, part(2), 0, 1, 1); err != nil {
		return err
	}
	damage, err := g.Verify(part(3), 0)
	if err == nil && damage.Wrong > 0 {
		err = errors.New("a copy within the GPU's own memory gave wrong bytes")
	}
	g.warm = err == nil
	return err
}

// Wait blocks until everything that Fill queued is done.
func (g *GPU) Wait() error { return g.work.Wait() }

// Copy queues a copy by kernel.
func (g *GPU) Copy(stream *cuda.Stream, to, from cuda.Span) error {
	return stream.Launch(g.copy, onePerElement(to), to.Arg(), from.Slice(0, to.Size()).Arg(), elements(to))
}

// CopyBeside is Copy for one of several kernels that are to run at once. A kernel with blocks still to start
// holds back those of other streams, so each takes its share of the 1,024 threads that every multiprocessor holds.
func (g *GPU) CopyBeside(stream *cuda.Stream, to, from cuda.Span, kernels int) error {
	shape := onePerElement(to)
	shape.Blocks = min(shape.Blocks, uint32(max(1, 1024/blockSize*g.Device.Multiprocessors/kernels)))
	return stream.Launch(g.copy, shape, to.Arg(), from.Slice(0, to.Size()).Arg(), elements(to))
}

// Exchange queues one kernel that makes two copies of the same size at once, so many times over.
func (g *GPU) Exchange(stream *cuda.Stream, to, from, backTo, backFrom cuda.Span, passes int) error {
	size, shape := to.Size(), onePerElement(to)
	// Two blocks for each multiprocessor keep as many loads in flight as nvbandwidth's kernel does.
	// All have as much to do, since a last round of few blocks would idle the link.
	rounds := (shape.Blocks-1)/uint32(2*g.Device.Multiprocessors) + 1
	shape.Blocks = (shape.Blocks + rounds - 1) / rounds
	return stream.Launch(g.exchange, shape, to.Arg(), from.Slice(0, size).Arg(),
		backTo.Slice(0, size).Arg(), backFrom.Slice(0, size).Arg(), elements(to), cuda.Number(uint64(passes)))
}

func elements(span cuda.Span) cuda.Arg { return cuda.Number(uint64(span.Size() / Element)) }

// onePerElement leaves the balancing to the GPU's scheduler, which gives the fastest copies.
func onePerElement(span cuda.Span) cuda.Shape {
	return cuda.Shape{Blocks: uint32((span.Size()/Element + blockSize - 1) / blockSize), Threads: blockSize}
}
