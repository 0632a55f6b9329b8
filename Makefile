# `make run` and `make test` are all that a fresh machine needs. Tools are built into bin/, from Go modules.

GOLANGCI_LINT_VERSION := v2.15.0
GOVULNCHECK_VERSION := v1.11.0
# The oldest release from 1.30 on that conda-forge has. The newest is the one in hack/tools/go.mod.
OLDEST_KUBERNETES := 1.30.3
KUEUE_VERSION = $(shell go list -m -f '{{.Version}}' sigs.k8s.io/kueue)

TOOLS := hack/tools/go.mod hack/tools/go.sum
# Without a version that it can parse, `kubectl version` fails, and so do clients that ask the server for its own.
KUBERNETES_STAMP = -X k8s.io/component-base/version.gitVersion=$(shell go list -C hack/tools -m -f '{{.Version}}' k8s.io/kubernetes)
CONTROL_PLANE := $(addprefix bin/kubernetes/,etcd kube-apiserver kube-controller-manager kube-scheduler)
OPERATORS := $(addprefix bin/lab/,appwrapper jobset kuberay lws trainer)

ifeq ($(shell command -v go),)
$(error Go is missing: install Go 1.26 or later from https://go.dev/dl/)
endif

# Tests, tools and the image are all compiled as a release is, so that they share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(sort $(shell go env GOFLAGS) -trimpath -gcflags=all=-dwarf=false)

.PHONY: run test test-race test-kueuectl lint generate verify-generated bench bench-features lab bin/sluice
.DELETE_ON_ERROR:

run: bin/sluice
	@cat examples/try.txt
	@bin/sluice serve --data-dir .data $(addprefix --manifests ,$(wildcard examples/*.yaml)) $(FLAGS)

# The tests build the binary that they run. Go's cache of results cannot see that, hence -count.
test: bin/kubectl $(CONTROL_PLANE)
	go test -count 1 -timeout 45m ./...

# The detector needs cgo, and so a build cache of its own. GOFLAGS carries it into the binary that the tests build.
test-race: bin/kubectl $(CONTROL_PLANE)
	CGO_ENABLED=1 GOFLAGS='$(GOFLAGS) -race' GORACE=halt_on_error=1 go test -count 1 -timeout 90m ./...

test-attached: bin/kubectl $(CONTROL_PLANE)
	go test -count 1 -timeout 20m ./e2e/attached

test-kueuectl: bin/kubectl bin/lab/kueuectl
	go test -count 1 ./e2e -run Kueuectl -kueuectl $(CURDIR)/bin/lab/kueuectl

CHROMIUM ?= chromium

.PHONY: test-dashboard bench-dashboard chromium

test-dashboard: chromium
	go test -count 1 ./e2e/dashboard -chromium '$(CHROMIUM)'

bench-dashboard: chromium
	go test ./e2e/dashboard -run '^$$' -bench . -benchtime 1x -chromium '$(CHROMIUM)'

chromium:
	@command -v '$(CHROMIUM)' >/dev/null || { apt-get update -qq && apt-get install -y -qq --no-install-recommends chromium; } || \
		{ echo "Chromium is missing: install it, or set CHROMIUM to its path" >&2; exit 1; }

lint: bin/golangci-lint
	go vet ./...
	go vet -C hack/tools ./...
	bin/golangci-lint run
	cd hack/tools && ../../bin/golangci-lint run

generate: bin/openapi-gen bin/crdschema bin/exported
	hack/generate

verify-generated: bin/openapi-gen bin/crdschema bin/exported
	hack/generate --check
	go mod tidy -diff
	go mod tidy -C hack/tools -diff

KILLS ?= 1000
CHURN ?= 30m
SEED ?= $(shell date +%s)

PAUSES ?= 100
OUTAGES ?= 60
# These are about the file, or the parts and checks that a lone server has.
FILE_TESTS := TestRefusesToStartAndSaysWhy|TestStopsInReverseOnSIGTERM|TestHealthChecksNameTheirParts

.PHONY: soak soak-replicas test-etcd
soak: soak-replicas
	go test -count 1 ./controllers/internal/nodegroup/plan -run RandomHistories -seeds 2000
	go test -count 1 -timeout 0 -v ./e2e/robustness -run 'TestFaults$$|TestChurn' -kills $(KILLS) -churn $(CHURN) -seed $(SEED)
	go test -count 1 -timeout 0 ./controllers/internal/dispatch -run TestInvariants -seeds 20000

soak-replicas: bin/kubectl bin/kubernetes/etcd
	go test -count 1 ./storage -run ConformanceOnEtcd -etcd
	go test -count 1 -timeout 30m ./e2e -skip '$(FILE_TESTS)' -etcd
	go test -count 1 -timeout 0 -v ./e2e/robustness -run 'OfReplicas|PausedLeader|FailoverTimes' -outages $(OUTAGES) -pauses $(PAUSES) -unfenced -timed -seed $(SEED)

# A part of what soak-replicas runs on etcd.
test-etcd: bin/kubectl bin/kubernetes/etcd
	go test -count 1 ./e2e -run 'TestAdmitsIn|TestListsAndWatches|TestEveryKindOfPatch|TestConcurrentWorkloads' -etcd

bench: lab bin/lab/runner
	go run ./e2e/probe load -n 3000 --runs 3 --attached --etcd --chart docs/images/performance.svg
	go run ./e2e/probe idle
	go run ./e2e/probe baseline
	go run ./e2e/probe baseline --cohorts 20 --kueue=false
	go run ./e2e/probe growth
	go run ./e2e/probe growth --queues 30,30,30

# What single features cost. Their guides have the figures.
bench-features: lab bin/kubectl
	go run ./e2e/probe jobs -n 1000
	go run ./e2e/probe quotas
	go test -run '^$$' -bench Plan ./controllers/internal/nodegroup/plan
	go test -count 1 -v ./e2e/attached -run 'ScaleUpLatency|IdleMemory' -scale-ups 10 -idle-starts 3
	go test ./e2e -run '^$$' -bench DispatchBesideASilentMember -benchtime 6x
	go test ./controllers/internal/placement -run '^$$' -bench Place

lab: bin/sluice bin/lab/kueue $(CONTROL_PLANE)

.PHONY: fuzz vulncheck

FUZZTIME ?= 1m
VULNDB ?= https://vuln.go.dev

# Go runs one fuzzer at a time.
fuzz:
	grep -r --include '*_test.go' -o '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ name; do \
		go test "$$(dirname "$$file")" -run '^$$' -fuzz "^$$name\$$" -fuzztime $(FUZZTIME) || exit; \
	done

vulncheck:
	go run golang.org/x/vuln/cmd/govulncheck@$(GOVULNCHECK_VERSION) -db $(VULNDB) ./...

.PHONY: test-attached test-gitops test-migrate test-oldest

test-migrate: bin/kubectl bin/lab/kueue $(CONTROL_PLANE)
	KUEUE=$(CURDIR)/bin/lab/kueue go test -count 1 ./e2e/attached -run 'Migrat|WithKueue'

.PHONY: test-frameworks
test-frameworks: bin/kubectl bin/lab/kueue $(OPERATORS) $(CONTROL_PLANE)
	KUEUE=$(CURDIR)/bin/lab/kueue OPERATORS=$(CURDIR)/bin/lab go test -count 1 -timeout 20m ./e2e/attached -run Frameworks

test-gitops: bin/kubectl bin/flux $(CONTROL_PLANE)
	FLUX=$(CURDIR)/bin/flux go test -count 1 ./e2e/attached -run GitOps

test-oldest: bin/kubectl bin/kubernetes/etcd bin/kubernetes-$(OLDEST_KUBERNETES)
	KUBERNETES_BIN=$(CURDIR)/bin/kubernetes-$(OLDEST_KUBERNETES)/bin go test -count 1 ./e2e/attached -run Attach

bin/sluice:
	go build -o $@ .

bin/kubectl bin/crdschema bin/exported bin/flux: bin/%: $(TOOLS) hack/tools/%/main.go
	go build -C hack/tools -ldflags '$(KUBERNETES_STAMP)' -o ../../$@ ./$*

bin/openapi-gen: $(TOOLS)
	go build -C hack/tools -o ../../$@ k8s.io/kube-openapi/cmd/openapi-gen

bin/kubernetes/etcd: $(TOOLS)
	go build -C hack/tools -ldflags '-s -w' -o ../../$@ go.etcd.io/etcd/server/v3

bin/kubernetes/kube-%: $(TOOLS)
	go build -C hack/tools -ldflags '-s -w $(KUBERNETES_STAMP)' -o ../../$@ k8s.io/kubernetes/cmd/$(@F)

bin/golangci-lint: Makefile
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	@touch $@

# Each gets a module of its own, so that it is built with the dependencies that it was released with.
define build-alone
	rm -rf $@.module && mkdir -p $@.module
	cd $@.module && go mod init lab && go get -tool $(1)@$(2) && go build -o ../$(@F) $(1)
	rm -r $@.module
endef

bin/lab/kueue bin/lab/kueuectl:
	$(call build-alone,sigs.k8s.io/kueue/cmd/$(@F),$(KUEUE_VERSION))

bin/lab/runner:
	$(call build-alone,sigs.k8s.io/kueue/test/performance/scheduler/runner,$(KUEUE_VERSION))

$(OPERATORS): hack/operator
	hack/operator $@

bin/kubernetes-$(OLDEST_KUBERNETES):
	@command -v micromamba >/dev/null || { echo "micromamba is missing: install it, or copy the servers of Kubernetes $(OLDEST_KUBERNETES) to $@/bin" >&2; exit 1; }
	micromamba create -y -q -p $(CURDIR)/$@ -c conda-forge kubernetes-server=$(OLDEST_KUBERNETES) || { rm -rf $@; exit 1; }

include deploy/deploy.mk
