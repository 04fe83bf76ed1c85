package parse

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"sync"

	"github.com/gpuwire/gpuwire/internal/source/parse/format"
	"github.com/gpuwire/gpuwire/internal/source/parse/logtext"
	"github.com/gpuwire/gpuwire/internal/source/parse/transport"
)

// registry is the formats, made ready for scanning. The marks' bits are those of lines, then one for all XML,
// and one for the lines that must not go unread.
type registry struct {
	lines []format.Lines
	xml   []format.XML
	json  []format.JSON
	marks *logtext.Marks
}

var registered = sync.OnceValue(func() *registry { return newRegistry(lineFormats(), xmlFormats(), jsonFormats()) })

func newRegistry(lines []format.Lines, xml []format.XML, json []format.JSON) *registry {
	var all [][]string
	for _, f := range lines {
		all = append(all, f.Marks)
	}
	var roots []string
	for _, f := range xml {
		roots = append(roots, "<"+f.Root)
	}
	return &registry{lines, xml, json, logtext.NewMarks(append(all, roots, unreadMarks()))}
}

// section is a parser at work.
type section struct {
	Section
	kind    int
	parser  format.Parser
	part    *format.Part
	skipped int
	from    origin
}

// stream is what is open in the lines of one writer.
type stream struct {
	sections []*section
	document *document
}

// maxStreams bounds the writers that have a section open at one time.
const maxStreams = 4096

// scanner finds the sections of one input.
type scanner struct {
	*registry
	input string
	out   *collector
	logs  []*section
	// at is the layer whose line is being read.
	at *layer
	// eager has the logs whose parsers want the next line, whether or not it has a mark.
	eager   logtext.Sets
	visible string
	// taken means that a parser has read the line at hand.
	taken  bool
	unread unread
	// head is the start of the input, and report the line that shows it to be gpuwire's own report, or 0.
	head   []byte
	report int
	// logged gives, for each host that a prefix names, the name under which NCCL logs there.
	logged map[string]string
	// readings are the last listing of each kind.
	readings map[readingKey]reading
	// err is the first refusal.
	err error
}

func scan(input Input, out *collector) error {
	if input.Only != nil {
		return newRegistry(input.Only, nil, nil).scan(input, out)
	}
	return registered().scan(input, out)
}

func (r *registry) scan(input Input, out *collector) error {
	s, top := r.newScanner(input.Name, out)
	first := len(out.sections)
	if err := s.read(input.Reader, top); err != nil {
		return cmp.Or(s.err, fmt.Errorf("%s: %w", input.Name, err))
	}
	s.end(top)
	s.warnOfUnread()
	switch {
	case s.report > 0:
		out.looks = ownReport
		s.warn(s.report, ownReport)
	case out.looks == "" && out.recognised == 0:
		out.looks = looksOf(string(s.head))
	}
	s.renameHosts()
	out.sortFrom(first)
	return s.err
}

// end closes all that is open.
func (s *scanner) end(top *layer) {
	for at := top; at != nil; at = at.inner {
		s.at = at
		s.closeStreams()
		s.unwrap(at, true)
	}
	for _, log := range s.logs {
		if log != nil {
			s.close(log)
		}
	}
}

func (s *scanner) readerOf(at *layer) transport.Reader {
	return transport.Reader{Visit: func(l format.Line) error { return s.line(at, l) }, Worth: s.worth}
}

// worth counts the facts about machines that some lines give by themselves. A job's are left out, since each piece
// of a broken line may seem an error or a host of its own.
func (r *registry) worth(read func(visit func(format.Line) error) error) (facts int) {
	var out collector
	s, top := r.newScanner("", &out)
	if read(func(l format.Line) error { return s.line(top, l) }) != nil {
		return 0
	}
	s.end(top)
	for _, part := range out.parts {
		var counted any = part
		if len(part.Jobs) > 0 {
			counted = part.Collectives
		}
		if data, err := json.Marshal(counted); err == nil {
			facts += bytes.Count(data, []byte(`":`))
		}
	}
	return facts
}

func (r *registry) newScanner(input string, out *collector) (*scanner, *layer) {
	return &scanner{registry: r, input: input, out: out, logs: make([]*section, len(r.lines))}, &layer{streams: map[string]*stream{}}
}

func (s *scanner) warn(line int, text string) { s.out.warn(Warning{s.input, line, text}) }

