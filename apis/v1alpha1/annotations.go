package v1alpha1

// NodeFitAnnotation is "true" on a ResourceFlavor that is to be assigned only if the pods fit on its nodes,
// and "false" on one that is exempt from NodeFit.ByDefault.
const NodeFitAnnotation = "sluice.dev/node-fit"
