version: "2"
run:
  timeout: 30m
  relative-path-mode: cfg
linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, misspell, modernize, nilerr, noctx, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      # openapi-gen reads omitempty as "optional", and a list's own DeepCopy would be mistaken for its metadata's.
      - {path: apis/quota/, text: "omitzero|QF1008"}
  settings:
    misspell:
      ignore-rules: [creater] # A field of Kubernetes' API installer.
    nolintlint:
      require-explanation: true
      require-specific: true
    depguard:
      rules:
        everywhere:
          deny:
            - {pkg: sigs.k8s.io/kueue/pkg, desc: "Kueue's behaviour is the specification, and the logic is ours"}
            - {pkg: sigs.k8s.io/controller-runtime, desc: controllers use client-go's work queues}
        master:
          files: ["!${base-path}/internal/cli/**", "!${base-path}/master/**"]
          deny:
            - {pkg: sluice.dev/sluice/master, desc: only the command line imports master}
        shared:
          # The commands that repair a database are no part, and work on its files.
          files: ["${base-path}/internal/**", "!${base-path}/internal/cli/database/**"]
          deny:
            - {pkg: sluice.dev/sluice/apiserver, desc: what the parts share depends on none of them}
            - {pkg: sluice.dev/sluice/controllers, desc: what the parts share depends on none of them}
            - {pkg: sluice.dev/sluice/scheduler, desc: what the parts share depends on none of them}
            - {pkg: sluice.dev/sluice/storage, desc: what the parts share depends on none of them}
        apiserver:
          files: ["${base-path}/apiserver/**"]
          deny:
            - {pkg: sluice.dev/sluice/controllers, desc: only master joins the parts}
            - {pkg: sluice.dev/sluice/scheduler, desc: only master joins the parts}
        controllers:
          files: ["${base-path}/controllers/**"]
          deny:
            - {pkg: sluice.dev/sluice/apiserver, desc: only master joins the parts}
            - {pkg: sluice.dev/sluice/scheduler, desc: only master joins the parts}
            - {pkg: sluice.dev/sluice/storage, desc: only master joins the parts}
        scheduler:
          files: ["${base-path}/scheduler/**"]
          deny:
            - {pkg: sluice.dev/sluice/apiserver, desc: only master joins the parts}
            - {pkg: sluice.dev/sluice/controllers, desc: only master joins the parts}
            - {pkg: sluice.dev/sluice/storage, desc: only master joins the parts}
        storage:
          files: ["${base-path}/storage/**"]
          deny:
            - {pkg: sluice.dev/sluice/apiserver, desc: only master joins the parts}
            - {pkg: sluice.dev/sluice/controllers, desc: only master joins the parts}
            - {pkg: sluice.dev/sluice/scheduler, desc: only master joins the parts}
            - {pkg: sluice.dev/sluice/internal, desc: storage knows no Sluice type}
            - {pkg: sigs.k8s.io/kueue, desc: storage knows no Sluice type}
        decision:
          files: ["${base-path}/scheduler/internal/decision/**", "!$test"]
          deny:
            - {pkg: context, desc: the decision is pure}
            - {pkg: sync, desc: the decision is pure}
            - {pkg: sluice.dev/sluice/internal/client, desc: the decision is pure}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [sluice.dev/sluice]
