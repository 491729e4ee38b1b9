#!/bin/bash
# SPDX-License-Identifier: BSD-3-Clause
# tutti run: which library a program gets, and how its copies start and end.
# The ranks expand their own variables:
# shellcheck disable=SC2016
# shellcheck source=t/cmd/common.sh
. "$(dirname "$0")/common.sh"

[ "$TUTTI_TEST_SANITIZER" != thread ] || skip_all "ThreadSanitizer's static TLS overflows under LD_AUDIT"
wheel=$scratch/nvidia/lib
mkdir -p "$wheel"
cd "$scratch" || exit
read -ra cc <<<"$TUTTI_TEST_CC"

# shared FILE SOURCE [FLAG...]
shared() {
    "${cc[@]}" -shared -fPIC -x c - -o "$1" "${@:3}" <<<"$2"
}

client() {
    "${cc[@]}" ${TUTTI_TEST_SANITIZER:+"-fsanitize=$TUTTI_TEST_SANITIZER"} \
        "$TUTTI_SRCDIR/t/cmd/client.c" -o "$@" -ldl
}

build() {
    local name
    shared "$wheel/libnccl.so.2" 'int ncclGetVersion(int *v) { *v = 22809; return 0; }' \
        -Wl,-soname,libnccl.so.2 || return
    for name in libnccl.so libnccl.so.2.28.9 libnccl-0a1b2c3d.so.2 libnccl-net.so \
        libnccl.so.2.old mylibnccl.so.2; do
        cp "$wheel/libnccl.so.2" "$wheel/$name" || return
    done
    client linked -DLINKED "$wheel/libnccl.so.2" -Wl,--disable-new-dtags,-rpath,"$wheel" &&
        client opener -Wl,--enable-new-dtags,-rpath,"$wheel" &&
        TUTTI_TEST_SANITIZER='' client plain -Wl,--enable-new-dtags,-rpath,"$wheel"
}

# served VERSION FILE COMMAND...: every way in led to that file, and no other is mapped.
served() {
    local version=$1 file=$2
    shift 2
    exits 0 "$@" && same "$(sort -u "$out")" "mapped $file"$'\n'"version $version" && [ ! -s "$err" ]
}

on_tutti() {
    served 22707 "$library" "$tutti" run "$@"
}

moved() {
    local command
    command=$(unpack "$scratch/a b") &&
        served 22707 "$scratch/a b$(variable "$TUTTI_BUILDDIR" libdir)/libnccl.so.2" \
            "$command" run ./linked
}

refused_folder() {
    local command
    command=$(unpack "$scratch/$1") && refuses "$2" "$command" run true
}

users_own() {
    shared preload.so '#include <stdio.h>
        __attribute__((constructor)) static void hello(void) { puts("preloaded"); }' &&
        shared audit.so '#include <unistd.h>
            unsigned la_version(unsigned v) { return write(1, "audited\n", 8) > 0; }' &&
        exits 0 env ASAN_OPTIONS=verify_asan_link_order=0 LD_PRELOAD="$PWD/preload.so" \
            LD_AUDIT="$PWD/audit.so" "$tutti" run ./linked &&
        has "$out" preloaded "version 22707" && same "$(grep -c audited "$out")" 2
}

nested() {
    GLIBC_TUNABLES=glibc.malloc.perturb=1 exits 0 "$tutti" run "$tutti" run env &&
        grep -x "LD_AUDIT=[^:]*/redirect.so" "$out" &&
        grep -x "GLIBC_TUNABLES=[^:]*:glibc.malloc.perturb=1" "$out"
}

# About twice as much as jemalloc has.
static_tls() {
    shared "$wheel/libtls.so" '__thread char state[6000]; char *get(void) { return state; }' \
        -ftls-model=initial-exec &&
        client threaded -DLINKED -Wl,--no-as-needed,-rpath,"$wheel" -L"$wheel" -ltls -lnccl &&
        on_tutti ./threaded
}

arguments() {
    exits 0 "$tutti" run printf '[%s]' -n 'a b' '$HOME' '' && same "$(<"$out")" '[-n][a b][$HOME][]'
}

variables() {
    RANK=9 exits 0 "$tutti" run -n 3 sh -c \
        'echo $RANK $LOCAL_RANK $WORLD_SIZE $LOCAL_WORLD_SIZE $MASTER_ADDR $MASTER_PORT' || return
    local port
    port=$(cells 6 | cut -d ' ' -f 1)
    same "$(sort "$out")" "$(printf "%s 3 3 127.0.0.1 $port\n" '0 0' '1 1' '2 2')" &&
        perl -MIO::Socket::INET -e 'IO::Socket::INET->new(LocalAddr => $ARGV[0], Listen => 1) or die' \
            "127.0.0.1:$port"
}

