/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the runs of a group's calls that gain by running side by side (kernel/convoy.cuh). */
#include "config.h"

#include <sodium.h>

#include "cuda/rank.h"

/* The offer and a launch of its own take about as long as so many calls in turn. */
enum {
    CONVOY_PRICE = 2
};

static_assert(sizeof(struct gpu_convoy) - offsetof(struct gpu_convoy, head) <= TUTTI_BATCH_BYTES);

static bool convoy_writes(const struct tutti_gpu_flagged *op, const char *buffer, int32_t bytes)
{
    return tutti_ranges_overlap((uintptr_t)op->call.output, (uint64_t)op->output_bytes,
                                (uintptr_t)buffer, (uint64_t)bytes);
}

/* Whether the order of the newest call and those before it could show. */
static bool convoy_depends(const struct gpu_convoy *convoy, const struct tutti_gpu_flagged *op)
{
    bool depends = false;
    for (const struct tutti_gpu_flagged *ahead = convoy->calls; ahead < op; ahead++)
        depends |= convoy_writes(ahead, op->call.input, op->input_bytes) ||
                   convoy_writes(ahead, op->call.output, op->output_bytes) ||
                   convoy_writes(op, ahead->call.input, ahead->input_bytes);
    return depends;
}

/* Only marked calls can join, as no lane of a convoy is there to compare headers. */
static bool convoy_take(const struct tutti_gpu *gpu, const struct tutti_call *call,
                        struct gpu_convoy *convoy)
{
    struct tutti_gpu_convoy *head = &convoy->head;
    struct tutti_gpu_flagged *op = &convoy->calls[head->calls];
    struct tutti_plan plan;
    tutti_plan_make(&gpu->shape, call, &plan);
    if (!plan.flagged || 2 * plan.lanes > gpu->shape.lanes - 1)
        return false;
    tutti_encode_flagged(gpu, call, &plan, op);
    if (!op->mark || convoy_depends(convoy, op))
        return false;
    head->lanes += (uint16_t)plan.lanes;
    head->ends[head->calls++] = head->lanes;
    return true;
}

static uint64_t convoy_hash(const struct gpu_convoy *convoy)
{
    static const unsigned char key[crypto_shorthash_KEYBYTES];
    uint32_t marks[TUTTI_CONVOY_CALLS];
    uint64_t hash;
    for (unsigned i = 0; i < convoy->head.calls; i++)
        marks[i] = convoy->calls[i].mark;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)marks,
                     convoy->head.calls * sizeof(*marks), key);
    return hash;
}

bool tutti_convoy_form(const struct tutti_gpu *gpu, const struct tutti_call *calls, size_t count,
                       struct gpu_convoy *convoy, size_t *taken)
{
    struct tutti_gpu_convoy *head = &convoy->head;
    *taken = count;
    if (count <= CONVOY_PRICE + 1)
        return false;
    *head = (struct tutti_gpu_convoy){0};
    for (count = tutti_min(count, TUTTI_CONVOY_CALLS);
         head->calls < count && convoy_take(gpu, &calls[head->calls], convoy);)
        continue;
    *taken = tutti_max(head->calls, 1);
    const uint64_t wanted = head->lanes;
    head->lanes = (uint16_t)tutti_min(wanted, gpu->shape.lanes - 1);
    if (!wanted || tutti_divide_up(wanted, head->lanes) + CONVOY_PRICE >= head->calls)
        return false;
    head->hash = convoy_hash(convoy);
    convoy->lanes = head->lanes + 1U;
    return true;
}
