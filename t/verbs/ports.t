#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Hosts with many ports, also in a build that may use only four. It is meant for AddressSanitizer.
# shellcheck source=t/verbs/common.sh
. "$TUTTI_SRCDIR/t/verbs/common.sh"

if is_full; then ports=400; else ports=54; fi
if ! in_guest; then
    require_emulator
    export TUTTI_TEST_CAPPED=$scratch/capped
    mkdir "$scratch/source" "$TUTTI_TEST_CAPPED"
    ln -s "$TUTTI_SRCDIR"/{src,t,m4,build-aux,debian,docs,packaging,systemd} "$scratch/source"
    cp -p "$TUTTI_SRCDIR"/{configure,configure.ac,aclocal.m4,Makefile.am,*.in} "$scratch/source"
    (cd "$TUTTI_TEST_CAPPED" && ../source/configure --with-max-ib-devs=4 --without-cuda \
        --disable-dependency-tracking --enable-sanitizer="${TUTTI_TEST_SANITIZER:-no}" CFLAGS=-Og &&
        make libnccl.la) >"$scratch/log" 2>&1 || tail -n 30 "$scratch/log" >&2
fi
use_guest $ports

check "$ports ports are active" \
    same "$(grep -l ': ACTIVE' /sys/class/infiniband/*/ports/1/state | wc -l)" $ports
check "a lone rank takes eight" carries '0 1 2 3 4 5 6 7' takes verbs '' a b
check "the last ones work too" carries "$((ports - 2)) $((ports - 1))" \
    takes verbs '' "a NCCL_IB_HCA==rxe$((ports - 2))" "b NCCL_IB_HCA==rxe$((ports - 1))"
check_gpu "so do GPU ranks" takes 'verbs, GPUDirect' '' {a,b}' NCCL_NET_GDR_LEVEL=SYS'
LD_LIBRARY_PATH=$TUTTI_TEST_CAPPED/.libs check "a build for four uses four" \
    carries '0 1 2 3' job a a b
check "and each process says so" said 3 "WARN.*has $ports usable RDMA ports.*best 4"
check "the link's own tests" "$verbs/link"
done_testing
