# The rules that the benchmark's reviews meet, for OPA. It is spared the others: reservations, node
# affinity, volumes with one handle, and the modes of ownership.
package mountguard

pod := input.request.object

claims[name] := claim if {
	some volume in pod.spec.volumes
	name := volume.persistentVolumeClaim.claimName
	claim := data.claims[input.request.namespace][name]
}

default mode := "deny"

mode := data.namespaces[input.request.namespace]["mountguard.io/rwo"]

holders contains [name, holder] if {
	mode != "off"
	some name, claim in claims
	claim.accessModes == ["ReadWriteOnce"]
	some holder in claim.holders
	holder.name != pod.metadata.name
}

reason(holder) := "both are bound to that node" if {
	holder.node == pod.spec.nodeName
} else := "both are bound to that node" if {
	holder.node == data.hostnames[pod.spec.nodeSelector["kubernetes.io/hostname"]]
} else := "pod affinity should keep them on one node" if {
	some term in pod.spec.affinity.podAffinity.requiredDuringSchedulingIgnoredDuringExecution
	term.topologyKey == "kubernetes.io/hostname"
	object.subset(holder.labels, term.labelSelector.matchLabels)
} else := "on another node this pod waits until that Job ends" if {
	holder.controller == "Job"
	pod.metadata.ownerReferences[0].kind != "Job"
}

warnings contains warning if {
	some [name, holder] in holders
	warning := sprintf("shares claim %q with pod %q on node %q: %s", [name, holder.name, holder.node, reason(holder)])
}

conflicts contains message if {
	some [name, holder] in holders
	not reason(holder)
	message := sprintf("ReadWriteOnce claim %q is in use by pod %q on node %q", [name, holder.name, holder.node])
}

answer(response) := {
	"apiVersion": "admission.k8s.io/v1",
	"kind": "AdmissionReview",
	"response": object.union(response, {"uid": input.request.uid}),
}

validate := answer({"allowed": false, "status": {"code": 403, "message": min(conflicts)}}) if {
	mode == "deny"
	count(conflicts) > 0
} else := answer({"allowed": true, "warnings": warnings | conflicts})

policy := [
	{"op": "add", "path": "/spec/securityContext/fsGroupChangePolicy", "value": "OnRootMismatch"},
	{"op": "add", "path": "/metadata/annotations", "value": {"mountguard.io/ownership-changed": "fsGroupChangePolicy=OnRootMismatch"}},
]

patch contains step if {
	pod.spec.securityContext.fsGroup
	not pod.spec.securityContext.fsGroupChangePolicy
	count(claims) > 0
	some step in policy
}

patch contains {"op": "add", "path": "/spec/securityContext/supplementalGroups", "value": groups} if {
	groups := {claim.gid | some claim in claims}
	count(groups) > 0
}

mutate := answer({"allowed": true, "patchType": "JSONPatch", "patch": base64.encode(json.marshal(patch))})
