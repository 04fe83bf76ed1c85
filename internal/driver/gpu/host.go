package gpu

import (
	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// Node is a NUMA node on which to put host memory.
type Node struct {
	ID   int
	CPUs []int
}

// HostPages is host memory that is in place, and not yet pinned.
type HostPages struct {
	*cuda.Pages
	node   *Node
	placed bool
}

// MapHost takes host memory, on the node unless that is nil. It needs no context.
func MapHost(size units.Bytes, node *Node) (HostPages, error) {
	pages, err := mapPages(size)
	if err != nil {
		return HostPages{}, err
	}
	return HostPages{pages, node, populate(pages.Bytes(), node)}, nil
}

// PinHost takes the pages over, and gives memory that every context can reach.
// A container may forbid the node, so placed says whether the memory is really there.
func (g *GPU) PinHost(h HostPages) (memory *cuda.Memory, placed bool, err error) {
	size := units.Bytes(len(h.Bytes()))
	if memory, err = g.Pin(h.Pages); err == nil {
		return memory, h.placed, nil
	}
	if err := h.Free(); err != nil {
		return nil, false, err
	}
	// Some platforms pin only what the driver allocates itself, which is ten times slower.
	placed = near(h.node, func() { memory, err = g.AllocPinned(size) })
	return memory, placed, err
}

// PageableMemory allocates host memory as a program's own is, and does not pin it.
func (g *GPU) PageableMemory(size units.Bytes) (*cuda.Memory, error) {
	pages, err := mapPages(size)
	if err != nil {
		return nil, err
	}
	populate(pages.Bytes(), nil)
	return g.Unpinned(pages), nil
}
