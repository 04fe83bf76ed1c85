package gpu

import (
	"testing"

	"github.com/gpuwire/gpuwire/internal/model/units"
)

func patterned(seed Seed, n int) []uint64 {
	words := make([]uint64, n)
	for i := range words {
		x := (uint64(seed) + uint64(i)) * 0x9E3779B97F4A7C15
		words[i] = x ^ x>>32
	}
	return words
}

func TestVerifyHost(t *testing.T) {
	const n, seed = 1 << 19, Seed(7)
	flipped := patterned(seed, n)
	flipped[n-1] ^= 1 << 63
	flipped[n/2+3] ^= 1
	for name, c := range map[string]struct {
		words []uint64
		want  Damage
	}{
		"intact":             {patterned(seed, n), Damage{}},
		"two bits":           {flipped, Damage{Wrong: 16, First: (n/2 + 3) * 8}},
		"an earlier sample":  {patterned(seed.Next(), n), Damage{Wrong: n * 8}},
		"displaced by 2 MiB": {patterned(seed, 2*n)[2*units.MiB/8:][:n], Damage{Wrong: n * 8}},
	} {
		if got := VerifyHost(c.words, seed); got != c.want {
			t.Errorf("%s: got %+v; want %+v", name, got, c.want)
		}
	}
}

func TestEveryWordIsRead(t *testing.T) {
	const seed = Seed(7)
	for n := range 14 {
		if !intact(patterned(seed, n), seed) {
			t.Errorf("%d sound words seem damaged", n)
		}
		for i := range n {
			words := patterned(seed, n)
			words[i] ^= 1 << i
			if got, want := VerifyHost(words, seed), (Damage{Wrong: 8, First: units.Bytes(i) * 8}); got != want {
				t.Errorf("word %d of %d: got %+v; want %+v", i, n, got, want)
			}
		}
	}
}
