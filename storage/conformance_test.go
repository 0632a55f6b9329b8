package storage

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/apis/example"
	"k8s.io/apiserver/pkg/features"
	apistorage "k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/etcd3"
	suite "k8s.io/apiserver/pkg/storage/testing"
	"k8s.io/apiserver/pkg/util/feature"
	featuretesting "k8s.io/component-base/featuregate/testing"

	"sluice.dev/sluice/storage/internal/bolt"
	"sluice.dev/sluice/storage/internal/etcd"
)

// conformance is one function of Kubernetes' storage suite.
type conformance struct {
	name string
	run  func(context.Context, *testing.T, *fixture)
	// notStock, notFile and notCached say why the function does not apply to that layer.
	notStock, notFile, notCached string
	// alone is for functions that set a feature gate, or whose objects expire within a second.
	alone bool
	// gateOff runs it, alone, without the reporting of corrupt objects.
	gateOff bool
	// countsByOne is for functions that compute resource versions.
	countsByOne bool
}

func storeOnly(run func(context.Context, *testing.T, apistorage.Interface)) func(context.Context, *testing.T, *fixture) {
	return func(ctx context.Context, t *testing.T, f *fixture) { run(ctx, t, f) }
}

func withTransformer(run func(context.Context, *testing.T, suite.InterfaceWithPrefixTransformer)) func(context.Context, *testing.T, *fixture) {
	return func(ctx context.Context, t *testing.T, f *fixture) { run(ctx, t, f) }
}

func withCorruption(run func(context.Context, *testing.T, suite.InterfaceWithTransformerOverride, error)) func(context.Context, *testing.T, *fixture) {
	return func(ctx context.Context, t *testing.T, f *fixture) {
		// The error's type is not exported, so let the store's own wrapper make one.
		_, _, corrupt := etcd3.WithCorruptObjErrorHandlingTransformer(unreadable{err: errors.New("bits flipped")}).TransformFromStorage(ctx, nil, nil)
		run(ctx, t, f, corrupt)
	}
}

func withReadCounts(run func(context.Context, *testing.T, apistorage.Interface, suite.CallsValidation)) func(context.Context, *testing.T, *fixture) {
	return func(ctx context.Context, t *testing.T, f *fixture) { run(ctx, t, f, f.checkReads) }
}

const (
	swapsTransformer = "it changes how stored bytes read, and the cache does not read them again"
	needsOldHistory  = "the cache keeps its own history, which a compaction of the store does not cut"
)

