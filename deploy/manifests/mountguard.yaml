# Rendered from the chart by deploy/render. Do not edit.
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: mountguard
  namespace: "mountguard"
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: mountguard
      app.kubernetes.io/instance: "mountguard"
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mountguard-controller
  namespace: "mountguard"
  labels:
    app.kubernetes.io/instance: mountguard
    app.kubernetes.io/name: mountguard-controller
    app.kubernetes.io/version: 0.1.0
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: mountguard
  namespace: "mountguard"
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: mountguard
  namespace: "mountguard"
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
data:
  inject.json: |
    {
      "nodeLabels": {},
      "sidecar": {
        "extraArgs": [],
        "image": "registry.example.com/mountguard-sidecar:0.1.0",
        "imagePullPolicy": "IfNotPresent",
        "imagePullSecrets": [],
        "livenessProbe": false,
        "resources": {
          "requests": {
            "cpu": "5m",
            "memory": "16Mi"
          }
        }
      },
      "targets": []
    }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mountguard-controller
  labels:
    app.kubernetes.io/instance: mountguard
    app.kubernetes.io/name: mountguard-controller
    app.kubernetes.io/version: 0.1.0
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
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: mountguard
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [pods, persistentvolumeclaims, persistentvolumes, nodes, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csidrivers]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations]
    resourceNames: [mountguard]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mountguard-controller
  labels:
    app.kubernetes.io/instance: mountguard
    app.kubernetes.io/name: mountguard-controller
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mountguard-controller}
subjects:
  - {kind: ServiceAccount, name: mountguard-controller, namespace: "mountguard"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: mountguard
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: mountguard}
subjects:
  - {kind: ServiceAccount, name: mountguard, namespace: "mountguard"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mountguard-controller
  namespace: "mountguard"
  labels:
    app.kubernetes.io/instance: mountguard
    app.kubernetes.io/name: mountguard-controller
    app.kubernetes.io/version: 0.1.0
rules:
  # The names of turns and reservations are hashes, so only the admission policy can hold it to those.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, create, update, delete]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [mountguard-controller]
    verbs: [get]
  # To see the off switch.
  - apiGroups: [authorization.k8s.io]
    resources: [localsubjectaccessreviews]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mountguard
  namespace: "mountguard"
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, delete]
  - apiGroups: [apps]
    resources: [deployments]
    resourceNames: [mountguard]
    verbs: [get]
  # Only dry runs, which show whether the API server takes seLinuxChangePolicy.
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [create]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [mountguard-tls]
    verbs: [get, update]
  # RBAC cannot limit a create by name.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
---
# The off switch. Binding this to the webhook's account stops the API server from calling it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: mountguard-off
  namespace: "mountguard"
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [mountguard.io]
    resources: [switches]
    resourceNames: ["off"]
    verbs: [use]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mountguard-controller
  namespace: "mountguard"
  labels:
    app.kubernetes.io/instance: mountguard
    app.kubernetes.io/name: mountguard-controller
    app.kubernetes.io/version: 0.1.0
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mountguard-controller}
subjects:
  - {kind: ServiceAccount, name: mountguard-controller, namespace: "mountguard"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: mountguard
  namespace: "mountguard"
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: mountguard}
subjects:
  - {kind: ServiceAccount, name: mountguard, namespace: "mountguard"}
