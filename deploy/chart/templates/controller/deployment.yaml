{{- $values := include "mountguard.controller" . | fromJson }}
{{- if and (has .Values.rwo (list "queue" "colocate")) (not $values.enabled) }}
{{- fail (printf "rwo is %s, which needs controller.enabled: only the controller releases a pod that waits" .Values.rwo) }}
{{- end }}
{{- if and (ne $values.failover "off") (not $values.enabled) }}
{{- fail (printf "controller.failover is %s, which needs controller.enabled" $values.failover) }}
{{- end }}
{{- if $values.enabled }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "mountguard.controller.metadata" (list . .Release.Namespace) | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  selector:
    matchLabels:
      {{- include "mountguard.controller.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "mountguard.controller.selector" . | fromYaml) ($values.podLabels | default dict) | toYaml | nindent 8 }}
      {{- with $values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "mountguard.controller.selector" . | nindent 14 }}
      {{- include "mountguard.controller.pod" . | nindent 6 }}
            - --admin-listen=[::]:{{ .Values.ports.admin }}
            - --webhook-service-account={{ include "mountguard.name" . }}
            - --stuck-after={{ $values.stuckAfter }}
            - --sick-node={{ $values.sickNode }}
            - --rwo={{ .Values.rwo }}
            - --claim-annotations={{ .Values.claimAnnotations }}
            {{- /* Only then, so that an image from before these flags still starts. */}}
            {{- if ne $values.failover "off" }}
            - --failover={{ $values.failover }}
            - --failover-after={{ $values.failoverAfter }}
            - --fencing-drivers={{ $values.fencingDrivers | default list | compact | join "," }}
            {{- end }}
          ports:
            - {name: admin, containerPort: {{ .Values.ports.admin }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
{{- end }}