func conformanceSuite() []conformance {
	type ctx = context.Context
	return []conformance{
		{name: "RunTestCreate", run: func(c ctx, t *testing.T, f *fixture) { suite.RunTestCreate(c, t, f, f.checkStored) }},
		{name: "RunTestCreateWithTTL", run: storeOnly(suite.RunTestCreateWithTTL)},
		{name: "RunTestCreateWithKeyExist", run: storeOnly(suite.RunTestCreateWithKeyExist)},
		{name: "RunTestGet", alone: true, run: storeOnly(suite.RunTestGet)},
		{name: "RunTestUnconditionalDelete", run: storeOnly(suite.RunTestUnconditionalDelete)},
		{name: "RunTestConditionalDelete", run: storeOnly(suite.RunTestConditionalDelete)},
		{name: "RunTestDeleteWithSuggestion", run: storeOnly(suite.RunTestDeleteWithSuggestion)},
		{name: "RunTestDeleteWithSuggestionAndConflict", run: storeOnly(suite.RunTestDeleteWithSuggestionAndConflict)},
		{name: "RunTestDeleteWithConflict", run: storeOnly(suite.RunTestDeleteWithConflict)},
		{name: "RunTestDeleteWithSuggestionOfDeletedObject", run: storeOnly(suite.RunTestDeleteWithSuggestionOfDeletedObject)},
		{name: "RunTestValidateDeletionWithSuggestion", run: storeOnly(suite.RunTestValidateDeletionWithSuggestion)},
		{name: "RunTestValidateDeletionWithOnlySuggestionValid", run: storeOnly(suite.RunTestValidateDeletionWithOnlySuggestionValid)},
		{name: "RunTestPreconditionalDeleteWithSuggestion", run: storeOnly(suite.RunTestPreconditionalDeleteWithSuggestion)},
		{name: "RunTestPreconditionalDeleteWithOnlySuggestionPass", run: storeOnly(suite.RunTestPreconditionalDeleteWithOnlySuggestionPass)},
		{name: "RunTestDeleteWithConflictAndMissingExpectedTransformOrDecodeError", run: func(c ctx, t *testing.T, f *fixture) {
			suite.RunTestDeleteWithConflictAndMissingExpectedTransformOrDecodeError(c, t, f, f.setUnreadable)
		}},
		{name: "RunTestDeleteExpectedTransformOrDecodeError", run: func(c ctx, t *testing.T, f *fixture) {
			suite.RunTestDeleteExpectedTransformOrDecodeError(c, t, f, f.setUnreadable)
		}},
		{name: "RunTestDeleteWithSuggestionAndMissingExpectedTransformOrDecodeError", run: func(c ctx, t *testing.T, f *fixture) {
			suite.RunTestDeleteWithSuggestionAndMissingExpectedTransformOrDecodeError(c, t, f)
		}},
		{name: "RunTestList", countsByOne: true, run: func(c ctx, t *testing.T, f *fixture) {
			suite.RunTestList(c, t, f, f.compact, f.cached, f.lists)
		}},
		{name: "RunTestConsistentList", countsByOne: true, run: func(c ctx, t *testing.T, f *fixture) {
			suite.RunTestConsistentList(c, t, f, f.advance, f.cached, true, f.cached)
		}},
		{name: "RunTestGetListNonRecursive", run: func(c ctx, t *testing.T, f *fixture) { suite.RunTestGetListNonRecursive(c, t, f.advance, f) }},
		{name: "RunTestGetListRecursivePrefix", run: storeOnly(suite.RunTestGetListRecursivePrefix)},
		{name: "RunTestGetListWithErrorAggregation", run: withCorruption(suite.RunTestGetListWithErrorAggregation), notCached: swapsTransformer},
		{name: "RunTestGetListWithoutErrorAggregation", run: withCorruption(suite.RunTestGetListWithoutErrorAggregation), notCached: swapsTransformer, gateOff: true},
		{name: "RunTestListContinuation", run: withReadCounts(suite.RunTestListContinuation)},
		{name: "RunTestListPaginationRareObject", run: withReadCounts(suite.RunTestListPaginationRareObject)},
		{name: "RunTestListContinuationWithFilter", run: withReadCounts(suite.RunTestListContinuationWithFilter)},
		{name: "RunTestListInconsistentContinuation", notCached: "it pages at resource version 0, where the cache ignores the limit", run: func(c ctx, t *testing.T, f *fixture) {
			suite.RunTestListInconsistentContinuation(c, t, f, f.compact)
		}},
		{name: "RunTestListResourceVersionMatch", run: withTransformer(suite.RunTestListResourceVersionMatch), notCached: swapsTransformer},
		{name: "RunTestGuaranteedUpdate", notCached: swapsTransformer, run: func(c ctx, t *testing.T, f *fixture) {
			suite.RunTestGuaranteedUpdate(c, t, f, f.checkStored)
		}},
		{name: "RunTestGuaranteedUpdateWithTTL", run: storeOnly(suite.RunTestGuaranteedUpdateWithTTL)},
		{name: "RunTestGuaranteedUpdateChecksStoredData", run: withTransformer(suite.RunTestGuaranteedUpdateChecksStoredData), notCached: swapsTransformer},
		{name: "RunTestGuaranteedUpdateWithConflict", run: storeOnly(suite.RunTestGuaranteedUpdateWithConflict)},
		{name: "RunTestGuaranteedUpdateWithSuggestionAndConflict", run: storeOnly(suite.RunTestGuaranteedUpdateWithSuggestionAndConflict)},
		{name: "RunTestTransformationFailure", run: withTransformer(suite.RunTestTransformationFailure), notCached: swapsTransformer},
		{name: "RunTestStats", run: func(c ctx, t *testing.T, f *fixture) {
			// The cache turns size estimates on by itself.
			suite.RunTestStats(c, t, f, f.codec, f.transformer, f.cached)
		}},
		{name: "RunTestListPaging", run: storeOnly(suite.RunTestListPaging)},
		{name: "RunTestNamespaceScopedList", run: storeOnly(suite.RunTestNamespaceScopedList)},
		{name: "RunTestCompactRevision", run: func(c ctx, t *testing.T, f *fixture) {
			// A new store is compacted at its first revision.
			require.NoError(t, f.Create(c, "/pods/ns/first", &example.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "first"}}, nil, 0))
			suite.RunTestCompactRevision(c, t, f, f.advance, f.compact)
		}},
		{name: "RunTestKeySchema", run: storeOnly(suite.RunTestKeySchema)},

		{name: "RunTestWatch", run: storeOnly(suite.RunTestWatch)},
		{name: "RunTestWatchFromZero", run: func(c ctx, t *testing.T, f *fixture) {
			if f.cached {
				// This runs all but the last check, and then reports a skip.
				t.Log("without its compaction step: " + needsOldHistory)
				suite.RunTestWatchFromZero(c, t, f, nil)
			}
			suite.RunTestWatchFromZero(c, t, f, f.compact)
		}},
		{name: "RunTestDeleteTriggerWatch", run: storeOnly(suite.RunTestDeleteTriggerWatch)},
		{name: "RunTestWatchFromNonZero", run: storeOnly(suite.RunTestWatchFromNonZero)},
		{name: "RunTestDelayedWatchDelivery", run: storeOnly(suite.RunTestDelayedWatchDelivery)},
		{name: "RunTestWatchError", run: withTransformer(suite.RunTestWatchError), notCached: swapsTransformer},
		{name: "RunTestWatchWithUnsafeDelete", run: withCorruption(suite.RunTestWatchWithUnsafeDelete), notFile: "it wants the stock store's words for an object that cannot be decrypted", notCached: swapsTransformer},
		{name: "RunTestWatchContextCancel", run: storeOnly(suite.RunTestWatchContextCancel), notCached: "the cache refuses an ended context instead of returning a closed watch"},
		{name: "RunTestWatcherTimeout", run: storeOnly(suite.RunTestWatcherTimeout)},
		{name: "RunTestWatchDeleteEventObjectHaveLatestRV", run: storeOnly(suite.RunTestWatchDeleteEventObjectHaveLatestRV)},
		{name: "RunTestWatchInitializationSignal", run: storeOnly(suite.RunTestWatchInitializationSignal)},
		{name: "RunOptionalTestProgressNotify", notFile: "only a watch cache asks for progress apart from bookmarks", notCached: "the cache consumes progress, and sends bookmarks of its own", run: func(c ctx, t *testing.T, f *fixture) {
			suite.RunOptionalTestProgressNotify(c, t, f, f.advance)
		}},
		{name: "RunTestClusterScopedWatch", run: storeOnly(suite.RunTestClusterScopedWatch)},
		{name: "RunTestNamespaceScopedWatch", run: storeOnly(suite.RunTestNamespaceScopedWatch)},
		{name: "RunTestWatchDispatchBookmarkEvents", run: func(c ctx, t *testing.T, f *fixture) {
			suite.RunTestWatchDispatchBookmarkEvents(c, t, f, f.layer != stock)
		}},
		{
			name: "RunTestOptionalWatchBookmarksWithCorrectResourceVersion", run: storeOnly(suite.RunTestOptionalWatchBookmarksWithCorrectResourceVersion),
			notStock: "the stock store sends no bookmarks by itself",
		},
		{name: "RunSendInitialEventsBackwardCompatibility", run: storeOnly(suite.RunSendInitialEventsBackwardCompatibility)},
		{name: "RunWatchSemantics", countsByOne: true, alone: true, run: func(c ctx, t *testing.T, f *fixture) { suite.RunWatchSemantics(c, t, f.withSettledCreates()) }},
		{name: "RunWatchSemanticInitialEventsExtended", alone: true, run: func(c ctx, t *testing.T, f *fixture) {
			suite.RunWatchSemanticInitialEventsExtended(c, t, f.withSettledCreates())
		}},
		{name: "RunWatchListMatchSingle", alone: true, run: func(c ctx, t *testing.T, f *fixture) { suite.RunWatchListMatchSingle(c, t, f.withSettledCreates()) }},
		{name: "RunWatchErrorIsBlockingFurtherEvents", run: withTransformer(suite.RunWatchErrorIsBlockingFurtherEvents), notCached: swapsTransformer},
	}
}

