{{- $values := include "mountguard.controller" . | fromJson }}
{{- if $values.enabled }}
{{- $name := include "mountguard.controller.name" . }}
{{- $failsOver := ne $values.failover "off" }}
{{- $global := include "mountguard.controller.metadata" (list . "") }}
{{- $local := include "mountguard.controller.metadata" (list . .Release.Namespace) }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- $local | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- $global | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, persistentvolumes, nodes, namespaces, events]
    verbs: [get, list, watch]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets, daemonsets]
    verbs: [get, list, watch]
  - apiGroups: [batch]
    resources: [jobs, cronjobs]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers, csinodes, csistoragecapacities, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # The admission policy of this name holds each patch below to mountguard's own marks and its gate.
  - apiGroups: [""]
    resources: [pods, pods/status, nodes/status]
    verbs: [patch]
  - apiGroups: [apps]
    resources: [replicasets/status, statefulsets/status, daemonsets/status]
    verbs: [patch]
  {{- if or $failsOver (ne $values.sickNode "report") }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
  {{- end }}
  {{- if eq $values.sickNode "move" }}
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  {{- end }}
  {{- if $failsOver }}
  # The policy allows only a pod that a failover has marked Failed.
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- $global | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}}
{{ include "mountguard.controller.subjects" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $local | nindent 2 }}
rules:
  # The names of turns and reservations are hashes, so only the admission policy can hold it to those.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [{{ $name }}]
    verbs: [get]
  # To see the off switch.
  - apiGroups: [authorization.k8s.io]
    resources: [localsubjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $local | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}}
{{ include "mountguard.controller.subjects" . }}
{{- if $failsOver }}
{{- $heartbeats := include "mountguard.controller.metadata" (list . "kube-node-lease" "heartbeats") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- $heartbeats | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- $heartbeats | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-heartbeats}
{{ include "mountguard.controller.subjects" . }}
{{- end }}
{{- end }}
