# For `promtool test rules`.
rule_files: [chart/files/controller-alerts.yaml]
evaluation_interval: 30s
tests:
  - name: What passes by itself raises nothing
    interval: 30s
    input_series:
      - series: mountguard_controller_stuck{namespace="shop",kind="Pod",cause="multi-attach"}
        values: _x10 1 1 1 stale
      - series: mountguard_controller_stuck{namespace="shop",kind="Deployment",cause="admission-denied"}
        values: _x10 1x6 stale
      - series: mountguard_controller_sick_node{node="n1",cause="sick-node"}
        values: _x10 1 1 1 stale
      - series: mountguard_controller_failover_withheld{reason="NoProof"}
        values: 0x10 1 1 1 0x100
      - series: mountguard_controller_failover_withheld{reason="Off"}
        values: 5x120
      - series: mountguard_controller_failover_withheld{reason="OptedOut"}
        values: 1x120
      - series: mountguard_controller_failover_withheld{reason="Waiting"}
        values: 1x120
      - series: mountguard_controller_failover_withheld{reason="DaemonSet"}
        values: 1x120
      - series: mountguard_controller_leader{pod="a"}
        values: 1x10 0x110
      - series: mountguard_controller_leader{pod="b"}
        values: 0x14 1x106
      - series: mountguard_controller_switched_off{pod="b"}
        values: 0x20 1x50 0x50
      - series: mountguard_controller_acts_total{act="explain",outcome="forbidden"}
        values: 0x120
      - series: mountguard_controller_acts_total{act="explain",outcome="outdated"}
        values: 0+1x120
    promql_expr_test:
      - eval_time: 60m
        expr: count_over_time(ALERTS{alertstate="firing"}[1h])
        exp_samples: []

  - name: Each alert names its cause, also across a change of leader at 10m
    interval: 30s
    input_series:
      - series: mountguard_controller_stuck{pod="a",namespace="shop",kind="Pod",cause="multi-attach"}
        values: 2x19 stale
      - series: mountguard_controller_stuck{pod="b",namespace="shop",kind="Pod",cause="multi-attach"}
        values: _x21 2x40
      - series: mountguard_controller_stuck{namespace="mountguard",exported_namespace="bank",kind="Pod",cause="wrong-device"}
        values: 1x60
      - series: mountguard_controller_stuck{namespace="mountguard",exported_namespace="bank",kind="StatefulSet",cause="admission-denied"}
        values: 1x60
      - series: mountguard_controller_stuck{namespace="shop",kind="PersistentVolumeClaim",cause="claim-unbound"}
        values: 1x60
      - series: mountguard_controller_sick_node{node="n1",cause="sick-node"}
        values: 1x60
      - series: mountguard_controller_acts_total{act="taint",outcome="forbidden"}
        values: 0x10 1x50
      - series: mountguard_controller_failover_withheld{pod="a",reason="NoProof"}
        values: 3x19 stale
      - series: mountguard_controller_failover_withheld{pod="b",reason="NoProof"}
        values: _x21 3x40
    alert_rule_test:
      - eval_time: 11m
        alertname: MountguardFailoverWithheld
        exp_alerts:
          - exp_labels: {severity: warning, reason: NoProof}
            exp_annotations:
              summary: NoProof keeps 3 of the pods on unreachable nodes from failing over. See kubectl mountguard why -A.
      - eval_time: 11m
        alertname: MountguardPodStuck
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, cause: multi-attach}
            exp_annotations:
              summary: multi-attach holds up 2 of the pods in shop. See kubectl mountguard why -n shop.
          - exp_labels: {severity: warning, namespace: bank, cause: wrong-device}
            exp_annotations:
              summary: wrong-device holds up 1 of the pods in bank. See kubectl mountguard why -n bank.
      - eval_time: 11m
        alertname: MountguardWorkloadRejected
        exp_alerts:
          - exp_labels: {severity: warning, namespace: bank, kind: StatefulSet, cause: admission-denied}
            exp_annotations:
              summary: "admission-denied: the pods of a StatefulSet in bank are still rejected. See kubectl mountguard why -n bank."
      - eval_time: 11m
        alertname: MountguardNodeSick
        exp_alerts:
          - exp_labels: {severity: warning, node: n1, cause: sick-node}
            exp_annotations:
              summary: "n1 is sick: sick-node. See kubectl describe node n1."
      - eval_time: 11m
        alertname: MountguardRightMissing
        exp_alerts:
          - exp_labels: {severity: warning, act: taint}
            exp_annotations:
              summary: The API server forbids the controller's act taint. The leader's log names the missing right.

  - name: The switch is left on, then nobody leads, then nobody is scraped
    interval: 1m
    input_series:
      - series: mountguard_controller_switched_off
        values: 1x40 0x20 stale
      - series: mountguard_controller_leader
        values: 1x40 0x20 stale
    promql_expr_test:
      - eval_time: 31m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="MountguardSwitchedOff"}', value: 1}]
      - eval_time: 47m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="MountguardNoLeader"}', value: 1}]
      - eval_time: 80m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="MountguardNoLeader"}', value: 1}]
  - name: a leader that cannot see the off switch does nothing
    interval: 1m
    input_series:
      - {series: 'mountguard_controller_leader{pod="a"}', values: 1x20}
      - {series: 'mountguard_controller_switch_unknown{pod="a"}', values: 0x10 1x10}
    promql_expr_test:
      - eval_time: 9m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: []
      - eval_time: 19m
        expr: count by (alertname) (ALERTS{alertstate="firing"})
        exp_samples: [{labels: '{alertname="MountguardNoLeader"}', value: 1}]