var onEtcd = flag.Bool("etcd", false, "run TestConformanceOnEtcd, which takes minutes")

// The suite has resource versions of its own that it takes to be in the past or the future, so both engines start low.

func TestConformance(t *testing.T) {
	runConformance(t, []layer{stock, onFile, cached}, func(t *testing.T, c conformance) (engine, error) {
		if !c.gateOff && !c.alone {
			t.Parallel()
		}
		return bolt.Open(t.TempDir(), bolt.Options{FirstRevision: 1, ProgressInterval: time.Second, Reserve: 64 << 10})
	})
}

// TestConformanceOnEtcd runs one function at a time, because all prefixes share etcd's revision and its compaction.
func TestConformanceOnEtcd(t *testing.T) {
	if !*onEtcd {
		t.Skip("it runs with -etcd, as in `make soak`")
	}
	servers := startEtcd(t)
	runConformance(t, []layer{stock, cached}, func(t *testing.T, c conformance) (engine, error) {
		if c.countsByOne {
			t.Skip("it takes revisions to run 1, 2, 3, and on etcd there are gaps")
		}
		return etcd.Open(t.Context(), etcd.Config{Servers: servers, Prefix: "/" + t.Name()}, etcd.Options{FirstRevision: 1, ProgressInterval: time.Second})
	})
}

