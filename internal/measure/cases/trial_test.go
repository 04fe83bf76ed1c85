package cases

import (
	"testing"

	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

func TestACompetingCopyOutlastsTheTimedOne(t *testing.T) {
	host, gpu := snapshot.HostEnd(1, 0), snapshot.End{Host: 1, GPU: 1}
	read, write := snapshot.Flow{From: host, To: gpu}, snapshot.Flow{From: gpu, To: host}
	type shape struct {
		mib            units.Bytes
		copies, passes int
	}
	for name, test := range map[string]struct {
		timed, beside snapshot.Flow
		given, want   shape
	}{
		"small copies double, in the same memory":       {write, read, shape{8, 8, 48}, shape{16, 4, 48}},
		"a write beside a read moves far more":          {read, write, shape{192, 1, 8}, shape{192, 1, 14}},
		"a read beside a write moves a little more":     {write, read, shape{192, 1, 8}, shape{192, 1, 9}},
		"a read beside a read moves half as much again": {read, read, shape{192, 1, 8}, shape{192, 1, 12}},
		"large copies keep their size":                  {read, write, shape{512, 1, 16}, shape{512, 1, 28}},
	} {
		load := plan.Load{Flow: test.beside, Copies: test.given.copies, Repeats: test.given.passes - test.given.copies}
		load.Size = test.given.mib * units.MiB
		load = competing(load, test.timed)
		if got := (shape{load.Size / units.MiB, load.Copies, load.Passes()}); got != test.want || !load.Background {
			t.Errorf("%s: got %+v, want %+v in the background", name, got, test.want)
		}
	}
}
