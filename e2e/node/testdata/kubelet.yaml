apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
featureGates: {KubeletInUserNamespace: true}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
volumePluginDir: ${DIR}/kubelet/volume-plugins
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
makeIPTablesUtilChains: false
resolvConf: ""
# The machine's disk is not the test's to keep tidy.
imageGCHighThresholdPercent: 100
evictionHard: {nodefs.available: 0%}
# For the logs of pods. Nothing outside the namespaces can reach the kubelet.
authentication: {anonymous: {enabled: true}}
authorization: {mode: AlwaysAllow}
