#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# tutti bench under real launchers, on two hosts. The launcher itself is on a third.
# shellcheck source=t/cmd/common.sh
. "$(dirname "$0")/common.sh"
# shellcheck source=t/suite/hosts.sh
. "$TUTTI_SRCDIR/t/suite/hosts.sh"

use_hosts 2
ip link set lo up
ip address add 192.0.2.254/24 dev switch
printf '%s\n' "127.0.0.1 localhost" "192.0.2.1 host0" "192.0.2.2 host1" \
    "192.0.2.254 $HOSTNAME" >"$scratch/hosts"
mount --bind "$scratch/hosts" /etc/hosts

# It stands in for rsh.
on=$scratch/on
cat >"$on" <<'END'
#!/bin/sh
host=$1
shift
exec ip netns exec "$host" unshare --uts sh -c "hostname $host && $*"
END
chmod +x "$on"

bench=("$tutti" bench "all_reduce,alltoall" -b 1K -e 64K -f 64 --against "$library" "${quick[@]}")

# spans LAUNCHER COMMAND...: the command starts three tasks on the two hosts.
spans() {
    exits 0 "${@:2}" "${bench[@]}" && one_report 4 3 "$1" && has "$out" "on 2 hosts" "# Score" &&
        ! grep NCCL_SOCKET_IFNAME "$out"
}

# when_installed NAME PROGRAM COMMAND...
when_installed() {
    if command -v "$2" >/dev/null; then
        check "$1" "${@:3}"
    else
        skip "$1" "$2 is not installed"
    fi
}

# Uneven: an agent on each host, with one task or two.
torch() {
    local agent=("$(command -v torchrun)" --nnodes 2 --master-addr host0 --no-python)
    "$on" host1 timeout 120 "${agent[@]}" --node-rank 1 "${bench[@]}" &
    spans torchrun "$on" host0 "${agent[@]}" --node-rank 0 --nproc-per-node 2 && wait $!
}

configure_slurm() {
    export SLURM_CONF=$scratch/slurm.conf
    echo "CgroupPlugin=cgroup/v1" >"$scratch/cgroup.conf"
    cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=${HOSTNAME%%.*}(192.0.2.254)
AuthInfo=socket=/run/munge.socket
StateSaveLocation=$scratch
SlurmdSpoolDir=$scratch/%n
SlurmctldPidFile=/run/slurmctld.pid
SlurmdPidFile=/run/%n.pid
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
MailProg=/bin/true
NodeName=host[0-1] CPUs=2
PartitionName=all Nodes=ALL Default=YES
END
}

slurm_is_up() {
    [ "$(sinfo --noheader --states idle --format %D)" = 2 ]
}

# Within a check, whose end stops the daemons.
start_slurm() {
    local host
    trap 'kill $(jobs -p); wait' EXIT
    configure_slurm
    mungekey --keyfile /run/munge.key || return
    munged --foreground --force --key-file /run/munge.key --socket /run/munge.socket \
        --pid-file /run/munge.pid --seed-file /run/munge.seed &
    soon test -S /run/munge.socket || return
    slurmctld -D &
    for host in host0 host1; do
        mkdir "$scratch/$host"
        "$on" "$host" exec slurmd -D &
    done
    soon slurm_is_up
}

slurm() {
    start_slurm && spans slurm srun -N 2 -n 3 && spans pmi srun -N 2 -n 3 -m cyclic --mpi pmi2 &&
        exits 1 srun -N 2 -n 3 "${bench[@]}" --against none.so && has "$out" "did not finish" &&
        exits 0 salloc -N 2 -n 3 "${bench[@]}" && ! grep "from the launcher" "$out"
}

when_installed "Open MPI's mpirun" "${open_mpirun[0]}" spans openmpi "${open_mpirun[@]}" \
    --mca plm_rsh_agent "$on" --mca rtc ^hwloc --host host1:2,host0 -n 3
when_installed "MPICH's mpirun" mpiexec.hydra spans pmi mpiexec.hydra -launcher rsh \
    -launcher-exec "$on" -hosts host0,host1 -n 3
when_installed "torchrun" torchrun torch
if grep -q '^ *0 *0 *4294967295' /proc/self/uid_map; then
    when_installed "Slurm's srun" slurmctld slurm
else
    skip "Slurm's srun" "its daemons need the real root"
fi

done_testing
