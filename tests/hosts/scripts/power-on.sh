#!/usr/bin/env bash
# Makes a host's cgroups and namespaces, and starts its PID 1.
#
# Usage: power-on.sh DIRECTORY NAME
set -euo pipefail
directory=$1 name=$2

while read -r cluster; do
  for cgroup in "$cluster" "$cluster/$name"; do
    mkdir -p "$cgroup"
    if [[ -e $cgroup/cgroup.clone_children && -e $cgroup/cpuset.cpus ]]; then
      # In v1, a new cpuset takes no process until it has processors and memory.
      cat "$cgroup/../cpuset.cpus" >"$cgroup/cpuset.cpus"
      cat "$cgroup/../cpuset.mems" >"$cgroup/cpuset.mems"
    fi
  done
  if [[ -e $cluster/cgroup.controllers ]]; then
    sed -E 's/[a-z_]+/+&/g' "$cluster/cgroup.controllers" >"$cluster/cgroup.subtree_control"
  fi
done <"$directory/cgroups"

# Only PID 1 joins the cgroups, and then takes them as the root of its cgroup namespace.
# shellcheck disable=SC2016
exec unshare --ipc --mount --net --pid --uts --fork --kill-child --propagation private bash -ec '
  while read -r cluster; do echo $$ >"$cluster/$2/cgroup.procs"; done <"$1/cgroups"
  exec unshare --cgroup "$0" "$@"
' "$(dirname "$0")/init.sh" "$directory" "$name"