---
apiVersion: v1
kind: Service
metadata:
  name: mountguard
  namespace: "mountguard"
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
spec:
  selector:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
  ports:
    - {name: https, port: 443, targetPort: https}
    - {name: admin, port: 8080, targetPort: admin}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mountguard-controller
  namespace: "mountguard"
  labels:
    app.kubernetes.io/instance: mountguard
    app.kubernetes.io/name: mountguard-controller
    app.kubernetes.io/version: 0.1.0
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: mountguard-controller
      app.kubernetes.io/instance: "mountguard"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: mountguard
        app.kubernetes.io/name: mountguard-controller
    spec:
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: mountguard-controller
              app.kubernetes.io/instance: "mountguard"
      serviceAccountName: mountguard-controller
      nodeSelector: {"kubernetes.io/os":"linux"}
      tolerations: [{"key":"mountguard.io/sick","operator":"Exists"}]
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: "registry.example.com/mountguard-webhook:0.1.0"
          imagePullPolicy: IfNotPresent
          resources: {"requests":{"cpu":"50m","memory":"64Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          command: [/mountguard-controller]
          args:
            - --namespace=mountguard
            - --lease=mountguard-controller
            - --owner-deployment=mountguard-controller
            - --log-level=info
            - --admin-listen=[::]:8080
            - --webhook-service-account=mountguard
            - --stuck-after=20s
            - --sick-node=report
            - --rwo=deny
            - --claim-annotations=true
          ports:
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            periodSeconds: 2
            timeoutSeconds: 2
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: mountguard
  namespace: "mountguard"
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
spec:
  replicas: 2
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: mountguard
      app.kubernetes.io/instance: "mountguard"
  template:
    metadata:
      labels:
        app.kubernetes.io/instance: mountguard
        app.kubernetes.io/name: mountguard
      annotations:
        mountguard.io/config-sha256: 23d1c550e35de57f74e8e003c4c718df051896a5216abd0aff0669bb0719e0d8
    spec:
      serviceAccountName: mountguard
      nodeSelector: {"kubernetes.io/os":"linux"}
      # Not a hard rule, so that a replica can always be moved in a drain.
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: mountguard
              app.kubernetes.io/instance: "mountguard"
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: webhook
          image: "registry.example.com/mountguard-webhook:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - --listen=[::]:8443
            - --admin-listen=[::]:8080
            - --namespace=mountguard
            - --owner-deployment=mountguard
            - --inject-config=/etc/mountguard/inject.json
            - --rwo=deny
            - --ownership=on-root-mismatch
            - --selinux=off
            - --rollout=off
            - --claim-annotations=true
            - --log-level=info
            - --controller-lease=mountguard-controller
            - --tls-secret=mountguard-tls
            - --tls-name=mountguard.mountguard.svc
            - --tls-lifetime=8760h
            - --webhook-configuration=mountguard
          ports:
            - {name: https, containerPort: 8443}
            - {name: admin, containerPort: 8080}
          readinessProbe:
            httpGet: {path: /readyz, port: admin}
            # Until a replica that hangs has left the Service, its share of the pods goes unchecked.
            periodSeconds: 1
            timeoutSeconds: 1
          livenessProbe:
            httpGet: {path: /livez, port: admin}
            timeoutSeconds: 5
            failureThreshold: 6
          resources: {"requests":{"cpu":"50m","memory":"64Mi"}}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: config, mountPath: /etc/mountguard, readOnly: true}
      volumes:
        - {name: config, configMap: {name: mountguard}}
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingWebhookConfiguration
metadata:
  name: mountguard
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
webhooks:
  - name: mutate.mountguard.io
    failurePolicy: Ignore
    sideEffects: None
    reinvocationPolicy: IfNeeded
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","mountguard"]
    admissionReviewVersions: [v1]
    timeoutSeconds: 2
    clientConfig:
      service:
        name: mountguard
        namespace: "mountguard"
        path: /mutate
    matchConditions:
      - name: applies-and-is-not-switched-off
        expression: >-
          has(object.spec.volumes) && object.spec.volumes.exists(v,
          has(v.persistentVolumeClaim) || has(v.ephemeral)
          || has(v.awsElasticBlockStore) || has(v.gcePersistentDisk) || has(v.azureDisk))
          && !(has(object.metadata.annotations) && 'kubernetes.io/config.mirror' in object.metadata.annotations)
          && !(authorizer.serviceAccount('mountguard', 'mountguard').group('mountguard.io').resource('switches').namespace('mountguard').name('off').check('use').allowed()
          && !authorizer.serviceAccount('mountguard', 'mountguard').group('mountguard.io').resource('switches').namespace('mountguard').name('control').check('use').allowed())
  - name: rollout.mountguard.io
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","mountguard"]
    admissionReviewVersions: [v1]
    timeoutSeconds: 2
    clientConfig:
      service:
        name: mountguard
        namespace: "mountguard"
        path: /mutate
    matchConditions:
      - name: applies-and-is-not-switched-off
        expression: >-
          has(object.spec.template.spec.volumes) && object.spec.template.spec.volumes.exists(v,
          has(v.persistentVolumeClaim) || has(v.ephemeral)
          || has(v.awsElasticBlockStore) || has(v.gcePersistentDisk) || has(v.azureDisk))
          && !(authorizer.serviceAccount('mountguard', 'mountguard').group('mountguard.io').resource('switches').namespace('mountguard').name('off').check('use').allowed()
          && !authorizer.serviceAccount('mountguard', 'mountguard').group('mountguard.io').resource('switches').namespace('mountguard').name('control').check('use').allowed())
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: mountguard
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
webhooks:
  - name: validate.mountguard.io
    failurePolicy: Ignore
    sideEffects: NoneOnDryRun
    rules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods], operations: [CREATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","mountguard"]
    admissionReviewVersions: [v1]
    timeoutSeconds: 2
    clientConfig:
      service:
        name: mountguard
        namespace: "mountguard"
        path: /validate
    matchConditions:
      - name: applies-and-is-not-switched-off
        expression: >-
          has(object.spec.volumes) && object.spec.volumes.exists(v,
          has(v.persistentVolumeClaim) || has(v.ephemeral)
          || has(v.awsElasticBlockStore) || has(v.gcePersistentDisk) || has(v.azureDisk))
          && !(has(object.metadata.annotations) && 'kubernetes.io/config.mirror' in object.metadata.annotations)
          && !(authorizer.serviceAccount('mountguard', 'mountguard').group('mountguard.io').resource('switches').namespace('mountguard').name('off').check('use').allowed()
          && !authorizer.serviceAccount('mountguard', 'mountguard').group('mountguard.io').resource('switches').namespace('mountguard').name('control').check('use').allowed())
  - name: workloads.mountguard.io
    failurePolicy: Ignore
    sideEffects: None
    rules:
      - {apiGroups: [apps], apiVersions: [v1], resources: [deployments, statefulsets, daemonsets], operations: [CREATE, UPDATE], scope: Namespaced}
      - {apiGroups: [batch], apiVersions: [v1], resources: [jobs, cronjobs], operations: [CREATE, UPDATE], scope: Namespaced}
    namespaceSelector:
      matchExpressions:
        - key: kubernetes.io/metadata.name
          operator: NotIn
          values: ["kube-system","mountguard"]
    admissionReviewVersions: [v1]
    timeoutSeconds: 2
    clientConfig:
      service:
        name: mountguard
        namespace: "mountguard"
        path: /validate
    matchConditions:
      - name: applies-and-is-not-switched-off
        expression: >-
          (has(object.spec.jobTemplate)
          ? has(object.spec.jobTemplate.spec.template.spec.volumes) && object.spec.jobTemplate.spec.template.spec.volumes.exists(v,
          has(v.persistentVolumeClaim) || has(v.ephemeral)
          || has(v.awsElasticBlockStore) || has(v.gcePersistentDisk) || has(v.azureDisk))
          : has(object.spec.template.spec.volumes) && object.spec.template.spec.volumes.exists(v,
          has(v.persistentVolumeClaim) || has(v.ephemeral)
          || has(v.awsElasticBlockStore) || has(v.gcePersistentDisk) || has(v.azureDisk)))
          && !(authorizer.serviceAccount('mountguard', 'mountguard').group('mountguard.io').resource('switches').namespace('mountguard').name('off').check('use').allowed()
          && !authorizer.serviceAccount('mountguard', 'mountguard').group('mountguard.io').resource('switches').namespace('mountguard').name('control').check('use').allowed())
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  name: mountguard
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
spec:
  # Before Kubernetes' own for service accounts, which start at 900.
  matchingPrecedence: 850
  priorityLevelConfiguration: {name: mountguard}
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        - kind: ServiceAccount
          serviceAccount: {name: mountguard, namespace: "mountguard"}
        - kind: ServiceAccount
          serviceAccount: {name: mountguard-controller, namespace: "mountguard"}
      resourceRules:
        - {verbs: ["*"], apiGroups: ["*"], resources: ["*"], namespaces: ["*"], clusterScope: true}
---
# A create keeps its seat in the API server while it waits for our verdict. In a level of their own,
# our requests never wait for those seats.
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: PriorityLevelConfiguration
metadata:
  name: mountguard
  labels:
    app.kubernetes.io/name: mountguard
    app.kubernetes.io/instance: "mountguard"
    app.kubernetes.io/version: "0.1.0"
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
# RBAC grants a patch of a whole object or status. This allows the controller only its own marks, gate and Leases.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: mountguard-controller
  labels:
    app.kubernetes.io/instance: mountguard
    app.kubernetes.io/name: mountguard-controller
    app.kubernetes.io/version: 0.1.0
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [pods, pods/status, nodes/status, nodes, events], operations: [UPDATE]}
      - {apiGroups: [apps], apiVersions: [v1], resources: [replicasets/status, statefulsets/status, daemonsets/status], operations: [UPDATE]}
      - {apiGroups: [coordination.k8s.io], apiVersions: [v1], resources: [leases], operations: [CREATE, UPDATE, DELETE]}
  matchConditions:
    - name: is-the-controller
      expression: >-
        has(request.userInfo.username)
        && request.userInfo.username == 'system:serviceaccount:mountguard:mountguard-controller'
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
        || request.name == 'mountguard-controller'
      reason: Forbidden
      message: mountguard's controller may write only mountguard's Leases
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: mountguard-controller
  labels:
    app.kubernetes.io/instance: mountguard
    app.kubernetes.io/name: mountguard-controller
    app.kubernetes.io/version: 0.1.0
spec:
  policyName: mountguard-controller
  validationActions: [Deny]