func runConformance(t *testing.T, layers []layer, open func(*testing.T, conformance) (engine, error)) {
	for _, l := range layers {
		for _, c := range conformanceSuite() {
			t.Run(fmt.Sprintf("%s/%s", l, c.name), func(t *testing.T) {
				if reason := map[layer]string{stock: c.notStock, onFile: c.notFile, cached: c.notCached}[l]; reason != "" {
					t.Skip(reason)
				}
				if c.gateOff {
					featuretesting.SetFeatureGateDuringTest(t, feature.DefaultFeatureGate, features.AllowUnsafeMalformedObjectDeletion, false)
				}
				engine, err := open(t, c)
				require.NoError(t, err)
				c.run(t.Context(), t, newFixture(t, engine, l, c.name == "RunTestClusterScopedWatch"))
			})
		}
	}
}

// A Kubernetes upgrade that adds a function to the suite fails here.
func TestConformanceSuiteIsComplete(t *testing.T) {
	dir, err := exec.CommandContext(t.Context(), "go", "list", "-f", "{{.Dir}}", "k8s.io/apiserver/pkg/storage/testing").Output()
	require.NoError(t, err)
	files, err := filepath.Glob(filepath.Join(strings.TrimSpace(string(dir)), "*_tests.go"))
	require.NoError(t, err)
	var upstream []string
	for _, path := range files {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		require.NoError(t, err)
		for _, declaration := range file.Decls {
			if f, ok := declaration.(*ast.FuncDecl); ok && strings.HasPrefix(f.Name.Name, "Run") {
				upstream = append(upstream, f.Name.Name)
			}
		}
	}
	var ours []string
	for _, c := range conformanceSuite() {
		ours = append(ours, c.name)
	}
	require.ElementsMatch(t, upstream, ours)
}
