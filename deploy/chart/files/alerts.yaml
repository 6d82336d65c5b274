groups:
  - name: mountguard
    rules:
      - alert: MountguardWrongDisk
        expr: mountguard_sidecar_findings_active{severity="critical"} > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.kind }} on {{ $labels.node }}: a volume has another's disk, and a pod may be writing to it."
      - alert: MountguardCallHung
        expr: mountguard_sidecar_findings_active{kind="call-hung"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The CSI driver in {{ $labels.pod }} does not answer. See kubectl mountguard why -A."
      - alert: MountguardVolumeFull
        expr: mountguard_sidecar_findings_active{kind="volume-full"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A volume on {{ $labels.node }} is out of space or inodes. See kubectl mountguard why -A."
      - alert: MountguardVolumeReadOnly
        expr: mountguard_sidecar_findings_active{kind="volume-read-only"} > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "A volume on {{ $labels.node }} has gone read-only. See kubectl mountguard why -A."
      - alert: MountguardVolumeAbnormal
        expr: mountguard_sidecar_findings_active{kind="volume-abnormal"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The CSI driver calls a volume on {{ $labels.node }} abnormal. See kubectl mountguard why -A."
      - alert: MountguardNodeExhausted
        expr: mountguard_sidecar_node_exhausted > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is nearly out of {{ $labels.resource }}. Cordon it."
      - alert: MountguardSidecarNotRelaying
        expr: mountguard_sidecar_relaying == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No CSI call reaches the driver in {{ $labels.pod }}."
      - alert: MountguardWebhookAbsent
        expr: absent(mountguard_webhook_index_current)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: No replica of the webhook is being scraped, so pods may be going unchecked.
      - alert: MountguardWebhookUndecided
        expr: >-
          sum by (pod) (rate(mountguard_webhook_reviews_total{outcome="undecided"}[5m])) > 0
          or max by (pod) (mountguard_webhook_index_current) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} cannot decide on pods. Its log says why."
      # From the webhook's metrics, so that it fires with no controller at all.
      - alert: MountguardGatedWithoutLeader
        expr: max(mountguard_webhook_gated_pods) > 0 and max(mountguard_webhook_leader_fresh) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No controller leads, and pods wait behind the gate: {{ $value }}. Start it, or start them all at once with kubectl mountguard release -A."
      - alert: MountguardCertificateTrouble
        expr: >-
          sum by (pod) (rate(mountguard_webhook_certificate_errors_total[5m])
          + rate(mountguard_webhook_handshake_errors_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.pod }} cannot renew its certificate, or its handshakes fail."
