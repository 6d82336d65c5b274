{{- $values := include "mountguard.controller" . | fromJson }}
{{- $failsOver := ne $values.failover "off" }}
{{- if $values.enabled }}
# RBAC grants a patch of a whole object or status. This allows the controller only its own marks, gate and Leases.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "mountguard.controller.metadata" (list . "") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status, nodes/status, nodes, events], operations: [UPDATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [replicasets/status, statefulsets/status, daemonsets/status], operations: [UPDATE]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
      {{- if $failsOver }}
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [DELETE]}
      {{- end }}
  {{- include "mountguard.controller.onlyItsRequests" . | nindent 2 }}
  variables:
    # Each rule asks that what one side has, the other has too. So it covers additions and removals.
    - name: sides
      expression: >-
        {{- if $failsOver }}
        request.kind.kind == 'Pod' && request.operation == 'DELETE' ? [[dyn(oldObject), dyn(oldObject)], [dyn(oldObject), dyn(oldObject)]] :
        {{- end }}
        request.kind.kind in ['Event', 'Lease'] ? [] : [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]]
    # All other fields are closed, also those of a later Kubernetes.
    - name: open
      expression: >-
        {'metadata': ['resourceVersion', 'generation', 'managedFields', 'annotations'],
        'spec': ['taints', 'schedulingGates', 'nodeSelector'], 'status': ['conditions', 'nominatedNodeName'{{ if $failsOver }}, 'phase', 'volumesInUse'{{ end }}]}
    # After the request, and before it.
    - name: gates
      expression: >-
        variables.sides.map(s, s[0].?spec.?schedulingGates.orValue([]).map(gate, string(gate.name)))
    - name: wasGated
      expression: >-
        request.kind.kind == 'Pod' && 'mountguard.io/volume' in variables.gates[1]
    - name: releases
      expression: >-
        variables.wasGated && variables.gates[0] == variables.gates[1].filter(gate, gate != 'mountguard.io/volume')
    {{- if $failsOver }}
    # Each of these three is also after the request, and before it.
    - name: phases
      expression: >-
        variables.sides.map(s, string(s[0].?status.?phase.orValue('')))
    - name: inUse
      expression: >-
        variables.sides.map(s, s[0].?status.?volumesInUse.orValue([]).map(volume, string(volume)))
    - name: failedOver
      expression: >-
        variables.sides.map(s, s[0].?status.?phase.orValue('') == 'Failed' && s[0].status.?conditions.orValue([]).exists(condition,
        condition.type == 'DisruptionTarget' && condition.status == 'True' && condition.?reason.orValue('') == 'FailoverByMountguard'))
    # A policy cannot see the pod's node, so it holds the pod to what every failover needs.
    - name: failsOver
      expression: >-
        request.kind.kind == 'Pod' && variables.failedOver[0] && !(variables.phases[1] in ['Succeeded', 'Failed'])
        && dyn(oldObject).spec.?nodeName.orValue('') != ''
        && dyn(oldObject).metadata.?ownerReferences.orValue([]).exists(owner,
        owner.?controller.orValue(false) && !(owner.kind in ['DaemonSet', 'Node']))
        && dyn(oldObject).spec.?volumes.orValue([]).exists(volume, has(volume.persistentVolumeClaim) || has(volume.ephemeral))
    {{- end }}
  validations:
    {{- if $failsOver }}
    - expression: >-
        size(variables.phases) == 0 || variables.phases[0] == variables.phases[1] || variables.failsOver
      reason: Forbidden
      message: >-
        mountguard's controller may change a phase only to Failed, with its DisruptionTarget,
        and only of a workload's pod that is on a node and has a claim
    - expression: >-
        request.kind.kind != 'Node' || variables.inUse[0] == variables.inUse[1]
        || (sets.contains(variables.inUse[1], variables.inUse[0])
        && dyn(oldObject).spec.?taints.orValue([]).exists(taint, taint.key == 'mountguard.io/failed-over')
        && dyn(oldObject).status.?conditions.orValue([]).exists(condition, condition.type == 'Ready' && condition.status == 'Unknown'))
      reason: Forbidden
      message: mountguard's controller may only shrink volumesInUse, and only on an unreachable node that it has tainted
    - expression: >-
        request.kind.kind != 'Pod' || request.operation != 'DELETE' || variables.failedOver[1]
      reason: Forbidden
      message: mountguard's controller may delete only a pod that a failover has marked Failed
    {{- end }}
    - expression: >-
        variables.sides.all(s, variables.open.all(part, !(part in s[0]) || s[0][part].all(field,
        field in variables.open[part] || (part in s[1] && field in s[1][part] && s[0][part][field] == s[1][part][field]))))
      reason: Forbidden
      message: mountguard's controller may change no field but its own marks
    - expression: >-
        variables.sides.all(s, s[0].?status.?conditions.orValue([]).all(condition,
        {{- if $failsOver }}
        (variables.failsOver && condition.type == 'DisruptionTarget') ||
        {{- end }}
        condition.type.startsWith('mountguard.io/') || condition in s[1].?status.?conditions.orValue([])))
      reason: Forbidden
      message: mountguard's controller may change only mountguard.io/ conditions
    - expression: >-
        variables.sides.all(s, s[0].?spec.?taints.orValue([]).all(taint,
        (taint.key.startsWith('mountguard.io/') && taint.effect == 'NoSchedule') || taint in s[1].?spec.?taints.orValue([])))
      reason: Forbidden
      message: mountguard's controller may change only mountguard.io/ taints, with the effect NoSchedule
    - expression: >-
        variables.sides.all(s, s[0].metadata.?annotations.orValue({}).all(key,
        (request.kind.kind == 'Node' && key.startsWith('mountguard.io/'))
        || s[1].metadata.?annotations[?key] == s[0].metadata.?annotations[?key]))
      reason: Forbidden
      message: mountguard's controller may change only mountguard.io/ annotations, on nodes
    - expression: >-
        request.kind.kind != 'Event' || dyn(oldObject).?source.?component.orValue('') == 'mountguard-controller'
      reason: Forbidden
      message: mountguard's controller may change only its own Events
    - expression: >-
        request.kind.kind != 'Pod' || variables.releases || variables.gates[0] == variables.gates[1]
      reason: Forbidden
      message: mountguard's controller may remove only the gate mountguard.io/volume
    - expression: >-
        variables.sides.all(s, s[0].?spec.?nodeSelector.orValue({}).all(key,
        (variables.releases && key == 'kubernetes.io/hostname')
        || s[1].?spec.?nodeSelector[?key] == s[0].?spec.?nodeSelector[?key]))
      reason: Forbidden
      message: mountguard's controller may add to a nodeSelector only kubernetes.io/hostname, as it removes its gate
    - expression: >-
        variables.wasGated || variables.sides.all(s,
        s[0].?status.?nominatedNodeName.orValue('') == s[1].?status.?nominatedNodeName.orValue(''))
      reason: Forbidden
      message: mountguard's controller may nominate a node only for a pod behind its gate
    - expression: >-
        request.kind.kind != 'Lease' || request.name.startsWith('mountguard-')
        || request.name == '{{ include "mountguard.controller.name" . }}'
      reason: Forbidden
      message: mountguard's controller may write only mountguard's Leases
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "mountguard.controller.metadata" (list . "") | nindent 2 }}
spec:
  policyName: {{ include "mountguard.controller.name" . }}
  validationActions: [Deny]
{{- end }}
