#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# tutti monitor: its metrics, its clients, its talk with systemd, and its unit.
# shellcheck disable=SC2016 # Perl's variables
# shellcheck source=t/operator/common.sh
. "$TUTTI_SRCDIR/t/operator/common.sh"
isolate --pid --fork --kill-child --mount-proc
ip link set lo up
unit=$TUTTI_BUILDDIR/systemd/tutti-monitor.service

# monitor COMMAND...: its output goes to a log, as a rank's does.
monitor() {
    "$@" >"log.${#pids[@]}" 2>&1 &
    pids+=($!)
}

# Rank 0 waits for rank 1, in a communicator with an awkward name.
stuck_job() {
    start_all 'a a' $'init=a"b\\c\nd\xff' sum=1000 0:send=1 1:receive=0 0:gather=2 await=end
    soon bash -c '"$0" monitor | grep ^tutti_rank_wait_seconds' "$tutti"
}

metrics() {
    stuck_job && "$tutti" monitor >page || return
    local first="\{comm=\"[0-9a-f]{16}\",rank=\"0\",pid=\"${pids[0]}\"" second='\{.*rank="1",.*'
    has page '^tutti_communicators 1$' \
        "^tutti_rank_info$first"',name="a\\"b\\\\c\?d\?",program="job",path="shared memory",.*size="2"} 1$' \
        "^tutti_rank_state$first,state=\"waiting\"} 1$" "^tutti_rank_state$first,state=\"idle\"} 0$" \
        "^tutti_rank_wait_seconds$first,operation=\"ncclAllGather\",peer=\"1\"} [0-9.]+$" \
        "^tutti_rank_holds_up$first} 0$" "^tutti_rank_holds_up$second} 1$" \
        "^tutti_calls_total$first,operation=\"ncclSend\"} 1$" \
        "^tutti_call_bytes_total$first,operation=\"ncclAllReduce\"} 4000$" \
        "^tutti_call_bytes_total${second}operation=\"ncclRecv\"} 20$"
}

accepted() {
    "$tutti" monitor | promtool check metrics && stuck_job && "$tutti" monitor | promtool check metrics
}

# The file follows the jobs, and goes with the monitor. No socket is open meanwhile.
file() {
    monitor "$tutti" monitor -i 1 -o page
    soon has page '^tutti_communicators 0$' 2>/dev/null && same "$(stat -c %a page)" 640 &&
        same "$(find "/proc/${pids[0]}/fd" -lname 'socket:*' ! -name '[012]')" "" &&
        start a 0 1 init await=end && soon has page '^tutti_communicators 1$' &&
        kill "${pids[0]}" && ends 0 0 && same "$(echo page*)" 'page*'
}

# ask PORT REQUEST
ask() {
    local fd
    exec {fd}<>"/dev/tcp/127.0.0.1/$1" && printf '%s\r\nHost: x\r\n\r\n' "$2" >&"$fd" &&
        timeout 30 cat <&"$fd" >reply && exec {fd}>&-
}

http() {
    local port fd i
    monitor "$tutti" monitor --listen 127.0.0.1:0
    soon says 0 'port [0-9]' && port=$(sed 's/.* //' log.0) || return
    for ((i = 0; i < 40; i++)); do
        exec {fd}<>"/dev/tcp/127.0.0.1/$port" && { ((i % 2)) || printf GE >&"$fd"; } || return
    done
    ask "$port" 'GET /metrics HTTP/1.1' && has reply '^HTTP/1.1 200' '^tutti_communicators 0$' \
        "^Content-Length: $(sed '1,/^\r$/d' reply | wc -c)" &&
        ask "$port" 'HEAD /metrics?a HTTP/1.0' && has reply '^HTTP/1.1 200' && ! grep tutti_ reply &&
        ask "$port" 'GET /metricsx HTTP/1.1' && has reply '^HTTP/1.1 404' &&
        ask "$port" 'nonsense' && has reply '^HTTP/1.1 405' &&
        refuses "cannot listen on 127.0.0.1:$port" "$tutti" monitor --listen "127.0.0.1:$port"
}

activated() {
    monitor systemd-socket-activate -l 127.0.0.1:9427 "$tutti" monitor
    soon ask 9427 'GET /metrics HTTP/1.1' 2>/dev/null && has reply '^tutti_communicators 0$'
}

# With an interval of an hour, only the watchdog's own pace can bring three notices.
notifies() {
    monitor perl -MSocket -e '$| = 1; socket S, AF_UNIX, SOCK_DGRAM, 0;
        bind S, pack_sockaddr_un "notify" or die; print "$_\n" while defined recv S, $_, 999, 0'
    soon test -S notify || return
    NOTIFY_SOCKET=$PWD/notify WATCHDOG_USEC=300000 monitor "$tutti" monitor -i 3600 -o page
    soon says 0 '^READY=1' && [ -s page ] &&
        soon bash -c '[ "$(grep -c ^WATCHDOG=1 log.0)" -ge 3 ]' &&
        kill "${pids[1]}" && ends 1 0 && soon says 0 '^STOPPING=1'
}

# The program that a unit names must exist, and an unknown key only fails with that option.
verified() {
    sed "s|^ExecStart=\"[^\"]*|ExecStart=\"$tutti|" "$unit" >tutti-monitor.service &&
        systemd-analyze verify --man=no --recursive-errors=no ./tutti-monitor.service &&
        systemd-analyze security --offline=true --threshold=20 ./tutti-monitor.service | tail -n 1 &&
        [ "${PIPESTATUS[0]}" = 0 ] && echo 'Nonsense=1' >>tutti-monitor.service &&
        ! systemd-analyze verify --man=no --recursive-errors=no ./tutti-monitor.service
}

# As the unit runs it: an ordinary user with the unit's capabilities sees another's job.
capable() {
    local caps user=(setpriv --reuid 2 --regid 2 --clear-groups)
    caps=$(sed -n 's/^AmbientCapabilities=//p' "$unit" | sed 's/CAP_/+/g; s/ /,/g' | tr '[:upper:]' '[:lower:]')
    cp "$tutti" . && chmod 755 . "$scratch" && stuck_job &&
        "${user[@]}" --inh-caps "$caps" --ambient-caps "$caps" ./tutti monitor >with &&
        "${user[@]}" ./tutti monitor >without &&
        has with '^tutti_communicators 1$' && has without '^tutti_communicators 0$'
}

# needs PROGRAM NAME CASE
needs() {
    if command -v "$1" >/dev/null; then job "${@:2}"; else skip "$2" "$1 is not installed"; fi
}

job "the metrics of a job that is stuck" metrics
needs promtool "promtool accepts them" accepted
job "a file" file
job "HTTP, among silent clients" http
job "a folder that is not there" refuses "cannot write none/page: No such" "$tutti" monitor -o none/page
needs systemd-socket-activate "a socket from systemd" activated
needs systemd-analyze "readiness, the watchdog and the end" notifies
needs systemd-analyze "systemd-analyze accepts the unit, and finds it well confined" verified
if setpriv --reuid 2 --regid 2 --clear-groups true 2>/dev/null; then
    job "the unit's capabilities suffice, and are needed" capable
else
    skip "the unit's capabilities" "only root can be several users"
fi
done_testing
