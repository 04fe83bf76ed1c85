package gpu

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// mapPages refuses what the host cannot spare. The kernel would grant it, and kill some job once it is touched.
func mapPages(size units.Bytes) (*cuda.Pages, error) {
	if most := HostAvailable(); size > most {
		return nil, hostShortage{size, most}
	}
	pages, err := cuda.MapPages(size)
	if err != nil {
		return nil, errors.Join(err, cuda.ErrOutOfMemory)
	}
	return pages, nil
}

type hostShortage struct{ need, most units.Bytes }

func (s hostShortage) Error() string {
	return fmt.Sprintf("%v of host memory is needed and %v can be had", s.need, s.most)
}
func (hostShortage) Unwrap() error { return cuda.ErrOutOfMemory }

// HostAvailable is how much of the host's memory this process can still take.
func HostAvailable() units.Bytes { return available(os.DirFS("/")) }

// available is the least of what the machine and each of the process's control groups have left.
// A file that cannot be read sets no limit.
func available(root fs.FS) units.Bytes {
	most := units.Bytes(math.MaxInt64)
	if free, ok := number(root, "proc/meminfo", "MemAvailable:"); ok {
		most = free * units.KiB
	}
	groups, _ := fs.ReadFile(root, "proc/self/cgroup")
	for line := range strings.Lines(string(groups)) {
		_, rest, _ := strings.Cut(strings.TrimSpace(line), ":")
		controllers, group, _ := strings.Cut(rest, ":")
		files := cgroup{"sys/fs/cgroup", "memory.max", "memory.current", ""}
		if slices.Contains(strings.Split(controllers, ","), "memory") {
			files = cgroup{"sys/fs/cgroup/memory", "memory.limit_in_bytes", "memory.usage_in_bytes", "total_"}
		} else if controllers != "" {
			continue
		}
		for folder := path.Join(files.mount, group); strings.HasPrefix(folder, files.mount); folder = path.Dir(folder) {
			if left, ok := files.left(root, folder); ok {
				most = min(most, left)
			}
		}
	}
	return most
}

// cgroup is the names that one version of control groups gives its files, and the start of its keys in memory.stat.
type cgroup struct{ mount, limit, usage, keys string }

// left counts cached files as free, since the kernel drops those before it kills.
func (c cgroup) left(root fs.FS, folder string) (units.Bytes, bool) {
	limit, limited := number(root, path.Join(folder, c.limit), "")
	used, _ := number(root, path.Join(folder, c.usage), "")
	for _, key := range []string{"active_file ", "inactive_file "} {
		cached, _ := number(root, path.Join(folder, "memory.stat"), c.keys+key)
		used -= cached
	}
	return max(0, limit-max(0, used)), limited
}

// number reads what follows the key on the first line that starts with it.
func number(root fs.FS, name, key string) (units.Bytes, bool) {
	text, _ := fs.ReadFile(root, name)
	for line := range strings.Lines(string(text)) {
		if rest, found := strings.CutPrefix(line, key); found {
			digits, _, _ := strings.Cut(strings.TrimSpace(rest), " ")
			n, err := strconv.ParseInt(digits, 10, 64)
			return units.Bytes(n), err == nil
		}
	}
	return 0, false
}
