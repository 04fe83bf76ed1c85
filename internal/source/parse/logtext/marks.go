package logtext

import "slices"

// Sets has one bit for each set of marks.
type Sets uint64

// MaxSets is how many sets of marks Marks.In can tell apart.
const MaxSets = 64

// Marks finds the marks of all sets in one pass over a line, so that a further mark costs nothing.
// It is an Aho-Corasick automaton, with the bytes that no mark holds in one class.
type Marks struct {
	class [256]uint8
	width int32
	// next holds a row for each state, and a state is the offset of its row. An edge to a state at which a mark ends is negative.
	// After its edges, a row has its own number, which saves a division.
	next []int32
	// states has what else is known of each, by the number of its row.
	states []state
}

type state struct {
	found Sets
	// all numbers the same sets, and those beyond MaxSets too.
	all []int
	// depth is how many of the last bytes the state stands for.
	depth int
}

// NewMarks prepares the search.
func NewMarks(bySet [][]string) *Marks {
	m, most := &Marks{width: 1}, 1
	for _, list := range bySet {
		for _, mark := range list {
			most += len(mark)
			for _, b := range []byte(mark) {
				if m.class[b] == 0 {
					m.class[b] = uint8(m.width)
					m.width++
				}
			}
		}
	}
	// Growing megabytes of rows step by step would take longer than filling them.
	m.next, m.states = make([]int32, 0, most*int(m.width+1)), make([]state, 0, most)
	m.addState(0)
	for i, list := range bySet {
		for _, mark := range list {
			at := int32(0)
			for depth, b := range []byte(mark) {
				edge := at + int32(m.class[b])
				if m.next[edge] == 0 {
					added := m.addState(depth + 1)
					m.next[edge] = added
				}
				at = m.next[edge]
			}
			end := m.state(at)
			end.found, end.all = end.found|1<<i, append(end.all, i)
		}
	}
	m.addFallbacks()
	for row := range slices.Chunk(m.next, int(m.width)+1) {
		for class, to := range row[:m.width] {
			if m.state(to).all != nil {
				row[class] = -to
			}
		}
	}
	return m
}

func (m *Marks) state(at int32) *state { return &m.states[m.next[at+m.width]] }

func (m *Marks) addState(depth int) int32 {
	at := int32(len(m.next))
	m.next = append(append(m.next, make([]int32, m.width)...), int32(len(m.states)))
	m.states = append(m.states, state{depth: depth})
	return at
}

// addFallbacks makes each missing edge lead where the longest suffix of the state's text would.
func (m *Marks) addFallbacks() {
	type step struct{ at, suffix int32 }
	for queue := []step{{}}; len(queue) > 0; queue = queue[1:] {
		s := queue[0]
		own, suffix := m.state(s.at), m.state(s.suffix)
		own.found, own.all = own.found|suffix.found, append(own.all, suffix.all...)
		for class := range m.width {
			fallback := m.next[s.suffix+class]
			switch child := m.next[s.at+class]; {
			case child == 0:
				m.next[s.at+class] = fallback
			case s.at == 0:
				queue = append(queue, step{child, 0})
			default:
				queue = append(queue, step{child, fallback})
			}
		}
	}
}

// In gives the sets of which text holds a mark.
func (m *Marks) In(text string) (sets Sets) {
	m.walk(text, func(s *state) { sets |= s.found })
	return sets
}

// Append adds the number of each such set to a list, once and in order. There may be any number of sets.
func (m *Marks) Append(list []int, text string) []int {
	m.walk(text, func(s *state) {
		for _, set := range s.all {
			if i, listed := slices.BinarySearch(list, set); !listed {
				list = slices.Insert(list, i, set)
			}
		}
	})
	return list
}

// walk visits the states at which marks end. Each step waits for memory, so the text's thirds are walked side by side.
func (m *Marks) walk(text string, visit func(*state)) {
	third, next := len(text)/3, m.next
	x, y, z := text[:third], text[third:][:third], text[2*third:][:third]
	var a, b, c int32
	for i := 0; i < third; {
		// With no call in it, this loop keeps all in registers.
		for ; i < third && a|b|c >= 0; i++ {
			a, b, c = next[a+int32(m.class[x[i]])], next[b+int32(m.class[y[i]])], next[c+int32(m.class[z[i]])]
		}
		a, b, c = m.arrive(a, visit), m.arrive(b, visit), m.arrive(c, visit)
	}
	// A mark may have begun before a cut, and the last third leaves a byte or two.
	for lane, at := range [...]int32{a, b, c} {
		cut := (lane + 1) * third
		for i := cut; i < len(text) && (lane == 2 || m.state(at).depth > i-cut); i++ {
			at = m.arrive(next[at+int32(m.class[text[i]])], visit)
		}
	}
}

// arrive gives the state at the end of an edge, and visits it if marks end there.
func (m *Marks) arrive(edge int32, visit func(*state)) int32 {
	if edge < 0 {
		edge = -edge
		visit(m.state(edge))
	}
	return edge
}
