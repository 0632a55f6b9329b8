package master

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	genericoptions "k8s.io/apiserver/pkg/server/options"
	auditlog "k8s.io/apiserver/plugin/pkg/audit/log"
)

// AuditOptions says which requests are recorded, and where. They are those of Kubernetes' generic API server.
type AuditOptions struct {
	// PolicyFile holds a Policy of audit.k8s.io.
	PolicyFile string
	Log        genericoptions.AuditLogOptions
}

func defaultAuditOptions() AuditOptions {
	return AuditOptions{Log: genericoptions.NewAuditOptions().LogOptions}
}

func (o *AuditOptions) addFlags(flags *pflag.FlagSet) {
	flags.StringVar(&o.PolicyFile, "audit-policy-file", o.PolicyFile, "`FILE` with the audit Policy, which says what --audit-log-path records.")
	o.Log.AddFlags(flags)
	o.Log.BatchOptions.AddFlags(auditlog.PluginName, flags)
	o.Log.TruncateOptions.AddFlags(auditlog.PluginName, flags)
}

// config is nil if nothing is recorded. It refuses what the generic server would accept and record nothing for.
func (o AuditOptions) config() (*genericoptions.AuditOptions, error) {
	switch {
	// An Options that was not made by NewOptions has zeros.
	case o == defaultAuditOptions(), o == AuditOptions{}:
		return nil, nil
	case o.Log.Path == "":
		return nil, errors.New("the --audit flags have no effect without --audit-log-path")
	case o.PolicyFile == "":
		return nil, errors.New("--audit-log-path needs --audit-policy-file, which says what to record")
	}
	options := genericoptions.NewAuditOptions()
	options.PolicyFile, options.LogOptions = o.PolicyFile, o.Log
	if err := errors.Join(options.Validate()...); err != nil {
		return nil, fmt.Errorf("the --audit flags: %w", err)
	}
	return options, nil
}
