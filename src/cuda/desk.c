/* SPDX-License-Identifier: BSD-3-Clause */
/* Serves a rank's kernels: takes the calls that they announce, and gives them the GPU's works. */
#include "config.h"

#include "cuda/desk.h"

#include <stdlib.h>

#include "net/ledger.h"
#include "util/sync.h"

static_assert(sizeof(struct tutti_desk_command) == 128, "a team fetches whole commands");
static_assert(sizeof(struct tutti_desk_batch) <= 4096, "kernels take 4 KiB of parameters");

/* In numbers. A flag comes round again after 2^31 of them. */
enum {
    CLEARING_PERIOD = 1 << 16
};

static void desk_post(struct gpu_desk *desk, bool ends)
{
    /* Pairs with the acquire in desk::await(). */
    tutti_release(desk->board->orders.posted, 2 * ++desk->number + ends);
}

/* Says whether all the words have come. */
static bool desk_take_words(const uint64_t *words, uint64_t number, void *to, uint64_t bytes)
{
    for (uint64_t i = 0; i < bytes / 4; i++) {
        const uint64_t word = __atomic_load_n(&words[i], __ATOMIC_RELAXED);
        if ((word ^ tutti_desk_flag(number)) >> 32)
            return false;
        memcpy((char *)to + 4 * i, &(uint32_t){(uint32_t)word}, 4);
    }
    return true;
}

static void desk_give_words(struct gpu_desk *desk)
{
    const struct tutti_member *member = desk->gpu->member;
    const struct tutti_call call = desk->board->calls[0];
    const uint64_t bytes =
        call.skips_own ? 0 : tutti_call_output_bytes(&call, member->rank, member->ranks);
    const uint64_t flag = tutti_desk_flag(++desk->number);
    uint64_t *words = desk->board->outward;
    if (!bytes)
        __atomic_store_n(words, flag, __ATOMIC_RELAXED);
    for (uint64_t i = 0; i < bytes / 4; i++) {
        uint32_t word;
        memcpy(&word, call.output + 4 * i, 4);
        __atomic_store_n(&words[i], flag | word, __ATOMIC_RELAXED);
    }
}

static void desk_end(struct gpu_desk *desk)
{
    const struct tutti_desk_notice *notice = &desk->notice;
    if (notice->flagged) {
        desk_give_words(desk);
    } else if (notice->bounced && notice->count == 1) {
        desk->number++;
        /* Pairs with the acquire in desk::await_end(). */
        for (uint32_t team = 0; team < notice->teams; team++)
            tutti_release(desk->board->ends[team], desk->number);
    } else {
        desk_post(desk, true);
    }
    desk->ended = true;
}

static bool desk_has_reached(const struct gpu_desk *desk, uint64_t number, uint32_t teams)
{
    for (uint32_t team = 0; team < teams; team++) {
        /* Pairs with the release in desk::report(). */
        if (tutti_acquire(desk->board->done[team]) < number)
            return false;
    }
    return true;
}

static void desk_encode_fold(const struct gpu_desk *desk, const struct tutti_work *work,
                             struct tutti_desk_command *command)
{
    const bool wide = work->flags & (TUTTI_FOLD_FROM_WIDE | TUTTI_FOLD_TO_WIDE);
    command->fold = tutti_encode_fold(wide ? TUTTI_F32 : work->call->type, work->op);
    command->folds = true;
    command->type = (uint8_t)work->call->type;
    command->widens = wide && !(work->flags & TUTTI_FOLD_FROM_WIDE);
    command->narrows = wide && !(work->flags & TUTTI_FOLD_TO_WIDE);
    command->operand = work->operand;
    command->own = tutti_desk_translate(desk, work->own);
    command->divisor = desk->gpu->member->ranks;
    for (int row = 0; row < work->rows && (work->flags & TUTTI_FOLD_SCALES); row++) {
        command->scale = work->scales[0];
        if (work->scales[row] != command->scale)
            command->scales = (const uint64_t *)tutti_desk_translate(desk, work->scales);
    }
}

static uint64_t desk_submit(struct tutti_mover *mover, const struct tutti_work *work)
{
    struct gpu_desk *desk = (struct gpu_desk *)mover;
    if (desk->ended || desk->number - mover->finished >= TUTTI_DESK_COMMANDS)
        return 0;
    struct tutti_desk_command *command =
        &desk->board->orders.commands[(desk->number + 1) % TUTTI_DESK_COMMANDS];
    *command = (struct tutti_desk_command){.from = tutti_desk_translate(desk, work->from),
                                           .to = tutti_desk_translate(desk, work->to),
                                           .also = work->also,
                                           .bytes = work->bytes,
                                           .from_stride = work->from_stride,
                                           .to_stride = work->to_stride,
                                           .rows = work->rows};
    if (work->call)
        desk_encode_fold(desk, work, command);
    desk_post(desk, false);
    return desk->number;
}

/* A batch that needs several launches is collected from all of them first. */
static int desk_collect(struct gpu_desk *desk)
{
    struct tutti_batch *batch = &desk->batch;
    if (batch->count + desk->notice.count > desk->capacity) {
        const size_t larger = 2 * desk->capacity + TUTTI_DESK_CALLS;
        struct tutti_call *calls = reallocarray(batch->calls, larger, sizeof(*calls));
        if (!calls)
            return tutti_fail_memory();
        batch->calls = calls;
        desk->capacity = larger;
    }
    for (uint32_t i = 0; i < desk->notice.count; i++) {
        struct tutti_call *call = &batch->calls[batch->count++];
        *call = desk->board->calls[i];
        call->scale_address = NULL;
        batch->collectives += !tutti_kind_is_transfer(call->kind);
    }
    return TUTTI_OK;
}

