package measure

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/driver/worker"
	"github.com/gpuwire/gpuwire/internal/model/fact"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
	"github.com/gpuwire/gpuwire/internal/plumbing/progress"
)

// Admit makes contexts on those of the GPUs that may be loaded, and returns their ends.
// It records why any other is left out. It fills in the setup's GPUs, and its nodes unless anyNode is set.
func (s *Session) Admit(ctx context.Context, gpus []topology.GPU, setup plan.Setup, anyNode bool) []snapshot.End {
	gpus = s.Admissible(gpus)
	for i, end := range topology.Ends(gpus) {
		setup.GPUs = append(setup.GPUs, plan.GPU{End: end, UUID: gpus[i].UUID.Or("")})
	}
	if len(setup.GPUs) == 0 {
		return nil
	}
	if (s.setup.GPUs != nil || s.wholeGPUs() != nil) && !s.stopped {
		// A worker starts CUDA once, and in the environment that it was given, so other GPUs need another.
		s.closeWorkers(ctx)
		var err error
		if s.worker, err = worker.New(s.options.Timeout, worker.Options{Background: s.options.Background, Env: s.wholeGPUs()}); err != nil {
			_ = s.stop(ctx, err)
		}
	}
	if !anyNode {
		setup.Nodes = nodesOf(s.host())
	}
	s.setup = setup

	defer progress.Begin(ctx, "Starting CUDA").End()
	var ends []snapshot.End
	err := s.do(ctx, func(w *worker.Worker) error {
		started, err := w.Start(ctx, setup)
		if err != nil {
			return err
		}
		if ends = s.learn(started); len(ends) == 0 || setup.NoContexts {
			return nil
		}
		wanted := slices.Clone(ends)
		for _, end := range ends {
			wanted = append(wanted, s.graph.NearestMemory(end.GPU))
		}
		refused, err := w.Open(ctx, wanted)
		s.leaveOut(refused)
		ends = slices.DeleteFunc(ends, func(end snapshot.End) bool {
			return slices.ContainsFunc(refused, func(r worker.Refused) bool { return r.End == end })
		})
		return err
	})
	if fault, ok := errors.AsType[*worker.Fault](err); ok {
		err = refusalOf("CUDA failed while it was starting", fault)
	}
	if refusal, ok := errors.AsType[*worker.Refusal](err); ok {
		s.Skip(*refusal)
	}
	if err != nil {
		return nil
	}
	return ends
}

// wholeGPUs is the setting that shows CUDA the GPUs outside MIG mode, since it lists none of them beside an instance
// (the MIG User Guide, "CUDA Device Enumeration"). It is nil without MIG, and where the user has made the choice.
func (s *Session) wholeGPUs() []string {
	var uuids []string
	sliced := false
	for _, gpu := range s.graph.GPUs() {
		if uuid, known := gpu.UUID.Get(); fact.Is(gpu.MIG, true) {
			sliced = true
		} else if known {
			uuids = append(uuids, string(uuid))
		}
	}
	if _, chosen := os.LookupEnv(string(snapshot.CUDAVisibleDevices)); chosen || !sliced {
		return nil
	}
	return []string{string(snapshot.CUDAVisibleDevices) + "=" + strings.Join(uuids, ",")}
}

// Admissible gives those of the GPUs that may be loaded, and records why any other is left out.
func (s *Session) Admissible(gpus []topology.GPU) (admitted []topology.GPU) {
	var refused []worker.Refused
	for _, gpu := range gpus {
		if why, barred := s.bars(gpu); barred {
			refused = append(refused, worker.Refused{End: gpu.End(), Refusal: why})
		} else {
			admitted = append(admitted, gpu)
		}
	}
	s.leaveOut(refused)
	return admitted
}

