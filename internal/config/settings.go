// Package config reads Kueue's Configuration and Sluice's, and gives the parts their settings.
package config

import "sluice.dev/sluice/apis/v1alpha1"

// Settings is the effective configuration: checked, with the defaults filled in. It is never changed.
// A block that is nil turns its feature off.
type Settings struct {
	v1alpha1.Configuration
	Gates Gates
}

// Gates is the feature gates that switch something in Sluice.
type Gates struct {
	PartialAdmission   bool
	VisibilityOnDemand bool
}

// Default is the settings without a file or flags.
func Default() *Settings {
	return &Settings{Gates: Gates{PartialAdmission: true, VisibilityOnDemand: true}}
}
