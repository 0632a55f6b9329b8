package config

import (
	"cmp"
	"fmt"
	"maps"
	"strconv"

	"github.com/spf13/pflag"
	cliflag "k8s.io/component-base/cli/flag"
	"k8s.io/utils/ptr"

	"sluice.dev/sluice/apis/v1alpha1"
)

// defaultProfilingAddress is on loopback because profiles are served to anyone who asks.
const defaultProfilingAddress = "127.0.0.1:6060"

// Options is a file, and the flags that win over it. master.SettingsOptions describes the fields.
type Options struct {
	File                 string
	FeatureGates         map[string]bool
	EnablePprof          *bool
	ProfilingBindAddress string
}

// AddFlags binds a flag to each option.
func (o *Options) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.File, "config", o.File, "`FILE` with Kueue's Configuration or Sluice's. A flag wins over it.")
	flags.Var(cliflag.NewMapStringBool(&o.FeatureGates), "feature-gates",
		"Kueue's feature gates, as `NAME=BOOL` with commas between. PartialAdmission and VisibilityOnDemand switch their feature.")
	flags.BoolFunc("enable-pprof", "Serve /debug/pprof/ over plain HTTP, without authentication.", func(text string) error {
		enable, err := strconv.ParseBool(text)
		o.EnablePprof = &enable
		return err
	})
	flags.StringVar(&o.ProfilingBindAddress, "profiling-bind-address", o.ProfilingBindAddress,
		"`HOST:PORT` to serve profiles on. (default the file's pprofBindAddress, or "+defaultProfilingAddress+")")
}

// Load returns the effective settings, and what was asked for in vain.
func (o Options) Load() (_ *Settings, warnings Warnings, err error) {
	file := new(v1alpha1.Configuration)
	if o.File != "" {
		if file, warnings, err = readFile(o.File); err != nil {
			return nil, nil, fmt.Errorf("--config: %w", err)
		}
	}
	s := newSettings(file)
	warnings = append(warnings, unusedByAutoscaler(file.ClusterAutoscaler)...)
	if errs := append(s.validate(), validateGates(file.FeatureGates, "featureGates")...); len(errs) > 0 {
		return nil, nil, fmt.Errorf("--config: %w", fileError(o.File, errs))
	}
	flagErrs := append(validateGates(o.FeatureGates, "--feature-gates"), validateAddress(o.ProfilingBindAddress, "--profiling-bind-address")...)
	if len(flagErrs) > 0 {
		return nil, nil, flagErrs.ToAggregate()
	}

	gates := map[string]bool{}
	maps.Copy(gates, file.FeatureGates)
	maps.Copy(gates, o.FeatureGates)
	s.Gates.set(gates, &warnings)
	s.PprofBindAddress = o.profilingAddress(s.PprofBindAddress, &warnings)
	return s, warnings, nil
}

// profilingAddress is empty if profiles are not to be served.
func (o Options) profilingAddress(inFile string, warnings *Warnings) string {
	if ptr.Deref(o.EnablePprof, inFile != "") {
		return cmp.Or(o.ProfilingBindAddress, inFile, defaultProfilingAddress)
	}
	if o.ProfilingBindAddress != "" {
		warnings.add("--profiling-bind-address", "it needs --enable-pprof")
	}
	return ""
}
