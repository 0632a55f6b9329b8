// Package migrate takes a cluster from Kueue to Sluice.
//
// Every step may be repeated. How far a migration has come is read from the cluster: the pause ConfigMap exists
// from the first change to the last, and names the file once that has everything.
package migrate

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"sluice.dev/sluice/internal/cli/admin"
)

// fieldManager marks the command's writes, which the guard lets through.
const fieldManager = "sluice-migrate"

type migration struct {
	*admin.Cluster
	*admin.Console
	file string

	// user is whom the cluster takes the command for.
	user  string
	kueue installation
	scope scope
	// pause is nil until the migration has begun.
	pause *unstructured.Unstructured
	// objects are the file's once saved is true, and until then the cluster's.
	objects []*unstructured.Unstructured
	saved   bool
}

func (m *migration) run(ctx context.Context) error {
	if err := m.survey(ctx); err != nil {
		return err
	}
	if m.pause == nil && len(m.kueue.crds) == 0 {
		m.Say("There is nothing to migrate on %s: it has none of Kueue's CRDs, and no %s.", m.Address, m.Pause())
		return nil
	}
	if err := m.preflight(ctx); err != nil {
		return err
	}
	m.announce()
	if err := m.Confirm(); err != nil {
		return err
	}
	for _, step := range []func(context.Context) error{
		m.begin, m.raiseGuard, m.stopKueue, m.save, m.removeKueue, m.awaitSluice, m.restore, m.finish,
	} {
		if err := step(ctx); err != nil {
			return fmt.Errorf("%w\nThe migration is not finished. Run the same command again to go on", err)
		}
	}
	return nil
}

func (m *migration) survey(ctx context.Context) error {
	var pauseErr, kueueErr error
	if m.pause, pauseErr = m.Find(ctx, m.Pause()); pauseErr != nil {
		return pauseErr
	}
	m.kueue, kueueErr = findKueue(ctx, m.Cluster)
	return errors.Join(kueueErr, m.kueue.checkVersion(), m.checkNoOtherMigration(ctx))
}

// announce lists what is left to do.
func (m *migration) announce() {
	steps := []string{fmt.Sprintf("until the end, refuse new queued work and changes to Kueue's objects (%s)", policyRef())}
	for _, deployment := range m.kueue.deployments {
		steps = append(steps, fmt.Sprintf("scale %s to 0", deploymentRef(&deployment)))
	}
	if len(m.kueue.deployments) == 0 && len(m.kueue.webhooks) > 0 {
		steps = append(steps, "wait until you have stopped Kueue, which has no Deployment here")
	}
	if !m.saved {
		steps = append(steps, fmt.Sprintf("save %s to %s", count(m.objects), m.file))
	}
	for _, ref := range m.kueue.entryPoints() {
		steps = append(steps, "delete "+ref.String())
	}
	for _, crd := range m.kueue.crds {
		steps = append(steps, fmt.Sprintf("delete %s, with its objects", admin.RefTo(crd)))
	}
	steps = append(steps,
		"wait until you have started Sluice in the namespace "+m.Namespace,
		fmt.Sprintf("restore %s from %s", count(m.objects), m.file))
	m.Enumerate(fmt.Sprintf("On %s, this will:", m.Address), steps)
	m.Say("No Job is suspended and no Pod is deleted.")
	if external := m.scope.Integrations.ExternalFrameworks; len(external) > 0 {
		m.Say("Stop the controllers of %s until the end. They may stop work whose Workload goes, and new work of theirs is not held back.", strings.Join(external, ", "))
	}
	if m.scope.source == nil {
		m.Say("Kueue's Configuration is not in the cluster. If it has manageJobsWithoutQueueName, work without a label is not held back meanwhile.")
	}
	if len(m.kueue.crds) > 0 && len(m.kueue.deployments)+len(m.kueue.webhooks) == 0 {
		m.Say("Kueue has no Deployment and no webhooks here, so nothing shows whether it runs. Be sure that it does not.")
	}
}
