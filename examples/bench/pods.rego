# The pod half of missing-requests, as an admission webhook for OPA.
# data.cluster[NAMESPACE] holds `hpas` (a list) and `deployments` (by name).
package pods

pod := input.request.object

unsized contains {"container": container.name, "resource": resource} if {
	some container in pod.spec.containers
	some resource in {"cpu", "memory"}
	not container.resources.requests[resource]
}

reasons contains reason if {
	some gap in unsized
	namespace := data.cluster[input.request.namespace]
	some hpa in namespace.hpas
	hpa.spec.metrics[_].resource.name == gap.resource
	selector := namespace.deployments[hpa.spec.scaleTargetRef.name].spec.selector.matchLabels
	object.subset(pod.metadata.labels, selector)
	reason := sprintf("HPA %s needs a %s request on %s", [hpa.metadata.name, gap.resource, gap.container])
}

review := {
	"apiVersion": input.apiVersion,
	"kind": input.kind,
	"response": {"uid": input.request.uid, "allowed": count(reasons) == 0, "status": {"message": concat(", ", reasons)}},
}
