#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# The conformance suite over the strict network plugin, in each of its versions.
# shellcheck source=t/plugin/common.sh
. "$TUTTI_SRCDIR/t/plugin/common.sh"

# By version: its devices, the kinds of memory that it takes, and the hosts of four ranks.
devices=([8]=1 2 4 3 2)
memory=([8]=7 3 1 7 7)
hosts=([8]='0,1' '0,1,1,1' '0,1' '0-3' '0,1')

# Besides those of every version. The full level runs all cases, but for one that would take hours
# and one that turns GPUDirect off.
host_cases=([8]='group/* comm/registered-calls failure/peer-*' 'hosts/* failure/abort-* sided/relay'
    '*/roots members/revoke comm/*-cycles' 'random/mixed comm/registered-nccl* comm/split-* failure/mismatch-count'
    '*/thresholds fatal/killed-mid-transfer fatal/early-exit')
gpu_cases=([8]='graph/group' 'comm/registered-calls' 'group/mixed' 'members/suspend-graph sided/graph'
    'failure/abort-large-call')

# conforms VERSION CASES OPTION...
conforms() {
    local cases
    read -ra cases <<<"comm/queries ranks/4 allreduce/thresholds $2"
    ! is_full || cases=('!vast' '!settings/p2p-disable')
    STRICT_DEVICES=${devices[$1]} STRICT_MEMORY=${memory[$1]} \
        suite "$1" -t 48 -H "${hosts[$1]}" "${@:3}" 4x1x1 "${cases[@]}" || return
    same "$(tallied sent)" "$(seq 0 $((devices[$1] - 1)) | xargs)"
}

for version in {8..12}; do
    path=plugin
    ((memory[version] == 1)) || path+=', GPUDirect'
    check "version $version, host ranks" conforms "$version" "${host_cases[version]}" -P plugin
    check_gpu "version $version, GPU ranks: $path" \
        conforms "$version" "${gpu_cases[version]}" -b model -P "$path"
done
check "ranks that share a process" suite 12 -t 48 -P plugin -H 0,1 2x2x1 ranks/4 'hosts/two-*' \
    2x1x2 group/mixed comm/queries
STRICT_LIMIT=1024 check "requests of at most 1 KiB" suite 9 -t 48 -P plugin -H 0,1 2x1x1 \
    allreduce/thresholds group/mixed comm/queries
check "more peers than a poll asks for" suite 11 -t 48 -P plugin -H 0-11 -r 12 12x1x1 \
    alltoall/small comm/queries
STRICT_MEMORY=7 check_gpu "GPU and host ranks" suite 12 -t 48 -b model -M 1,2 -H 0,1 4x1x1 ranks/4
done_testing
