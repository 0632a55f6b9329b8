package users

import (
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Kubeconfig reaches the server at a URL as the user. A member starts in their first namespace.
func (c Credentials) Kubeconfig(u User, server string) ([]byte, error) {
	const name = "sluice"
	context := &clientcmdapi.Context{Cluster: name, AuthInfo: name + "-" + u.Name}
	if len(u.Namespaces) > 0 {
		context.Namespace = u.Namespaces[0]
	}
	return clientcmd.Write(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{name: {Server: server, CertificateAuthorityData: c.Authority}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{context.AuthInfo: {ClientCertificateData: c.Client.Certificate, ClientKeyData: c.Client.Key}},
		Contexts:       map[string]*clientcmdapi.Context{name: context},
		CurrentContext: name,
	})
}
