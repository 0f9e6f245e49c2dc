# For `promtool test rules`. Time starts at 0, and each series has one sample a minute.
rule_files: [../../../../config/prometheus/alerts.yaml]
tests:
- name: a part of the guard that keeps failing its self-test alerts once, and a blip does not
  interval: 1m
  input_series:
  - {series: 'machine_preserver_guard_in_force{job="machine-preserver", pod="a", guard="clock"}', values: 0x10}
  - {series: 'machine_preserver_guard_in_force{job="machine-preserver", pod="b", guard="clock"}', values: 0x10}
  - {series: 'machine_preserver_guard_in_force{job="machine-preserver", pod="a", guard="deletion"}', values: 1x7 0x2}
  alert_rule_test:
  - eval_time: 10m
    alertname: MachinePreserverGuardNotInForce
    exp_alerts:
    - exp_labels: {severity: critical, visibility: all, service: machine-preserver, type: seed,
        job: machine-preserver, guard: clock}
      exp_annotations:
        summary: >-
          Held machines may be unprotected, because the check "clock" of our admission policies fails.
          `kubectl preserve doctor` names the cause and the cure.
        runbook_url: docs/runbooks.md#machinepreserverguardnotinforce

- name: there is no leader where replicas idle, crash or are gone, but not after a hand-over
  interval: 1m
  input_series:
  - {series: 'up{job="machine-preserver", namespace="idle"}', values: 1x20}
  - {series: 'machine_preserver_leader{job="machine-preserver", namespace="idle"}', values: 0x20}
  - {series: 'up{job="machine-preserver", namespace="crashing"}', values: 0x20}
  - {series: 'up{job="machine-preserver", namespace="gone"}', values: 1x5 stale}
  - {series: 'machine_preserver_leader{job="machine-preserver", namespace="gone"}', values: 1x5 stale}
  - {series: 'up{job="machine-preserver", namespace="well"}', values: 1x20}
  - {series: 'machine_preserver_leader{job="machine-preserver", namespace="well", pod="a"}', values: 1x17 stale}
  - {series: 'machine_preserver_leader{job="machine-preserver", namespace="well", pod="b"}', values: 0x19 1}
  promql_expr_test:
  - expr: count by (namespace) (ALERTS{alertname="MachinePreserverNoLeader", alertstate="firing"})
    eval_time: 20m
    exp_samples:
    - {labels: '{namespace="idle"}', value: 1}
    - {labels: '{namespace="crashing"}', value: 1}
    - {labels: '{namespace="gone"}', value: 1}

- name: there is no leader where nothing was ever scraped
  interval: 1m
  input_series:
  - {series: 'up{job="something-else"}', values: 1x10}
  promql_expr_test:
  - expr: count(ALERTS{alertname="MachinePreserverNoLeader", alertstate="firing"})
    eval_time: 10m
    exp_samples: [{labels: '{}', value: 1}]

- name: a watch that stays down alerts
  interval: 1m
  input_series:
  - {series: 'machine_preserver_watch_up{job="machine-preserver", api="target", resource="nodes"}', values: 0x15}
  - {series: 'machine_preserver_watch_up{job="machine-preserver", api="control", resource="machines"}', values: 1x10 0x4}
  promql_expr_test:
  - expr: count by (resource) (ALERTS{alertname="MachinePreserverWatchDown", alertstate="firing"})
    eval_time: 15m
    exp_samples: [{labels: '{resource="nodes"}', value: 1}]

- name: a clock that stays ahead or behind alerts once for each installation, and a blip does not
  interval: 1m
  input_series:
  - {series: 'machine_preserver_clock_skew_seconds{job="machine-preserver", namespace="ahead", pod="a"}', values: 7200x15}
  - {series: 'machine_preserver_clock_skew_seconds{job="machine-preserver", namespace="ahead", pod="b"}', values: 60x15}
  - {series: 'machine_preserver_clock_skew_seconds{job="machine-preserver", namespace="behind", pod="a"}', values: -30x15}
  - {series: 'machine_preserver_clock_skew_seconds{job="machine-preserver", namespace="behind", pod="b"}', values: 0x15}
  - {series: 'machine_preserver_clock_skew_seconds{job="machine-preserver", namespace="blip", pod="a"}', values: 0x10 30x4}
  - {series: 'machine_preserver_clock_skew_seconds{job="machine-preserver", namespace="well", pod="a"}', values: 0x15}
  alert_rule_test:
  - eval_time: 15m
    alertname: MachinePreserverClockSkew
    exp_alerts:
    - exp_labels: {severity: warning, visibility: operator, service: machine-preserver, type: seed,
        job: machine-preserver, namespace: ahead}
      exp_annotations:
        summary: >-
          The clock of a machine-preserver pod is 2h 0m 0s off the API server's, so holds may end late.
          Check the time service on its node.
        runbook_url: docs/runbooks.md#machinepreserverclockskew
    - exp_labels: {severity: warning, visibility: operator, service: machine-preserver, type: seed,
        job: machine-preserver, namespace: behind}
      exp_annotations:
        summary: >-
          The clock of a machine-preserver pod is 30s off the API server's, so holds may end late.
          Check the time service on its node.
        runbook_url: docs/runbooks.md#machinepreserverclockskew
