package tenant

import (
	"testing"

	"github.com/stretchr/testify/require"
	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestRequestOf(t *testing.T) {
	decode := func(resource, object, old string) (Request, error) {
		review := &admissionv1.AdmissionRequest{
			Resource: metav1.GroupVersionResource{Resource: resource}, Namespace: "ns", Operation: admissionv1.Create,
			Object: runtime.RawExtension{Raw: []byte(object)}, OldObject: runtime.RawExtension{Raw: []byte(old)},
		}
		if old != "" {
			review.Operation = admissionv1.Update
		}
		return RequestOf(review)
	}
	request, err := decode("widgets", `{"metadata": {"name": "new"}, "Metadata": {"name": "paid-for"}}`, "")
	require.NoError(t, err)
	require.Equal(t, &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "new"}}, request.Object)
	require.Nil(t, request.Old)

	request, err = decode("services", `{}`, `{"spec": {"type": "NodePort"}}`)
	require.NoError(t, err)
	require.Equal(t, corev1.ServiceTypeNodePort, request.Old.(*corev1.Service).Spec.Type)

	_, err = decode("pods", `{"spec": 1}`, "")
	require.True(t, apierrors.IsBadRequest(err), err)
}
