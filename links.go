package gpuwire

import (
	"cmp"

	"github.com/gpuwire/gpuwire/internal/model/fact"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
)

// LinkKind is the technology of a link.
type LinkKind string

// The kinds of link.
const (
	PCIe   LinkKind = "pcie"
	NVLink LinkKind = "nvlink"
	// C2C joins a GPU to a Grace CPU.
	C2C LinkKind = "c2c"
)

// Link is one physical link, as a GPU sees it. A number that is not known is 0, and text is then empty.
type Link struct {
	// GPU is a [GPU.Index].
	GPU  int
	Kind LinkKind
	// Number is nvidia-smi's for an NVLink. PCIe links count from the GPU's own, which is 0, towards the CPU.
	Number int
	// RemoteBusID is the PCI address of the far end: a [GPU.BusID], an NVSwitch or a PCIe port.
	RemoteBusID string
	// Down is true only where the link is known to be down. Some are so by design, and [Machine.Check] tells which.
	Down bool
	// Generation is the one that was read. An idle GPU lowers that of its PCIe link to save power.
	Generation int
	// Lanes is the width that a PCIe link trained at, and DesignedLanes is what both of its ends allow.
	Lanes, DesignedLanes int
	// GBPerSecond is the nominal one-way rate of data at that generation and width. [Machine.Predict] says what a copy gets.
	GBPerSecond float64

	_ struct{}
}

// Links lists the links that are known of each GPU. One that two GPUs share is listed for both.
// A matrix shows no single links, so a machine that was read from one alone has only its [Machine.Matrix].
func (m *Machine) Links() (links []Link) {
	for _, gpu := range m.wiring().GPUs() {
		for i, hop := range m.wiring().Chain(gpu.ID) {
			gen, width := cmp.Or(hop.LoadedGen().Or(0), hop.Gen().Or(0)), hop.Width().Or(0)
			links = append(links, Link{
				GPU: gpu.Number, Kind: PCIe, Number: i, RemoteBusID: string(hop.Port.BusID), Generation: int(gen),
				Lanes: int(width), DesignedLanes: int(hop.DesignedWidth.Or(0)), GBPerSecond: float64(topology.PCIeRate(gen, width)),
			})
		}
		for _, link := range gpu.NVLinks.Or(nil) {
			links = append(links, Link{
				GPU: gpu.Number, Kind: NVLink, Number: link.Index, RemoteBusID: string(link.Remote.Or(snapshot.NVLinkEnd{}).BusID),
				Down: fact.Is(link.Active, false), Generation: link.Generation.Or(0), GBPerSecond: float64(topology.NVLinkDataRate(link.Rate.Or(0))),
			})
		}
		c2c := gpu.C2C.Or(snapshot.C2C{})
		for i := range c2c.Present() {
			link := Link{GPU: gpu.Number, Kind: C2C, Number: i, Down: i >= c2c.Links}
			if c2c.LinkRate != nil && !link.Down {
				link.GBPerSecond = float64(*c2c.LinkRate)
			}
			links = append(links, link)
		}
	}
	return links
}

// NIC is an RDMA network adapter. Text that is not known is empty.
type NIC struct {
	// Name is the one that NCCL_IB_HCA takes, such as "mlx5_0".
	Name, Host, BusID string
	// GBPerSecond is the one-way rate of its active ports together. It is 0 where none is known to be active.
	GBPerSecond float64
	// Labels has the path to each GPU, in the order of [Machine.GPUs].
	Labels []Label

	_ struct{}
}

// NICs lists the machine's adapters, host by host.
func (m *Machine) NICs() (nics []NIC) {
	gpus := m.wiring().GPUs()
	for _, host := range m.wiring().Snapshot().Hosts {
		for _, known := range host.NICs {
			nic := NIC{Name: known.Name.Or(""), Host: host.Name.Or(""), BusID: string(known.BusID.Or(""))}
			for _, port := range known.Ports {
				if fact.Is(port.State, snapshot.PortActive) {
					nic.GBPerSecond += float64(port.Rate.Or(0))
				}
			}
			for _, gpu := range gpus {
				nic.Labels = append(nic.Labels, Label(m.wiring().Label(known.ID, gpu.ID).Or("")))
			}
			nics = append(nics, nic)
		}
	}
	return nics
}
