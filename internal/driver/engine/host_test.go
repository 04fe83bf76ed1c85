//go:build linux

package engine

import (
	"testing"

	"github.com/gpuwire/gpuwire/internal/driver/gpu"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

func TestHostMemoryIsTakenAheadOnlyWhereItCanBeSpared(t *testing.T) {
	end := snapshot.HostEnd(1, snapshot.AnyNUMA)
	e := &Engine{ahead: map[snapshot.End]gpu.HostPages{}}
	if e.mapAhead([]snapshot.End{end}, int(gpu.HostAvailable()/contextMemory)+2); len(e.ahead) > 0 {
		t.Fatal("it took memory that the contexts may need")
	}
	for _, size := range []units.Bytes{rotation, granule} {
		e.mapAhead([]snapshot.End{end, end}, 0)
		early := e.ahead[end]
		pages, err := e.hostPages(end, size)
		if err != nil || len(e.ahead) > 0 || units.Bytes(len(pages.Bytes())) != size {
			t.Fatalf("%v: %v, with %d left ahead", size, err, len(e.ahead))
		}
		if used, freed := pages == early, early.Bytes() == nil; used != (size == rotation) || used == freed {
			t.Errorf("%v: what was taken ahead was used: %v, and freed: %v", size, used, freed)
		}
		if err := pages.Free(); err != nil {
			t.Error(err)
		}
	}
}
