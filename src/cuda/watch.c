/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One thread looks after the waiting kernels of all GPU ranks in a process: it reports their faults
 * and stalls, and tells them of departed peers. It makes no CUDA call.
 */
#include "config.h"

#include "cuda/rank.h"
#include "net/ledger.h"
#include "net/roster.h"
#include "util/sync.h"
#include "util/thread.h"

#define WATCH_PERIOD (100 * TUTTI_MILLISECOND)

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tutti_gpu) watched;

/* Held while the thread starts or stops. */
static pthread_mutex_t control = PTHREAD_MUTEX_INITIALIZER;
static pthread_t watcher;
static atomic_uint stops;

/* Says nothing while other ranks may yet show which of the two is the odd one. */
static int watch_dispute(struct tutti_member *member, const struct tutti_gpu_status *status)
{
    const int peer = (int)status->peer;
    tutti_member_mismatch(member, peer, status->number, status->mine, status->theirs);
    if (!tutti_kind_is_transfer(status->mine.form & 0xff)) {
        tutti_roster_testify(member->roster, status->mine);
        for (int rank = 0; rank < member->ranks; rank++) {
            struct tutti_signature call;
            if (rank != member->rank && rank != peer &&
                tutti_roster_hear(member->roster, rank, &call))
                tutti_dispute_hear(member, call);
        }
    }
    return tutti_dispute_is_over(member, member->ranks) ? tutti_dispute_fail(member) : TUTTI_OK;
}

static void watch_judge(struct tutti_gpu *gpu, uint64_t fault)
{
    const struct tutti_gpu_status *status = gpu->status;
    if (atomic_load(&gpu->member->failing))
        return;
    const int rc = fault == TUTTI_FAULT_LOST
                       ? tutti_member_lost(gpu->member, (int)status->peer, status->mine)
                       : watch_dispute(gpu->member, status);
    if (!rc)
        return;
    tutti_member_fail(gpu->member, rc);
    tutti_error_publish("the stream is held until ncclCommAbort");
}

void tutti_gpu_poll(struct tutti_gpu *gpu)
{
    /* Pairs with the release in errand_fail(). */
    const uint64_t fault = gpu->status ? tutti_acquire(&gpu->status->fault) : TUTTI_NO_FAULT;
    if (fault == TUTTI_NO_FAULT || atomic_exchange(&gpu->judging, true))
        return;
    watch_judge(gpu, fault);
    atomic_store(&gpu->judging, false);
}

/* Reads and clears a word that kernels set again while they wait. */
static uint64_t watch_take(uint64_t *word)
{
    const uint64_t value = tutti_acquire(word);
    if (value)
        tutti_release(word, 0);
    return value;
}

static void watch_peers(struct tutti_gpu *gpu)
{
    for (int peer = 0; peer < gpu->view.ranks; peer++) {
        struct tutti_gpu_peer_status *status = tutti_gpu_status_of(gpu->status, peer);
        struct gpu_wait *wait = &gpu->waits[peer];
        const uint64_t call = watch_take(&status->waited);
        /* Pairs with the acquire in wait_review(). */
        if (tutti_roster_is_gone(gpu->member->roster, peer))
            tutti_release(&status->gone, 1);
        if (call && call != wait->call)
            *wait = (struct gpu_wait){call, {.since = tutti_now()}};
        if (call)
            tutti_ledger_wait(gpu->member, peer, status->call, call);
        const uint64_t seconds = call ? tutti_stall_due(&wait->stall, gpu->member) : 0;
        if (seconds && !atomic_load(&gpu->member->failing))
            tutti_member_report_stall(gpu->member, peer, status->call, seconds);
    }
}

/* Of two processes that trap together on one GPU, the driver tells only one. So ranks take turns.
 */
static void watch_hold(struct tutti_gpu *gpu)
{
    const long limit = gpu->member->settings.hold_timeout;
    if (!gpu->held_since)
        gpu->held_since = tutti_now();
    const uint64_t turn = (uint64_t)(limit + gpu->member->rank % 16) * TUTTI_SECOND;
    if (limit == 0 || tutti_now() - gpu->held_since < turn ||
        tutti_acquire(&gpu->status->verdict) != TUTTI_GO_ON)
        return;
    tutti_warn_about(
        tutti_member_tags(gpu->member, TUTTI_MESSAGE_HOLD_TIMEOUT, TUTTI_NO_PEER, NULL),
        "rank %d was not aborted within TUTTI_HOLD_TIMEOUT (%ld s) of its "
        "failure, so its stream now fails with a CUDA error",
        gpu->member->rank, limit);
    tutti_release(&gpu->status->verdict, TUTTI_TRAP);
}

static void *watch_run(void *argument)
{
    const unsigned stopped = (unsigned)(uintptr_t)argument;
    while (atomic_load(&stops) == stopped) {
        tutti_futex_wait(&stops, stopped, WATCH_PERIOD);
        pthread_mutex_lock(&lock);
        for (struct tutti_gpu *gpu = LIST_FIRST(&watched); gpu; gpu = LIST_NEXT(gpu, link)) {
            tutti_gpu_poll(gpu);
            tutti_tally_review(gpu);
            if (watch_take(&gpu->status->waiting) || tutti_muster_review(gpu))
                watch_peers(gpu);
            if (tutti_acquire(&gpu->status->fault))
                watch_hold(gpu);
        }
        pthread_mutex_unlock(&lock);
    }
    return NULL;
}

int tutti_watch_add(struct tutti_gpu *gpu)
{
    int rc = TUTTI_OK;
    pthread_mutex_lock(&control);
    pthread_mutex_lock(&lock);
    if (LIST_EMPTY(&watched))
        rc = tutti_thread_start(watch_run, tutti_device_address(atomic_load(&stops)), &watcher);
    gpu->watched = !rc;
    if (gpu->watched)
        LIST_INSERT_HEAD(&watched, gpu, link);
    pthread_mutex_unlock(&lock);
    pthread_mutex_unlock(&control);
    return rc;
}

void tutti_watch_remove(struct tutti_gpu *gpu)
{
    if (!gpu->watched)
        return;
    pthread_mutex_lock(&control);
    pthread_mutex_lock(&lock);
    LIST_REMOVE(gpu, link);
    gpu->watched = false;
    const bool last = LIST_EMPTY(&watched);
    pthread_mutex_unlock(&lock);
    if (last) {
        tutti_futex_ring(&stops);
        pthread_join(watcher, NULL);
    }
    pthread_mutex_unlock(&control);
}
