package apiserver

import (
	"k8s.io/apimachinery/pkg/version"
	"k8s.io/component-base/compatibility"
)

// kubernetesVersion reports the release of the API machinery in a form that clients can parse.
// Without Kubernetes' linker flags, the stock version is a placeholder that kubectl and Helm refuse.
type kubernetesVersion struct{ compatibility.EffectiveVersion }

func (v kubernetesVersion) Info() *version.Info {
	info := *v.EffectiveVersion.Info()
	info.GitVersion, info.GitCommit = "v"+info.Major+"."+info.Minor+".0+sluice", ""
	return &info
}
