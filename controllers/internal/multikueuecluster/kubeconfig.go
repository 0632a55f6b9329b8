package multikueuecluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"sluice.dev/sluice/internal/yamlfile"
)

// maxKubeconfigBytes is the most that a Secret holds.
const maxKubeconfigBytes = 1 << 20

// errInsecure marks a kubeconfig that is well-formed, and asks for more than Sluice does on a stranger's word.
var errInsecure = errors.New("the kubeconfig is refused")

// readFile reads nothing outside dir, whatever links lead there. A relative location starts in dir.
func readFile(dir, location string) ([]byte, error) {
	if dir == "" {
		return nil, errors.New("locationType Path needs a server that was started with --member-kubeconfig-dir")
	}
	name, err := location, error(nil)
	if filepath.IsAbs(location) {
		name, err = filepath.Rel(dir, location)
	}
	if err != nil || !filepath.IsLocal(name) {
		return nil, fmt.Errorf("%q is not under --member-kubeconfig-dir", location)
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Opening a pipe would otherwise wait for its writer.
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, fmt.Errorf("in --member-kubeconfig-dir: %w", err)
	}
	defer file.Close()
	if info, err := file.Stat(); err != nil || !info.Mode().IsRegular() || info.Size() > maxKubeconfigBytes {
		return nil, errors.Join(fmt.Errorf("%q is not a file of up to 1 MiB", location), err)
	}
	return io.ReadAll(file)
}

// parse returns errors that quote no value of the kubeconfig, as the libraries' own may. Any could be a credential.
func parse(text []byte) (*rest.Config, error) {
	// This also holds the text to the limits on a document.
	documents, err := yamlfile.Parse("kubeconfig", text)
	if err != nil || len(documents) != 1 {
		return nil, errors.New("the kubeconfig is not one well-formed YAML or JSON document" + lineOf(err))
	}
	if text, err = json.Marshal(documents[0].Content); err != nil {
		return nil, errors.New("the kubeconfig has a value that JSON cannot hold")
	}
	file, err := clientcmd.Load(text)
	if err != nil {
		return nil, errors.New("the document lacks apiVersion: v1 and kind: Config, or has a field of the wrong type or one that is not base64")
	}
	// This comes before the library's validation, which opens the files that are named.
	if err := vet(file); err != nil {
		return nil, err
	}
	current := file.Contexts[file.CurrentContext]
	if current == nil || file.Clusters[current.Cluster] == nil {
		return nil, errors.New("the kubeconfig's current-context does not name a context that has a cluster")
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*file, file.CurrentContext, new(clientcmd.ConfigOverrides), nil).ClientConfig()
	if err == nil {
		_, err = rest.TLSConfigFor(config)
	}
	if err != nil {
		return nil, errors.New("the kubeconfig's current-context has no valid user, certificate, key or proxy-url")
	}
	return config, nil
}

// lineOf takes from a parser's error only where it is, if it says.
func lineOf(err error) string {
	if line := regexp.MustCompile(`\bline \d+`).FindString(fmt.Sprint(err)); line != "" {
		return "; see " + line
	}
	return ""
}

// vet looks at every entry, used or not.
func vet(file *clientcmdapi.Config) error {
	for _, name := range slices.Sorted(maps.Keys(file.Clusters)) {
		if fault := clusterFault(file.Clusters[name]); fault != "" {
			return fmt.Errorf("%w: a cluster %s", errInsecure, fault)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(file.AuthInfos)) {
		if fault := userFault(file.AuthInfos[name]); fault != "" {
			return fmt.Errorf("%w: a user %s", errInsecure, fault)
		}
	}
	return nil
}

func clusterFault(cluster *clientcmdapi.Cluster) string {
	switch server, err := url.Parse(cluster.Server); {
	case cluster.InsecureSkipTLSVerify:
		return "has insecure-skip-tls-verify, which skips verification; give certificate-authority-data"
	case cluster.CertificateAuthority != "":
		return "has certificate-authority, which reads another file; give certificate-authority-data"
	case err != nil || server.Scheme != "https" || server.Hostname() == "":
		return "has a server that is not an https:// URL, and so cannot be verified"
	case server.User != nil || server.RawQuery != "":
		return "has a user name, password or query in its server's URL"
	}
	return ""
}

func userFault(user *clientcmdapi.AuthInfo) string {
	switch {
	case user.Exec != nil:
		return "has exec, which runs a program; give a token or a client certificate"
	case user.AuthProvider != nil:
		return "has auth-provider, which may run a program; give a token or a client certificate"
	case user.TokenFile != "":
		return "has tokenFile, which reads another file; give token"
	case user.ClientCertificate != "" || user.ClientKey != "":
		return "has client-certificate or client-key, which read other files; give client-certificate-data and client-key-data"
	case user.Username != "" || user.Password != "":
		return "has a username or password, which Kubernetes no longer takes; give a token or a client certificate"
	}
	return ""
}
