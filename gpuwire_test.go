package gpuwire

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/gpuwire/gpuwire/internal/model/fact"
	"github.com/gpuwire/gpuwire/internal/model/machines"
	"github.com/gpuwire/gpuwire/internal/model/topology"
)

func TestAHungDriverDoesNotHoldTheCaller(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	_, err := within(ctx, func() (*Machine, error) {
		cancel()
		<-t.Context().Done()
		return nil, errors.New("too late")
	})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v; want the context's error", err)
	}
	if _, err := Discover(ctx); !errors.Is(err, context.Canceled) || errors.Is(err, ErrUnavailable) {
		t.Errorf("Discover after the context ended gave %v", err)
	}
}

func TestHealthyMachinesAreUnknownUntilMeasured(t *testing.T) {
	for _, name := range BuiltInNames() {
		machine, err := BuiltIn(name)
		if err != nil {
			t.Fatal(err)
		}
		report := machine.Check()
		speed := slices.ContainsFunc(report.Unchecked, func(u Unchecked) bool {
			return u.Rule == "bandwidth-below-expected" && u.Why != "" && u.Collect != ""
		})
		if report.Verdict != VerdictUnknown || !speed {
			t.Errorf("%s: got %+v; want an unknown verdict with speed unchecked", name, report)
		}
	}
}

func TestAFindingNamesItsGPUByIndex(t *testing.T) {
	s, err := machines.Load("dgx-h100")
	if err != nil {
		t.Fatal(err)
	}
	links := s.Hosts[0].GPUs[3].NVLinks.Or(nil)
	for i := range links {
		links[i].Active = fact.Observed(false, fact.NVML)
	}
	report := (&Machine{graph: topology.New(s)}).Check()
	if report.Verdict != VerdictFail || len(report.Findings) == 0 {
		t.Fatalf("got %+v; want a failure", report)
	}
	if f := report.Findings[0]; f.Rule != "nvlink-down" || f.Severity != SeverityFail || !slices.Equal(f.GPUs, []int{3}) || f.Fix == "" {
		t.Errorf("got %+v; want nvlink-down on GPU 3, with a fix", f)
	}
}

func TestAWrongNameIsAnError(t *testing.T) {
	if _, err := BuiltIn("dgx-9000"); err == nil || !strings.Contains(err.Error(), "dgx-9000") {
		t.Errorf("got %v; want an error that repeats the name", err)
	}
}

func TestTheZeroMachineHasNoGPUs(t *testing.T) {
	var m Machine
	if len(m.GPUs())+len(m.Matrix())+len(m.Links())+len(m.NICs()) > 0 || m.Check().Verdict != VerdictUnknown {
		t.Errorf("it has the GPUs %v, and the report %+v", m.GPUs(), m.Check())
	}
	if placed, err := m.Place(PlaceRequest{Count: 1}); err == nil {
		t.Errorf("it placed a job: %+v", placed)
	}
	for _, what := range []Transfer{"h2d", "all-reduce"} {
		if predicted, err := m.Predict(PredictRequest{What: what, Bytes: 1 << 20}); err == nil {
			t.Errorf("it predicted %s: %+v", what, predicted)
		}
	}
}
