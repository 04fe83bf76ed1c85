package snapshot

import "github.com/gpuwire/gpuwire/internal/model/units"

// AnyNUMA is host memory whose node is not known.
const AnyNUMA NUMAID = -1

// End is one end of a flow: a GPU's memory, or a host's.
type End struct {
	Host HostID `json:"host"`
	// GPU is 0 for host memory.
	GPU DeviceID `json:"gpu,omitempty"`
	// Context tells apart the repeats of a GPU that was selected more than once. The first is 0.
	Context int `json:"context,omitempty"`
	// NUMA is the node of host memory, or AnyNUMA. It is 0 for a GPU.
	NUMA NUMAID `json:"numa,omitempty"`
}

// GPUEnd is the memory of a GPU.
func GPUEnd(host HostID, gpu DeviceID) End { return End{Host: host, GPU: gpu} }

// HostEnd is host memory on a NUMA node.
func HostEnd(host HostID, node NUMAID) End { return End{Host: host, NUMA: node} }

// IsHost reports whether the end is host memory.
func (e End) IsHost() bool { return e.GPU == 0 }

// Engine is what moves the bytes.
type Engine string

// The engines.
const (
	CopyEngine Engine = "copy-engine"
	Kernel     Engine = "kernel"
)

// Order is how a kernel's threads go through memory. The zero value is coalesced loads and stores.
type Order string

// The orders.
const (
	Strided Order = "strided"
	Random  Order = "random"
	// Bulk is the bulk copy instructions (TMA) of Hopper and later.
	Bulk Order = "bulk"
	// ReadOnly and WriteOnly are the two halves of a copy within one GPU.
	ReadOnly  Order = "read"
	WriteOnly Order = "write"
)

// Flow is a stream of copies from one memory to another.
type Flow struct {
	From   End    `json:"from"`
	To     End    `json:"to"`
	Engine Engine `json:"engine"`
	// Pull means that the destination GPU issues the copies, as reads. Otherwise the source does, as writes.
	// Host memory issues nothing, so a flow from the host is always pulled.
	Pull bool `json:"pull,omitempty"`
	// Staged means that the bytes pass through host memory between two GPUs.
	Staged bool `json:"staged,omitempty"`
	// TwoWay means that one kernel moves as many bytes back at the same time. The figure is still one way.
	TwoWay bool  `json:"two_way,omitempty"`
	Order  Order `json:"order,omitempty"`
	// Size is the size of one copy, or 0 where it is not known.
	Size units.Bytes `json:"size_bytes,omitempty"`
}

// Issuer is the GPU that starts the copies.
func (f Flow) Issuer() End {
	if f.From.IsHost() || f.Pull && !f.To.IsHost() {
		return f.To
	}
	return f.From
}

// Target is the end that the issuer reaches into.
func (f Flow) Target() End {
	if f.Issuer() == f.From {
		return f.To
	}
	return f.From
}

// IsPeer reports whether the flow joins two GPUs, or two contexts that stand in for them.
func (f Flow) IsPeer() bool { return !f.From.IsHost() && !f.To.IsHost() && f.From != f.To }

// IsLoopback reports whether the flow joins two contexts of one GPU, and so crosses no link.
func (f Flow) IsLoopback() bool { return f.IsPeer() && f.From.GPU == f.To.GPU }

// IsDirect reports whether the flow relies on peer access.
func (f Flow) IsDirect() bool { return f.IsPeer() && !f.IsLoopback() && !f.Staged }

// ThroughHost reports whether the flow's bytes pass through host memory.
func (f Flow) ThroughHost() bool { return f.From.IsHost() || f.To.IsHost() || f.Staged }

// GPUsOf lists the GPU at each end of the flows, with repeats.
func GPUsOf(flows ...Flow) []DeviceID {
	var ids []DeviceID
	for _, f := range flows {
		for _, end := range []End{f.From, f.To} {
			if !end.IsHost() {
				ids = append(ids, end.GPU)
			}
		}
	}
	return ids
}
