// Package plan is the language of the benchmark engine: what to run, and what came of it.
// It holds no driver code, so the command's own process can speak it.
package plan

import (
	"time"

	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// Setup tells an engine about the machine, and sets what holds for all its trials.
type Setup struct {
	GPUs []GPU
	// Nodes lists the CPUs of each NUMA node. It is empty where the host has just one.
	Nodes map[snapshot.NUMAID][]int
	// Streams is the most flows that one GPU will issue at a time.
	Streams int
	// Limit bounds the memory taken on each GPU. Zero means whatever the trials need.
	Limit units.Bytes
	// Whole takes all the free memory of each GPU.
	Whole bool
	// Mean reports the mean of the samples in place of their median.
	Mean       bool
	SkipVerify bool
	// NoContexts leaves the GPUs to other workers, as the ranks of NCCL need where a GPU admits one process.
	NoContexts bool
}

// GPU is a context to work in.
type GPU struct {
	End  snapshot.End
	UUID snapshot.UUID
	// Primary takes the primary context also for a repeat of a GPU, which then needs a worker of its own.
	Primary bool
}

// Access says whether one context may reach into another's memory.
type Access struct {
	From, To snapshot.End
	Granted  bool
}

// Load is a flow and how much of it makes one sample.
type Load struct {
	snapshot.Flow
	// Copies is the number of timed copies that move memory of their own.
	Copies int
	// Repeats is the number of further ones, which go over that memory again.
	Repeats int
	// Background flows are there to load the machine: they are made to outlast the others.
	Background bool
	// Stream is 0 for a stream of its own. Loads of one issuer that share another number take turns.
	Stream int
}

// Passes is the number of all the timed copies.
func (l Load) Passes() int { return l.Copies + l.Repeats }

// Trial is a set of flows that run at the same time.
type Trial struct {
	Loads []Load
	// Latency times dependent loads by the destination of the one flow, in place of copies.
	Latency bool
	// At most one of these four is set. Shared is the far end of the one flow.
	Probe  Probe
	Loop   *Loop
	Memory Memory
	Shared *Shared
	// Exact forbids the engine to shrink the copies to fit the memory.
	Exact bool

	// Samples fixes the number of samples. With zero, sampling goes on until the figure is stable.
	Samples int
	// Runs is how often a sample goes through the gate, where a queue could not hold all its copies. Zero is once.
	Runs int
	// Swings means that the rate wanders, so that the figure is all the bytes of a few long samples over all their time.
	// Only the first load is timed. Its copies run in SwingParts equal parts, each of which goes over all its memory.
	Swings bool
	// AtLeast keeps the sampling going for this long.
	AtLeast time.Duration
	// Cover keeps it going until all the memory taken on each destination GPU has been written and verified.
	Cover bool
}

// Flows lists the trial's flows.
func (t Trial) Flows() []snapshot.Flow {
	flows := make([]snapshot.Flow, len(t.Loads))
	for i, load := range t.Loads {
		flows[i] = load.Flow
	}
	return flows
}

// Result is the outcome of a trial.
type Result struct {
	// Flows matches the trial's loads.
	Flows []FlowResult
	// Total is the bytes of all but the background flows, over the time until the last of them ended.
	Total   snapshot.Figure[units.Rate]
	Latency *snapshot.Figure[units.Nanoseconds]
	// Serial means that the flows did not run at the same time, as when they share a copy engine.
	Serial bool
	// Untimed means that the driver went on giving times that are not positive.
	Untimed bool
	// Checks holds one entry for each direction in which bytes moved, unless verification was skipped.
	Checks []snapshot.DataCheck
	// Lacks is what the machine would need for the trial, which then has no other result.
	Lacks string
	// Seed is that of the pattern that was last written into shared memory.
	Seed uint64
}

// FlowResult is the outcome of one flow.
type FlowResult struct {
	// Flow is as it really ran: perhaps smaller, or with host memory that could not be put on its node.
	Flow    snapshot.Flow
	Rate    snapshot.Figure[units.Rate]
	Corrupt bool
	// Time is what all the iterations of a loop took on the flow's stream, or one sample of a probe.
	Time units.Seconds
}

// Step announces a piece of work, so that whoever watches can give it a deadline.
type Step struct {
	// StartUp marks work that is slow by nature: loading a driver, creating contexts, pinning memory.
	StartUp bool
	// Bytes is how much the step moves.
	Bytes units.Bytes
	// Rounds is how often it waits for other processes, however little it moves.
	Rounds int
}
