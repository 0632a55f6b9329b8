package lab

import (
	"os"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// LoadConfig reads a kubeconfig, for a client without a rate limit.
func LoadConfig(kubeconfig string) (*rest.Config, error) {
	config, err := clientcmd.BuildConfigFromFlags("", kubeconfig)
	if err != nil {
		return nil, err
	}
	config.QPS = -1
	return config, nil
}

// Kubeconfig has a client's server and authority, its certificate or token, and the user that it acts as.
func Kubeconfig(c *rest.Config) ([]byte, error) {
	const name = "lab"
	return clientcmd.Write(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: c.Host, CertificateAuthority: c.CAFile, CertificateAuthorityData: c.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			ClientCertificateData: c.CertData, ClientKeyData: c.KeyData, Token: c.BearerToken, Impersonate: c.Impersonate.UserName,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	})
}

// WriteKubeconfig is Kubeconfig to a file.
func WriteKubeconfig(path string, c *rest.Config) error {
	text, err := Kubeconfig(c)
	if err != nil {
		return err
	}
	return os.WriteFile(path, text, 0o600)
}
