package gpu

import (
	"errors"
	"math"
	"runtime"
	"testing"
	"testing/fstest"

	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

func TestAvailableHostMemory(t *testing.T) {
	const meminfo, v2, v1 = "MemTotal:  90 kB\nMemAvailable:   50 kB\n", "sys/fs/cgroup/", "sys/fs/cgroup/memory/"
	for want, files := range map[units.Bytes]map[string]string{
		math.MaxInt64:  {},
		50 * units.KiB: {"proc/meminfo": meminfo, "proc/self/cgroup": "0::/\n", v2 + "memory.max": "max\n"},
		// A job's limit holds for its steps.
		700: {
			"proc/meminfo": meminfo, "proc/self/cgroup": "0::/job/step\n", v2 + "job/step/memory.max": "max\n",
			v2 + "job/memory.max": "1000\n", v2 + "job/memory.current": "900\n", v2 + "job/memory.stat": "inactive_file 500\nactive_file 100\n",
		},
		// A container has its own group at the top, under the host's name for it.
		300: {
			"proc/meminfo": meminfo, "proc/self/cgroup": "5:cpu:/other\n4:memory:/docker/1\n", v1 + "memory.limit_in_bytes": "1000\n",
			v1 + "memory.usage_in_bytes": "900\n", v1 + "memory.stat": "active_file 1\ntotal_active_file 200\n",
		},
	} {
		root := fstest.MapFS{}
		for name, text := range files {
			root[name] = &fstest.MapFile{Data: []byte(text)}
		}
		if got := available(root); got != want {
			t.Errorf("got %d; want %d", got, want)
		}
	}
}

func TestMoreThanTheHostHasIsRefusedUntouched(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux says what is available")
	}
	_, err := MapHost(1<<60, nil)
	if _, ok := errors.AsType[hostShortage](err); !ok || !errors.Is(err, cuda.ErrOutOfMemory) {
		t.Errorf("got %v", err)
	}
}
