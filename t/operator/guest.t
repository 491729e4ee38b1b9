#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# What needs the emulator: doctor and status on Soft-RoCE, and the monitor's unit under systemd itself.
# shellcheck source=t/verbs/common.sh
. "$TUTTI_SRCDIR/t/verbs/common.sh"
is_full || skip_all "it boots a guest, so it needs TUTTI_TEST_LEVEL=full"
[ -x /lib/systemd/systemd ] || skip_all "systemd is not installed"
use_guest 2
tutti=$TUTTI_BUILDDIR/src/cmd/tutti

doctor() {
    "$tutti" doctor --strict --timeout 300 rdma | tee "$scratch/output" &&
        said 2 'GIDs of rxe.* is 10.77.0.. .RoCE v2' && said 2 'carries an all-reduce' &&
        said 1 '^0 problems, 0 warnings'
}

gpudirect() {
    FAKE_CUDA_GPUS=2 NCCL_NET_GDR_LEVEL=SYS "$tutti" doctor --timeout 300 gpus | tee "$scratch/output"
    said 2 "$1"
}

# Rank 0's cable is pulled between two calls.
detour() {
    local rank
    cd "$scratch" || return
    for rank in 0 1; do
        NCCL_HOSTID=$rank NCCL_IB_HCA=rxe$rank "$TUTTI_BUILDDIR/t/operator/job" $rank 2 init sum=1 \
            signal=up await=go sum=2 signal=over await=end &
    done
    until [[ -e up.0 || -z $(jobs -r) ]]; do sleep 1; done
    "$tutti" status >output && said 2 ' verbs ' && said 0 'over TCP' && ip link set p0 down && touch go
    until [[ ! -e go || -e over.0 || -z $(jobs -r) ]]; do sleep 1; done
    "$tutti" status | tee output
    touch go end && wait && said 1 'Rank 0 reaches 1 of its peers over TCP'
}

check "the doctor finds each port's GIDs, and tries it" doctor
check_gpu "and each GPU with them" gpudirect '^ok .*with GPUDirect RDMA'
FAKE_VERBS_GPU=none check_gpu "also where that fails" gpudirect '^warning .*neither as a dmabuf'
check "the status shows a fallback to TCP" detour

# unit NAME: without the default dependencies, which would boot the rest of the system.
unit() {
    { printf '[Unit]\nDefaultDependencies=no\n' && cat; } >"units/$1"
}

mkdir -m 777 /opt/test && cd /opt/test && mkdir units || exit
cp "$TUTTI_BUILDDIR"/{src/cmd/tutti,t/operator/job,.libs/libnccl.so.2} .
sed 's|^ExecStart="[^"]*|ExecStart="/opt/test/tutti|' "$TUTTI_BUILDDIR/systemd/tutti-monitor.service" |
    unit tutti-monitor.service
unit tutti-monitor.socket <<<$'[Socket]\nListenStream=127.0.0.1:9427'
unit test.service <<'END'
SuccessAction=exit-force
FailureAction=exit-force
[Service]
Type=oneshot
WorkingDirectory=/opt/test
ExecStart=/bin/bash -e script
END
cat >script <<'END'
LD_LIBRARY_PATH=. setpriv --reuid 1 --regid 1 --clear-groups ./job 0 1 init sum=5 signal=up await=end &
until [ -e up.0 ]; do sleep 1; done
systemctl start tutti-monitor.socket
systemctl start tutti-monitor
cp -p /run/tutti/metrics.prom file
exec 3<>/dev/tcp/127.0.0.1/9427
printf 'GET /metrics HTTP/1.0\r\n\r\n' >&3
cat <&3 >page
systemctl show tutti-monitor -p WatchdogTimestampMonotonic >before
sleep 12
systemctl show tutti-monitor -p WatchdogTimestampMonotonic >after
systemctl stop tutti-monitor.socket tutti-monitor
systemctl show tutti-monitor -p Result -p NRestarts | sort >result
touch end
END
journalctl --new-id128 | sed -n 2p >/etc/machine-id
container=test SYSTEMD_UNIT_PATH=$PWD/units SYSTEMD_GENERATOR_PATH=/none \
    SYSTEMD_ENVIRONMENT_GENERATOR_PATH=/none timeout 600 \
    unshare --pid --fork --kill-child --mount-proc --cgroup /lib/systemd/systemd --system \
    --unit=test.service --log-target=console --default-standard-output=null >/dev/null 2>&1

check "the service sees another user's job" grep '^tutti_rank_info.*uid="1"' file
check "and keeps that from other users" same "$(stat -c %a file)" 640
check "it does not run as root" test "$(stat -c %u file)" -gt 1
check "it serves a socket unit's address" grep '^tutti_call_bytes_total.* 20$' page
check "it feeds the watchdog" test "$(cut -d= -f2 after)" -gt "$(cut -d= -f2 before)"
check "and ends cleanly" same "$(xargs <result)" "NRestarts=0 Result=success"
done_testing
