#!/usr/bin/env bash
# SPDX-License-Identifier: BSD-3-Clause
# tutti status, on jobs that wait, stop, fail and come and go; and the last operations in the log.
# shellcheck disable=SC2016 # Perl's variables
# shellcheck source=t/operator/common.sh
. "$TUTTI_SRCDIR/t/operator/common.sh"
configured HAVE_JANSSON || skip_all "built without jansson"

STATES='(map { $_->{state} } @r)'

# reads PATTERN...: a kernel of the test driver may be kept from its wait for a moment, so this too
# is tried until it holds.
reads() {
    "$tutti" status --history "${pids[@]}" >text && has text "$@"
}

# late 'HOST...' PATH [STEP]: rank 2 is late for the third collective.
late() {
    start_all "$1" "${@:3}" init=tp sum=1000 gather=10 sync 2:await=go sum=7 sync signal=over await=end
    comes "$STATES" "waiting waiting idle" &&
        comes '@{$c[0]{held_up_by}}, $c[0]{name}, $c[0]{size}, $c[0]{uid}' "2 tp 3 $(id -u)" &&
        shows 'map { $_->{pid} } @r' "${pids[*]}" && shows '$r[1]{path}' "$2" &&
        shows '@{$r[0]{operation}}{qw(number call)}' "3 ncclAllReduce(count 7, int32, sum)" &&
        shows '@{$r[2]{operation}}{qw(number name bytes)}' "2 ncclAllGather 120" &&
        shows 'map { $_->{calls}, $_->{bytes} } @r' "3 4148 3 4148 2 4120" &&
        shows 'map { $_->{number} } @{$r[0]{history}}' "3 2 1" &&
        comes '$r[0]{seconds} >= 0.3 && $r[0]{seconds} < 100' 1 &&
        soon reads '^Communicator [0-9a-f]{16} "tp" of .*: 3 of 3 ranks here$' \
            "^ +0 +${pids[0]} +job .* $2 +waiting +[0-9.]+ s +3 +4.1 KiB +#3 ncclAllReduce\(count 7" \
            '^  Rank [01] waits for ranks? (., )?2\.$' '^  Held up by rank 2 \(idle\)\.$' \
            ' ago  #2 ncclAllGather\(40 bytes\)$' || return
    touch go
    soon ls over.0 over.1 over.2 2>/dev/null && comes "$STATES"', @{$c[0]{held_up_by}}' "idle idle idle" &&
        touch end && all_end 0
}

# Each waits for the other's message.
circle() {
    start_all "$@" init 0:receive=1 1:receive=0 await=end
    comes 'map { $_->{rank}, @{$_->{in}}{qw(name peer bytes)} } map { @{$_->{waits_for}} } @r' \
        "1 ncclRecv 1 20 0 ncclRecv 0 20" && comes 'scalar @{$c[0]{held_up_by}}' 0
}

stopped() {
    start_all 'a a' init sum=1 1:stop sum=2 end
    comes "$STATES" "waiting stopped" &&
        reads 'Held up by rank 1 \(stopped\)' && kill -CONT "${pids[1]}" && all_end 0
}

starting() {
    start a 0 2 init
    comes '$r[0]{state}, $c[0]{size}, scalar @r' "starting 2 1"
}

# mismatch 'HOST...' [STEP]
mismatch() {
    start_all "$@" init sum=1 gather=2 0:sum=3 1:sum=4 await=end
    comes "$STATES" "failed failed" && shows '$r[0]{error} =~ /ranks (disagree on collective 3)/' \
        "disagree on collective 3" &&
        soon says 1 'last operations of rank 1, newest first: #3 ncclAllReduce\(count 4, int32, sum\), [0-9.]+ s ago; #2 ncclAllGather\(8 bytes\), .*; #1 '
}

# A framework's timeout ends in an abort, which is no failure of the library's.
given_up() {
    start_all 'a a' gpu init sum=1 sync 0:sum=2 0:await=go 0:end=abort 0:signal=over await=end
    comes "$STATES" "waiting idle" && touch go && soon ls over.0 2>/dev/null &&
        says 0 'last operations of rank 0, newest first: #2 '
}

phases() {
    start_all 'a a' init=first init=second sum=1 end=revoke await=go end await=end
    comes 'sort map { "$_->{name}:$_->{ranks}[1]{state}" } @c' "first:revoked second:idle" &&
        touch go && comes 'map { $_->{name} } @c' first && same "$(cat log.*)" ""
}

# graphs 'HOST...'
graphs() {
    start_all "$1" gpu init capture=100 replay sync sleep=5 replay sync signal=twice await=go \
        1:await=again replay sync await=end
    comes 'map { $_->{calls}, $_->{bytes} } @r' "2 800 2 800" && touch go &&
        comes "$STATES" "waiting idle" &&
        comes '$r[0]{gpu}, $r[1]{gpu}, @{$r[0]{operation}}{qw(number bytes)}' "0 1 3 400" &&
        touch again && comes 'map { $_->{state}, $_->{calls} } @r' "idle 3 idle 3"
}

