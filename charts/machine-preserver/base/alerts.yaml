# Prometheus rules. docs/runbooks.md says what to do about each alert.
#
# The labels cluster, namespace and job tell installations apart, and any of them may be absent. The chart narrows
# every job=~"machine-preserver.*" to its own release.
#
# Gardener's Alertmanagers drop an alert without `visibility`. They mail `owner` to the shoot's owner, `operator` to the
# seed's, and `all` to both. They group by `service`, and `type: seed` says that the alert does not depend on the VPN.
groups:
- name: machine-preserver
  rules:
  # Only a leader shows holds and pools. These rules repeat their own last result for as long as there is no
  # leader, so a hold stays known through an outage, and one that ended before it does not come back.
  - record: hold:machine_preserver_hold_expiry_timestamp_seconds:last_known
    expr: |
      max by (cluster, namespace, job, pool, machine, node) (
        machine_preserver_hold_expiry_timestamp_seconds{job=~"machine-preserver.*"}
      )
      or (
        hold:machine_preserver_hold_expiry_timestamp_seconds:last_known{job=~"machine-preserver.*"}
        unless on (cluster, namespace, job) machine_preserver_leader{job=~"machine-preserver.*"} == 1
      )
  - record: hold:machine_preserver_hold_reminder_timestamp_seconds:last_known
    expr: |
      max by (cluster, namespace, job, pool, machine, node) (
        machine_preserver_hold_reminder_timestamp_seconds{job=~"machine-preserver.*"}
      )
      or (
        hold:machine_preserver_hold_reminder_timestamp_seconds:last_known{job=~"machine-preserver.*"}
        unless on (cluster, namespace, job) machine_preserver_leader{job=~"machine-preserver.*"} == 1
      )
  # It also has the labels owner and cause, where the hold has them.
  - record: hold:machine_preserver_hold_destroys_vm:last_known
    expr: |
      max by (cluster, namespace, job, pool, machine, node, trigger) (
        machine_preserver_hold_destroys_vm{job=~"machine-preserver.*"}
      )
      * on (cluster, namespace, job, machine, node) group_left (owner)
        topk by (cluster, namespace, job, machine, node) (1,
          machine_preserver_hold_owner_info{job=~"machine-preserver.*"}
          or on (cluster, namespace, job, machine, node) 1 + 0 * machine_preserver_hold_destroys_vm{job=~"machine-preserver.*"}
        )
      * on (cluster, namespace, job, machine, node) group_left (cause)
        topk by (cluster, namespace, job, machine, node) (1,
          machine_preserver_hold_cause_info{job=~"machine-preserver.*"}
          or on (cluster, namespace, job, machine, node) 1 + 0 * machine_preserver_hold_destroys_vm{job=~"machine-preserver.*"}
        )
      or (
        hold:machine_preserver_hold_destroys_vm:last_known{job=~"machine-preserver.*"}
        unless on (cluster, namespace, job) machine_preserver_leader{job=~"machine-preserver.*"} == 1
      )
  - record: pool:machine_preserver_pool_frozen:last_known
    expr: |
      max by (cluster, namespace, job, pool) (machine_preserver_pool_frozen{job=~"machine-preserver.*"})
      or (
        pool:machine_preserver_pool_frozen:last_known{job=~"machine-preserver.*"}
        unless on (cluster, namespace, job) machine_preserver_leader{job=~"machine-preserver.*"} == 1
      )

  - alert: MachinePreserverGuardNotInForce
    expr: |
      min by (cluster, namespace, job, guard) (machine_preserver_guard_in_force{job=~"machine-preserver.*"}) == 0
    for: 5m
    labels: {severity: critical, visibility: all, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        Held machines may be unprotected, because the check "{{ $labels.guard }}" of our admission policies fails.
        `kubectl preserve doctor` names the cause and the cure.
      runbook_url: docs/runbooks.md#machinepreserverguardnotinforce

  - alert: MachinePreserverNoLeader
    expr: |
      (
        group by (cluster, namespace, job) (last_over_time(up{job=~"machine-preserver.*"}[1d]))
        unless on (cluster, namespace, job) machine_preserver_leader{job=~"machine-preserver.*"} == 1
      )
      or absent_over_time(up{job=~"machine-preserver.*"}[1d])
    for: 3m
    labels: {severity: critical, visibility: all, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        machine-preserver is not running, so no hold starts or ends. Look at its pods and their logs.
      runbook_url: docs/runbooks.md#machinepreservernoleader

  - alert: MachinePreserverWatchDown
    expr: |
      min by (cluster, namespace, job, api, resource) (machine_preserver_watch_up{job=~"machine-preserver.*"}) == 0
    for: 10m
    labels: {severity: warning, visibility: operator, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        machine-preserver cannot watch {{ $labels.resource }} in the {{ $labels.api }} cluster, so it may miss
        requests and failures. Its log has the API server's answer.
      runbook_url: docs/runbooks.md#machinepreserverwatchdown

  # The gauge is 0 while the clocks agree to within 5 s.
  - alert: MachinePreserverClockSkew
    expr: |
      max by (cluster, namespace, job) (abs(machine_preserver_clock_skew_seconds{job=~"machine-preserver.*"})) > 0
    for: 10m
    labels: {severity: warning, visibility: operator, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        The clock of a machine-preserver pod is {{ $value | humanizeDuration }} off the API server's, so holds may
        end late. Check the time service on its node.
      runbook_url: docs/runbooks.md#machinepreserverclockskew

  # One alert for each failure that starts a hold. It fires until the hold ends, or somebody runs `hold` on it.
  - alert: MachinePreserverMachineHeld
    expr: |
      hold:machine_preserver_hold_destroys_vm:last_known{job=~"machine-preserver.*", trigger=~"automatic|when-failed"}
    labels: {severity: info, visibility: owner, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        {{ or $labels.node $labels.machine }} has failed and is held for debugging.
        {{- with $labels.cause }} Cause: {{ . }}.{{ end }}
        {{- with $labels.owner }} Owner: {{ . }}.{{ end }}
      command: >-
        kubectl preserve describe
        {{ or $labels.node (printf "%s --machine --namespace %s" $labels.machine $labels.namespace) }}
      runbook_url: docs/runbooks.md#machinepreservermachineheld

  # A hold without a reminder is shorter than its expiryWarning, and so within it from the start.
  - alert: MachinePreserverVMAboutToBeDestroyed
    expr: |
      (hold:machine_preserver_hold_expiry_timestamp_seconds:last_known{job=~"machine-preserver.*"} - time() > 0)
      * on (cluster, namespace, job, machine, node) group_right ()
        (hold:machine_preserver_hold_destroys_vm:last_known{job=~"machine-preserver.*"} == 1)
      unless on (cluster, namespace, job, machine, node)
        hold:machine_preserver_hold_reminder_timestamp_seconds:last_known{job=~"machine-preserver.*"} > time()
      unless on (cluster, namespace, job, pool)
        pool:machine_preserver_pool_frozen:last_known{job=~"machine-preserver.*"} == 1
    labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        The VM of {{ or $labels.node $labels.machine }} will be destroyed in {{ $value | humanizeDuration }}.
        {{- with $labels.owner }} Owner: {{ . }}.{{ end }}
      description: >-
        Its hold ends then. To keep the VM for another day, run: kubectl preserve extend
        {{ or $labels.node (printf "%s --machine --namespace %s" $labels.machine $labels.namespace) }} --by 24h
      command: >-
        kubectl preserve extend
        {{ or $labels.node (printf "%s --machine --namespace %s" $labels.machine $labels.namespace) }} --by 24h
      runbook_url: docs/runbooks.md#machinepreservervmabouttobedestroyed

  - alert: MachinePreserverHoldExpiringSoon
    expr: |
      hold:machine_preserver_hold_expiry_timestamp_seconds:last_known{job=~"machine-preserver.*"} - time() > 0
      and on (cluster, namespace, job, machine)
        max by (cluster, namespace, job, machine) (
          max_over_time(machine_preserver_hold_reminder_timestamp_seconds{job=~"machine-preserver.*"}[2m])
        ) <= time()
      unless on (cluster, namespace, job, pool)
        pool:machine_preserver_pool_frozen:last_known{job=~"machine-preserver.*"} == 1
    labels: {severity: info, visibility: owner, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        The hold on {{ or $labels.node $labels.machine }} ends in {{ $value | humanizeDuration }}.
        `kubectl preserve extend` makes it last longer.
      runbook_url: docs/runbooks.md#machinepreserverholdexpiringsoon

  - alert: MachinePreserverHoldOverdue
    expr: |
      time() - hold:machine_preserver_hold_expiry_timestamp_seconds:last_known{job=~"machine-preserver.*"} > 0
      unless on (cluster, namespace, job, pool)
        pool:machine_preserver_pool_frozen:last_known{job=~"machine-preserver.*"} == 1
    for: 5m
    labels: {severity: warning, visibility: all, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        The hold on {{ or $labels.node $labels.machine }} should have ended {{ $value | humanizeDuration }} ago.
        `kubectl preserve doctor` says what it waits for.
      runbook_url: docs/runbooks.md#machinepreserverholdoverdue

  - alert: MachinePreserverHoldNotEnding
    expr: |
      max by (cluster, namespace, job, pool) (machine_preserver_pool_ending_holds{job=~"machine-preserver.*"}) > 0
    for: 1h
    labels: {severity: warning, visibility: all, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        A hold in the pool {{ $labels.pool }} ended over an hour ago, but its machine is not yet deleted or cleaned
        up. `kubectl preserve list` shows it as ending, and `describe` says what it waits for.
      runbook_url: docs/runbooks.md#machinepreserverholdnotending

  # A new leader can count a loss before its first scrape, and increase() does not see a counter's first value.
  - alert: MachinePreserverHoldLost
    expr: |
      group by (cluster, namespace, job, pool) (
        increase(machine_preserver_holds_ended_total{job=~"machine-preserver.*", reason="Lost"}[1h]) > 0
        or (
          machine_preserver_holds_ended_total{job=~"machine-preserver.*", reason="Lost"} > 0
          unless last_over_time(
            machine_preserver_holds_ended_total{job=~"machine-preserver.*", reason="Lost"}[1d] offset 1h
          )
        )
      )
    labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        A held machine of the pool {{ $labels.pool }} vanished in the last hour, most likely taken by the cloud.
        `kubectl preserve history` shows what was saved of it.
      runbook_url: docs/runbooks.md#machinepreserverholdlost

  - alert: MachinePreserverCountFull
    expr: |
      max by (cluster, namespace, job, pool, slot) (machine_preserver_pool_slots_used{job=~"machine-preserver.*"})
      >= (
        max by (cluster, namespace, job, pool, slot) (machine_preserver_pool_slots_allowed{job=~"machine-preserver.*"}) > 0
      )
      unless on (cluster, namespace, job, pool, slot) label_replace(
        machine_preserver_pool_limits_replacements{job=~"machine-preserver.*"} == 0, "slot", "replacement", "", ""
      )
    for: 15m
    labels: {severity: info, visibility: owner, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        The pool {{ $labels.pool }} has used up its {{ $labels.slot }} slots, so the next machine gets none.
        Release a hold, or raise the limit that `kubectl preserve policy` shows.
      runbook_url: docs/runbooks.md#machinepreservercountfull

  # Without a written maxReplacements nothing stops a person's holds from costing a VM each.
  - alert: MachinePreserverManyReplacements
    expr: |
      max by (cluster, namespace, job, pool) (
        machine_preserver_pool_slots_used{job=~"machine-preserver.*", slot="replacement"}
      )
      > max by (cluster, namespace, job, pool) (
        machine_preserver_pool_slots_allowed{job=~"machine-preserver.*", slot="replacement"}
      )
    for: 15m
    labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        The pool {{ $labels.pool }} pays for {{ $value }} held VMs on top of its size.
        Release those that nobody needs.
      runbook_url: docs/runbooks.md#machinepreservermanyreplacements

  - alert: MachinePreserverPodsStuck
    expr: |
      max by (cluster, namespace, job, pool, machine, node) (machine_preserver_hold_stuck_pods{job=~"machine-preserver.*"}) > 0
    for: 10m
    labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        {{ $value }} evicted pod(s) stay Terminating on the held node {{ $labels.node }}, and may not start elsewhere.
        `kubectl preserve describe {{ $labels.node }}` names them, and what frees them.
      runbook_url: docs/runbooks.md#machinepreserverpodsstuck

  # It waits only briefly, because an automatic hold gives way to its volumes after 15 minutes.
  - alert: MachinePreserverVolumesPinned
    expr: |
      max by (cluster, namespace, job, pool, machine, node) (
        machine_preserver_hold_pinned_volumes{job=~"machine-preserver.*"}
      ) > 0
    for: 1m
    labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        The held node {{ $labels.node }} keeps {{ $value }} volume(s) from moving, so their pods are down.
        `kubectl preserve describe {{ $labels.node }}` names them, and what frees them.
      runbook_url: docs/runbooks.md#machinepreservervolumespinned

  # The controller keeps trying, but the VM goes at its deadline whether or not that works.
  - alert: MachinePreserverEvidenceNotStored
    expr: |
      min by (cluster, namespace, job, pool, machine, node, home) (
        machine_preserver_hold_evidence_kept{job=~"machine-preserver.*", home=~"cluster|store"}
      ) == 0
    for: 10m
    labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        The logs of the held node {{ $labels.node }} are not saved in the {{ $labels.home }}, and may be lost with its
        VM. `kubectl preserve describe {{ $labels.node }}` says why.
      runbook_url: docs/runbooks.md#machinepreserverevidencenotstored

  - alert: MachinePreserverPoolFrozen
    expr: |
      pool:machine_preserver_pool_frozen:last_known{job=~"machine-preserver.*"} == 1
    for: 1d
    labels: {severity: warning, visibility: owner, service: machine-preserver, type: seed}
    annotations:
      summary: >-
        The pool {{ $labels.pool }} has been frozen for a day, so none of its holds ends.
        If that is no longer meant, remove `frozen` from its policy.
      runbook_url: docs/runbooks.md#machinepreserverpoolfrozen
