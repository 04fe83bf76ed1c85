package engine

import (
	"github.com/gpuwire/gpuwire/internal/driver/gpu"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// contextMemory is more of the host's memory than the driver takes for a context.
const contextMemory = units.GiB

// mapAhead takes the memory of host arenas while so many contexts are being made, which leaves the CPUs idle.
// Where the host is short it waits, since the contexts come first. A trial meets any failure again, and reports it.
func (e *Engine) mapAhead(hosts []snapshot.End, contexts int) {
	for _, end := range hosts {
		_, mapped := e.ahead[end]
		if mapped || e.arenas[end] != nil || gpu.HostAvailable() < rotation+units.Bytes(contexts)*contextMemory {
			continue
		}
		if pages, err := gpu.MapHost(rotation, e.nodeOf(end)); err == nil {
			e.ahead[end] = pages
		}
	}
}

// hostPages gives the memory for the arena at an end: what was taken ahead, if that has the size.
func (e *Engine) hostPages(end snapshot.End, size units.Bytes) (gpu.HostPages, error) {
	if pages, mapped := e.ahead[end]; mapped {
		delete(e.ahead, end)
		if size == rotation {
			return pages, nil
		}
		if err := pages.Free(); err != nil {
			return gpu.HostPages{}, err
		}
	}
	return gpu.MapHost(size, e.nodeOf(end))
}

func (e *Engine) nodeOf(end snapshot.End) *gpu.Node {
	if cpus, ok := e.setup.Nodes[end.NUMA]; ok {
		return &gpu.Node{ID: int(end.NUMA), CPUs: cpus}
	}
	return nil
}
