// Package gpuwire tells a Go program how a machine's NVIDIA GPUs are wired, what is wrong with that wiring,
// what it should deliver, which GPUs to use, and why a job failed or hung.
//
// It needs neither cgo nor a CUDA toolkit. It only looks: measuring is left to the gpuwire command.
package gpuwire

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gpuwire/gpuwire/internal/model/machines"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
	"github.com/gpuwire/gpuwire/internal/source/discover"
)

// ErrUnavailable is in the chain of an error from [Discover] where there is no usable driver or no GPU.
// The error's text says which, and what to do about it.
var ErrUnavailable = errors.New("no NVIDIA GPU is available")

// Machine is one machine as it was at one moment. It never changes, and is safe for concurrent use.
// Get one from [Discover], [Read], [ReadFiles] or [BuiltIn]. Package encoding/json saves and loads it.
// The zero value has no GPUs.
type Machine struct {
	graph *topology.Graph
	// hidden has the GPUs that CUDA_VISIBLE_DEVICES kept from the process that discovered them.
	hidden []snapshot.DeviceID
}

func (m *Machine) wiring() *topology.Graph {
	if m.graph == nil {
		return topology.New(&snapshot.Snapshot{})
	}
	return m.graph
}

// Discover reads this machine, through NVML, sysfs and procfs. It needs no privilege, creates no CUDA
// context and puts no load on a GPU. NVML is loaded into the calling process, and stays there.
// So is CUDA's driver library where CUDA_VISIBLE_DEVICES names some GPUs by numbers in CUDA's own order.
//
// Broken hardware can block a driver call for ever. Discover returns when ctx ends all the same,
// and leaves the blocked thread behind.
func Discover(ctx context.Context) (*Machine, error) {
	m, err := within(ctx, readThisMachine)
	if _, ok := errors.AsType[*discover.Unavailable](err); ok {
		// Only the text goes out, to keep the internal type out of the API.
		return nil, fmt.Errorf("%w: %s", ErrUnavailable, err.Error())
	}
	if err != nil {
		return nil, fmt.Errorf("discovering the GPUs: %w", err)
	}
	return m, nil
}

func readThisMachine() (*Machine, error) {
	machine, err := discover.Open(discover.Options{Root: os.Getenv(discover.RootVariable)})
	if err != nil {
		return nil, err
	}
	// The snapshot is good whether or not the driver lets go cleanly.
	defer func() { _ = machine.Close() }()
	s, err := machine.Snapshot()
	if err != nil {
		return nil, err
	}
	graph := topology.New(s)
	return &Machine{graph: graph, hidden: hiddenFromCUDA(graph)}, nil
}

// within waits for read, which cannot be interrupted, no longer than ctx allows.
func within(ctx context.Context, read func() (*Machine, error)) (*Machine, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	var m *Machine
	done := make(chan error, 1)
	go func() {
		var err error
		m, err = read()
		done <- err
	}()
	select {
	case err := <-done:
		return m, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// BuiltIn describes a well-known machine, healthy and idle, such as "dgx-h100", or one in a few words, such as
// "2x rtx3090, gen4 x8, bridges". It works on any system.
func BuiltIn(name string) (*Machine, error) {
	s, err := machines.Load(name)
	if err != nil {
		return nil, fmt.Errorf("loading a built-in machine: %w", err)
	}
	return &Machine{graph: topology.New(s)}, nil
}

// BuiltInNames lists the names that [BuiltIn] takes.
func BuiltInNames() []string { return machines.Names() }

// GPU describes one GPU. Text that is not known is empty.
type GPU struct {
	// Index is nvidia-smi's number, or a running number where the machine has several hosts.
	// CUDA numbers devices in its own way: match them by UUID.
	Index int
	Name  string
	UUID  string
	Host  string
	// BusID is the PCI address, such as "0000:c1:00.0".
	BusID string
	// CPUAffinity and NUMAAffinity are the nearest processors and memory nodes, as in "0-15,32-47".
	CPUAffinity  string
	NUMAAffinity string

	_ struct{} // Fields will be added, so literals must name theirs.
}

// GPUs lists the machine's GPUs by index.
func (m *Machine) GPUs() []GPU {
	var gpus []GPU
	for _, gpu := range m.wiring().GPUs() {
		gpus = append(gpus, GPU{
			Index: gpu.Number, Name: gpu.Name.Or(""), UUID: string(gpu.UUID.Or("")), BusID: string(gpu.BusID.Or("")),
			Host: gpu.Host.Name.Or(""), CPUAffinity: string(gpu.CPUs.Or("")), NUMAAffinity: string(gpu.NUMA.Or("")),
		})
	}
	return gpus
}

// indexed finds the GPU of each [GPU.Index].
func (m *Machine) indexed(indexes []int) (gpus []topology.GPU, err error) {
	all := m.wiring().GPUs()
	for _, index := range indexes {
		i := slices.IndexFunc(all, func(gpu topology.GPU) bool { return gpu.Number == index })
		if i < 0 {
			return nil, fmt.Errorf("there is no GPU %d", index)
		}
		gpus = append(gpus, all[i])
	}
	return gpus, nil
}

// Label names the path between two GPUs as `nvidia-smi topo -m` does: "X" for a GPU and itself, "NV" and a count
// of NVLinks, or "PIX", "PXB", "PHB", "NODE" or "SYS" for PCIe. It is "NET" where only a network joins the two,
// and empty where the path is not known.
type Label string

// NVLinks is the number of NVLinks that the label names, or 0.
func (l Label) NVLinks() int { return snapshot.Label(l).NVLinks() }

// Matrix gives the label of every pair of GPUs. Rows and columns are in the order of [Machine.GPUs].
func (m *Machine) Matrix() [][]Label {
	gpus := m.wiring().GPUs()
	matrix := make([][]Label, len(gpus))
	for i, from := range gpus {
		for _, to := range gpus {
			matrix[i] = append(matrix[i], Label(m.wiring().Label(from.ID, to.ID).Or("")))
		}
	}
	return matrix
}
