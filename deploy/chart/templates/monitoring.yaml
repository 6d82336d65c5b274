{{- $metadata := include "mountguard.metadata" . | fromYaml }}
{{- $_ := merge $metadata.labels (.Values.monitoring.labels | default dict) }}
{{- if .Values.monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "mountguard.selector" . | nindent 6 }}
  endpoints:
    - port: admin
{{- end }}
{{- if .Values.monitoring.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  namespaceSelector: {any: true}
  selector:
    matchExpressions:
      - {key: mountguard.io/sidecar, operator: Exists}
  podMetricsEndpoints:
    # The sidecar declares no port, so its address comes from an annotation.
    - relabelings:
        - action: keep
          sourceLabels: [__meta_kubernetes_pod_container_name]
          regex: mountguard-sidecar
        - sourceLabels: &address [__meta_kubernetes_pod_ip, __meta_kubernetes_pod_annotation_mountguard_io_metrics_port]
          separator: ":"
          targetLabel: __address__
        - sourceLabels: *address
          regex: (.*:.*);(.*)
          replacement: "[$1]:$2"
          targetLabel: __address__
        - sourceLabels: [__meta_kubernetes_pod_node_name]
          targetLabel: node
{{- end }}
{{- if .Values.monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
{{- $_ := set $metadata "name" (printf "%s-dashboard" $metadata.name) }}
{{- $_ := set $metadata.labels "grafana_dashboard" "1" }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- toYaml $metadata | nindent 2 }}
data:
  mountguard.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
