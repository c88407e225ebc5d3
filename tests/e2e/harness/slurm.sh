#!/bin/sh
# A real Slurm of one node. This is pid 1 of new pid, net, uts, ipc and mount namespaces, so its end is the cluster's.
# usage: slurm.sh DIR PATIENCE_IN_SECONDS [LINE_OF_SLURM_CONF...]
# It obeys the orders on its input, answers each with `done`, and ends with that input.
set -eu
[ $$ = 1 ]
dir=$1 patience=$2
shift 2
export SLURM_CONF="$dir/slurm.conf"

hostname node1
ip link set lo up
# The daemons resolve no address while 127.0.0.1 is the only one.
ip address add 127.0.0.2/8 dev lo
mkdir "$dir/state" "$dir/spool"
# No cgroup is used, but 22.05 wants to know their version all the same.
case $(slurmd -V) in
*' 22.05.'*) echo CgroupPlugin=cgroup/v1 ;;
*) echo CgroupPlugin=disabled ;;
esac >"$dir/cgroup.conf"
{
    # Nobody is authenticated, which is safe only because the network is ours alone.
    printf '%s\n' AuthType=auth/none CredType=cred/none ClusterName=shardyard 'SlurmctldHost=node1(127.0.0.1)' \
        "StateSaveLocation=$dir/state" "SlurmdSpoolDir=$dir/spool" "SlurmctldPidFile=$dir/controller.pid" \
        "SlurmdPidFile=$dir/node.pid" MailProg=/bin/true ProctrackType=proctrack/linuxproc
    # More cores and memory than this machine has, a feature, and a licence.
    printf '%s\n' SelectType=select/cons_tres SelectTypeParameters=CR_CPU_Memory DefMemPerCPU=1000 \
        SlurmdParameters=config_overrides Licenses=vivado:1 \
        'NodeName=node1 NodeAddr=127.0.0.1 CPUs=64 RealMemory=256000 Features=vivado' \
        'PartitionName=normal Nodes=node1 Default=YES' 'PartitionName=long Nodes=node1' \
        'PartitionName=hidden Nodes=node1 Hidden=YES'
    # Memory limits are enforced by polling.
    printf '%s\n' JobAcctGatherType=jobacct_gather/linux JobAcctGatherParams=OverMemoryKill JobAcctGatherFrequency=task=1
    # Jobs start, and start over, within seconds.
    printf '%s\n' SchedulerParameters=batch_sched_delay=0,sched_interval=1 AuthInfo=cred_expire=5 ReturnToService=2 "$@"
} >"$SLURM_CONF"

start_controller() {
    slurmctld -D >>"$dir/log" 2>&1 &
    controller=$!
}

wait_until() {
    give_up=$(($(date +%s) + patience))
    until "$@" >/dev/null 2>&1; do
        kill -0 "$controller" "$node"
        [ "$(date +%s)" -lt "$give_up" ]
        sleep 0.1
    done
}

node_is_up() {
    sinfo --noheader --format=%T | grep -qx -e idle -e mixed
}

# As in a power cut, slurmd and the jobs all end without a word: all in this namespace but us and the controller.
kill_node() {
    processes=$(ps --deselect --pid "1,$controller" --ppid "$controller" -o pid=)
    for signal in STOP KILL; do
        for process in $processes; do
            kill -s "$signal" "$process" 2>/dev/null || true
        done
    done
}

start_controller
slurmd -D >>"$dir/log" 2>&1 &
node=$!
while read -r order argument; do
    case $order in
    ready) wait_until node_is_up ;;
    stop-controller) kill "$controller"; wait "$controller" || true ;;
    start-controller) start_controller; wait_until node_is_up ;;
    freeze-controller) kill -STOP "$controller" ;;
    thaw-controller) kill -CONT "$controller" ;;
    kill-node) kill_node ;;
    kill) kill -KILL "$argument" ;;
    *) exit 64 ;;
    esac
    echo 'done'
done
kill -KILL "$controller" "$node" 2>/dev/null || true
rm -rf "$dir"
