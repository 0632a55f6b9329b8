package connect

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/pager"
)

// Each lists in pages. An item that visit keeps does not hold its page in memory.
func Each[Item, List runtime.Object](ctx context.Context, list func(context.Context, metav1.ListOptions) (List, error), options metav1.ListOptions, visit func(Item)) error {
	return pager.New(func(ctx context.Context, options metav1.ListOptions) (runtime.Object, error) {
		return list(ctx, options)
	}).EachListItemWithAlloc(ctx, options, func(item runtime.Object) error {
		visit(item.(Item))
		return nil
	})
}
