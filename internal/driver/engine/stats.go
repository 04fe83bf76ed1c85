package engine

import (
	"math"
	"slices"
	"time"

	"github.com/gpuwire/gpuwire/internal/driver/plan"
	"github.com/gpuwire/gpuwire/internal/model/snapshot"
)

const (
	leastSamples, mostSamples = 3, 15
	// stableError is the standard error, as a share of the figure, at which sampling stops.
	// Through the host it is wider, since such a figure drifts by at least five times as much between runs.
	stableError, stableHostError = 0.003, 0.006
	// A figure that cannot become stable within this time is reported with its spread.
	samplingTime = 40 * time.Millisecond
	// batches is how many means a median is taken of, when the engine chooses the samples.
	batches = 3
)

// more is how many further samples the figure of a flow needs.
func more[T ~float64](flow snapshot.Flow, samples []T, spent time.Duration) int {
	stable := stableError
	if flow.ThroughHost() {
		stable = stableHostError
	}
	switch n := len(samples); {
	case n < leastSamples:
		return leastSamples - n
	case n >= mostSamples || spent*time.Duration(n+batches) > samplingTime*time.Duration(n) || standardError(samples) <= stable:
		return 0
	default:
		return batches
	}
}

func standardError[T ~float64](samples []T) float64 {
	middle, squares := mean(samples), 0.0
	for _, sample := range samples {
		squares += math.Pow(float64(sample/middle-1), 2)
	}
	n := float64(len(samples))
	return math.Sqrt(squares / (n - 1) / n)
}

func mean[T ~float64](samples []T) T {
	var sum T
	for _, sample := range samples {
		sum += sample
	}
	return sum / T(len(samples))
}

func median[T ~float64](samples []T) T {
	sorted := slices.Sorted(slices.Values(samples))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// estimator is how samples become one figure.
type estimator int

const (
	// medianOfMeans ignores one disturbed stretch, and yet counts the slow spells that recur on a shared host,
	// which a plain median of short samples would hide.
	medianOfMeans estimator = iota
	plainMedian
	plainMean
	// overAllTime is the harmonic mean: the rate of one long copy that spans the samples.
	overAllTime
)

func (e *Engine) estimator(trial plan.Trial) estimator {
	switch {
	case e.setup.Mean:
		return plainMean
	case trial.Samples > 0:
		return plainMedian
	case trial.Swings:
		return overAllTime
	default:
		return medianOfMeans
	}
}

func figure[T ~float64](samples []T, by estimator) snapshot.Figure[T] {
	f := snapshot.Figure[T]{Min: slices.Min(samples), Max: slices.Max(samples), Samples: len(samples)}
	switch n := len(samples); {
	case by == plainMean:
		f.Value = mean(samples)
	case by == overAllTime:
		var time T
		for _, rate := range samples {
			time += 1 / rate
		}
		f.Value = min(max(T(n)/time, f.Min), f.Max)
	case by == plainMedian || n < batches:
		f.Value = median(samples)
	default:
		means := make([]T, batches)
		for i := range means {
			means[i] = mean(samples[i*n/batches : (i+1)*n/batches])
		}
		f.Value = median(means)
	}
	return f
}
