# For `promtool test rules`. Time starts at 0, and each series has one sample a minute.
rule_files: [../../../../config/prometheus/alerts.yaml, ../../../../config/prometheus/unheld-nodes.yaml]
tests:
- name: a hold expires soon from its reminder to its deadline, unless it is extended, frozen or has no reminder
  interval: 1m
  input_series:
  - {series: 'machine_preserver_leader{job="machine-preserver"}', values: 1x40}
  - {series: 'machine_preserver_pool_frozen{job="machine-preserver", pool="cold"}', values: 1x40}
  - {series: 'machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", machine="soon"}', values: 1800x40}
  - {series: 'machine_preserver_hold_reminder_timestamp_seconds{job="machine-preserver", machine="soon"}', values: 600x40}
  - {series: 'machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", machine="short"}', values: 1800x40}
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", machine="extended"}
    values: 1800x19 9000x20
  - series: machine_preserver_hold_reminder_timestamp_seconds{job="machine-preserver", machine="extended"}
    values: 600x19 7800x20
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", pool="cold", machine="frozen"}
    values: 1800x40
  - series: machine_preserver_hold_reminder_timestamp_seconds{job="machine-preserver", pool="cold", machine="frozen"}
    values: 600x40
  alert_rule_test:
  - {eval_time: 9m, alertname: MachinePreserverHoldExpiringSoon, exp_alerts: []}
  - eval_time: 20m
    alertname: MachinePreserverHoldExpiringSoon
    exp_alerts:
    - exp_labels: {severity: info, visibility: owner, service: machine-preserver, type: seed,
        job: machine-preserver, machine: soon}
      exp_annotations:
        summary: >-
          The hold on soon ends in 10m 0s. `kubectl preserve extend` makes it last longer.
        runbook_url: docs/runbooks.md#machinepreserverholdexpiringsoon
  - {eval_time: 31m, alertname: MachinePreserverHoldExpiringSoon, exp_alerts: []}

- name: a loss alerts for an hour, also when it is the counter's first value
  interval: 1m
  input_series:
  - {series: 'machine_preserver_holds_ended_total{job="machine-preserver", pool="web", reason="Lost"}', values: 0x69 1x80}
  - {series: 'machine_preserver_holds_ended_total{job="machine-preserver", pool="new", reason="Lost"}', values: _x70 1x80}
  - {series: 'machine_preserver_holds_ended_total{job="machine-preserver", pool="db", reason="Lost"}', values: 0x150}
  - {series: 'machine_preserver_holds_ended_total{job="machine-preserver", pool="db", reason="Expired"}', values: 0+1x150}
  promql_expr_test:
  - expr: count by (pool) (ALERTS{alertname="MachinePreserverHoldLost", alertstate="firing"})
    eval_time: 75m
    exp_samples: [{labels: '{pool="web"}', value: 1}, {labels: '{pool="new"}', value: 1}]
  alert_rule_test:
  - {eval_time: 65m, alertname: MachinePreserverHoldLost, exp_alerts: []}
  - {eval_time: 135m, alertname: MachinePreserverHoldLost, exp_alerts: []}

- name: a count is full when all its slots are used, and a count of zero never is
  interval: 1m
  input_series:
  - {series: 'machine_preserver_pool_slots_used{job="machine-preserver", pool="web", slot="automatic"}', values: 2x20}
  - {series: 'machine_preserver_pool_slots_allowed{job="machine-preserver", pool="web", slot="automatic"}', values: 2x20}
  - {series: 'machine_preserver_pool_slots_used{job="machine-preserver", pool="web", slot="cordon"}', values: 0x20}
  - {series: 'machine_preserver_pool_slots_allowed{job="machine-preserver", pool="web", slot="cordon"}', values: 0x20}
  - {series: 'machine_preserver_pool_slots_used{job="machine-preserver", pool="web", slot="replacement"}', values: 2x20}
  - {series: 'machine_preserver_pool_slots_allowed{job="machine-preserver", pool="web", slot="replacement"}', values: 5x20}
  alert_rule_test:
  - eval_time: 20m
    alertname: MachinePreserverCountFull
    exp_alerts:
    - exp_labels: {severity: info, visibility: owner, service: machine-preserver, type: seed,
        job: machine-preserver, pool: web, slot: automatic}
      exp_annotations:
        summary: >-
          The pool web has used up its automatic slots, so the next machine gets none.
          Release a hold, or raise the limit that `kubectl preserve policy` shows.
        runbook_url: docs/runbooks.md#machinepreservercountfull

- name: a pool with more detached machines than maxReplacements alerts, and an unwritten limit is never full
  interval: 1m
  input_series:
  - {series: 'machine_preserver_pool_slots_used{job="machine-preserver", pool="web", slot="replacement"}', values: 5x20}
  - {series: 'machine_preserver_pool_slots_allowed{job="machine-preserver", pool="web", slot="replacement"}', values: 3x20}
  - {series: 'machine_preserver_pool_limits_replacements{job="machine-preserver", pool="web"}', values: 0x20}
  - {series: 'machine_preserver_pool_slots_used{job="machine-preserver", pool="db", slot="replacement"}', values: 3x20}
  - {series: 'machine_preserver_pool_slots_allowed{job="machine-preserver", pool="db", slot="replacement"}', values: 3x20}
  - {series: 'machine_preserver_pool_limits_replacements{job="machine-preserver", pool="db"}', values: 1x20}
  promql_expr_test:
  - expr: count by (pool) (ALERTS{alertname="MachinePreserverCountFull"})
    eval_time: 20m
    exp_samples: [{labels: '{pool="db"}', value: 1}]
  alert_rule_test:
  - eval_time: 20m
    alertname: MachinePreserverManyReplacements
    exp_alerts:
    - exp_labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed,
        job: machine-preserver, pool: web}
      exp_annotations:
        summary: >-
          The pool web pays for 5 held VMs on top of its size. Release those that nobody needs.
        runbook_url: docs/runbooks.md#machinepreservermanyreplacements

