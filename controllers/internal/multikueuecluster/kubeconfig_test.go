package multikueuecluster

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
)

const secret = "s3cret"

func kubeconfig(cluster, user string) string {
	return "apiVersion: v1\nkind: Config\ncurrent-context: c\ncontexts:\n- {name: c, context: {cluster: c, user: u}}\n" +
		"clusters:\n- {name: c, cluster: {" + cluster + "}}\nusers:\n- {name: u, user: {" + user + "}}\n"
}

const server, token = "server: 'https://127.0.0.1:1'", "token: " + secret

func TestKubeconfigsAsPeopleSaveThem(t *testing.T) {
	plain := kubeconfig(server, token)
	wide, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	require.NoError(t, err)
	for _, text := range []string{plain, "\uFEFF" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), wide, "---\n# east\n" + plain + "---\n"} {
		config, err := parse([]byte(text))
		require.NoError(t, err, text)
		assert.Equal(t, []string{"https://127.0.0.1:1", secret}, []string{config.Host, config.BearerToken})
	}
}

func TestRefusalsGiveTheReasonAndNoCredential(t *testing.T) {
	for text, want := range map[string]string{
		kubeconfig(server, "exec: {command: "+secret+"}"):                             "InsecureKubeConfig: .* exec, which runs a program",
		kubeconfig(server, token) + "- {name: idle, user: {exec: {command: x}}}":      "InsecureKubeConfig: .* exec",
		kubeconfig(server, "auth-provider: {name: "+secret+"}"):                       "InsecureKubeConfig: .* auth-provider",
		kubeconfig(server, "tokenFile: "+secret):                                      "InsecureKubeConfig: .* tokenFile, which reads another file",
		kubeconfig(server, "client-certificate: "+secret):                             "InsecureKubeConfig: .* client-certificate",
		kubeconfig(server, "client-key: "+secret):                                     "InsecureKubeConfig: .* client-key",
		kubeconfig(server, "username: a, password: "+secret):                          "InsecureKubeConfig: .* password",
		kubeconfig(server+", certificate-authority: "+secret, token):                  "InsecureKubeConfig: .* certificate-authority, which reads",
		kubeconfig(server+", insecure-skip-tls-verify: true", token):                  "InsecureKubeConfig: .* skips verification",
		kubeconfig("server: 'http://127.0.0.1:1'", token):                             "InsecureKubeConfig: .* not an https:// URL",
		kubeconfig("", token):                                                         "InsecureKubeConfig: .* not an https:// URL",
		kubeconfig("server: 'https://a:"+secret+"@127.0.0.1:1'", token):               "InsecureKubeConfig: .* password or query",
		kubeconfig(server+", proxy-url: 'ftp://a:"+secret+"@127.0.0.1'", token):       "BadKubeConfig: .* proxy-url",
		kubeconfig(server+", certificate-authority-data: AAAA", token):                "BadKubeConfig: .* certificate",
		kubeconfig(server, "client-key-data: '"+secret+"!'"):                          "BadKubeConfig: .* base64",
		kubeconfig(server, "token: ["+secret+"]"):                                     "BadKubeConfig: .* wrong type",
		kubeconfig(server, "token: *"+secret):                                         "BadKubeConfig: .* well-formed",
		strings.Replace(kubeconfig(server, token), "context: c\n", "context: d\n", 1): "BadKubeConfig: .* current-context",
		"": "BadKubeConfig: .* well-formed",
		kubeconfig(server, token) + "\t" + secret + ": 1": "BadKubeConfig: .* see line \\d+$",
		secret: "BadKubeConfig: ",
	} {
		_, err := parse([]byte(text))
		if assert.Error(t, err, text) {
			assert.Regexp(t, want, reasonFor(err)+": "+err.Error())
			assert.NotContains(t, err.Error(), secret)
		}
	}
}

func TestFilesAreReadOnlyUnderTheDirectory(t *testing.T) {
	root := t.TempDir()
	dir := filepath.Join(root, "members")
	require.NoError(t, os.MkdirAll(filepath.Join(dir, "..data"), 0o700))
	for path, text := range map[string]string{"outside": "outside", "members-not": "outside", "members/..data/east": "east", "members/huge": strings.Repeat("x", maxKubeconfigBytes+1)} {
		require.NoError(t, os.WriteFile(filepath.Join(root, path), []byte(text), 0o600))
	}
	// The first is how a Secret is mounted.
	for link, target := range map[string]string{"east": "..data/east", "up": "../outside", "absolute": filepath.Join(root, "outside")} {
		require.NoError(t, os.Symlink(target, filepath.Join(dir, link)))
	}
	require.NoError(t, syscall.Mkfifo(filepath.Join(dir, "pipe"), 0o600))

	for _, location := range []string{"east", "./east", filepath.Join(dir, "east")} {
		text, err := readFile(dir, location)
		require.NoError(t, err)
		assert.Equal(t, "east", string(text))
	}
	for location, want := range map[string]string{
		"../outside": "is not under", filepath.Join(root, "outside"): "is not under", dir + "-not": "is not under",
		"up": "escapes", "absolute": "escapes", "absent": "no such file", "pipe": "not a file", "..data": "not a file", "huge": "up to 1 MiB",
	} {
		_, err := readFile(dir, location)
		assert.ErrorContains(t, err, want, location)
	}
	_, err := readFile("", filepath.Join(dir, "east"))
	assert.ErrorContains(t, err, "--member-kubeconfig-dir")
}