/* Peers then hear of the next call, and may send for it, while the GPU is between kernels. */
static void desk_anticipate(struct gpu_desk *desk, bool *moved)
{
    const struct desk_forecast *next = &desk->forecasts[(desk->announced + 1) % DESK_FORECASTS];
    /* Pairs with the release in announce_forecast(). */
    if (desk->early || tutti_acquire(&next->launch) != desk->announced + 1)
        return;
    desk->foreseen = next->call;
    const struct tutti_batch batch = {.calls = &desk->foreseen, .count = 1, .collectives = 1};
    desk->early = desk->serving =
        tutti_span_start_early(desk->span, &batch, next->bounced ? NULL : &desk->mover);
    *moved |= desk->early;
    tutti_ledger_set_running(desk->gpu->member, 0);
}

/* Says whether the next kernel has announced itself in flagged words. */
static bool desk_hear_words(struct gpu_desk *desk)
{
    const struct tutti_member *member = desk->gpu->member;
    const uint64_t *words = desk->board->inward;
    struct tutti_call *call = desk->board->calls;
    if (!desk_take_words(words + TUTTI_DESK_WORDS, desk->number + 1, call, sizeof(*call)) ||
        !desk_take_words(words, desk->number + 1, (char *)call->input,
                         tutti_call_input_bytes(call, member->rank, member->ranks)))
        return false;
    desk->notice = (struct tutti_desk_notice){1, 1, .last = true, .bounced = true, .flagged = true};
    return true;
}

/* The same, for a kernel whose teams each report. */
static bool desk_hear_teams(struct gpu_desk *desk)
{
    if (!desk_has_reached(desk, desk->number + 1, 1))
        return false;
    desk->notice = desk->board->notice;
    return desk_has_reached(desk, desk->number + 1, desk->notice.teams);
}

/* No word is in use between an announcement and its end. */
static void desk_clear_words(struct gpu_desk *desk)
{
    if (desk->number - desk->cleared < CLEARING_PERIOD)
        return;
    desk->cleared = desk->number;
    memset(desk->board->inward, 0, sizeof(desk->board->inward));
    memset(desk->board->outward, 0, sizeof(desk->board->outward));
}

static int desk_listen(struct gpu_desk *desk, bool *moved)
{
    if (!desk_hear_words(desk) && !desk_hear_teams(desk)) {
        desk_anticipate(desk, moved);
        return TUTTI_OK;
    }
    *moved = true;
    desk_clear_words(desk);
    desk->mover = (struct tutti_mover){desk_submit, ++desk->number};
    /* Pairs with the acquire in announce_forecast(). */
    tutti_release(&desk->announced, desk->announced + 1);
    if (desk->early) {
        desk->early = false;
        tutti_span_feed(desk->span);
        tutti_ledger_set_running(desk->gpu->member, 1);
        return TUTTI_OK;
    }
    const int rc = desk_collect(desk);
    desk->serving = !rc && desk->notice.last;
    if (desk->serving)
        tutti_span_start(desk->span, &desk->batch, desk->notice.bounced ? NULL : &desk->mover);
    else if (!rc)
        desk_post(desk, true);
    return rc;
}

static int desk_serve(struct gpu_desk *desk, uint64_t now, bool *moved)
{
    bool advanced = false;
    while (desk->mover.finished < desk->number &&
           desk_has_reached(desk, desk->mover.finished + 1, desk->notice.teams)) {
        desk->mover.finished++;
        *moved = true;
    }
    const int rc = tutti_span_advance(desk->span, &advanced);
    *moved |= advanced;
    if (rc || desk->early)
        return rc;
    if (!desk->ended && tutti_span_is_handed_over(desk->span))
        desk_end(desk);
    if (tutti_span_is_busy(desk->span))
        return now && !advanced ? tutti_span_review(desk->span, now) : TUTTI_OK;
    desk->serving = desk->ended = false;
    desk->batch.count = desk->batch.collectives = 0;
    desk_anticipate(desk, moved);
    if (!desk->early)
        tutti_span_rest(desk->span);
    return TUTTI_OK;
}

/* The kernel is not told to end, so it holds its stream. */
static void desk_fail(struct gpu_desk *desk, int status)
{
    struct tutti_gpu *gpu = desk->gpu;
    desk->failed = true;
    desk->serving = false;
    if (atomic_load(&gpu->member->aborted))
        return;
    tutti_member_fail(gpu->member, status);
    tutti_error_publish("the stream is held until ncclCommAbort");
    /* For watch_hold(). */
    tutti_release(&gpu->status->fault, TUTTI_FAULT_LOST);
}

void tutti_desk_advance(struct gpu_desk *desk, uint64_t now, bool *moved)
{
    const bool listens = !desk->failed && (!desk->serving || desk->early);
    int rc = listens ? desk_listen(desk, moved) : TUTTI_OK;
    if (desk->serving)
        rc = desk_serve(desk, now, moved);
    /* A launch that fails is never announced, and the peers must hear of it all the same. */
    if (!rc && !desk->failed && atomic_load(&desk->gpu->member->status))
        rc = tutti_span_advance(desk->span, moved);
    if (rc)
        desk_fail(desk, rc);
}
