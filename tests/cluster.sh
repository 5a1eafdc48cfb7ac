#!/usr/bin/env bash
# Runs a command beside a Slurm cluster of two one-core nodes on loopback, with no accounting.
# On Debian: apt-get install slurmctld slurmd slurm-client munge
set -euo pipefail
PATH=$PATH:/usr/sbin
for program in munged slurmctld slurmd sbatch; do
    command -v $program >/dev/null || { echo "$program is not installed; see $0." >&2; exit 2; }
done

state=$(mktemp -d)
chmod 755 "$state"
daemons=()
stop() {
    scancel --me 2>/dev/null || true
    for _ in $(seq 20); do [ -n "$(squeue -h 2>/dev/null)" ] && sleep 1 || break; done
    kill "${daemons[@]}" 2>/dev/null || true
    wait
    rm -rf "$state"
}

port=$((20000 + RANDOM % 10000))
export SLURM_CONF=$state/slurm.conf
cat >"$SLURM_CONF" <<CONF
ClusterName=loopback
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort=$port
SlurmUser=$(id -un)
SlurmdUser=$(id -un)
AuthInfo=socket=$state/munge.socket
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
ReturnToService=2
StateSaveLocation=$state/controller
SlurmctldPidFile=$state/controller.pid
SlurmdSpoolDir=$state/%n
SlurmdPidFile=$state/%n.pid
NodeName=one NodeHostname=localhost NodeAddr=127.0.0.1 Port=$((port + 1)) CPUs=1 RealMemory=8000
NodeName=two NodeHostname=localhost NodeAddr=127.0.0.1 Port=$((port + 2)) CPUs=1 RealMemory=8000
PartitionName=main Nodes=one,two Default=YES State=UP
CONF
# Only now, so that `scancel` can reach no other cluster.
trap stop EXIT
mkdir "$state"/{controller,one,two}
(umask 077 && head -c 128 /dev/urandom >"$state/munge.key")

start() {
    "$@" >>"$state/log" 2>&1 &
    daemons+=($!)
}
start munged --foreground --force --key-file="$state/munge.key" --socket="$state/munge.socket" \
    --pid-file="$state/munge.pid" --seed-file="$state/munge.seed"
for _ in $(seq 50); do [ -S "$state/munge.socket" ] && break || sleep 0.1; done
start slurmctld -D
start slurmd -D -N one
start slurmd -D -N two

for _ in $(seq 30); do
    if [ "$(sinfo -h -t idle -o '%D %t' 2>/dev/null)" = "2 idle" ]; then
        LOOPBACK_SLURM=1 "$@"
        exit
    fi
    sleep 1
done
cat "$state/log" >&2
echo "The cluster did not start." >&2
exit 1
