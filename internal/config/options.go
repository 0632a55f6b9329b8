package config

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation/field"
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
		"Kueue's feature gates, as `NAME=BOOL` with commas between. Those that switch nothing get a warning.")
	flags.BoolFunc("enable-pprof", "Serve /debug/pprof/ over plain HTTP, without authentication.", func(text string) error {
		enable, err := strconv.ParseBool(text)
		o.EnablePprof = &enable
		return err
	})
	flags.StringVar(&o.ProfilingBindAddress, "profiling-bind-address", o.ProfilingBindAddress,
		"`HOST:PORT` to serve profiles on. (default the file's pprofBindAddress, or "+defaultProfilingAddress+")")
}

// Load returns the effective settings, and what was asked for in vain.
func (o Options) Load() (_ *Settings, _ Warnings, err error) {
	document := map[string]any{"apiVersion": v1alpha1.APIVersion, "kind": kind}
	if o.File != "" {
		if document, err = readFile(o.File); err != nil {
			return nil, nil, fmt.Errorf("--config: %w", err)
		}
	}
	s, warnings, errs := Parse(document, o.FeatureGates)
	if len(errs) > 0 {
		return nil, nil, fmt.Errorf("--config: %w", fileError(o.File, errs))
	}
	flagErrs := append(ValidateGates(o.FeatureGates, "--feature-gates"), validateAddress(o.ProfilingBindAddress, "--profiling-bind-address")...)
	if len(flagErrs) > 0 {
		return nil, nil, flagErrs.ToAggregate()
	}
	s.PprofBindAddress = o.profilingAddress(s.PprofBindAddress, &warnings)
	return s, warnings, nil
}

// Parse is Load for a Configuration that has been read, and for gates that win over its own.
func Parse(document map[string]any, overrides map[string]bool) (*Settings, Warnings, field.ErrorList) {
	file, errs := decode(document)
	if len(errs) > 0 {
		return nil, nil, errs
	}
	s, gates := newSettings(file), map[string]bool{}
	maps.Copy(gates, file.FeatureGates)
	maps.Copy(gates, overrides)
	warnings := append(unusedIn(document), unusedByAutoscaler(file.ClusterAutoscaler)...)
	s.Gates.set(gates, &warnings)
	s.gatePodsReady(gates, &warnings)
	if errs := slices.Concat(s.setQuotaCheck(document, gates, &warnings), s.validate(), ValidateGates(file.FeatureGates, "featureGates")); len(errs) > 0 {
		return nil, nil, errs
	}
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
