package gpuwire

import "github.com/gpuwire/gpuwire/internal/analysis/diagnose"

// Verdict is the one word for a machine.
type Verdict string

// The verdicts.
const (
	// VerdictOK means that nothing was found, on evidence that covers wiring, permission, correctness and speed.
	VerdictOK Verdict = "ok"
	// VerdictUnknown means that nothing was found, on less evidence than that.
	VerdictUnknown Verdict = "unknown"
	// VerdictWarn and VerdictFail follow the worst finding.
	VerdictWarn Verdict = "warn"
	VerdictFail Verdict = "fail"
)

// Severity is how much a finding matters.
type Severity string

// The severities.
const (
	// SeverityInfo is a property of the machine's design.
	SeverityInfo Severity = "info"
	// SeverityWarn means that speed is being lost, and that there is a fix.
	SeverityWarn Severity = "warn"
	// SeverityFail is broken hardware, wrong data, or a job that cannot run.
	SeverityFail Severity = "fail"
)

// Report is the judgement of a machine. Its sentences are for people, and may change; the names of rules do not.
type Report struct {
	Verdict Verdict
	// Findings has the worst first.
	Findings []Finding
	// Unchecked lists the rules that lacked their evidence. They did not pass.
	Unchecked []Unchecked
	// Jobs has each run that the logs and dumps show.
	Jobs []Job

	_ struct{}
}

// Finding is one thing that a rule found. Its text may quote a device, so escape it as you would any input.
type Finding struct {
	// Rule is a name such as "pcie-width-degraded".
	Rule     string
	Severity Severity
	Summary  string
	Evidence []string
	Fix      string
	// CausedBy is the rule whose finding explains this one, or empty.
	CausedBy string
	// GPUs holds the [GPU.Index] of each GPU that is concerned.
	GPUs []int

	_ struct{}
}

// Unchecked is a rule that could not look.
type Unchecked struct {
	Rule string
	Why  string
	// Collect is the command that would settle it.
	Collect string

	_ struct{}
}

// Check judges what is known of the machine, as `gpuwire check --passive` does.
// It moves no data, so a healthy machine gets [VerdictUnknown] unless it was read with its measurements.
func (m *Machine) Check() Report {
	judged := diagnose.Run(m.wiring(), nil)
	report := Report{Verdict: Verdict(judged.Verdict)}
	for _, f := range judged.Findings {
		finding := Finding{
			Rule: string(f.Rule), Severity: Severity(f.Severity), Summary: f.Summary,
			Evidence: f.Evidence, Fix: f.Fix, CausedBy: string(f.CausedBy),
		}
		for _, id := range f.GPUs {
			if gpu, ok := m.wiring().GPU(id); ok {
				finding.GPUs = append(finding.GPUs, gpu.Number)
			}
		}
		report.Findings = append(report.Findings, finding)
	}
	for _, u := range judged.Unchecked {
		report.Unchecked = append(report.Unchecked, Unchecked{Rule: string(u.Rule), Why: u.Why, Collect: u.Collect})
	}
	for _, account := range judged.Jobs {
		report.Jobs = append(report.Jobs, jobOf(account))
	}
	return report
}
