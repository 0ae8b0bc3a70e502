# The requests rule alone, for `conftest test --combine`. Deployments are indexed once, so it runs in linear time.
package main

deployments := {key: document.contents |
	some document in input
	document.contents.kind == "Deployment"
	key := concat("/", [document.contents.metadata.namespace, document.contents.metadata.name])
}

deny contains message if {
	some document in input
	hpa := document.contents
	hpa.kind == "HorizontalPodAutoscaler"
	target := deployments[concat("/", [hpa.metadata.namespace, hpa.spec.scaleTargetRef.name])]
	some metric in hpa.spec.metrics
	metric.resource.target.averageUtilization
	resource := metric.resource.name
	some container in target.spec.template.spec.containers
	not container.resources.requests[resource]
	not container.resources.limits[resource]
	message := sprintf("container %s of Deployment %s has no %s request", [container.name, target.metadata.name, resource])
}
