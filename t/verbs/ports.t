#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# Hosts with many ports, also in a build that may use only four. It is meant for AddressSanitizer.
# shellcheck source=t/verbs/common.sh
. "$TUTTI_SRCDIR/t/verbs/common.sh"

# Makes a library for four ports. Only one source reads the cap, so the other objects are this build's.
build_capped() {
    local object=src/verbs/libnccl_la-survey.lo
    mkdir "$scratch/source" "$TUTTI_TEST_CAPPED" && cd "$TUTTI_TEST_CAPPED" || return
    ln -s "$TUTTI_SRCDIR"/{src,t,m4,build-aux,debian,docs,packaging,systemd} ../source
    cp -p "$TUTTI_SRCDIR"/{configure,configure.ac,aclocal.m4,Makefile.am,*.in} ../source
    ../source/configure --with-max-ib-devs=4 --without-cuda --disable-dependency-tracking \
        --enable-sanitizer="${TUTTI_TEST_SANITIZER:-no}" && make $object &&
        make -C "$TUTTI_BUILDDIR" -o Makefile -f Makefile -f - "$PWD/libnccl.la" <<END
$PWD/libnccl.la:
	\$(libnccl_la_LINK) -rpath /nowhere \$(libnccl_la_OBJECTS:$object=$PWD/$object) \
		\$(libnccl_la_LIBADD) \$(LIBS)
END
}

if is_full; then ports=400; else ports=54; fi
if ! in_guest; then
    require_emulator
    export TUTTI_TEST_CAPPED=$scratch/capped
    (build_capped) >"$scratch/log" 2>&1 || tail -n 30 "$scratch/log" >&2
fi
use_guest $ports

check "$ports ports are active" \
    same "$(grep -l ': ACTIVE' /sys/class/infiniband/*/ports/1/state | wc -l)" $ports
check "a lone rank takes eight" carries '0 1 2 3 4 5 6 7' takes verbs '' a b
check "the last ones work too" carries "$((ports - 2)) $((ports - 1))" \
    takes verbs '' "a NCCL_IB_HCA==rxe$((ports - 2))" "b NCCL_IB_HCA==rxe$((ports - 1))"
check_gpu "so do GPU ranks" takes 'verbs, GPUDirect' '' {a,b}' NCCL_NET_GDR_LEVEL=SYS'
# Some linkers give the job a run path that LD_LIBRARY_PATH does not override.
job_prefix=(env "LD_PRELOAD=$TUTTI_TEST_CAPPED/.libs/libnccl.so.2" ASAN_OPTIONS=verify_asan_link_order=0)
check "a build for four uses four" carries '0 1 2 3' job a a b
check "and each process says so" said 3 "WARN.*has $ports usable RDMA ports.*best 4"
check "the link's own tests" "$verbs/link"
done_testing
