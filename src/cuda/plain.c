/* SPDX-License-Identifier: BSD-3-Clause */
/* Works out every address of a plain call (kernel/plain.cuh) from its steps. */
#include "config.h"

#include "cuda/kernel/entry.h"
#include "cuda/rank.h"

enum {
    VECTOR = 16
};

/* Places are 32 bits wide, and the last chunks of some lanes lie past the end. */
#define PLAIN_MOST_PIECE ((uint64_t)VECTOR << 30)

static bool plain_serves(const struct tutti_gpu *gpu, const struct tutti_gpu_staged *op)
{
    const struct tutti_gpu_fold *fold = &op->call.fold;
    const bool reduces = tutti_traits[(uint8_t)op->call.signature.form].reduces;
    const bool usual = fold->method <= TUTTI_METHOD_SCALE &&
                       (fold->format == TUTTI_FORMAT_BF16 || fold->format == TUTTI_FORMAT_F32 ||
                        fold->format == TUTTI_FORMAT_F16);
    return op->tidy && (usual || !reduces) && op->piece <= PLAIN_MOST_PIECE &&
           gpu->view.ranks <= TUTTI_FLAGGED_RANKS && !gpu->muster.rolls;
}

/* Every direct place is that of some rank's offer, this rank's own included. */
static struct tutti_gpu_entry plain_entry(const struct tutti_gpu_view *view,
                                          const struct tutti_gpu_staged *op, int index, int i)
{
    const struct tutti_gpu_step *step = &op->steps[index];
    struct tutti_gpu_entry entry = tutti_gpu_entry_of(view, op, index, i);
    if (index == TUTTI_STAGES && step->from.base != TUTTI_BASE_OFFER) {
        entry.from -= (uintptr_t)op->call.input;
        entry.source = (unsigned)view->rank;
    }
    if (index == TUTTI_STAGES && !step->folds && (int)entry.source == view->rank &&
        entry.from + (uintptr_t)op->call.input == entry.to)
        entry.bytes = 0;
    return entry;
}

static void plain_add_result(const struct tutti_gpu_view *view, const struct tutti_gpu_staged *op,
                             int index, const struct tutti_gpu_entry *entry,
                             struct tutti_gpu_plain_step *step)
{
    const bool offered = op->steps[index].to.base == TUTTI_BASE_OFFER;
    if (index != TUTTI_STAGES) {
        *(entry->to_slot ? &step->slot : &step->output) = entry->to;
        return;
    }
    step->targets |= (uint8_t)(1U << (offered ? entry->target ^ (unsigned)view->rank : 0));
    step->output = entry->to - (offered ? 0 : (uintptr_t)op->call.output);
}

static void plain_make_step(const struct tutti_gpu_view *view, const struct tutti_gpu_staged *op,
                            int index, struct gpu_plain *plain)
{
    const struct tutti_gpu_step *from = &op->steps[index];
    struct tutti_gpu_plain_step *step = &plain->head.steps[index];
    const int reads = from->folds ? from->reads : from->entries;
    if (reads == 0)
        return;
    step->form = reads == 1    ? TUTTI_PLAIN_FANS
                 : from->folds ? TUTTI_PLAIN_FOLDS
                               : TUTTI_PLAIN_COPIES;
    step->reads_once = from->from.once;
    step->output = from->kept;
    for (int i = 0; i < from->entries; i++) {
        const struct tutti_gpu_entry entry = plain_entry(view, op, index, i);
        const bool by_rank = reads > 1 && (index == TUTTI_COLLECT || index == TUTTI_STAGES);
        const unsigned row = by_rank ? entry.source ^ (unsigned)view->rank : (unsigned)i;
        if (step->form != TUTTI_PLAIN_COPIES && i < from->writes)
            plain_add_result(view, op, index, &entry, step);
        if (i >= reads)
            continue;
        plain->rows[row].legs[index] =
            (struct tutti_gpu_leg){entry.from, entry.to, (uint32_t)(entry.bytes / VECTOR)};
        step->owns |= !entry.from_slot;
        step->source = (uint8_t)(entry.source ^ (unsigned)view->rank);
    }
    if (from->kept && reads == 1)
        step->output += plain->rows[0].legs[index].from;
}

/* The peers' outputs probably lie as this rank's does. */
static uint8_t plain_lead(const struct tutti_gpu_staged *op, const struct gpu_plain *plain)
{
    const struct tutti_gpu_plain_step *step = &plain->head.steps[TUTTI_STAGES];
    const uint64_t first = step->form == TUTTI_PLAIN_COPIES
                               ? plain->rows[0].legs[TUTTI_STAGES].to
                               : (uintptr_t)op->call.output + step->output;
    return (uint8_t)(first % TUTTI_L2_LINE / VECTOR);
}

bool tutti_plain_make(const struct tutti_gpu *gpu, const struct tutti_gpu_staged *op,
                      struct gpu_plain *plain)
{
    const uint64_t *given = (const uint64_t *)(op + 1);
    if (!plain_serves(gpu, op))
        return false;
    *plain = (struct gpu_plain){.head = {
                                    .call = op->call,
                                    .signals = op->schedules[0].signals,
                                    .offers = op->offers,
                                    .negotiates = (uint8_t)op->negotiates,
                                    .releases = op->schedules[1].releases,
                                    .streams = op->schedules[0].chunks > TUTTI_CACHED_CHUNKS,
                                    .citation = op->citation,
                                }};
    for (int i = 0; i < 2; i++)
        plain->head.schedules[i] = (struct tutti_gpu_plain_schedule){
            op->schedules[i].chunks, op->schedules[i].chunk / VECTOR};
    for (int index = 0; index < TUTTI_STAGES + !!op->offers; index++)
        plain_make_step(&gpu->view, op, index, plain);
    if (op->offers)
        plain->head.lead = plain_lead(op, plain);
    for (size_t peer = 0; peer < (size_t)gpu->view.ranks; peer++) {
        const bool lent = op->call.size > sizeof(*op);
        plain->rows[peer].offer[0] = lent ? given[2 * peer] : (uintptr_t)op->call.input;
        plain->rows[peer].offer[1] = lent ? given[2 * peer + 1] : (uintptr_t)op->call.output;
    }
    return true;
}