- name: pods that stay stuck alert, and those that leave do not
  interval: 1m
  input_series:
  - {series: 'machine_preserver_hold_stuck_pods{job="machine-preserver", node="stuck"}', values: 2x15}
  - {series: 'machine_preserver_hold_stuck_pods{job="machine-preserver", node="slow"}', values: 2x8 0x6}
  alert_rule_test:
  - eval_time: 15m
    alertname: MachinePreserverPodsStuck
    exp_alerts:
    - exp_labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed,
        job: machine-preserver, node: stuck}
      exp_annotations:
        summary: >-
          2 evicted pod(s) stay Terminating on the held node stuck, and may not start elsewhere.
          `kubectl preserve describe stuck` names them, and what frees them.
        runbook_url: docs/runbooks.md#machinepreserverpodsstuck

- name: a pinned volume alerts well within the notice that it causes
  interval: 1m
  input_series:
  - {series: 'machine_preserver_hold_pinned_volumes{job="machine-preserver", node="pinning"}', values: 1x5}
  - {series: 'machine_preserver_hold_pinned_volumes{job="machine-preserver", node="freed"}', values: 1 0x4}
  alert_rule_test:
  - eval_time: 2m
    alertname: MachinePreserverVolumesPinned
    exp_alerts:
    - exp_labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed,
        job: machine-preserver, node: pinning}
      exp_annotations:
        summary: >-
          The held node pinning keeps 1 volume(s) from moving, so their pods are down.
          `kubectl preserve describe pinning` names them, and what frees them.
        runbook_url: docs/runbooks.md#machinepreservervolumespinned

- name: an ending that takes an hour alerts
  interval: 1m
  input_series:
  - {series: 'machine_preserver_pool_ending_holds{job="machine-preserver", pool="stuck"}', values: 1x65}
  - {series: 'machine_preserver_pool_ending_holds{job="machine-preserver", pool="slow"}', values: 1x30 0x34}
  promql_expr_test:
  - expr: count by (pool) (ALERTS{alertname="MachinePreserverHoldNotEnding", alertstate="firing"})
    eval_time: 65m
    exp_samples: [{labels: '{pool="stuck"}', value: 1}]

- name: a pool that is frozen for a day alerts, across a change of leader
  interval: 1m
  input_series:
  - {series: 'machine_preserver_leader{job="machine-preserver", pod="a"}', values: 1x600 stale}
  - {series: 'machine_preserver_pool_frozen{job="machine-preserver", pod="a", pool="cold"}', values: 1x600 stale}
  - {series: 'machine_preserver_pool_frozen{job="machine-preserver", pod="a", pool="thawed"}', values: 1x600 stale}
  - {series: 'machine_preserver_leader{job="machine-preserver", pod="b"}', values: _x610 1x840}
  - {series: 'machine_preserver_pool_frozen{job="machine-preserver", pod="b", pool="cold"}', values: _x610 1x840}
  - {series: 'machine_preserver_pool_frozen{job="machine-preserver", pod="b", pool="thawed"}', values: _x610 0x840}
  alert_rule_test:
  - {eval_time: 23h, alertname: MachinePreserverPoolFrozen, exp_alerts: []}
  promql_expr_test:
  - expr: count by (pool) (ALERTS{alertname="MachinePreserverPoolFrozen", alertstate="firing"})
    eval_time: 24h5m
    exp_samples: [{labels: '{pool="cold"}', value: 1}]

- name: an alert leaves out a held failed node and fires on an unheld one, also while the controller is down
  interval: 1m
  input_series:
  - {series: 'kube_node_status_condition{condition="Ready", status="true", node="held"}', values: 0x40}
  - {series: 'kube_node_status_condition{condition="Ready", status="true", node="unheld"}', values: 0x40}
  - {series: 'kube_node_status_condition{condition="Ready", status="true", node="well"}', values: 1x40}
  - {series: 'machine_preserver_leader{job="machine-preserver"}', values: 1x20 stale}
  - {series: 'machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", node="held"}', values: 9000x20 stale}
  promql_expr_test:
  - expr: count by (node) (ALERTS{alertname="UnheldNodeNotReady", alertstate="firing"})
    eval_time: 20m
    exp_samples: [{labels: '{node="unheld"}', value: 1}]
  - expr: count by (node) (ALERTS{alertname="UnheldNodeNotReady"})
    eval_time: 40m
    exp_samples: [{labels: '{node="unheld"}', value: 1}]

- name: evidence that stays out of the store or the cluster alerts, and a node without a collector does not
  interval: 1m
  input_series:
  - {series: 'machine_preserver_hold_evidence_kept{job="machine-preserver", node="refused", home="store"}', values: 0x20}
  - {series: 'machine_preserver_hold_evidence_kept{job="machine-preserver", node="retried", home="store"}', values: 0x5 1x15}
  - {series: 'machine_preserver_hold_evidence_kept{job="machine-preserver", node="dead", home="node"}', values: 0x20}
  promql_expr_test:
  - expr: count by (node) (ALERTS{alertname="MachinePreserverEvidenceNotStored", alertstate="firing"})
    eval_time: 15m
    exp_samples: [{labels: '{node="refused"}', value: 1}]
