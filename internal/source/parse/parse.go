// Package parse reads whatever a user pastes into one snapshot.
//
// Package transport turns an input into clean lines. The scanner finds sections in them, by the marks that
// each format declares, and each section fills a format.Part of its own. snapshot.Merge then unites the parts,
// so a parser needs to know nothing of any other.
//
// docs/architecture.md says how to add a format.
package parse

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/gpuwire/gpuwire/internal/model/fact"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
	"github.com/gpuwire/gpuwire/internal/source/parse/format"
	"github.com/gpuwire/gpuwire/internal/source/parse/transport"
)

// Input is a file, or anything else that has a name to cite.
type Input struct {
	Name   string
	Reader io.Reader
	// Optional is for a file that merely lies in a folder or an archive. One that is not text is left out, with a warning.
	Optional bool
	// Only is the input's format where that is known, which saves preparing the search for all the others.
	Only []format.Lines
}

// Result is what the inputs say.
type Result struct {
	Snapshot *snapshot.Snapshot
	Sections []Section
	Warnings []Warning
}

// Section is a run of lines in which a format was recognised.
type Section struct {
	Input, Format string
	First, Last   int
}

// Warning is something that was skipped, cut off, ambiguous or contradicted.
type Warning struct {
	// Input is empty, or Line 0, where the warning concerns no one input or line.
	Input string
	Line  int
	Text  string
}

// String gives the warning behind its place.
func (w Warning) String() string {
	switch {
	case w.Input == "":
		return w.Text
	case w.Line == 0:
		return w.Input + ": " + w.Text
	}
	return string(fact.At(w.Input, w.Line)) + ": " + w.Text
}

// ErrUnrecognised is the error for inputs that hold no known format.
var ErrUnrecognised = errors.New("nothing recognisable")

// Read makes one snapshot of all the inputs. An error means that they are unusable.
func Read(inputs []Input) (*Result, error) { return ReadInto(nil, inputs) }

// ReadInto is Read on top of a snapshot, which wins any conflict and keeps its origin.
// It leaves base as it is. The ids in the result may differ from base's.
func ReadInto(base *snapshot.Snapshot, inputs []Input) (*Result, error) {
	var r Reader
	for _, input := range inputs {
		if err := r.Add(input); err != nil {
			return nil, err
		}
	}
	return r.Result(base)
}

// Reader takes inputs one at a time, as those of an archive come.
type Reader struct {
	collector
	// names are those of the inputs that were read, and empty those that held nothing known.
	names, empty []string
}

// Add reads an input to its end.
func (r *Reader) Add(input Input) error {
	before := r.recognised
	switch err := scan(input, &r.collector); {
	case input.Optional && errors.Is(err, transport.ErrBinary):
		r.Warn(input.Name, "left out: not text")
		return nil
	case err != nil:
		return err
	}
	if r.names = append(r.names, input.Name); r.recognised == before {
		r.empty = append(r.empty, input.Name)
	}
	return nil
}

// Join adds what another reader has read of one input, in one format.
func (r *Reader) Join(other *Reader) {
	r.names, r.empty = append(r.names, other.names...), append(r.empty, other.empty...)
	for _, part := range other.parts {
		r.add(other.sections[0], part)
	}
	for _, w := range other.warnings {
		r.warn(w)
	}
}

// Inputs counts those that were read.
func (r *Reader) Inputs() int { return len(r.names) }

// Warn adds a warning about a whole input.
func (r *Reader) Warn(input, text string) { r.warn(Warning{Input: input, Text: text}) }

// Result merges what was read into base, which may be nil.
func (r *Reader) Result(base *snapshot.Snapshot) (*Result, error) {
	c, empty := &r.collector, r.empty
	if sec := c.reserved; sec != nil && c.recognised == 0 && c.looks != ownReport {
		c.add(sec.Section, sec.part.Finish())
		empty = slices.DeleteFunc(empty, func(name string) bool { return name == sec.Input })
	}
	if c.recognised == 0 && (base == nil || len(r.names) > 0) {
		return nil, unrecognised(empty, c.looks, c.warnings)
	}
	silent := c.silentRanks(r.names)
	for _, name := range empty {
		if silent[name] {
			continue
		}
		c.warn(Warning{Input: name, Text: "nothing recognisable, so it was left out"})
	}
	if base == nil && c.recognised == 1 && c.saved != nil {
		return c.result(c.saved), nil
	}
	parts := c.parts
	if base != nil {
		parts = slices.Insert(parts, 0, base)
	}
	merged, conflicts := snapshot.Merge(parts)
	c.conflicts(conflicts)
	placeRanks(merged)
	merged.Origin, merged.Machine = snapshot.OriginInput, ""
	if base != nil {
		merged.Origin, merged.Machine = base.Origin, base.Machine
	}
	return c.result(merged), nil
}

func unrecognised(names []string, looks string, warnings []Warning) error {
	const most = 3
	where := strings.Join(names[:min(len(names), most)], ", ")
	switch {
	case len(names) == 0:
		where = "an empty list of inputs"
	case len(names) > most:
		where += " and " + strconv.Itoa(len(names)-most) + " more"
	}
	switch {
	case looks == ownReport:
		return fmt.Errorf("%w in %s: %s", ErrUnrecognised, where, ownReport)
	case len(warnings) > 0:
		where += " (" + warnings[0].String() + ")"
	case looks != "" && len(names) > 1:
		where += ", of which the first " + looks
	case looks != "":
		where += ", which " + looks
	}
	return fmt.Errorf("%w in %s. Try the whole log of a job, or the output of `nvidia-smi topo -m` or of nccl-tests; "+
		"the manual's page on inputs lists the rest", ErrUnrecognised, where)
}
