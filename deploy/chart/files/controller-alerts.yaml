# Only the leader reports, so max_over_time carries an alert through a change of leader.
# Scraped without honorLabels, a stuck object's namespace arrives as exported_namespace.
groups:
  - name: mountguard-controller
    rules:
      - alert: MountguardPodStuck
        expr: >-
          max by (namespace, cause) (label_replace(
          max_over_time(mountguard_controller_stuck{kind="Pod"}[1m]),
          "namespace", "$1", "exported_namespace", "(.+)")) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cause }} holds up {{ $value }} of the pods in {{ $labels.namespace }}. See kubectl mountguard why -n {{ $labels.namespace }}."
      - alert: MountguardWorkloadRejected
        expr: >-
          max by (namespace, kind, cause) (label_replace(
          max_over_time(mountguard_controller_stuck{kind!="Pod", cause="admission-denied"}[1m]),
          "namespace", "$1", "exported_namespace", "(.+)")) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.cause }}: the pods of a {{ $labels.kind }} in {{ $labels.namespace }} are still rejected. See kubectl mountguard why -n {{ $labels.namespace }}."
      - alert: MountguardNodeSick
        expr: max by (node, cause) (max_over_time(mountguard_controller_sick_node[1m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.node }} is sick: {{ $labels.cause }}. See kubectl describe node {{ $labels.node }}."
      # The reasons left out are someone's choice, end by themselves, or concern pods that have no other node.
      - alert: MountguardFailoverWithheld
        expr: >-
          max by (reason) (max_over_time(
          mountguard_controller_failover_withheld{reason!~"Off|OptedOut|Waiting|DaemonSet"}[1m])) > 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.reason }} keeps {{ $value }} of the pods on unreachable nodes from failing over. See kubectl mountguard why -A."
      - alert: MountguardNoLeader
        expr: absent(mountguard_controller_leader == 1 unless mountguard_controller_switch_unknown == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No replica of the controller leads and can see the off switch, or none is scraped, so stuck pods raise no alert. See kubectl mountguard status.
      - alert: MountguardSwitchedOff
        expr: max(max_over_time(mountguard_controller_switched_off[1m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: The off switch has been set for 30 minutes, so no pod is checked or explained. See kubectl mountguard status.
      - alert: MountguardRightMissing
        expr: sum by (act) (increase(mountguard_controller_acts_total{outcome="forbidden"}[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "The API server forbids the controller's act {{ $labels.act }}. The leader's log names the missing right."
