# What is shipped: the image, the chart, the plain manifest and the release archives. The Makefile includes this.

VERSION := $(shell sed -n 's/^const Version = "\(.*\)"$$/\1/p' internal/build/build.go)
# The chart's default.
IMAGE_REPOSITORY ?= localhost/sluice
IMAGE_ARCH ?= $(shell go env GOHOSTARCH)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
KIND_CLUSTER ?= sluice

HELM_VERSION := 4.2.0
HELM ?= bin/helm/bin/helm
NODE_VERSION := 1.34.3
# Has the programs of the control plane, and a kubelet.
NODE_BIN ?= bin/node/bin
NODE_ETCD = $(or $(ETCD),bin/kubernetes/etcd)
NODE_PACKAGES := containerd runc containernetworking-plugins busybox-static iproute2

.PHONY: image release manifest verify-manifest kind test-node node-packages always

# GOOS_GOARCH is the stem. Go knows best whether there is anything to do.
dist/%/sluice: always
	CGO_ENABLED=0 GOOS=$(word 1,$(subst _, ,$*)) GOARCH=$(word 2,$(subst _, ,$*)) go build -trimpath -ldflags '-s -w' -o $@ .
.PRECIOUS: dist/%/sluice

image: dist/linux_$(IMAGE_ARCH)/sluice bin/image
	bin/image -name $(IMAGE_REPOSITORY):$(VERSION) -arch $(IMAGE_ARCH) -o dist/sluice-image.tar $< serve

bin/image: $(TOOLS) hack/tools/image/main.go
	go build -C hack/tools -o ../../$@ ./image

ARCHIVES = $(foreach platform,$(PLATFORMS),sluice_$(VERSION)_$(subst /,_,$(platform)).tar.gz)

release: $(addprefix dist/,$(ARCHIVES))
	cd dist && sha256sum $(ARCHIVES) >checksums.txt

dist/sluice_$(VERSION)_%.tar.gz: dist/%/sluice LICENSE NOTICE
	tar -czf $@ LICENSE NOTICE -C $(<D) sluice

generate: manifest
verify-generated: verify-manifest

manifest: $(HELM)
	HELM=$(HELM) hack/manifest

verify-manifest: $(HELM)
	HELM=$(HELM) hack/manifest --check

# The annotation makes a new pod for a new image under the old name.
kind: export KUBECONFIG = $(CURDIR)/dist/kind.kubeconfig
kind: image $(HELM) bin/kubectl
	@command -v kind >/dev/null || { echo "kind is missing: install it from https://kind.sigs.k8s.io" >&2; exit 1; }
	kind get clusters | grep -qxF $(KIND_CLUSTER) || kind create cluster --name $(KIND_CLUSTER) --wait 5m
	kind export kubeconfig --name $(KIND_CLUSTER)
	kind load image-archive --name $(KIND_CLUSTER) dist/sluice-image.tar
	$(HELM) upgrade --install sluice deploy/chart --namespace sluice-system --create-namespace --wait \
		--set image.repository=$(IMAGE_REPOSITORY) \
		--set-string podAnnotations.checksum/image=$$(sha256sum dist/sluice-image.tar | cut -c-64)
	TARGET_KUBECONFIG=$(KUBECONFIG) go test -count 1 -timeout 30m ./e2e/attached

test-node: node-packages image bin/busybox-image.tar $(HELM) $(NODE_BIN)/kubelet $(NODE_ETCD) bin/kubectl bin/lab/jobset
	go test -count 1 -timeout 15m -v ./e2e/node -image $(CURDIR)/dist/sluice-image.tar \
		-helm $(abspath $(HELM)) -kubernetes $(abspath $(NODE_BIN)) -etcd $(abspath $(NODE_ETCD)) -jobset $(CURDIR)/bin/lab/jobset

node-packages:
	@[ "$$(id -u)" = 0 ] || { echo "make test-node needs root" >&2; exit 1; }
	@dpkg --status $(NODE_PACKAGES) >/dev/null 2>&1 || { apt-get update -qq && apt-get install -y -qq $(NODE_PACKAGES); }

# Each pod's sandbox, and the Jobs' program.
bin/busybox-image.tar: bin/image | node-packages
	bin/image -name localhost/busybox:test -o $@ /bin/busybox sleep inf

define conda-install
	@command -v micromamba >/dev/null || { echo "micromamba is missing: install it, or set $(2)" >&2; exit 1; }
	micromamba create -y -q -p $(abspath $(@D)/..) -c conda-forge $(1)
endef

bin/helm/bin/helm:
	$(call conda-install,kubernetes-helm=$(HELM_VERSION),HELM to the path of a helm)

bin/node/bin/kubelet:
	$(call conda-install,kubernetes-server=$(NODE_VERSION),NODE_BIN to a folder of Kubernetes' programs)
