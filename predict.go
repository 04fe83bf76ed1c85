package gpuwire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/gpuwire/gpuwire/internal/analysis/predict"
	"github.com/gpuwire/gpuwire/internal/measure/collective"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/topology"
	"github.com/gpuwire/gpuwire/internal/model/traffic"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// ErrUnknown is in the chain of an error from [Machine.Predict] or [Machine.Place] where too little is known of the machine.
// The error's text says what to supply.
var ErrUnknown = errors.New("too little is known of the machine")

// public lets only the text of a *predict.UnknownError out, to keep that type out of the API.
func public(err error) error {
	if _, ok := errors.AsType[*predict.UnknownError](err); ok {
		return fmt.Errorf("%w: %s", ErrUnknown, err.Error())
	}
	return err
}

// Transfer is a way to move data.
type Transfer string

// The transfers.
const (
	// Copy goes from one GPU to another.
	Copy Transfer = "copy"
	// HostToDevice and DeviceToHost join each GPU and pinned host memory, all at once.
	HostToDevice Transfer = "h2d"
	DeviceToHost Transfer = "d2h"

	// These are NCCL's collectives, with its default settings.
	AllReduce     Transfer = "all-reduce"
	AllGather     Transfer = "all-gather"
	ReduceScatter Transfer = "reduce-scatter"
	Broadcast     Transfer = "broadcast"
	Reduce        Transfer = "reduce"
	AllToAll      Transfer = "all-to-all"
	SendRecv      Transfer = "send-recv"
)

// PredictRequest says what to predict.
type PredictRequest struct {
	What Transfer
	// GPUs holds the [GPU.Index] of each that takes part, and is nil for all. A copy has two: its source and its destination.
	GPUs []int
	// Bytes is the size of each copy, or that of a collective as nccl-tests counts it.
	Bytes int64
	// Nodes runs a collective on so many copies of the machine, joined by their NICs. 0 means one.
	Nodes int

	_ struct{}
}

// Prediction is what a machine should deliver. Its sentences are for people, and may change.
type Prediction struct {
	// GBPerSecond is one way, and the bus bandwidth of a collective. Most such machines lie between the low and the high one.
	GBPerSecond, LowGBPerSecond, HighGBPerSecond float64

	Seconds   float64
	LimitedBy string
	// Assumptions are what the machine does not show, and Extrapolations what no figure behind the model covers.
	Assumptions, Extrapolations []string

	_ struct{}
}

// Predict says what a transfer should deliver, as `gpuwire predict` does.
func (m *Machine) Predict(r PredictRequest) (Prediction, error) {
	e, err := m.estimate(r)
	if err != nil {
		return Prediction{}, fmt.Errorf("predicting %q: %w", r.What, public(err))
	}
	return Prediction{
		GBPerSecond: float64(e.Rate.Expected), LowGBPerSecond: float64(e.Rate.Low), HighGBPerSecond: float64(e.Rate.High),
		Seconds: float64(e.Seconds), LimitedBy: e.LimitedBy, Assumptions: e.Assumptions, Extrapolations: e.Extrapolations,
	}, nil
}

func (m *Machine) estimate(r PredictRequest) (e predict.Estimate, err error) {
	gpus := m.wiring().GPUs()
	if len(r.GPUs) > 0 {
		if gpus, err = m.indexed(r.GPUs); err != nil {
			return e, err
		}
	}
	p := predict.New(m.wiring(), predict.Options{})
	flow := traffic.Flow{Flow: snapshot.Flow{Engine: snapshot.CopyEngine, Size: units.Bytes(r.Bytes)}}
	var flows []traffic.Flow
	op := snapshot.Operation(r.What)
	isCollective := slices.Contains(collective.Operations(), op)
	switch {
	case r.Bytes <= 0:
		return e, errors.New("the request's Bytes must be above zero")
	case r.Nodes < 0:
		return e, errors.New("the request's Nodes is negative")
	case !isCollective && r.What != Copy && r.What != HostToDevice && r.What != DeviceToHost:
		return e, errors.New("there is no such transfer")
	case len(gpus) == 0:
		return e, predict.NoGPU()
	case isCollective:
		ranks, err := p.Join(predict.Ranks{Ends: topology.Ends(gpus), Nodes: r.Nodes})
		if err != nil {
			return e, err
		}
		return ranks.Predict(op, flow.Size).Estimate, nil
	case r.Nodes > 1:
		return e, errors.New("only a collective runs on several nodes")
	case r.What != Copy:
		if flows, err = traffic.Pattern(r.What).Flows(m.wiring(), topology.Ends(gpus), flow); err != nil {
			return e, err
		}
	case len(gpus) != 2:
		return e, fmt.Errorf("a copy joins two GPUs, not %d", len(gpus))
	default:
		flow.From, flow.To = gpus[0].End(), gpus[1].End()
		flows = append(flows, flow)
	}
	t, err := p.Traffic(flows)
	return t.Estimate, err
}