early_success() {
    exits 0 "$tutti" run -n 2 sh -c '[ $RANK = 0 ] || { sleep 0.3; echo finished; }' &&
        has "$out" finished
}

# fails STATUS RANK-0 RANK-1 TEXT...: rank 1 fails once rank 0 has a child, which must end too.
fails() {
    rm -f child
    exits "$1" "$tutti" run -n 2 --grace 1 sh -c "if [ \$RANK = 0 ]; then
            $2; sleep 600 & echo \$! >child; wait
        else
            until [ -s child ]; do sleep 0.05; done; $3
        fi" && has "$err" "rank 1 (process" "${@:4}" && soon in_state "$(<child)" Z
}

# start SCRIPT: two ranks run it and then wait. Sets $command and $ranks.
start() {
    rm -f pid.* got.*
    "$tutti" run -n 2 sh -c "$1; echo \$\$ >pid.\$RANK; while :; do sleep 0.05; done" &
    command=$!
    trap 'kill -KILL "$command" 2>/dev/null' EXIT
    soon test -s pid.0 -a -s pid.1 && ranks=("$(<pid.0)" "$(<pid.1)")
}

forwards() {
    start "trap 'echo >got.\$RANK; exit 0' $1" && kill "-$1" "$command" && wait "$command" &&
        test -s got.0 -a -s got.1
}

# These ranks start no children: a shell whose child is stopped inside vfork() never reaches state T.
suspends() {
    start 'echo $$ >pid.$RANK; exec sleep 600' && kill -TSTP "$command" &&
        soon in_state "${ranks[1]}" T && soon in_state "$command" T &&
        kill -CONT "$command" && soon in_state "${ranks[1]}" RS
}

killed() {
    start : && kill -KILL "$command" && soon in_state "${ranks[0]}" Z &&
        soon in_state "${ranks[1]}" Z
}

check "the clients build" build
check "left alone, a client gets the mock" served 22809 "$wheel/libnccl.so.2" ./linked
check "DT_RPATH" on_tutti ./linked
check "the soname" on_tutti ./opener libnccl.so.2
check "full paths, with any version" on_tutti ./opener "$wheel"/libnccl.so{.2.28.9,.2,}
check "a copy that auditwheel renamed" on_tutti ./opener "$wheel/libnccl-0a1b2c3d.so.2"
check "DT_RPATH and a full path together" on_tutti -- ./linked "$wheel/libnccl.so.2"
VLLM_NCCL_SO_PATH=$wheel/mylibnccl.so.2 check "variables, in a child process" on_tutti \
    sh -c './opener "$VLLM_NCCL_SO_PATH" "$SGLANG_NCCL_SO_PATH"; true'
check "several copies" on_tutti -n 2 ./linked
# A sanitizer's own wrapper around dlopen would hide the client's RUNPATH.
for name in libnccl-net.so libnccl.so.2.old mylibnccl.so.2; do
    check "$name loads as usual, through RUNPATH" served 22809 "$wheel/$name" \
        "$tutti" run ./plain "$name"
done
check "a moved installation, with a space in its path" moved
check "a colon in the path is refused" refused_folder a:b "with ':' or '\$'"
check "a dollar sign in the path is refused" refused_folder '$LIB' "with ':' or '\$'"
check "too long a path is refused" refused_folder "$(printf '%0250d' 0)" "more than 254 bytes"
check "the user's LD_PRELOAD and LD_AUDIT stay" users_own
check "nesting adds nothing twice, and the user's tunables stay" nested
check "a library with much static TLS still loads" static_tls

check "arguments arrive unchanged" arguments
check "the program's status" exits 42 "$tutti" run sh -c 'exit 42'
check "a program that does not exist" exits 127 "$tutti" run -n 2 ./none
check "a file that is no program" exits 126 "$tutti" run "$TUTTI_BUILDDIR/config.h"
check "torchrun's variables, with a free port" variables
check "a rank that finishes early ends nobody" early_success
check "a rank that fails ends the others" fails 7 : 'exit 7' "exited with status 7"
check "a rank that is killed" fails 137 : 'kill -KILL $$' "was killed by signal 9"
check "a rank that ignores SIGTERM" fails 3 "trap '' TERM" 'exit 3' "rank 0 still runs 1 s after"
for signal in TERM USR1; do
    check "SIG$signal reaches every rank" forwards "$signal"
done
check "the ranks stop and continue with the command" suspends
check "the ranks end when the command is killed" killed

done_testing
