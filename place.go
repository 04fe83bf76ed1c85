package gpuwire

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"github.com/gpuwire/gpuwire/internal/analysis/launch"
	"github.com/gpuwire/gpuwire/internal/analysis/place"
	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
	"github.com/gpuwire/gpuwire/internal/model/units"
	"github.com/gpuwire/gpuwire/p2p"
)

// PlaceRequest says which GPUs to choose. GPUs are named by their [GPU.Index].
type PlaceRequest struct {
	// Count is the size of each group. Groups is their number, and 0 means one.
	Count, Groups    int
	Require, Exclude []int
	MinMemoryBytes   int64

	_ struct{}
}

// Placement is a choice of GPUs. Its sentences are for people, and may change.
type Placement struct {
	// Groups holds the [GPU.Index] of each chosen GPU.
	Groups [][]int
	// GBPerSecond is the predicted one-way rate of the slowest group, or 0 where it is not known.
	GBPerSecond float64
	Reason      string
	Warnings    []string

	machine *Machine
}

// Place chooses the GPUs that can exchange data fastest, as `gpuwire place` does. It avoids degraded links, and the
// GPUs that were busy when the machine was discovered. On a machine from [Discover] it chooses only among the GPUs
// that CUDA_VISIBLE_DEVICES then left to this process.
func (m *Machine) Place(r PlaceRequest) (Placement, error) {
	require, errRequire := m.indexed(r.Require)
	exclude, errExclude := m.indexed(r.Exclude)
	if err := cmp.Or(errRequire, errExclude); err != nil {
		return Placement{}, fmt.Errorf("choosing GPUs: %w", err)
	}
	among := slices.DeleteFunc(m.wiring().GPUs(), func(gpu topology.GPU) bool { return slices.Contains(m.hidden, gpu.ID) })
	result, err := place.Choose(m.wiring(), place.Request{
		Count: r.Count, Groups: r.Groups, Among: among, Require: require, Exclude: exclude, MinMemory: units.Bytes(r.MinMemoryBytes),
	})
	if err != nil && len(m.hidden) > 0 {
		return Placement{}, fmt.Errorf("choosing GPUs: %w; CUDA_VISIBLE_DEVICES hides %s", public(err), topology.Titles(m.wiring().Among(m.hidden)))
	}
	if err != nil {
		return Placement{}, fmt.Errorf("choosing GPUs: %w", public(err))
	}
	placement := Placement{GBPerSecond: float64(result.Speed), Reason: result.Reason, Warnings: result.Warnings, machine: m}
	for _, group := range result.Groups {
		var indexes []int
		for _, gpu := range group {
			indexes = append(indexes, gpu.Number)
		}
		placement.Groups = append(placement.Groups, indexes)
	}
	return placement, nil
}

// Devices finds the chosen GPUs among those of a system, group by group. It matches them by UUID, since CUDA's numbers
// need not be nvidia-smi's. A GPU that CUDA does not show to this process is an error.
func (p Placement) Devices(system *p2p.System) ([][]*p2p.Device, error) {
	if p.machine == nil || system == nil {
		return nil, errors.New("finding the chosen GPUs: it takes a placement from Machine.Place, and an open system")
	}
	shown, groups := system.Devices(), make([][]*p2p.Device, len(p.Groups))
	for i, indexes := range p.Groups {
		gpus, err := p.machine.indexed(indexes)
		if err != nil {
			return nil, fmt.Errorf("finding the chosen GPUs: %w", err)
		}
		for _, gpu := range gpus {
			uuid := string(gpu.UUID.Or("unknown"))
			at := slices.IndexFunc(shown, func(d *p2p.Device) bool { return d.UUID() == uuid })
			if at < 0 {
				return nil, fmt.Errorf("finding the chosen GPUs: CUDA does not show %s, whose UUID is %s; "+
					"place them on a machine from Discover", gpu.Title(), uuid)
			}
			groups[i] = append(groups[i], shown[at])
		}
	}
	return groups, nil
}

// hiddenFromCUDA asks CUDA itself where only it knows which GPUs the numbers in CUDA_VISIBLE_DEVICES mean.
func hiddenFromCUDA(g *topology.Graph) []snapshot.DeviceID {
	inherited := launch.Inherit(g, launch.ReadEnvironment(os.Environ()))
	visible := func(gpu topology.GPU) bool { return slices.Contains(inherited.GPUs, gpu) }
	if inherited.Guessed {
		// Where CUDA does not start, p2p.Open will say why.
		if shown, err := cuda.Open(); err == nil {
			visible = func(gpu topology.GPU) bool {
				return slices.ContainsFunc(shown, func(d cuda.Device) bool { return d.UUID == string(gpu.UUID.Or("")) })
			}
		}
	}
	return topology.IDs(slices.DeleteFunc(g.GPUs(), visible))
}
