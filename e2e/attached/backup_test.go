package attached

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"sluice.dev/sluice/apis/v1alpha1"
)

func TestBackupThroughTheHostIsForAdministrators(t *testing.T) {
	t.Parallel()
	skipOnTarget(t, "it runs the built binary")
	c, file := sharedCluster(t), filepath.Join(t.TempDir(), "backup")
	c.eventually(func(t *assert.CollectT) {
		stdout, stderr, err := c.cli("", "backup", file)
		assert.NoError(t, err, stderr)
		assert.Contains(t, stdout, "Saved and verified")
		assert.Contains(t, stderr, "(100%)")
	})

	reader := c.namespace + "-reader"
	c.Apply(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: ` + reader + `}, rules: [{apiGroups: ["*"], resources: ["*"], verbs: [get, list, watch]}]}`)
	c.Kubectl("create", "clusterrolebinding", reader, "--clusterrole", reader, "--user", reader)
	c.eventually(func(t *assert.CollectT) {
		_, stderr, _ := c.as(reader).Try("", "get", "--raw", v1alpha1.BackupPath+"?watch=true")
		assert.Contains(t, stderr, "only administrators")
	})
	require.Contains(t, c.as("nobody").Refused("", "get", "--raw", v1alpha1.BackupPath), "Forbidden")
}
