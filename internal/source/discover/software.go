package discover

import (
	"bytes"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwire/gpuwire/internal/model/fact"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/source/parse"
	"github.com/gpuwire/gpuwire/internal/source/parse/format"
	"github.com/gpuwire/gpuwire/internal/source/parse/system"
)

// addSoftware reads the kernel's and the driver's settings.
func (f files) addSoftware(h *snapshot.Host) {
	release, err := f.text("proc/sys/kernel/osrelease")
	if version, ok := snapshot.ParseVersion(release); ok {
		h.Kernel.Version = fact.Observed(version, fact.Procfs)
	}
	if h.Kernel.WSL = fromProcfs(f.wsl(), err); f.exists("dev/dxg") {
		h.Kernel.WSL = fact.Inferred(true, fact.Procfs, "/dev/dxg is there")
	}
	commandLine, err := f.text("proc/cmdline")
	h.Kernel.Arguments = fromProcfs(snapshot.KernelArguments(commandLine), err)

	params, _ := f.text("proc/driver/nvidia/params")
	if value, ok := valueOf(params, "NvLinkDisable"); ok {
		h.Driver.NVLinkDisabled = fact.Observed(value != "0", fact.Procfs)
	}
	version, _ := f.text("proc/driver/nvidia/version")
	if line, ok := valueOf(version, "NVRM version"); ok {
		h.Driver.Open = fact.Observed(strings.Contains(line, " Open "), fact.Procfs)
	}
	// Without the driver's own module there, sysfs is hidden and says nothing of another.
	if f.exists("sys/module/nvidia") {
		h.Driver.PeerMemory = fact.Observed(slices.ContainsFunc([]string{
			"sys/module/nvidia_peermem/version", "sys/kernel/mm/memory_peers/nv_mem/version", "sys/kernel/mm/memory_peers/nv_mem_nc/version",
		}, func(name string) bool { return f.exists(name) }), fact.Sysfs)
	}
	if fact.Is(h.Virtual, true) {
		h.TopologyFile = fact.Observed(f.hasTopologyFile(), fact.Procfs)
	}
}

// hasTopologyFile looks where NCCL would, if it were started from here.
func (f files) hasTopologyFile() bool {
	const setting = string(snapshot.NCCLTopoFile) + "="
	conf, _ := f.text("etc/nccl.conf")
	return f.exists("var/run/nvidia-topologyd/virtualTopology.xml") || os.Getenv(string(snapshot.NCCLTopoFile)) != "" ||
		strings.Contains("\n"+conf, "\n"+setting)
}

// addServices looks for Fabric Manager where the host has the switches, and for IMEX where it is part of a rack.
func (f files) addServices(h *snapshot.Host) {
	racked, joining := false, false
	for i := range h.GPUs {
		fabric := h.GPUs[i].Fabric.Or(snapshot.Fabric{State: snapshot.FabricNone})
		racked = racked || fabric.Cluster != ""
		// A guest without the switches leaves them to its host, and a superchip to its rack.
		joining = joining || fabric.State != snapshot.FabricNone && !fact.Is(h.Virtual, true) && h.GPUs[i].C2C.Or(snapshot.C2C{}).Present() == 0
	}
	if racked {
		h.IMEX.Channel = fact.Observed(len(f.list("dev/nvidia-caps-imex-channels")) > 0, fact.Procfs)
		h.IMEX.Service.State = f.daemon(h, "nvidia-imex")
	}
	if !joining && len(h.NVSwitches) == 0 {
		return
	}
	h.FabricManager.State = f.daemon(h, "nv-fabricmanager")
	if !fact.Is(h.FabricManager.State, snapshot.ServiceStopped) {
		return
	}
	const log = "/var/log/fabricmanager.log"
	if last := parsedHost(log, f.tail(log), system.Services()).FabricManager; last.Failure.Known() {
		h.FabricManager = last
	}
}

// daemon looks for a process by its name, where all of the host's can be seen.
func (f files) daemon(h *snapshot.Host, name string) fact.Fact[snapshot.ServiceState] {
	const longestName = 15
	if _, err := f.text("proc/1/comm"); err != nil || fact.Is(h.Container, true) {
		return fact.Unknown[snapshot.ServiceState](fact.Procfs, "the host's processes cannot be seen from here")
	}
	for _, entry := range f.list("proc") {
		if _, err := strconv.Atoi(entry); err != nil {
			continue
		}
		if comm, _ := f.text("proc", entry, "comm"); comm == name[:min(len(name), longestName)] {
			return fact.Observed(snapshot.ServiceRunning, fact.Procfs)
		}
	}
	return fact.Observed(snapshot.ServiceStopped, fact.Procfs)
}

// tail is the end of a log, or nothing.
func (f files) tail(name string) []byte {
	const most = 64 << 10
	file, err := os.Open(f.path(name))
	if err != nil {
		return nil
	}
	defer func() { _ = file.Close() }()
	_, _ = file.Seek(-most, io.SeekEnd) // A shorter file is read from its start.
	data, _ := io.ReadAll(io.LimitReader(file, most))
	return data
}

// parsedHost reads a log as if it had been pasted. One with nothing of interest gives an empty host.
func parsedHost(name string, log []byte, kind format.Lines) snapshot.Host {
	result, err := parse.Read([]parse.Input{{Name: name, Reader: bytes.NewReader(log), Only: []format.Lines{kind}}})
	if err != nil || len(result.Snapshot.Hosts) == 0 {
		return snapshot.Host{}
	}
	return result.Snapshot.Hosts[0]
}

const kernelLog = "/dev/kmsg"

func (f files) addKernelLog(k *snapshot.Linux) {
	const most = 16 << 20
	raw, err := readWithoutWaiting(f.path(kernelLog), most)
	if len(raw) == 0 {
		if err == nil {
			err = errEmpty
		}
		k.WholeLog = fromProcfs(false, failure(err, []string{kernelLog[1:]}))
		return
	}
	// A record is "priority,number,time,flags;text". Its further lines are indented, and programs write with a priority above 7.
	var records []byte
	for line := range bytes.Lines(raw) {
		if len(line) > 1 && line[0] >= '0' && line[0] <= '7' && line[1] == ',' {
			records = append(records, line...)
		}
	}
	logged := parsedHost(kernelLog, records, system.Kernel()).Kernel
	k.IOMMU, k.IOMMUActive, k.Events = logged.IOMMU, logged.IOMMUActive, logged.Events
	k.WholeLog = fact.Observed(err == nil && len(records) > 0 && bytes.HasPrefix(records[2:], []byte("0,")), fact.Procfs)
}
