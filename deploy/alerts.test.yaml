# For `promtool test rules`. Each alert is silent while all is well, and then fires.
rule_files: [chart/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: mountguard_sidecar_findings_active{kind="wrong-device",severity="critical",node="n1"}
        values: 0x20 1x20
      - series: mountguard_sidecar_findings_active{kind="device-name-reused",severity="info",node="n1"}
        values: 9x40
      - series: mountguard_sidecar_findings_active{kind="call-hung",severity="warning",pod="csi"}
        values: 0x17 1 1 0 1x20
      - series: mountguard_sidecar_findings_active{kind="volume-full",severity="warning",node="n1"}
        values: 0x17 1 1 1 0 1x20
      - series: mountguard_sidecar_findings_active{kind="volume-read-only",severity="warning",node="n1"}
        values: 0x19 1x21
      - series: mountguard_sidecar_findings_active{kind="volume-abnormal",severity="warning",node="n1"}
        values: 0x17 1 1 1 0 1x20
      - series: mountguard_sidecar_node_exhausted{resource="inodes",node="n1"}
        values: 0x20 1x20
      - series: mountguard_sidecar_relaying{pod="csi"}
        values: 1x17 0 0 1 0x20
      - series: mountguard_webhook_index_current{pod="a"}
        values: 1x20 0x20
      - series: mountguard_webhook_reviews_total{outcome="undecided",pod="b"}
        values: 0x10 1x9 2+1x20
      - series: mountguard_webhook_certificate_errors_total{pod="a"}
        values: 0x40
      - series: mountguard_webhook_handshake_errors_total{pod="a"}
        values: 0x20 1+1x20
    promql_expr_test:
      - eval_time: 20m
        expr: ALERTS{alertstate="firing"}
        exp_samples: []
      - eval_time: 40m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="MountguardWrongDisk"}', value: 1}
          - {labels: '{alertname="MountguardCallHung"}', value: 1}
          - {labels: '{alertname="MountguardVolumeFull"}', value: 1}
          - {labels: '{alertname="MountguardVolumeReadOnly"}', value: 1}
          - {labels: '{alertname="MountguardVolumeAbnormal"}', value: 1}
          - {labels: '{alertname="MountguardNodeExhausted"}', value: 1}
          - {labels: '{alertname="MountguardSidecarNotRelaying"}', value: 1}
          - {labels: '{alertname="MountguardWebhookUndecided"}', value: 2}
          - {labels: '{alertname="MountguardCertificateTrouble"}', value: 1}
      - eval_time: 60m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples:
          - {labels: '{alertname="MountguardWebhookAbsent"}', value: 1}
    alert_rule_test:
      - eval_time: 21m
        alertname: MountguardWrongDisk
        exp_alerts:
          - exp_labels: {kind: wrong-device, severity: critical, node: n1}
            exp_annotations:
              summary: "wrong-device on n1: a volume has another's disk, and a pod may be writing to it."
  # A line with a leader, one replica that does not see it, a change of leader, no leader, and then a release.
  - interval: 1m
    input_series:
      - series: mountguard_webhook_gated_pods{pod="a"}
        values: 3x20 0x9
      - series: mountguard_webhook_gated_pods{pod="b"}
        values: 3x20 0x9
      - series: mountguard_webhook_leader_fresh{pod="a"}
        values: 1x10 0 0 1 1 0x15
      - series: mountguard_webhook_leader_fresh{pod="b"}
        values: 1x4 0x25
    alert_rule_test:
      - {eval_time: 10m, alertname: MountguardGatedWithoutLeader}
      - {eval_time: 12m, alertname: MountguardGatedWithoutLeader}
      - eval_time: 17m
        alertname: MountguardGatedWithoutLeader
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No controller leads, and pods wait behind the gate: 3. Start it, or start them all at once with kubectl mountguard release -A."
      - {eval_time: 21m, alertname: MountguardGatedWithoutLeader}
