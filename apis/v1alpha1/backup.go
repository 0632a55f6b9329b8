package v1alpha1

import "k8s.io/apimachinery/pkg/runtime/schema"

// GroupVersion is APIVersion in its parts.
func GroupVersion() schema.GroupVersion {
	return schema.GroupVersion{Group: "sluice.dev", Version: "v1alpha1"}
}

// BackupPath answers an administrator's GET with a backup. Add ?watch=true, which no server on the way cuts
// off after a minute.
const BackupPath = "/apis/" + APIVersion + "/backups"
