{{- if .Values.networkPolicy.enabled }}
{{- if not .Values.networkPolicy.apiServerFrom }}
  {{- fail "networkPolicy.apiServerFrom must name the API server's addresses, since an empty list admits anyone" }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "mountguard.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "mountguard.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: https}]
      from: {{ toJson .Values.networkPolicy.apiServerFrom }}
    - ports: [{port: admin}]
      {{- with .Values.networkPolicy.metricsFrom }}
      from: {{ toJson . }}
      {{- end }}
    # A replica that has lost the API server asks the others whether they have too.
    - ports: [{port: admin}]
      from:
        - podSelector:
            matchLabels:
              {{- include "mountguard.selector" . | nindent 14 }}
{{- end }}
