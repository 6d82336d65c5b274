{{- if (include "mountguard.controller" . | fromJson).enabled }}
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
  {{- include "mountguard.controller.onlyItsRequests" . | nindent 2 }}
  variables:
    # Each rule asks that what one side has, the other has too. So it covers additions and removals.
    - name: sides
      expression: >-
        request.kind.kind in ['Event', 'Lease'] ? [] : [[dyn(object), dyn(oldObject)], [dyn(oldObject), dyn(object)]]
    # All other fields are closed, also those of a later Kubernetes.
    - name: open
      expression: >-
        {'metadata': ['resourceVersion', 'generation', 'managedFields', 'annotations'],
        'spec': ['taints', 'schedulingGates', 'nodeSelector'], 'status': ['conditions', 'nominatedNodeName']}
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
  validations:
    - expression: >-
        variables.sides.all(s, variables.open.all(part, !(part in s[0]) || s[0][part].all(field,
        field in variables.open[part] || (part in s[1] && field in s[1][part] && s[0][part][field] == s[1][part][field]))))
      reason: Forbidden
      message: mountguard's controller may change no field but its own marks
    - expression: >-
        variables.sides.all(s, s[0].?status.?conditions.orValue([]).all(condition,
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
