apiVersion: sluice.dev/v1alpha1
kind: Configuration
jobKinds:
  - apiVersion: example.com/v1
    kind: Render
    resource: renders
    suspend: spec.paused
    podSets:
      - {name: frames, template: spec.pod, count: "self.spec.?frames.orValue(1)"}
    active: self.status.busy > 0
    succeeded: "'Rendered' in conditions"
    failed: self.status.phase == 'Broken'
