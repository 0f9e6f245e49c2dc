# An example of how to leave held nodes out of an alert of your own. It needs kube-state-metrics and alerts.yaml.
# Where one Prometheus sees several clusters, match on (cluster, node).
groups:
- name: unheld-nodes
  rules:
  - alert: UnheldNodeNotReady
    expr: |
      kube_node_status_condition{condition="Ready", status="true"} == 0
      unless on (node) hold:machine_preserver_hold_expiry_timestamp_seconds:last_known
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: The node {{ $labels.node }} is not ready, and nobody holds it.
