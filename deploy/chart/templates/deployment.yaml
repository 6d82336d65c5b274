{{- $name := include "mountguard.name" . }}
{{- $injection := include "mountguard.injection" . }}
{{- $isSelfManaged := eq .Values.tls.mode "self-managed" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "mountguard.metadata" . | nindent 2 }}
data:
  inject.json: |
    {{- $injection | nindent 4 }}
  {{- with .Values.tls.clientCA }}
  client-ca.crt: {{ quote . }}
  {{- end }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "mountguard.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    {{- /* On the host's network a surge may find no node with the ports free. */}}
    rollingUpdate: {maxSurge: 1, maxUnavailable: {{ ternary 1 0 .Values.hostNetwork }}}
  selector:
    matchLabels:
      {{- include "mountguard.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "mountguard.selector" . | fromYaml) (.Values.podLabels | default dict) | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict "mountguard.io/config-sha256" (sha256sum $injection)) (.Values.podAnnotations | default dict) | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ $name }}
      {{- range $field := list "priorityClassName" "nodeSelector" "tolerations" "affinity" "hostNetwork" }}
      {{- with index $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ quote . }}
        {{- end }}
      {{- end }}
      # Not a hard rule, so that a replica can always be moved in a drain.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "mountguard.selector" . | nindent 14 }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: {{ include "mountguard.image" (list . "webhook") | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - --listen=[::]:{{ .Values.ports.https }}
            - --admin-listen=[::]:{{ .Values.ports.admin }}
            - --namespace={{ .Release.Namespace }}
            - --owner-deployment={{ $name }}
            - --inject-config=/etc/mountguard/inject.json
            - --rwo={{ .Values.rwo }}
            - --ownership={{ .Values.ownership }}
            - --selinux={{ .Values.selinux }}
            - --rollout={{ .Values.rollout }}
            - --claim-annotations={{ .Values.claimAnnotations }}
            - --log-level={{ .Values.logLevel }}
            {{- if (include "mountguard.controller" . | fromJson).enabled }}
            - --controller-lease={{ include "mountguard.controller.name" . }}
            {{- end }}
            {{- with .Values.networkDrivers }}
            - {{ printf "--network-drivers=%s" (join "," .) | quote }}
            {{- end }}
            {{- if .Values.failClosed }}
            - --fail-closed
            {{- end }}
            {{- if .Values.tls.clientCA }}
            - --client-ca-file=/etc/mountguard/client-ca.crt
            {{- end }}
            {{- if $isSelfManaged }}
            - --tls-secret={{ $name }}-tls
            - --tls-name={{ $name }}.{{ .Release.Namespace }}.svc
            - --tls-lifetime={{ .Values.tls.lifetime }}
            - --webhook-configuration={{ $name }}
            {{- else }}
            - --tls-cert-file=/etc/tls/tls.crt
            - --tls-key-file=/etc/tls/tls.key
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.ports.https }}}
            - {name: admin, containerPort: {{ .Values.ports.admin }}}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            # Until a replica that hangs has left the Service, its share of the pods goes unchecked.
            periodSeconds: 1
            timeoutSeconds: 1
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/mountguard, readOnly: true}
            {{- if not $isSelfManaged }}
            - {name: tls, mountPath: /etc/tls, readOnly: true}
            {{- end }}
      volumes:
        - {name: config, configMap: {name: {{ $name }}}}
        {{- if eq .Values.tls.mode "secret" }}
        - {name: tls, secret: {secretName: {{ required "tls.mode secret needs tls.secretName" .Values.tls.secretName | quote }}}}
        {{- else if not $isSelfManaged }}
        - {name: tls, secret: {secretName: {{ $name }}-serving}}
        {{- end }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "mountguard.metadata" . | nindent 2 }}
spec:
  selector:
    {{- include "mountguard.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
{{- if .Values.disruptionBudget }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "mountguard.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "mountguard.selector" . | nindent 6 }}
{{- end }}
