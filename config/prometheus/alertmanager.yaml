# An example for your Alertmanager, under which a failed hold pages once and an owner hears of their own VM. Merge it
# into your configuration, and give the receivers your chat and your pager.
route:
  receiver: on-call
  routes:
  - matchers: [service="machine-preserver"]
    # What one failure trips at about the same time arrives in one message.
    group_by: [cluster, namespace, machine]
    group_wait: 3m
    group_interval: 5m
    repeat_interval: 72h
    routes:
    - {matchers: [severity="critical"], receiver: on-call, group_wait: 30s, repeat_interval: 4h}
    - {matchers: [alertname="MachinePreserverVMAboutToBeDestroyed"], receiver: chat, continue: true}
    # One route for each owner that a policy names, or that people give to --owner.
    - {matchers: [owner="team-gpu"], receiver: team-gpu}
    - {matchers: [severity="info"], receiver: chat}
    - {receiver: on-call}

# What it trips later is no news.
inhibit_rules:
- source_matchers: [alertname=~"MachinePreserver(VolumesPinned|VMAboutToBeDestroyed)"]
  target_matchers: [alertname="MachinePreserverPodsStuck"]
  equal: [cluster, namespace, machine]
- source_matchers: [alertname="MachinePreserverVMAboutToBeDestroyed"]
  target_matchers: [alertname="MachinePreserverHoldExpiringSoon"]
  equal: [cluster, namespace, machine]
- source_matchers: [alertname="MachinePreserverMachineHeld"]
  target_matchers: [alertname="MachinePreserverCountFull", slot="automatic"]
  equal: [cluster, namespace, pool]

receivers:
- name: on-call
- name: chat
- name: team-gpu