// bars decides from NVML alone, before any context exists, whether a GPU must be left alone.
// The refusal's Why is a clause.
func (s *Session) bars(g topology.GPU) (worker.Refusal, bool) {
	refuse := func(reason snapshot.SkipReason, why, next string) (worker.Refusal, bool) {
		return worker.Refusal{Reason: reason, Why: why, Next: next}, true
	}
	var ours []snapshot.PID
	for _, p := range g.Processes.Or(nil) {
		if worker.IsBackground(p.PID) {
			ours = append(ours, p.PID)
		}
	}
	user, busy := g.Busy(ours...)
	switch {
	case !g.UUID.Known():
		return refuse(snapshot.SkipFailed, fmt.Sprintf("the driver cannot open it (%s)", g.UUID.Reason),
			"Look for Xid lines with `sudo dmesg | grep NVRM`.")
	case fact.Is(g.MIG, true):
		return refuse(snapshot.SkipMIG, "MIG divides it into slices, which have no peer access",
			"To test the whole GPU, drain it and turn MIG off with `sudo nvidia-smi -mig 0`.")
	case fact.Is(g.ComputeMode, snapshot.ComputeProhibited):
		return refuse(snapshot.SkipComputeMode, "its compute mode prohibits all work",
			"An administrator can allow it with `nvidia-smi -c DEFAULT`.")
	case busy && fact.Is(g.ComputeMode, snapshot.ComputeExclusive):
		return refuse(snapshot.SkipComputeMode, "it is in exclusive mode, and "+user, "Wait for that process to end.")
	case busy && !s.options.Force:
		return refuse(snapshot.SkipBusy, user, "Run again when it is idle, or add --force, which slows whatever is running.")
	case busy, len(ours) > 0:
		s.busy = append(s.busy, g.ID)
	}
	return worker.Refusal{}, false
}

// leaveOut records refusals whose Why is a clause, with the GPUs that share one in one sentence.
func (s *Session) leaveOut(refused []worker.Refused) {
	var done []worker.Refusal
	for _, first := range refused {
		if slices.Contains(done, first.Refusal) {
			continue
		}
		done = append(done, first.Refusal)
		var ids []snapshot.DeviceID
		for _, r := range refused {
			if r.Refusal == first.Refusal {
				ids = append(ids, r.End.GPU)
			}
		}
		why, format := first.Refusal, "%s was not tested: %s."
		if len(slices.Compact(slices.Sorted(slices.Values(ids)))) > 1 {
			format = "%s were not tested; for each, %s."
		}
		why.Why = fmt.Sprintf(format, topology.Titles(s.graph.Among(ids)), why.Why)
		s.Skip(why, ids...)
	}
}

// learn records CUDA's view, and returns the ends that it shows.
func (s *Session) learn(started worker.Started) []snapshot.End {
	host := s.host()
	var ends []snapshot.End
	var hidden []snapshot.DeviceID
	for _, g := range s.setup.GPUs {
		ordinal, shown := started.Ordinals[g.End.GPU]
		if !shown {
			hidden = append(hidden, g.End.GPU)
			continue
		}
		host.GPU(g.End.GPU).Ordinal = fact.Observed(ordinal, fact.CUDA)
		ends = append(ends, g.End)
	}
	if len(hidden) > 0 {
		s.Skip(*worker.Hidden("CUDA does not show " + topology.Titles(s.graph.Among(hidden))), hidden...)
	}
	for _, access := range started.Access {
		if host.Pair(access.From.GPU, access.To.GPU) == nil {
			host.Pairs = append(host.Pairs, snapshot.NewPair(access.From.GPU, access.To.GPU))
		}
		host.Pair(access.From.GPU, access.To.GPU).Edit().Access = fact.Observed(access.Granted, fact.CUDA)
	}
	s.update(host)
	return ends
}

// nodesOf lists the CPUs of each node that has any, where there is a choice.
func nodesOf(host *snapshot.Host) map[snapshot.NUMAID][]int {
	if len(host.NUMANodes) < 2 {
		return nil
	}
	nodes := map[snapshot.NUMAID][]int{}
	for _, node := range host.NUMANodes {
		if cpus, err := node.CPUs.Or("").IDs(); err == nil && len(cpus) > 0 {
			nodes[node.ID] = cpus
		}
	}
	return nodes
}
