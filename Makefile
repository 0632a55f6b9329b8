# `make run` and `make test` are all that a fresh machine needs. Tools are built into bin/, from Go modules.

GOLANGCI_LINT_VERSION := v2.15.0
# The servers that `make bench` compares with. Kueue's version is the one in go.mod.
ETCD_VERSION := v3.7.4
KUBERNETES_VERSION := 1.34.3
KUEUE_VERSION = $(shell go list -m -f '{{.Version}}' sigs.k8s.io/kueue)

TOOLS := hack/tools/go.mod hack/tools/go.sum
# Without a version that it can parse, `kubectl version` fails.
KUBECTL_STAMP = -X k8s.io/component-base/version.gitVersion=$(subst v0.,v1.,$(shell go list -C hack/tools -m -f '{{.Version}}' k8s.io/kubectl))

ifeq ($(shell command -v go),)
$(error Go is missing: install Go 1.26 or later from https://go.dev/dl/)
endif

.PHONY: run test test-kueuectl lint generate verify-generated bench lab bin/sluice
.DELETE_ON_ERROR:

run: bin/sluice
	@cat examples/try.txt
	@bin/sluice serve --data-dir .data --manifests examples $(FLAGS)

# The tests build the binary that they run. Go's cache of results cannot see that, hence -count.
test: bin/kubectl
	go test -count 1 -timeout 20m ./...

test-kueuectl: bin/kubectl bin/lab/kueuectl
	go test -count 1 ./e2e -run Kueuectl -kueuectl $(CURDIR)/bin/lab/kueuectl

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

bench: lab
	go run ./e2e/probe load -n 3000

lab: bin/sluice bin/lab/etcd bin/lab/kube-apiserver bin/lab/kueue

bin/sluice:
	go build -o $@ .

bin/kubectl bin/crdschema bin/exported: bin/%: $(TOOLS) hack/tools/%/main.go
	go build -C hack/tools -ldflags '$(KUBECTL_STAMP)' -o ../../$@ ./$*

bin/openapi-gen: $(TOOLS)
	go build -C hack/tools -o ../../$@ k8s.io/kube-openapi/cmd/openapi-gen

bin/golangci-lint: Makefile
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
	@touch $@

# Each gets a module of its own, so that it is built with the dependencies that it was released with.
define build-alone
	rm -rf $@.module && mkdir -p $@.module
	cd $@.module && go mod init lab && go get -tool $(1)@$(2) && go build -o ../$(@F) $(1)
	rm -r $@.module
endef

bin/lab/etcd:
	$(call build-alone,go.etcd.io/etcd/server/v3,$(ETCD_VERSION))

bin/lab/kueue bin/lab/kueuectl:
	$(call build-alone,sigs.k8s.io/kueue/cmd/$(@F),$(KUEUE_VERSION))

bin/lab/kube-apiserver:
	@command -v micromamba >/dev/null || { echo "micromamba is missing: install it, or copy a kube-apiserver $(KUBERNETES_VERSION) to $@" >&2; exit 1; }
	micromamba create -y -q -p $(CURDIR)/bin/lab/kubernetes -c conda-forge kubernetes-server=$(KUBERNETES_VERSION)
	ln -sf kubernetes/bin/kube-apiserver $@
