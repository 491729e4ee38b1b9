#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# How plugins are found, and what is said and done when one cannot serve.
# shellcheck source=t/plugin/common.sh
. "$TUTTI_SRCDIR/t/plugin/common.sh"
[ -e "$verbs/job" ] || skip_all "the program for these jobs is built only with verbs"
export NCCL_IB_DISABLE=1

# both SETTINGS TEST ARGUMENT...: a test of two hosts with the same settings.
both() {
    strictly "${@:2}" "a${1:+ $1}" "b${1:+ $1}"
}

# installed FILE NAME COMMAND...: with a library under that name where the loader looks.
installed() {
    local folder
    folder=$(mktemp -dp "$scratch") && ln -s "$1" "$folder/$2" &&
        LD_LIBRARY_PATH=$folder:$LD_LIBRARY_PATH "${@:3}"
}

# logs COUNT PATTERN RANK...
logs() {
    NCCL_DEBUG=INFO job "${@:3}" && said 0 WARN && said "$1" "$2"
}

# tallies WORD NUMBERS PATH RANK...
tallies() {
    takes "$3" '' "${@:4}" && same "$(tallied "$1")" "$2"
}

# breaks TEXT RANK...: every rank's call fails, and says that.
breaks() {
    job "${@:2}"
    same $? $(($# - 1)) && said $(($# - 1)) "ncclAll.*$1"
}

strict=$plugins/libnccl-net-strict12.so
use=NCCL_NET_PLUGIN=strict12
unused='the network plugin is unused.*'

check "libnccl-net.so needs no setting" installed "$strict" libnccl-net.so both '' takes plugin ''
check "NCCL_NET_PLUGIN=none" installed "$strict" libnccl-net.so both NCCL_NET_PLUGIN=None takes tcp ''
check "a path" both "NCCL_NET_PLUGIN=$strict" takes plugin ''
check "a file's name" both NCCL_NET_PLUGIN=libnccl-net-strict9.so takes plugin ''
NCCL_NET_PLUGIN=$'absent , strict7,strict10\r' check "the first of a list that works" \
    both '' logs 2 'loaded the network plugin Strict \(v10\)'
job_prefix=(env "LD_PRELOAD=$strict" ASAN_OPTIONS=verify_asan_link_order=0)
check "STATIC_PLUGIN" both NCCL_NET_PLUGIN=STATIC_PLUGIN takes plugin ''
job_prefix=()
check "NCCL_NET with its name" both "$use NCCL_NET=sTRICT" takes plugin ''
check "or with the one before init" both "$use NCCL_NET=Dormant" takes plugin ''
check "netName" both "$use netName=OFI" fails 'config->netName is "OFI".*is named Strict'
check "NCCL_NET=Socket" both "$use NCCL_NET=Socket" takes tcp ''
check "one host loads none" logs 0 'loaded the' "a $use" "a $use"
check "versions may differ" strictly takes plugin '' "a $use" 'b NCCL_NET_PLUGIN=strict8'
check "its lines follow NCCL_DEBUG_SUBSYS" both "$use NCCL_DEBUG_SUBSYS=NET" logs 2 'NET/Strict is at'
check "and are otherwise left out" both "$use NCCL_DEBUG_SUBSYS=ENV" logs 0 'NET/Strict is at'
check "the fastest devices carry the data" both "$use STRICT_DEVICES=9 STRICT_FAST=2,8" \
    tallies sent '2 8' plugin
check "one that needs NCCL's kernels does not" both "$use STRICT_DEVICES=2 STRICT_OFFLOAD=0" \
    tallies sent 1 plugin
printf '%s\r\n' "$use" 'export STRICT_DEVICES = "3"' STRICT_FAST=0 >"$scratch/nccl.conf"
check "it sees nccl.conf, below the environment" both "NCCL_CONF_FILE=$scratch/nccl.conf STRICT_FAST=2" \
    tallies sent 2 plugin
check "there is no traffic class by default" both "$use NCCL_IB_TC=5" tallies class -1 plugin
for version in 10 11; do
    check "version $version gets the config's" both "NCCL_NET_PLUGIN=strict$version trafficClass=7" \
        tallies class 7 plugin
done

check "no such file" both NCCL_NET_PLUGIN=absent takes tcp "${unused}libnccl-net-absent.so: cannot open"
check "no plugin" both NCCL_NET_PLUGIN=libm.so.6 takes tcp "${unused}libm.so.6 is not a network plugin"
check "too old" both NCCL_NET_PLUGIN=strict7 takes tcp "${unused}of version 7, and Tutti loads 8 to 12"
check "no device" both "$use STRICT_DEVICES=0" takes tcp "${unused}Strict has no device"
check "only for NCCL's kernels" both "$use STRICT_OFFLOAD=0" takes tcp "${unused}NCCL's own kernels"
check "missing on one host" strictly takes tcp "${unused}rank 1.*there is no plugin" "a $use" b
for call in init listen connect regMr isend test; do
    check "$call fails on one host" strictly takes tcp \
        "$unused$call of the plugin Strict failed with result 2: .*$call is out of order" \
        "a $use" "b $use STRICT_FAIL=$call"
done
check "NCCL_IB_DISABLE excuses one that nobody named" installed "$strict" libnccl-net.so \
    both STRICT_FAIL=init takes tcp ''
check "but nothing else does" installed "$strict" libnccl-net.so \
    both 'STRICT_FAIL=init NCCL_IB_DISABLE=0' takes '(tcp|verbs)' "${unused}init is out of order"
check "forced, it is an error" both "$use NCCL_NET=Strict STRICT_FAIL=connect" \
    fails 'names a plugin, but .*connect is out of order'
check "and with TUTTI_STRICT" strictly fails 'TUTTI_STRICT is set.*init is out of order' \
    "a $use TUTTI_STRICT=1" "b $use STRICT_FAIL=init"
check "so is another name" both "$use NCCL_NET=OFI" fails 'NCCL_NET is "OFI".*is named Strict'
check "and ranks that differ" strictly fails 'a plugin on rank 1, but IB or Socket on rank 0' \
    'a NCCL_NET=Socket' "b $use NCCL_NET=Strict"
for call in isend test; do
    check "$call fails in a call" strictly breaks "rank . .*cannot be reached.*$call is out of order" \
        "a $use" "b $use STRICT_FAIL=$call STRICT_AFTER=12"
done

check_gpu "a dmabuf" both "$use STRICT_MEMORY=7 STRICT_FAIL=regMrDmaBuf" takes 'plugin, GPUDirect' ''
check_gpu "GPU memory is refused" both "$use STRICT_MEMORY=3 STRICT_FAIL=regMrCuda" \
    takes plugin 'GPUDirect RDMA is unused.*regMrCuda is out of order'

on=NCCL_COLLNET_ENABLE=1
check "CollNet is off by default" both "$use" tallies all-reduce '' plugin
check "and on if asked for" both "$use $on" tallies all-reduce 0 'plugin\+CollNet'
check "or by the config" both "$use collnetEnable=1" tallies all-reduce 0 'plugin\+CollNet'
check "which the setting overrides" both "$use collnetEnable=1 NCCL_COLLNET_ENABLE=0" takes plugin ''
check "it takes every rank" strictly takes plugin 'CollNet is unused.*not enabled on every' "a $use $on" "b $use"
for call in collInit collConnect; do
    check "$call fails on one host" strictly takes plugin "CollNet is unused.*$call is out of order" \
        "a $use $on" "b $use $on STRICT_FAIL=$call"
done
check "which TUTTI_STRICT makes an error" strictly fails 'TUTTI_STRICT is set.*collConnect is out' \
    "a $use $on TUTTI_STRICT=1" "b $use $on STRICT_FAIL=collConnect"
check "the switch fails in a call, and a close that hangs hides that from nobody" \
    strictly breaks 'StrictSwitch failed.*collTest is out of order' \
    "a $use $on" "b $use $on STRICT_FAIL=collTest STRICT_CLOSE_HANGS=1"

tuner='the tuner plugin StrictTuner \(v4\) .* is ignored'
check "a tuner is ignored" logs 1 "$tuner" "a NCCL_TUNER_PLUGIN=$strict"
check "also the default one" installed "$strict" libnccl-tuner.so logs 1 "$tuner" a
check "and a network plugin's" both "$use" logs 2 "$tuner"
check "one that is missing is no error" logs 1 'NCCL_TUNER_PLUGIN is ignored' 'a NCCL_TUNER_PLUGIN=absent'
done_testing
