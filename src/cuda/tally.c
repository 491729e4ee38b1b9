/* SPDX-License-Identifier: BSD-3-Clause */
/* Keeps a GPU rank's record. The engine does that for a rank that spans islands. */
#include "config.h"

#include "cuda/rank.h"
#include "net/ledger.h"
#include "util/sync.h"

static size_t tally_offset(size_t state_bytes)
{
    return tutti_round_up(state_bytes, sizeof(struct tutti_gpu_tally));
}

size_t tutti_tally_extend(size_t state_bytes)
{
    return tally_offset(state_bytes) + sizeof(struct tutti_gpu_tally);
}

void tutti_tally_enqueue(const struct tutti_gpu *gpu, const struct tutti_batch *batch,
                         bool captured, struct tutti_gpu_digest *digest)
{
    tutti_ledger_enqueue(gpu->member, batch, captured, !gpu->desk);
    *digest = (struct tutti_gpu_digest){0};
    if (!captured || !gpu->member->record || !gpu->view.state)
        return;
    digest->tally = (void *)((char *)gpu->view.state + tally_offset(gpu->state_bytes));
    digest->calls = batch->count;
    digest->first = tutti_call_signature(batch->calls);
    for (const struct tutti_call *call = batch->calls; call < batch->calls + batch->count; call++)
        digest->bytes += tutti_record_size(call->kind, call->bytes, gpu->member->ranks);
}

/* The words come with no fence, so they may be of two launches until the next look. */
void tutti_tally_review(const struct tutti_gpu *gpu)
{
    const struct tutti_gpu_news *news = &gpu->status->news;
    if (gpu->desk)
        return;
    tutti_ledger_review(gpu->member);
    tutti_ledger_replay(
        gpu->member,
        (struct tutti_record_total){tutti_acquire(&news->calls), tutti_acquire(&news->bytes)},
        (struct tutti_signature){tutti_acquire(&news->latest.bytes),
                                 tutti_acquire(&news->latest.form)},
        tutti_acquire(&news->number));
}
