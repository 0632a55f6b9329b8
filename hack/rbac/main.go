// Rbac prints the chart's template of ServiceAccounts, roles and bindings, from the tables that the code keeps.
package main

import (
	"bytes"
	"fmt"
	"os"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"sluice.dev/sluice/apis/v1alpha1"
	"sluice.dev/sluice/internal/cli/uninstall"
	"sluice.dev/sluice/internal/host"
)

// namespace is replaced in the YAML, where a template's braces would have been quoted.
const namespace = "RELEASE-NAMESPACE"

func main() {
	fmt.Println("{{/* Generated from hack/rbac by `make manifest`. Do not edit. */ -}}")
	for _, object := range append(host.RBAC(namespace), uninstaller()...) {
		if object.(metav1.Object).GetName() == host.CountingRole {
			printIf(".Values.quotas.countAnyKind", object)
		} else {
			printObject(object)
		}
	}
	for _, mode := range []v1alpha1.AutoscalerMode{v1alpha1.AutoscalerBuiltin, v1alpha1.AutoscalerExternal} {
		printIf(fmt.Sprintf(`eq (include "sluice.autoscalerMode" .) %q`, mode), host.ScalingRBAC(namespace, mode)...)
	}
	printIf(".Values.clusterAutoscaler.upstreamRBAC", host.UpstreamAutoscalerRBAC(namespace)...)
}

func printIf(condition string, objects ...runtime.Object) {
	fmt.Printf("{{- if %s }}\n", condition)
	for _, object := range objects {
		printObject(object)
	}
	fmt.Println("{{- end }}")
}

func printObject(object runtime.Object) {
	document, err := yaml.Marshal(object)
	if err != nil {
		fmt.Fprintln(os.Stderr, "rbac:", err)
		os.Exit(1)
	}
	fmt.Printf("---\n%s", bytes.ReplaceAll(document, []byte(namespace), []byte("{{ quote .Release.Namespace }}")))
}

// uninstaller is who the chart's pre-delete hook runs as. It exists only while the hook runs.
func uninstaller() []runtime.Object {
	const name = host.Name + "-uninstall"
	meta := func(namespace string) metav1.ObjectMeta {
		return metav1.ObjectMeta{Namespace: namespace, Name: name, Labels: host.Labels(), Annotations: map[string]string{
			"helm.sh/hook": "pre-delete", "helm.sh/hook-delete-policy": "before-hook-creation,hook-succeeded",
		}}
	}
	kind := func(kind string) metav1.TypeMeta {
		return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
	}
	role := func(kind string) rbacv1.RoleRef {
		return rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name}
	}
	subjects := []rbacv1.Subject{{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name}}
	return []runtime.Object{
		&corev1.ServiceAccount{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "ServiceAccount"}, ObjectMeta: meta(namespace)},
		&rbacv1.ClusterRole{TypeMeta: kind("ClusterRole"), ObjectMeta: meta(""), Rules: uninstall.ClusterRules()},
		&rbacv1.ClusterRoleBinding{TypeMeta: kind("ClusterRoleBinding"), ObjectMeta: meta(""), RoleRef: role("ClusterRole"), Subjects: subjects},
		&rbacv1.Role{TypeMeta: kind("Role"), ObjectMeta: meta(namespace), Rules: uninstall.NamespaceRules()},
		&rbacv1.RoleBinding{TypeMeta: kind("RoleBinding"), ObjectMeta: meta(namespace), RoleRef: role("Role"), Subjects: subjects},
	}
}
