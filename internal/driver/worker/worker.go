package worker

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

const (
	// startUpFactor times the timeout is for steps that are slow by nature:
	// without persistence mode, a driver takes seconds to start each GPU.
	startUpFactor = 12
	// slowest is the rate that the deadline allows for a step's bytes, beyond the timeout.
	slowest units.Rate = 2
	// slowestRound is for ranks that share a GPU, and each wait for their time slice.
	slowestRound = 10 * time.Millisecond
)

// Worker is the parent's handle on a child. After a *Fault or a cancellation, it takes no more requests.
type Worker struct {
	timeout time.Duration
	control io.WriteCloser
	events  <-chan event
	process process
}

// process is the child as the operating system has it.
type process struct {
	kill func()
	// ended closes once the child is reaped. cause then says how it ended, and told whether a signal asked it to.
	ended <-chan struct{}
	cause func() string
	told  func() bool
}

func connect(control io.WriteCloser, events io.ReadCloser, p process, timeout time.Duration) *Worker {
	received := make(chan event)
	go func() {
		defer close(received)
		defer events.Close() //nolint:errcheck // Only read from.
		for decoder := json.NewDecoder(events); ; {
			var e event
			if decoder.Decode(&e) != nil {
				return
			}
			select {
			case received <- e:
			case <-p.ended:
				return
			}
		}
	}()
	return &Worker{timeout: timeout, control: control, events: received, process: p}
}

// ask sends a request and follows it to its end, giving each step a deadline of its own.
func (w *Worker) ask(ctx context.Context, r request) (*result, error) {
	line, err := json.Marshal(r)
	if err != nil {
		return nil, w.fault(ctx, snapshot.IncidentError, fmt.Sprintf("encoding a request: %v", err))
	}
	// A worker that does not read must not block its parent. The events show what became of it.
	go func() { _, _ = w.control.Write(append(line, '\n')) }()

	allowed := startUpFactor * w.timeout
	deadline := time.NewTimer(allowed)
	defer deadline.Stop()
	for {
		select {
		case <-ctx.Done():
			w.stop()
			return nil, ctx.Err()
		case <-deadline.C:
			return nil, w.fault(ctx, snapshot.IncidentHang, fmt.Sprintf("no answer in %.0f s", allowed.Seconds()))
		case e, open := <-w.events:
			switch {
			case !open:
				return nil, w.died(ctx)
			case e.Begin != nil:
				allowed = w.allow(*e.Begin)
				deadline.Reset(allowed)
			case e.Result != nil:
				return e.Result, nil
			case e.Error != nil && e.Error.Refusal != nil:
				return nil, e.Error.Refusal
			case e.Error != nil:
				fault := w.fault(ctx, snapshot.IncidentError, e.Error.Fault)
				fault.CUDAError = e.Error.CUDAError
				return nil, fault
			}
		}
	}
}

func (w *Worker) died(ctx context.Context) error {
	fault := w.fault(ctx, snapshot.IncidentCrash, "the worker stopped answering")
	if fault.Stuck {
		return fault
	}
	if w.process.told() {
		return interrupt(ctx)
	}
	fault.Detail = w.process.cause()
	return fault
}

func (w *Worker) allow(step plan.Step) time.Duration {
	allowed := w.timeout
	if step.StartUp {
		allowed *= startUpFactor
	}
	return allowed + time.Duration(step.Rounds)*slowestRound + time.Duration(float64(step.Bytes)/float64(slowest.In(1))*float64(time.Second))
}

// fault gives the killed worker as long to end as to start, since the driver lets go of each GPU as slowly as it takes it.
func (w *Worker) fault(ctx context.Context, kind snapshot.IncidentKind, detail string) *Fault {
	fault := &Fault{Kind: kind, Detail: detail}
	if !w.stop() {
		select {
		case <-w.process.ended:
		case <-ctx.Done():
			fault.Stuck = true
		case <-time.After((startUpFactor - 1) * w.timeout):
			fault.Stuck = true
		}
	}
	return fault
}

// stop kills the worker and reports whether it died. One that sleeps inside the driver does not.
func (w *Worker) stop() bool {
	_ = w.control.Close()
	w.process.kill()
	return w.endsInTime()
}

func (w *Worker) endsInTime() bool {
	select {
	case <-w.process.ended:
		return true
	case <-time.After(w.timeout):
		return false
	}
}

// Close has the worker release what it holds, and waits for it to end.
func (w *Worker) Close(ctx context.Context) error {
	if _, err := w.ask(ctx, request{Close: true}); err != nil {
		if _, refused := errors.AsType[*Refusal](err); refused {
			w.stop()
		}
		return err
	}
	if w.control.Close() != nil || !w.endsInTime() {
		w.stop()
	}
	return nil
}

// Discover reads the machine, or with wiringOnly just its GPUs and their links.
func (w *Worker) Discover(ctx context.Context, wiringOnly bool) (*snapshot.Snapshot, error) {
	r, err := w.ask(ctx, request{Discover: !wiringOnly, Wiring: wiringOnly})
	if err != nil {
		return nil, err
	}
	return r.Snapshot, nil
}

// Start starts CUDA, and creates no context. It comes before Open, Run and Watch.
func (w *Worker) Start(ctx context.Context, setup plan.Setup) (Started, error) {
	r, err := w.ask(ctx, request{Start: &setup})
	if err != nil {
		return Started{}, err
	}
	return r.Started, nil
}

// Open creates contexts, and lists those that were refused. Ends in the host get their memory meanwhile.
func (w *Worker) Open(ctx context.Context, ends []snapshot.End) ([]Refused, error) {
	r, err := w.ask(ctx, request{Open: ends})
	if err != nil {
		return nil, err
	}
	return r.Refused, nil
}

// Run does one trial.
func (w *Worker) Run(ctx context.Context, trial plan.Trial) (plan.Result, error) {
	r, err := w.ask(ctx, request{Run: &trial})
	if err != nil {
		return plan.Result{}, err
	}
	return r.Trial, nil
}

// Watch repeats a trial until the PCIe links of its GPUs are at their best, and returns the host with what it read.
func (w *Worker) Watch(ctx context.Context, host *snapshot.Host, trial plan.Trial) (*snapshot.Host, plan.Result, error) {
	r, err := w.ask(ctx, request{Watch: &watch{Host: host, Trial: trial}})
	if err != nil {
		return nil, plan.Result{}, err
	}
	return r.Host, r.Trial, nil
}

// Growth returns the host with the growth of its error counters.
func (w *Worker) Growth(ctx context.Context, host *snapshot.Host) (*snapshot.Host, error) {
	r, err := w.ask(ctx, request{Growth: host})
	if err != nil {
		return nil, err
	}
	return r.Host, nil
}