func (s *scanner) line(at *layer, l format.Line) error {
	// What the strings before this line hold comes before it.
	if at.inner != nil && !logtext.StartsWithAny(strings.TrimLeft(l.Text, " \t"), "{", "}", "[", "]", `"`) {
		s.unwrap(at, true)
	}
	s.at = at
	defer s.unwrap(at, false)
	var st stream
	known := s.at.streams[l.Stream]
	if known != nil {
		st = *known
	}
	if l.Typed {
		s.closeStream(&st)
	}
	if room := headBytes - len(s.head); room > 0 {
		s.head = append(append(s.head, l.Raw[:min(len(l.Raw), room)]...), '\n')
	}
	marked := s.marks.In(l.Raw) | s.eager
	s.followShell(l)
	s.followHosts(l)
	if !s.documentLine(&st, l, marked>>len(s.lines)&1 != 0) {
		s.taken = false
		if s.offer(&st, l, marked&(1<<len(s.lines)-1)); !s.taken && marked>>len(s.lines) > 1 {
			s.noteUnread(l)
		} else if s.taken && l.Reflowed {
			s.unread.reflowed = cmp.Or(s.unread.reflowed, l.Number)
		}
	}
	switch idle := len(st.sections) == 0 && st.document == nil; {
	case known != nil && idle:
		delete(s.at.streams, l.Stream)
	case known != nil:
		*known = st
	case !idle:
		if len(s.at.streams) == maxStreams {
			s.closeStreams()
		}
		s.at.streams[l.Stream] = new(st)
	}
	return s.err
}

// offer gives the line to the stream's open sections, and then to the other formats whose marks it holds.
func (s *scanner) offer(st *stream, l format.Line, marked logtext.Sets) {
	open := st.sections[:0]
	for _, sec := range st.sections {
		if s.feed(sec, l) == format.Done || sec.skipped > format.Patience {
			s.close(sec)
			continue
		}
		open = append(open, sec)
		marked &^= 1 << sec.kind
	}
	st.sections = open

	for ; marked != 0; marked &= marked - 1 {
		kind := bits.TrailingZeros64(uint64(marked))
		f := &s.lines[kind]
		sec := s.logs[kind]
		if sec == nil {
			if f.Starts != nil && !f.Starts(l) {
				continue
			}
			sec = s.open(kind, l)
		}
		switch done := s.feed(sec, l) == format.Done; {
		case done:
			s.close(sec)
			s.logs[kind] = nil
		case f.Log:
			s.logs[kind], s.eager = sec, s.eager&^(1<<kind)
			if follower, ok := sec.parser.(format.Follower); ok && follower.Eager() {
				s.eager |= 1 << kind
			}
		default:
			st.sections = append(st.sections, sec)
		}
	}
}

func (s *scanner) open(kind int, l format.Line) *section {
	f, host := &s.lines[kind], l.Host
	if f.Log {
		host = ""
	}
	part := s.newPart(host)
	return &section{Section: Section{Input: s.input, Format: f.Name}, kind: kind, parser: f.New(part), part: part, from: origin{stream: l.Stream, command: l.Command}}
}

func (s *scanner) feed(sec *section, l format.Line) format.Verdict {
	verdict := sec.parser.Line(l)
	sec.skipped++
	if verdict == format.Take {
		s.taken = true
		sec.First, sec.Last, sec.skipped = cmp.Or(sec.First, l.Number), l.Number, 0
	}
	if s.err == nil {
		s.err = sec.part.Err()
	}
	return verdict
}

func (s *scanner) close(sec *section) {
	if s.err == nil {
		sec.parser.End()
		switch f := &s.lines[sec.kind]; {
		case f.LastResort:
			s.out.reserve(sec)
		case f.Log:
			s.finish(sec.Section, sec.part, nil)
		default:
			s.finish(sec.Section, sec.part, &sec.from)
		}
	}
}

// finish takes what a section says. from is nil unless it is a listing, which a later one may repeat.
func (s *scanner) finish(where Section, part *format.Part, from *origin) {
	if s.err = cmp.Or(s.err, part.Err()); s.err != nil {
		return
	}
	if found := part.Finish(); found != nil {
		for i, span := range part.Spans {
			if i > 0 {
				s.out.note(where)
			}
			where = Section{Input: s.input, Format: span.Format, First: span.First, Last: span.Last}
		}
		if from == nil {
			s.out.add(where, found)
			return
		}
		from.whole = !part.Warned()
		s.addReading(where, *from, found)
	}
}

func (s *scanner) closeStream(st *stream) {
	for _, sec := range st.sections {
		s.close(sec)
	}
	st.sections = nil
	s.closeDocument(st)
}

func (s *scanner) closeStreams() {
	for _, name := range slices.Sorted(maps.Keys(s.at.streams)) {
		s.closeStream(s.at.streams[name])
	}
	clear(s.at.streams)
}
