package config

import (
	"fmt"
	"time"

	"github.com/spf13/pflag"
)

// RateLimiter paces the retries of each controller. master.RateLimiterOptions describes the fields.
type RateLimiter struct {
	BaseDelay, MaxDelay time.Duration
	QPS                 float64
	BucketSize          int
}

// DefaultRateLimiter has client-go's values for a controller.
func DefaultRateLimiter() RateLimiter {
	return RateLimiter{BaseDelay: 5 * time.Millisecond, MaxDelay: 1000 * time.Second, QPS: 10, BucketSize: 100}
}

// AddFlags binds a flag to each field.
func (r *RateLimiter) AddFlags(flags *pflag.FlagSet) {
	flags.DurationVar(&r.BaseDelay, "rate-limiter-base-delay", r.BaseDelay, "How long a controller waits after its first failure on an object. Each further one doubles it.")
	flags.DurationVar(&r.MaxDelay, "rate-limiter-max-delay", r.MaxDelay, "Where that doubling stops.")
	flags.Float64Var(&r.QPS, "rate-limiter-qps", r.QPS, "Retries a second for each controller, apart from those after a conflict.")
	flags.IntVar(&r.BucketSize, "rate-limiter-bucket-size", r.BucketSize, "Retries that a controller may make at once, before that rate applies.")
}

// OrDefaults replaces each value that is not positive, and adds a warning for it.
func (r RateLimiter) OrDefaults(warnings *Warnings) RateLimiter {
	defaults := DefaultRateLimiter()
	return RateLimiter{
		BaseDelay:  positiveOr(r.BaseDelay, defaults.BaseDelay, "--rate-limiter-base-delay", warnings),
		MaxDelay:   positiveOr(r.MaxDelay, defaults.MaxDelay, "--rate-limiter-max-delay", warnings),
		QPS:        positiveOr(r.QPS, defaults.QPS, "--rate-limiter-qps", warnings),
		BucketSize: positiveOr(r.BucketSize, defaults.BucketSize, "--rate-limiter-bucket-size", warnings),
	}
}

func positiveOr[T time.Duration | float64 | int](value, fallback T, flag string, warnings *Warnings) T {
	if value > 0 {
		return value
	}
	warnings.add(flag, fmt.Sprintf("%v is not positive, so the default of %v applies", value, fallback))
	return fallback
}
