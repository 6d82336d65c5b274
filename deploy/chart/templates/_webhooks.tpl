{{/* What every entry has. Takes the root, a route, and a CEL condition. */}}
{{- define "mountguard.entry" -}}
{{- $root := index . 0 -}}
admissionReviewVersions: [v1]
timeoutSeconds: {{ $root.Values.timeoutSeconds }}
clientConfig:
  service:
    name: {{ include "mountguard.name" $root }}
    namespace: {{ $root.Release.Namespace | quote }}
    path: /{{ index . 1 }}
  {{- if eq $root.Values.tls.mode "secret" }}
  caBundle: {{ required "tls.mode secret needs tls.caBundle" $root.Values.tls.caBundle | b64enc }}
  {{- end }}
matchConditions:
  - name: applies-and-is-not-switched-off
    expression: >-
      {{- index . 2 | nindent 6 }}
      && !({{ include "mountguard.switch" (list $root "off") }}
      && !{{ include "mountguard.switch" (list $root "control") }})
{{- end }}

{{/*
The off switch is a RoleBinding that the API server itself looks for, so it works when the webhook
does not. Nothing grants "control": where a wildcard grants both, the switch counts as not set.
*/}}
{{- define "mountguard.switch" -}}
{{- $root := first . -}}
authorizer.serviceAccount('{{ $root.Release.Namespace }}', '{{ include "mountguard.name" $root }}')
{{- "" }}.group('mountguard.io').resource('switches').namespace('{{ $root.Release.Namespace }}').name('{{ last . }}').check('use').allowed()
{{- end }}

{{/* Takes the CEL path of a pod's spec. */}}
{{- define "mountguard.hasDisks" -}}
has({{ . }}.volumes) && {{ . }}.volumes.exists(v,
has(v.persistentVolumeClaim) || has(v.ephemeral)
|| has(v.awsElasticBlockStore) || has(v.gcePersistentDisk) || has(v.azureDisk))
{{- end }}

{{- define "mountguard.isGuardedPod" -}}
{{ include "mountguard.hasDisks" "object.spec" }}
&& !(has(object.metadata.annotations) && 'kubernetes.io/config.mirror' in object.metadata.annotations)
{{- end }}

{{- define "mountguard.newPods" -}}
rules:
  - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
{{- end }}

{{- define "mountguard.guardedNamespaces" -}}
namespaceSelector:
  {{- with .Values.namespaceSelector.matchLabels }}
  matchLabels: {{ toJson . }}
  {{- end }}
  matchExpressions:
    - key: kubernetes.io/metadata.name
      operator: NotIn
      values: {{ append (.Values.exemptNamespaces | default list) .Release.Namespace | uniq | toJson }}
    {{- if .Values.disableAksEnforcer }}
    {{- /* AKS would have kept its own namespaces out. Only injection has to reach them. */}}
    - {key: kubernetes.azure.com/managedby, operator: NotIn, values: [aks]}
    {{- end }}
    {{- range .Values.namespaceSelector.matchExpressions }}
    - {{ toJson . }}
    {{- end }}
{{- end }}

{{- define "mountguard.configurationMetadata" -}}
name: {{ include "mountguard.name" . }}
labels:
  {{- include "mountguard.labels" . | nindent 2 }}
  {{- if .Values.disableAksEnforcer }}
  admissions.enforcer/disabled: "true"
  {{- end }}
{{- if eq .Values.tls.mode "cert-manager" }}
annotations:
  cert-manager.io/inject-ca-from: {{ .Release.Namespace }}/{{ include "mountguard.name" . }}
{{- end }}
{{- end }}
