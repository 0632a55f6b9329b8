package storage

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/features"
	"k8s.io/apiserver/pkg/registry/generic"
	apistorage "k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/cacher"
	"k8s.io/apiserver/pkg/storage/etcd3"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/apiserver/pkg/storage/value/encrypt/identity"
	"k8s.io/apiserver/pkg/util/feature"
	"k8s.io/client-go/tools/cache"
)

// deleteCollectionWorkers is high because concurrent deletions share their commits.
const deleteCollectionWorkers = 32

// RESTOptions puts a resource of the generic registry on this store. A file is as near as memory, so only on etcd does
// a resource get the watch cache that it asks for.
func (s *Store) RESTOptions(resource schema.GroupResource, codec runtime.Codec, cached bool) generic.RESTOptions {
	config := storagebackend.NewDefaultConfig(objectPrefix, codec).ForResource(resource)
	config.Transformer = identity.NewEncryptCheckTransformer()
	options := generic.RESTOptions{
		StorageConfig:           config,
		ResourcePrefix:          resourcePrefix(resource),
		Decorator:               s.newUncached,
		EnableGarbageCollection: true,
		DeleteCollectionWorkers: deleteCollectionWorkers,
	}
	if !s.shared {
		options.Decorator = s.newOnFile
	} else if cached {
		options.Decorator = s.newCached
	}
	return options
}

// resourcePrefix is part of the stored format.
func resourcePrefix(resource schema.GroupResource) string { return "/" + resource.String() }

func (s *Store) newUncached(
	config *storagebackend.ConfigForResource, prefix string, _ func(runtime.Object) (string, error),
	newObject, newList func() runtime.Object, _ apistorage.AttrFunc, _ apistorage.IndexerFuncs, _ *cache.Indexers,
) (apistorage.Interface, factory.DestroyFunc, error) {
	versioner := apistorage.APIObjectVersioner{}
	var decoder etcd3.Decoder = recallingDecoder{Decoder: etcd3.NewDefaultDecoder(config.Codec, versioner), decoded: &s.decoded, codec: config.Codec}
	reportsCorruption := feature.DefaultFeatureGate.Enabled(features.AllowUnsafeMalformedObjectDeletion)
	if reportsCorruption {
		decoder = etcd3.WithCorruptObjErrorHandlingDecoder(decoder)
	}
	store, err := etcd3.New(s.etcd, s.engine, config.Codec, newObject, newList,
		config.Prefix, prefix, config.GroupResource, config.Transformer, config.LeaseManagerConfig, decoder, versioner)
	if err != nil {
		return nil, nil, err
	}
	// Subresources share their store, and each of them destroys it.
	destroy := sync.OnceFunc(store.Close)
	if reportsCorruption {
		return etcd3.NewStoreWithUnsafeCorruptObjectDeletion(store, config.GroupResource), destroy, nil
	}
	return store, destroy, nil
}

// fileResource is the stock store, with lists that use decoded objects and watches of its own.
type fileResource struct {
	apistorage.Interface
	store     *Store
	config    *storagebackend.ConfigForResource
	prefix    string
	newObject func() runtime.Object
}

func (f fileResource) GetList(ctx context.Context, key string, options apistorage.ListOptions, list runtime.Object) error {
	return f.Interface.GetList(f.store.decoded.forList(ctx), key, options, list)
}

func (s *Store) newOnFile(
	config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
	newObject, newList func() runtime.Object, attributes apistorage.AttrFunc, triggers apistorage.IndexerFuncs, indexers *cache.Indexers,
) (apistorage.Interface, factory.DestroyFunc, error) {
	store, destroy, err := s.newUncached(config, prefix, key, newObject, newList, attributes, triggers, indexers)
	return fileResource{Interface: store, store: s, config: config, prefix: prefix, newObject: newObject}, destroy, err
}

func (s *Store) newCached(
	config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
	newObject, newList func() runtime.Object, attributes apistorage.AttrFunc, triggers apistorage.IndexerFuncs, indexers *cache.Indexers,
) (apistorage.Interface, factory.DestroyFunc, error) {
	store, destroy, err := s.newUncached(config, prefix, key, newObject, newList, attributes, triggers, indexers)
	if err != nil {
		return nil, nil, err
	}
	watchCache, err := cacher.NewCacherFromConfig(cacher.Config{
		Storage: store, Versioner: store.Versioner(), Codec: config.Codec,
		GroupResource: config.GroupResource, ResourcePrefix: prefix, EventsHistoryWindow: config.EventsHistoryWindow,
		KeyFunc: key, NewFunc: newObject, NewListFunc: newList,
		GetAttrsFunc: attributes, IndexerFuncs: triggers, Indexers: indexers,
	})
	if err != nil {
		destroy()
		return nil, nil, err
	}
	delegator := cacher.NewCacheDelegator(watchCache, store)
	return delegator, sync.OnceFunc(func() {
		delegator.Stop()
		watchCache.Stop()
		destroy()
	}), nil
}
