{{- if ne (toString .Values.flowControl) "false" }}
{{- $name := include "mountguard.name" . }}
# A create keeps its seat in the API server while it waits for our verdict. In a level of their own,
# our requests never wait for those seats.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: {{ $name }}
  labels:
    {{- include "mountguard.labels" . | nindent 4 }}
spec:
  type: Limited
  limited:
    nominalConcurrencyShares: 20
    # What is lent comes back only after up to 10 s, which is longer than a review lasts.
    lendablePercent: 0
    limitResponse:
      type: Queue
      queuing: {queues: 8, handSize: 4, queueLengthLimit: 100}
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: {{ $name }}
  labels:
    {{- include "mountguard.labels" . | nindent 4 }}
spec:
  # Before Kubernetes' own for service accounts, which start at 900.
  matchingPrecedence: 850
  priorityLevelConfiguration: {name: {{ $name }}}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: {{ $name }}, namespace: {{ .Release.Namespace | quote }}}
        {{- if (include "mountguard.controller" . | fromJson).enabled }}
        - kind: ServiceAccount
          serviceAccount: {name: {{ include "mountguard.controller.name" . }}, namespace: {{ .Release.Namespace | quote }}}
        {{- end }}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
{{- end }}