# A long call takes several rounds, which are not its number.
rounds() {
    start_all 'a a' gpu init sum=1000000 sync 0:sum=1 await=end
    comes "$STATES"', $r[0]{operation}{number}' "waiting idle 2"
}

# queued 'HOST...'
queued() {
    start_all "$1" gpu init 1:clog=go sum=1 await=end
    comes "$STATES" "waiting queued" && touch go && comes "$STATES" "idle idle"
}

odd_name() {
    start a 0 1 init=$'é"\\\e[2J\n\xff\xc2\x9b%s' await=end
    comes '$c[0]{name}' 'é"\?[2J????%s' && "$tutti" status "${pids[@]}" >text &&
        same "$(wc -l <text)" 3
}

# The child of a rank shows nothing, and the parent's death leaves nothing.
orphan() {
    start a 0 1 init fork=end await=end
    soon says 0 child && comes 'scalar @r' 1 && kill -KILL "${pids[0]}" && ends 0 137 || return
    "$tutti" status "$(sed 's/child //' log.0)" >text
    touch end
    has text '^No communicator'
}

churn() {
    start_all 'a a' churn=40 signal=over
    local looks=0
    until [ -e over.0 ] || [ ! -e "/proc/${pids[0]}" ]; do
        "$tutti" status --history "${pids[@]}" >>text 2>&1 || return
        looks=$((looks + 1))
    done
    all_end 0 && has text '"churn"' && echo "$looks looks" &&
        same "$(grep -Ev '^(No comm|Comm|$|  RANK|  Rank|  Held|  The last)|ncclAllReduce\(count 3, int32, sum\)$|  -$' text)" ""
}

# The owner is user 1, and user 2 a stranger. Neither needs to reach the build tree.
private() {
    cp "$tutti" "$TUTTI_BUILDDIR"/t/operator/job "$TUTTI_BUILDDIR"/.libs/libnccl.so.2 . &&
        chmod 777 . || return
    LD_LIBRARY_PATH=. setpriv --reuid 1 --regid 1 --clear-groups ./job 0 1 init await=end >log.0 2>&1 &
    pids+=($!)
    comes '$c[0]{uid}' 1 &&
        setpriv --reuid 1 --regid 1 --clear-groups ./tutti status "${pids[@]}" >owner &&
        setpriv --reuid 2 --regid 1 --clear-groups ./tutti status "${pids[@]}" >stranger &&
        has owner '1 of 1 rank' && has stranger '^No communicator'
}

# Root reads what any user has written.
damaged() {
    local i seed=${TUTTI_TEST_SEED:-1} eight=(init init init init init init init init)
    for ((i = 0; i < 12; i++)); do
        mkdir $i && cd $i && start a 0 1 "${eight[@]}" sum=1 "scribble=$((100 * seed + i))" signal=up await=end
        cd .. && soon ls $i/up.0 2>/dev/null && mv $i/log.* . || return
    done
    shows '@c > 8 && @c < 96' 1 && "$tutti" status --history "${pids[@]}" >text 2>complaint &&
        has complaint 'cannot read the records of [0-9]+ ranks' && iconv -f utf-8 -t utf-8 text >/dev/null &&
        ! LC_ALL=C grep '[[:cntrl:]]' text
}

switched_off() {
    start a 0 1 init sum=1 signal=up await=end
    soon ls up.0 2>/dev/null && shows 'scalar @c' 0
}

job "a late rank, over shared memory" late 'a a a' 'shared memory'
job "a name stays text" odd_name
job "a forked child" orphan
job "communicators that come and go while they are read" churn
job "damaged records" damaged
job "a failure, and the last operations" mismatch 'a a'
[ -z "$TUTTI_TEST_SANITIZER" ] || { done_testing && exit; }

job "over TCP" late 'a b c' tcp
job "ranks that wait for each other" circle 'a a'
job "the same over TCP" circle 'a b'
job "a stopped rank" stopped
job "a rank in init" starting
job "a failure over TCP" mismatch 'a b'
job "communicators that are revoked and destroyed" phases
job "TUTTI_STATUS=0" with TUTTI_STATUS=0 switched_off
if setpriv --reuid 1 --regid 1 --clear-groups true 2>/dev/null; then
    chmod 711 "$scratch"
    job "the owner and root see a job, and another user does not" private
else
    skip "who sees a job" "only root can be several users"
fi
if configured HAVE_CUDA; then
    job "GPU ranks: a late rank" on_model late 'a a a' 'peer access' gpu
    job "over TCP" on_model late 'a b c' tcp gpu
    job "messages" on_model circle 'a a' gpu
    job "a failure" on_model mismatch 'a a' gpu
    job "an abort in a wait" on_model given_up
    job "a call behind other work" on_model queued 'a a'
    job "the same over TCP" on_model queued 'a b'
    job "a wait on the stream" on_model with TUTTI_STREAM_WAITS=1 rounds
    job "graphs" on_model graphs 'a a'
    job "graphs over TCP" on_model graphs 'a b'
else
    skip "GPU ranks" "built without CUDA"
fi
done_testing
