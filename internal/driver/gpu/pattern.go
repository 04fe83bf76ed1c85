package gpu

import (
	"math"
	"runtime"
	"sync"

	"github.com/gpuwire/gpuwire/internal/driver/nvidia/cuda"
	"github.com/gpuwire/gpuwire/internal/model/units"
)

// Seed picks a pattern. Every word of a pattern differs from every other, and from those of the seeds after it.
type Seed uint64

// Next is a seed whose pattern shares no word with this one's, in any buffer under 8 TiB.
func (s Seed) Next() Seed { return s + 1<<40 }

// At is the seed of the same pattern from an offset on.
func (s Seed) At(offset units.Bytes) Seed { return s + Seed(offset/wordSize) }

const (
	wordSize units.Bytes = 8
	// multiplier must agree with pattern in chase.cuh.
	multiplier = 0x9E3779B97F4A7C15
)

// Damage is how a buffer differs from its pattern. The zero value is an intact buffer.
type Damage struct {
	Wrong units.Bytes
	// First is the offset of the first wrong word.
	First units.Bytes
}

func damageOf(wrongWords, firstWord uint64) Damage {
	if wrongWords == 0 {
		return Damage{}
	}
	return Damage{Wrong: units.Bytes(wrongWords) * wordSize, First: units.Bytes(firstWord) * wordSize}
}

// Fill queues the writing of a pattern. Wait for it before another stream reads the span.
func (g *GPU) Fill(span cuda.Span, seed Seed) error { return g.Write(g.work, span, seed) }

// Write is Fill on a stream of the caller's.
func (g *GPU) Write(stream *cuda.Stream, span cuda.Span, seed Seed) error {
	return stream.Launch(g.fill, onePerElement(span), span.Arg(), elements(span), cuda.Number(uint64(seed)))
}

// Read queues a kernel that only reads the GPU's own memory. It is that of Verify, whose tally nobody looks at.
func (g *GPU) Read(stream *cuda.Stream, span cuda.Span, seed Seed) error {
	return g.compare(stream, span, seed, g.scratch(0).Arg())
}

func (g *GPU) compare(stream *cuda.Stream, span cuda.Span, seed Seed, tally cuda.Arg) error {
	const loads = 4 // As in the kernel.
	shape := onePerElement(span)
	shape.Blocks = (shape.Blocks + loads - 1) / loads
	return stream.Launch(g.verify, shape, span.Arg(), elements(span), cuda.Number(uint64(seed)), tally)
}

// Verify compares the GPU's own memory with a pattern.
func (g *GPU) Verify(span cuda.Span, seed Seed) (Damage, error) {
	tally, err := g.tallied(func(tally cuda.Arg) error { return g.compare(g.work, span, seed, tally) })
	if err != nil {
		return Damage{}, err
	}
	return damageOf(tally[0], tally[1]), nil
}

// tallied runs a kernel on a fresh tally, whose layout the kernel describes, and reads the tally back.
func (g *GPU) tallied(launch func(tally cuda.Arg) error) ([]uint64, error) {
	const size = 8 * wordSize
	tally, mailbox := g.tally.Slice(0, size), g.mailbox.Slice(0, size)
	words := mailbox.Words()
	clear(words)
	words[1] = math.MaxUint64
	if err := g.work.Copy(tally, mailbox); err != nil {
		return nil, err
	}
	if err := launch(tally.Arg()); err != nil {
		return nil, err
	}
	if err := g.work.Copy(mailbox, tally); err != nil {
		return nil, err
	}
	return words, g.work.Wait()
}

// FillHost has the CPU write a pattern.
func FillHost(words []uint64, seed Seed) {
	x := uint64(seed) * multiplier
	for i := range words {
		words[i] = fold(x)
		x += multiplier
	}
}

// VerifyHost compares host memory with a pattern, as the CPU reads it.
func VerifyHost(words []uint64, seed Seed) Damage {
	const leastPerThread = 1 << 17
	parts := make([]Damage, max(1, min(runtime.GOMAXPROCS(0), 16, len(words)/leastPerThread)))
	var group sync.WaitGroup
	for i := range parts {
		first, end := i*len(words)/len(parts), (i+1)*len(words)/len(parts)
		group.Go(func() {
			if !intact(words[first:end], seed+Seed(first)) {
				parts[i] = compare(words[first:end], uint64(first), seed)
			}
		})
	}
	group.Wait()
	var all Damage
	for _, part := range parts {
		if all.Wrong == 0 {
			all.First = part.First
		}
		all.Wrong += part.Wrong
	}
	return all
}

// intact reads four stretches side by side, since a core that follows only one mostly waits for memory.
func intact(words []uint64, first Seed) bool {
	n := len(words) / 4
	a, b, c, d := words[:n], words[n:][:n], words[2*n:][:n], words[3*n:][:n]
	x, step := uint64(first)*multiplier, uint64(n)*multiplier
	var differences uint64
	for i := range a {
		differences |= (a[i] ^ fold(x)) | (b[i] ^ fold(x+step)) | (c[i] ^ fold(x+2*step)) | (d[i] ^ fold(x+3*step))
		x += multiplier
	}
	return differences == 0 && compare(words[4*n:], uint64(4*n), first).Wrong == 0
}

func fold(x uint64) uint64 { return x ^ (x >> 32) }

func compare(words []uint64, index uint64, seed Seed) Damage {
	var wrong, first uint64
	x := (uint64(seed) + index) * multiplier
	for i, word := range words {
		if word != fold(x) {
			if wrong == 0 {
				first = index + uint64(i)
			}
			wrong++
		}
		x += multiplier
	}
	return damageOf(wrong, first)
}
