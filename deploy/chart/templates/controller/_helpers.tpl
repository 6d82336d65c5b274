{{/*
The controller's values, as JSON. The defaults are here too, because `helm upgrade --reuse-values` does
not read values.yaml. Of the webhook's affinity only that to nodes is taken over: the rest is about its own pods.
*/}}
{{- define "mountguard.controller" -}}
{{- $values := dict "enabled" true "replicas" 2 "sickNode" "report" "stuckAfter" "20s" "failoverAfter" "30s" -}}
{{- $_ := set $values "fencingDrivers" (list "ebs.csi.aws.com" "pd.csi.storage.gke.io" "disk.csi.azure.com") -}}
{{- $_ := set $values "affinity" (pick (.Values.affinity | default dict) "nodeAffinity") -}}
{{- $shared := pick .Values "resources" "priorityClassName" "nodeSelector" "tolerations" "podAnnotations" "podLabels" -}}
{{- range $source := list $shared (.Values.controller | default dict) -}}
  {{- range $key, $value := $source }}{{ $_ := set $values $key $value }}{{ end -}}
{{- end -}}
{{- /* YAML reads a bare off as false. */ -}}
{{- $_ := set $values "failover" ($values.failover | default "off") -}}
{{- toJson $values -}}
{{- end }}

{{- define "mountguard.controller.name" -}}
{{ include "mountguard.name" . }}-controller
{{- end }}

{{- define "mountguard.controller.selector" -}}
app.kubernetes.io/name: mountguard-controller
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "mountguard.controller.labels" -}}
{{- merge (include "mountguard.controller.selector" . | fromYaml) (include "mountguard.labels" . | fromYaml) | toYaml -}}
{{- end }}

{{/* Takes the root, a namespace or "", and optionally the end of the name. */}}
{{- define "mountguard.controller.metadata" -}}
{{- $root := first . -}}
name: {{ prepend (slice . 2) (include "mountguard.controller.name" $root) | join "-" }}
{{- with index . 1 }}
namespace: {{ quote . }}
{{- end }}
labels:
  {{- include "mountguard.controller.labels" $root | nindent 2 }}
{{- end }}

{{- define "mountguard.controller.subjects" -}}
subjects:
  - {kind: ServiceAccount, name: {{ include "mountguard.controller.name" . }}, namespace: {{ .Release.Namespace | quote }}}
{{- end }}

{{/* Narrows an admission policy to the controller's requests. An error in it would deny anyone's. */}}
{{- define "mountguard.controller.onlyItsRequests" -}}
matchConditions:
  - name: is-the-controller
    expression: >-
      has(request.userInfo.username)
      && request.userInfo.username == 'system:serviceaccount:{{ .Release.Namespace }}:{{ include "mountguard.controller.name" . }}'
{{- end }}

{{/* A pod's spec. It ends inside the container's args, so that more may follow. */}}
{{- define "mountguard.controller.pod" -}}
{{- $values := include "mountguard.controller" . | fromJson -}}
{{- $name := include "mountguard.controller.name" . -}}
serviceAccountName: {{ $name }}
{{- range $field := list "priorityClassName" "nodeSelector" "affinity" }}
{{- with index $values $field }}
{{ $field }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- /* Its own taints must not keep it from lifting them. */}}
{{- $tolerations := append ($values.tolerations | default list) (dict "key" "mountguard.io/sick" "operator" "Exists") }}
{{- if ne $values.failover "off" }}
{{- $tolerations = append $tolerations (dict "key" "mountguard.io/failed-over" "operator" "Exists") }}
{{- end }}
tolerations: {{ toJson $tolerations }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
containers:
  - name: controller
    image: {{ include "mountguard.image" (list . "webhook") | quote }}
    imagePullPolicy: {{ .Values.image.pullPolicy }}
    resources: {{ toJson $values.resources }}
    securityContext:
      allowPrivilegeEscalation: false
      readOnlyRootFilesystem: true
      capabilities: {drop: [ALL]}
    terminationMessagePolicy: FallbackToLogsOnError
    command: [/mountguard-controller]
    args:
      - --namespace={{ .Release.Namespace }}
      - --lease={{ $name }}
      - --owner-deployment={{ $name }}
      - --log-level={{ .Values.logLevel }}
{{- end }}
