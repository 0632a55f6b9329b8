package config

import "k8s.io/klog/v2"

// Warning is a setting that was given and has no effect.
type Warning struct {
	Setting, Reason string
}

// Warnings is in a fixed order.
type Warnings []Warning

func (w *Warnings) add(setting, reason string) { *w = append(*w, Warning{setting, reason}) }

// Log writes one line for each.
func (w Warnings) Log(log klog.Logger) {
	for _, warning := range w {
		log.Info("Warning: this setting has no effect", "setting", warning.Setting, "reason", warning.Reason)
	}
}
