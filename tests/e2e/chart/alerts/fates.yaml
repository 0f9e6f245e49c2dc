# For `promtool test rules`. Time starts at 0, and each series has one sample a minute.
rule_files: [../../../../config/prometheus/alerts.yaml]
tests:
- name: a VM is about to be destroyed from its reminder to its deadline, also while the controller is down
  interval: 1m
  input_series:
  - {series: 'machine_preserver_leader{job="machine-preserver"}', values: 1x5 stale}
  - {series: 'machine_preserver_pool_frozen{job="machine-preserver", pool="cold"}', values: 1x5 stale}
  - {series: 'machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", node="due"}', values: 1800x5 stale}
  - {series: 'machine_preserver_hold_reminder_timestamp_seconds{job="machine-preserver", node="due"}', values: 600x5 stale}
  - {series: 'machine_preserver_hold_destroys_vm{job="machine-preserver", node="due"}', values: 1x5 stale}
  - {series: 'machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", node="short"}', values: 900x5 stale}
  - {series: 'machine_preserver_hold_destroys_vm{job="machine-preserver", node="short"}', values: 1x5 stale}
  - {series: 'machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", node="stays"}', values: 1800x5 stale}
  - {series: 'machine_preserver_hold_destroys_vm{job="machine-preserver", node="stays"}', values: 0x5 stale}
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", node="extended"}
    values: 1800x2 9000x2 stale
  - series: machine_preserver_hold_reminder_timestamp_seconds{job="machine-preserver", node="extended"}
    values: 60x2 7260x2 stale
  - {series: 'machine_preserver_hold_destroys_vm{job="machine-preserver", node="extended"}', values: 1x5 stale}
  - series: machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", pool="cold", node="frozen"}
    values: 1800x5 stale
  - {series: 'machine_preserver_hold_destroys_vm{job="machine-preserver", pool="cold", node="frozen"}', values: 1x5 stale}
  promql_expr_test:
  - expr: count by (node) (ALERTS{alertname="MachinePreserverVMAboutToBeDestroyed", alertstate="firing"})
    eval_time: 2m
    exp_samples: [{labels: '{node="short"}', value: 1}, {labels: '{node="extended"}', value: 1}]
  - expr: count by (node) (ALERTS{alertname="MachinePreserverVMAboutToBeDestroyed"})
    eval_time: 9m
    exp_samples: [{labels: '{node="short"}', value: 1}]
  - expr: count by (node) (ALERTS{alertname="MachinePreserverVMAboutToBeDestroyed", alertstate="firing"})
    eval_time: 20m
    exp_samples: [{labels: '{node="due"}', value: 1}]
  alert_rule_test:
  - {eval_time: 30m, alertname: MachinePreserverVMAboutToBeDestroyed, exp_alerts: []}

- name: a machine without a Node is named in the command, and its owner's text stays text
  interval: 1m
  input_series:
  - {series: 'machine_preserver_leader{job="machine-preserver", namespace="pools"}', values: 1x5}
  - {series: 'machine_preserver_hold_expiry_timestamp_seconds{job="machine-preserver", namespace="pools", machine="m"}', values: 900x5}
  - {series: 'machine_preserver_hold_destroys_vm{job="machine-preserver", namespace="pools", machine="m"}', values: 1x5}
  - series: machine_preserver_hold_owner_info{job="machine-preserver", namespace="pools", machine="m", owner="{{ $value }} & co"}
    values: 1x5
  alert_rule_test:
  - eval_time: 5m
    alertname: MachinePreserverVMAboutToBeDestroyed
    exp_alerts:
    - exp_labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed,
        job: machine-preserver, namespace: pools, machine: m, owner: '{{ $value }} & co'}
      exp_annotations:
        summary: 'The VM of m will be destroyed in 10m 0s. Owner: {{ $value }} & co.'
        description: >-
          Its hold ends then. To keep the VM for another day, run:
          kubectl preserve extend m --machine --namespace pools --by 24h
        command: kubectl preserve extend m --machine --namespace pools --by 24h
        runbook_url: docs/runbooks.md#machinepreservervmabouttobedestroyed

- name: an automatic hold is one alert through a change of leader, until a person asks for the machine
  interval: 1m
  input_series:
  - {series: 'machine_preserver_leader{job="machine-preserver", pod="a"}', values: 1x5 stale}
  - {series: 'machine_preserver_hold_destroys_vm{job="machine-preserver", pod="a", node="w1", trigger="automatic"}', values: 1x5 stale}
  - {series: 'machine_preserver_hold_cause_info{job="machine-preserver", pod="a", node="w1", cause="GpuXid=True"}', values: 1x5 stale}
  - {series: 'machine_preserver_leader{job="machine-preserver", pod="b"}', values: _x5 1x3 stale}
  - {series: 'machine_preserver_hold_destroys_vm{job="machine-preserver", pod="b", node="w1", trigger="automatic"}', values: _x5 1x3 stale}
  - {series: 'machine_preserver_hold_cause_info{job="machine-preserver", pod="b", node="w1", cause="GpuXid=True"}', values: _x5 1x3 stale}
  - {series: 'machine_preserver_leader{job="machine-preserver", pod="c"}', values: _x15 1x5}
  - {series: 'machine_preserver_hold_destroys_vm{job="machine-preserver", pod="c", node="w1", trigger="now"}', values: _x15 1x5}
  promql_expr_test:
  - expr: sum(count_over_time(ALERTS{alertname="MachinePreserverMachineHeld"}[1h]))
    eval_time: 20m
    exp_samples: [{labels: '{}', value: 15}]
  alert_rule_test:
  - eval_time: 12m
    alertname: MachinePreserverMachineHeld
    exp_alerts:
    - exp_labels: {severity: info, visibility: owner, service: machine-preserver, type: seed,
        job: machine-preserver, node: w1, trigger: automatic, cause: GpuXid=True}
      exp_annotations:
        summary: 'w1 has failed and is held for debugging. Cause: GpuXid=True.'
        command: kubectl preserve describe w1
        runbook_url: docs/runbooks.md#machinepreservermachineheld
