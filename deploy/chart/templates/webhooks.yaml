{{- $pod := include "mountguard.isGuardedPod" . }}
{{- $template := include "mountguard.hasDisks" "object.spec.template.spec" }}
{{- $jobTemplate := include "mountguard.hasDisks" "object.spec.jobTemplate.spec.template.spec" }}
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  {{- include "mountguard.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: mutate.mountguard.io
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    {{- include "mountguard.newPods" . | nindent 4 }}
    {{- include "mountguard.guardedNamespaces" . | nindent 4 }}
    {{- include "mountguard.entry" (list . "mutate" $pod) | nindent 4 }}
  - name: rollout.mountguard.io
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE], scope: Namespaced}
    {{- include "mountguard.guardedNamespaces" . | nindent 4 }}
    {{- include "mountguard.entry" (list . "mutate" $template) | nindent 4 }}
  {{- $namespaces := list }}
  {{- $accounts := list }}
  {{- range $target := (include "mountguard.injection" . | fromJson).targets }}
    {{- $namespaces = append $namespaces $target.namespace }}
    {{- range $target.serviceAccounts }}
      {{- $accounts = append $accounts (printf "%s/%s" $target.namespace .) }}
    {{- end }}
  {{- end }}
  {{- if $accounts }}
  {{- $isDriver := printf "has(object.spec.serviceAccountName)\n&& (request.namespace + '/' + object.spec.serviceAccountName) in %s" (toJson $accounts) }}
  - name: inject.mountguard.io
    failurePolicy: Ignore
    sideEffects: None
    {{- include "mountguard.newPods" . | nindent 4 }}
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: In, values: {{ uniq $namespaces | toJson }}}
    {{- include "mountguard.entry" (list . "inject" $isDriver) | nindent 4 }}
  {{- end }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "mountguard.configurationMetadata" . | nindent 2 }}
webhooks:
  - name: validate.mountguard.io
    failurePolicy: {{ ternary "Fail" "Ignore" .Values.failClosed }}
    sideEffects: NoneOnDryRun
    {{- include "mountguard.newPods" . | nindent 4 }}
    {{- include "mountguard.guardedNamespaces" . | nindent 4 }}
    {{- include "mountguard.entry" (list . "validate" $pod) | nindent 4 }}
  - name: workloads.mountguard.io
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE], scope: Namespaced}
    {{- include "mountguard.guardedNamespaces" . | nindent 4 }}
    {{- $either := printf "(has(object.spec.jobTemplate)\n? %s\n: %s)" $jobTemplate $template }}
    {{- include "mountguard.entry" (list . "validate" $either) | nindent 4 }}
