#!/usr/bin/env bash
# A host's PID 1. It moves into a root of its own, and then starts a program for each line of standard input. When that
# ends, so does this script, and the kernel kills all else on the host.
#
# Usage: init.sh DIRECTORY NAME
set -euo pipefail
directory=$1 name=$2
root=$directory/root
if (($$ != 1)); then
  echo "init.sh would change this machine's mounts: only power-on.sh may start it" >&2
  exit 1
fi

# Shows a file or directory of the machine on the host. Takes both paths, and ro or rw.
share() {
  if [[ -d $1 ]]; then mkdir -p "$root$2"; else install -D /dev/null "$root$2"; fi
  mount --bind -o "$3" "$1" "$root$2"
}

make_files() {
  mount -t tmpfs -o mode=755 root "$root"
  mkdir -p "$root"/{dev,etc,proc,root,run,sys,tmp,var/lib,var/log,var/tmp}
  ln -s ../run "$root/var/run"
  for path in /usr /bin /sbin /lib /lib64 /etc/alternatives /etc/ld.so.cache; do
    if [[ -L $path ]]; then
      cp --no-dereference "$path" "$root$path"
    elif [[ -e $path ]]; then
      share "$path" "$path" ro
    fi
  done
  for program in "$directory"/bin/*; do
    share "$program" "/opt/bin/${program##*/}" ro
  done
  share "$directory/shared" /shared rw
  # The kernel is the machine's, so a host has a log of its own for dmesg to print.
  mkdir -p "$root/opt/bin"
  printf '#!/bin/sh\nexec cat /run/kernel.log\n' >"$root/opt/bin/dmesg"
  chmod +x "$root/opt/bin/dmesg"
  echo "[    0.000000] $name has booted" >"$root/run/kernel.log"

  echo "$name" >/proc/sys/kernel/hostname
  tr -d - </proc/sys/kernel/random/uuid >"$root/etc/machine-id"
  echo "127.0.0.1 localhost $name" >"$root/etc/hosts"
  echo 'root:x:0:0::/root:/bin/sh' >"$root/etc/passwd"
  echo 'root:x:0:' >"$root/etc/group"
  echo 'PRETTY_NAME="Test host"' >"$root/etc/os-release"
  touch "$root/etc/resolv.conf"
}

make_devices() {
  for device in full null random tty urandom zero; do
    share "/dev/$device" "/dev/$device" rw
  done
  mkdir "$root"/dev/{pts,shm}
  mount -t devpts -o newinstance,ptmxmode=666 devpts "$root/dev/pts"
  ln -s pts/ptmx "$root/dev/ptmx"
  ln -s /proc/self/fd "$root/dev/fd"
  # The kubelet wants the kernel's log, which is the machine's.
  ln -s null "$root/dev/kmsg"
}

# Only the network's settings belong to the host, so the others are read-only.
make_proc() {
  mount -t proc proc "$root/proc"
  mount --bind -o ro "$root/proc/sys" "$root/proc/sys"
  mount --bind /proc/sys/net "$root/proc/sys/net"
  # The kubelet would write these unless it found them so. It reads plain files instead.
  for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
    kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
    file=$(mktemp -p "$root/run")
    echo "${setting#*=}" >"$file"
    mount --bind "$file" "$root/proc/sys/${setting%=*}"
  done
}

# In a cgroup namespace, a new mount of a hierarchy has the host's cgroup as its root.
make_cgroups() {
  local top=$root/sys/fs/cgroup
  mount -t sysfs -o ro sysfs "$root/sys"
  if [[ -e /sys/fs/cgroup/cgroup.controllers ]]; then
    mount -t cgroup2 cgroup2 "$top"
    # In v2, a cgroup that hands controllers to its children can have no process itself.
    mkdir "$top/init"
    echo $$ >"$top/init/cgroup.procs"
    sed -E 's/[a-z_]+/+&/g' "$top/cgroup.controllers" >"$top/cgroup.subtree_control"
    return
  fi
  mount -t tmpfs -o mode=755 cgroups "$top"
  while IFS=: read -r _ controllers _; do
    [[ -n $controllers ]] || continue
    mkdir "$top/${controllers#name=}"
    mount -t cgroup -o "$controllers" cgroup "$top/${controllers#name=}"
    if [[ $controllers == *,* ]]; then
      for controller in ${controllers//,/ }; do ln -s "$controllers" "$top/$controller"; done
    fi
  done </proc/self/cgroup
}

make_files
make_devices
make_proc
make_cgroups

cd "$root"
mkdir machine
pivot_root . machine
hash -r
umount --lazy /machine
rmdir /machine
mount --make-rshared /
echo 'the host is up'

while read -r program arguments; do
  read -ra arguments <<<"$arguments"
  "$program" "${arguments[@]}" </dev/null >>"/shared/logs/$name-$program.log" 2>&1 &
  echo $! >"/run/$program.pid"
done
