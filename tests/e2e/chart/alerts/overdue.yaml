# For `promtool test rules`. Time starts at 0, and each series has one sample a minute.
rule_files: [../../../../config/prometheus/alerts.yaml]
tests:
- name: a hold that runs out long after the controller went down is overdue, unless it ended, was extended or is frozen
  interval: 1m
  input_series:
  - {series: 'machine_preserver_leader{job="machine-preserver", pod="a"}', values: 1x10 stale}
  - {series: 'machine_preserver_pool_frozen{job="machine-preserver", pod="a", pool="web"}', values: 0x10 stale}
  - {series: 'machine_preserver_pool_frozen{job="machine-preserver", pod="a", pool="cold"}', values: 1x10 stale}
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", pod="a", pool="web", machine="due"}
    values: 7200x10 stale
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", pod="a", pool="web", machine="ended"}
    values: 7200x9 stale
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", pod="a", pool="web", machine="extended"}
    values: 7200x9 90000 stale
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", pod="a", pool="cold", machine="frozen"}
    values: 7200x10 stale
  # Three hours on, another pod leads and has ended the hold.
  - {series: 'machine_preserver_leader{job="machine-preserver", pod="b"}', values: _x181 1x10}
  # A sound installation beside it must not hide the outage.
  - {series: 'machine_preserver_leader{job="machine-preserver", namespace="other"}', values: 1x200}
  alert_rule_test:
  - {eval_time: 2h4m, alertname: MachinePreserverHoldOverdue, exp_alerts: []}
  - eval_time: 3h
    alertname: MachinePreserverHoldOverdue
    exp_alerts:
    - exp_labels: {severity: warning, visibility: all, service: machine-preserver, type: seed,
        job: machine-preserver, pool: web, machine: due}
      exp_annotations:
        summary: >-
          The hold on due should have ended 1h 0m 0s ago. `kubectl preserve doctor` says what it waits for.
        runbook_url: docs/runbooks.md#machinepreserverholdoverdue
  - {eval_time: 3h2m, alertname: MachinePreserverHoldOverdue, exp_alerts: []}

- name: a hold that a leader fails to end is overdue once, though two replicas showed it
  interval: 1m
  input_series:
  - {series: 'machine_preserver_leader{job="machine-preserver", pod="a"}', values: 1x20}
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", pod="a", pool="web", machine="due"}
    values: 600x20
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", pod="b", pool="web", machine="due"}
    values: 600x20
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", pod="a", pool="web", machine="on-time"}
    values: 600x10 stale
  promql_expr_test:
  - expr: count by (machine) (ALERTS{alertname="MachinePreserverHoldOverdue", alertstate="firing"})
    eval_time: 20m
    exp_samples: [{labels: '{machine="due"}', value: 1}]
