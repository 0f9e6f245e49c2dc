#!/usr/bin/env bash
# Removes a cluster's cgroups and its directory once standard input ends, which it does however the cluster's owner dies.
#
# Usage: janitor.sh DIRECTORY
set -uo pipefail
directory=$1
read -r _

# The hosts end for the same reason, and a cgroup cannot be removed before its last process has gone.
while read -r cgroup; do
  deadline=$((SECONDS + 60))
  while [[ -d $cgroup ]] && ! errors=$(find "$cgroup" -depth -type d -delete 2>&1); do
    if ((SECONDS > deadline)); then
      echo "$errors" >&2
      exit 1
    fi
    sleep 0.1
  done
done <"$directory/cgroups"

rm -rf --one-file-system "$directory"
