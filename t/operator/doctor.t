#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# tutti doctor, on machines that are sound and on sick ones. guest.t has working ports.
# shellcheck disable=SC2016 # Perl's variables
# shellcheck source=t/operator/common.sh
. "$TUTTI_SRCDIR/t/operator/common.sh"
isolate
unset NCCL_SOCKET_IFNAME CUDA_VISIBLE_DEVICES LD_AUDIT
mount -t tmpfs none /sys/class
mount -t tmpfs none /sys/bus
ip link set lo up
ip link add net0 type veth peer name net1
ip address add 192.0.2.1/24 dev net0
ip link set net0 up
ip link set net1 up
soon bash -c 'ip link show net0 | grep "state UP"'

# finds STATUS 'ARGUMENT...' PATTERN...: and each warning and problem has its remedy.
finds() {
    local code=0 arguments
    read -ra arguments <<<"$2"
    "$tutti" doctor "${arguments[@]}" >log.0 2>&1 || code=$?
    same "$code" "$1" && has log.0 "${@:3}" &&
        same "$(grep -cE '^(warning|problem) ' log.0)" "$(grep -cE '^ +remedy +[A-Z]' log.0)"
}

json() {
    ! NCCL_MAX_CTAS=$'"\xff' "$tutti" doctor --json library limits >log.0 &&
        same "$(query log.0 '0 + $_->{healthy}, $_->{problems},
                map { @$_{qw(check grade)}, $_->{text} =~ /is ("...)/ } $_->{findings}[1]')" \
            '0 1 library problem ""?"'
}

# A job's own address and log are left alone.
discreet() {
    echo kept >job.log
    printf 'NCCL_COMM_ID=192.0.2.1:1\nNCCL_DEBUG_FILE=job.log\nNCCL_COMM_BLOCKING=0\n' >conf
    NCCL_CONF_FILE=conf finds 0 network 'all-reduce over TCP' && same "$(cat job.log)" kept
}

limited() {
    ulimit -n 256 && finds 0 limits '^warning +limits +open files.*: 256$' &&
        finds 1 '--strict -q limits' '^warning' && same "$(grep -c '^ok' log.0)" 0
}

put() {
    mkdir -p "${1%/*}" && echo "$2" >"$1"
}

# port DEVICE STATE PHYSICAL LAYER [INDEX GID TYPE]...
port() {
    local folder=/sys/class/infiniband/$1/ports/1
    put "$folder/state" "$2" && put "$folder/phys_state" "$3" && put "$folder/link_layer" "$4" &&
        put "$folder/rate" "200 Gb/sec (4X HDR)" && put "$folder/gids/0" 0000::0000 || return
    while [ $# -gt 4 ]; do
        put "$folder/gids/$5" "$6" && put "$folder/gid_attrs/types/$5" "$7" &&
            put "$folder/gid_attrs/ndevs/$5" net0 && set -- "${@:1:4}" "${@:8}"
    done
}

ports() {
    trap 'rm -r /sys/class/infiniband' EXIT
    port mock0 '4: ACTIVE' '5: LinkUp' Ethernet 2 fe80::1 'RoCE v2' 11 ::ffff:c000:0201 'RoCE v2'
    port mock1 '4: ACTIVE' '5: LinkUp' Ethernet 3 ::ffff:c000:0201 'IB/RoCE v1'
    port mock2 '2: INIT' '5: LinkUp' InfiniBand
    port mock3 '1: DOWN' '2: Polling' InfiniBand
    port mock4 '1: DOWN' '3: Disabled' Ethernet
    ulimit -S -l 64
    finds 1 'rdma limits' '^ok .*mock0:1 is active: Ethernet, 200 Gb' \
        '^ok .*mock0:1: 2 is fe80::1 .*, 11 is 192.0.2.1 \(RoCE v2 on net0\)$' \
        '^warning .*mock1:1 has no RoCE v2 GID' '^warning .*mock2:1 .*no subnet manager' \
        '^warning .*mock3:1 is not active' '^note .*mock4:1 is disabled' '^problem +rdma .*TCP' \
        '^warning .*locked memory.*: 64 KiB' &&
        NCCL_IB_DISABLE=1 finds 0 rdma '^note .*as the settings ask'
}

unseen_gpu() {
    trap 'rm -r /sys/bus/pci' EXIT
    put /sys/bus/pci/devices/0000:01:00.0/vendor 0x10de
    put /sys/bus/pci/devices/0000:01:00.0/class 0x030200
    CUDA_VISIBLE_DEVICES='' finds 0 gpus '^warning .*PCI bus has 1 NVIDIA GPU, but'
}

compile() {
    $TUTTI_TEST_CC -x c - -x none "${@:2}" <<<"$1"
}

other_nccl() {
    mkdir other && compile 'int ncclGetVersion(int *v) { *v = 22703; return 0; }' -shared -fPIC \
        -Wl,-soname,libnccl.so.2 -o other/libnccl.so.2
}

program() {
    unset LD_LIBRARY_PATH
    other_nccl && compile 'int ncclGetVersion(int *); int main(void) { int v; return ncclGetVersion(&v); }' \
        -o client -Wl,-rpath,"$PWD/other",--no-as-needed other/libnccl.so.2 &&
        PATH=$PWD:$PATH finds 0 '--program client loader' \
            "^warning .*client gets NCCL 2.27.3, not Tutti, from $PWD/other/" &&
        "$tutti" run -- "$tutti" doctor --strict --program ./client loader >log.1 &&
        has log.1 '^ok .*client gets Tutti' &&
        finds 0 '--program sh loader' '^note .*sh links no libnccl' &&
        finds 1 '--program ./none loader' '^problem .*cannot list ./none'
}

python() {
    other_nccl && put modules/torch.py "import ctypes; ctypes.CDLL('$PWD/other/libnccl.so.2')" &&
        put modules/jax.py 'raise ImportError("undefined symbol: ncclX")' &&
        put modules/cupy/cuda/nccl.py '' &&
        PYTHONPATH=modules finds 1 '--python python3 loader' '^warning .*torch gets NCCL 2.27.3' \
            '^problem .*cannot import jax: ImportError: undefined symbol' \
            '^note .*cupy.cuda.nccl loads no libnccl' &&
        finds 1 '--python ./none loader' '^problem .*none does not run'
}

# sick_driver CODE PATTERN: the checks after it still run.
sick_driver() {
    compile "#include <signal.h>
             #include <unistd.h>
             int cuInit(void) { $1; return 0; }" -shared -fPIC -o libcuda.so.1 &&
        LD_LIBRARY_PATH=. finds 1 '--timeout 1 gpus limits' "^problem +gpus +$2" '^ok +limits'
}

job "a sound machine" finds 0 'library rdma network' '^ok +library +Tutti [0-9]' \
    '^ok .*through shared memory' '^note .*no active RDMA port' '^ok .*net0 has 192.0.2.1$' \
    '^ok .*over TCP.* 192.0.2.1' '^0 problems, 0 warnings$'
job "a bad setting" with NCCL_IB_SL=99 finds 1 library '^problem .*NCCL_IB_SL is "99"'
job "an interface that is not there" with NCCL_SOCKET_IFNAME=ib finds 1 network \
    '^problem .*NCCL_SOCKET_IFNAME is "ib".*net0 192.0.2.1'
job "a job's settings" discreet
job "a low limit, --strict and --quiet" limited
job "RDMA ports in every state" ports
job "a GPU that the driver does not show" unseen_gpu
if configured HAVE_JANSSON; then job "JSON" json; else skip JSON "built without jansson"; fi
if [ -n "$TUTTI_TEST_SANITIZER" ]; then
    skip "which libnccl is loaded" "a sanitized library needs its runtime"
else
    job "a program's libnccl" program
    if command -v python3 >/dev/null; then job "Python's" python; else skip "Python's" "no python3"; fi
fi
if configured HAVE_CUDA; then
    export FAKE_CUDA_GPUS=3
    job "sound GPUs" on_model finds 0 '--gpus 3 gpus' '^ok .*GPU 2 \(.*\) all-reduces' \
        '^ok .*between 3 of 3 pairs'
    job "peer access that is broken, and denied" on_model \
        with FAKE_CUDA_PEER=broken,1-2=denied,2-3=granted FAKE_CUDA_GPUS=4 finds 1 gpus \
        '^problem .*GPUs 0 and 1: peer.*test pattern' '^note .*GPUs 1 and 2' 'between 1 of 6 pairs' \
        '^4 problems'
    export FAKE_CUDA_GPUS=1
    job "a GPU too few" on_model finds 1 '--gpus 2 limits' '^problem .*sees 1 GPU, not 2'
    job "an old driver" on_model with FAKE_CUDA_VERSION=11040 finds 1 gpus '^problem .*CUDA 11.4'
    job "a GPU that is taken" on_model with FAKE_CUDA_FAIL=cuDevicePrimaryCtxRetain:0:2 \
        finds 1 gpus '^problem .*GPU 0 .*cannot be used: CUDA_ERROR_OUT_OF_MEMORY'
    job "a driver that hangs" sick_driver 'pause()' 'starting .* did not end within 1 s'
    job "a driver that crashes" sick_driver 'raise(SIGKILL)' 'starting .* was killed by signal 9'
else
    skip GPUs "built without CUDA"
fi
done_testing
