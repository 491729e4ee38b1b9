/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds the runs of a group's calls that gain by running side by side (kernel/convoy.cuh). */
#include "config.h"

#include <sodium.h>

#include "cuda/rank.h"

/* The offer and a launch of its own take about as long as so many calls in turn. */
enum {
    CONVOY_PRICE = 2
};

struct convoy_range {
    uintptr_t start;
    uintptr_t end;
};

struct convoy_reach {
    struct convoy_range reads;
    struct convoy_range writes;
};

/* What each call reaches, and what they do together, gaps included. */
struct convoy_reaches {
    struct convoy_reach hull;
    struct convoy_reach of[TUTTI_CONVOY_CALLS];
};

static const struct convoy_range nowhere = {UINTPTR_MAX, 0};

static struct convoy_range convoy_range_of(const char *buffer, int32_t bytes)
{
    return bytes ? (struct convoy_range){(uintptr_t)buffer, (uintptr_t)buffer + (size_t)bytes}
                 : nowhere;
}

static struct convoy_range convoy_range_join(struct convoy_range a, struct convoy_range b)
{
    return (struct convoy_range){tutti_min(a.start, b.start), tutti_max(a.end, b.end)};
}

static bool convoy_ranges_meet(struct convoy_range a, struct convoy_range b)
{
    return a.start < b.end && b.start < a.end;
}

static bool convoy_clashes(const struct convoy_reach *a, const struct convoy_reach *b)
{
    return convoy_ranges_meet(a->writes, b->reads) || convoy_ranges_meet(a->writes, b->writes) ||
           convoy_ranges_meet(a->reads, b->writes);
}

/* Adds a call to so many others, unless their order could show. */
static bool convoy_add_reach(struct convoy_reaches *reaches, unsigned count,
                             const struct tutti_gpu_flagged *op)
{
    const struct convoy_reach reach = {convoy_range_of(op->call.input, op->input_bytes),
                                       convoy_range_of(op->call.output, op->output_bytes)};
    for (unsigned i = convoy_clashes(&reaches->hull, &reach) ? 0 : count; i < count; i++) {
        if (convoy_clashes(&reaches->of[i], &reach))
            return false;
    }
    reaches->of[count] = reach;
    reaches->hull = (struct convoy_reach){convoy_range_join(reaches->hull.reads, reach.reads),
                                          convoy_range_join(reaches->hull.writes, reach.writes)};
    return true;
}

/*
 * Fails if there is no room for the call. That must not depend on where its buffers lie, or ranks
 * would form different convoys. So a pattern is made to suit the least aligned of its calls.
 */
static bool convoy_add_pattern(struct gpu_convoy *convoy, const struct tutti_gpu_flagged *op)
{
    const unsigned calls = convoy->head.calls;
    unsigned index = 0;
    while (index < convoy->pattern_count && convoy->patterns[index].mark != op->mark)
        index++;
    const bool is_new = index == convoy->pattern_count;
    if (sizeof(convoy->head) + (calls + 1) * sizeof(*convoy->buffers) +
            (convoy->pattern_count + is_new) * sizeof(*op) >
        TUTTI_BATCH_BYTES)
        return false;
    struct tutti_gpu_flagged *pattern = &convoy->patterns[index];
    if (is_new)
        *pattern = *op;
    pattern->unit = (uint8_t)tutti_min(pattern->unit, op->unit);
    pattern->tidy_lanes = (uint16_t)tutti_min(pattern->tidy_lanes, op->tidy_lanes);
    convoy->pattern_count += is_new;
    convoy->head.patterns[calls] = (uint8_t)index;
    return true;
}

/* Only marked calls can join, as no lane of a convoy is there to compare headers. */
static bool convoy_take(const struct tutti_gpu *gpu, const struct tutti_call *call,
                        struct gpu_convoy *convoy, struct convoy_reaches *reaches)
{
    struct tutti_gpu_convoy *head = &convoy->head;
    struct tutti_gpu_flagged op;
    struct tutti_plan plan;
    tutti_plan_make(&gpu->shape, call, &plan);
    if (!plan.flagged || 2 * plan.lanes > gpu->shape.lanes - 1)
        return false;
    tutti_encode_flagged(gpu, call, &plan, &op);
    if (!op.mark || !convoy_add_reach(reaches, head->calls, &op) ||
        !convoy_add_pattern(convoy, &op))
        return false;
    convoy->buffers[head->calls] = (struct tutti_gpu_buffers){op.call.input, op.call.output};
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
        marks[i] = convoy->patterns[convoy->head.patterns[i]].mark;
    crypto_shorthash((unsigned char *)&hash, (const unsigned char *)marks,
                     convoy->head.calls * sizeof(*marks), key);
    return hash;
}

bool tutti_convoy_form(const struct tutti_gpu *gpu, const struct tutti_call *calls, size_t count,
                       struct gpu_convoy *convoy, size_t *taken)
{
    struct tutti_gpu_convoy *head = &convoy->head;
    struct convoy_reaches reaches;
    *taken = count;
    if (count <= CONVOY_PRICE + 1)
        return false;
    *head = (struct tutti_gpu_convoy){0};
    convoy->pattern_count = 0;
    reaches.hull = (struct convoy_reach){nowhere, nowhere};
    for (count = tutti_min(count, TUTTI_CONVOY_CALLS);
         head->calls < count && convoy_take(gpu, &calls[head->calls], convoy, &reaches);)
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

size_t tutti_convoy_write(const struct gpu_convoy *convoy, void *items)
{
    char *end = mempcpy(items, &convoy->head, sizeof(convoy->head));
    end = mempcpy(end, convoy->buffers, convoy->head.calls * sizeof(*convoy->buffers));
    end = mempcpy(end, convoy->patterns, convoy->pattern_count * sizeof(*convoy->patterns));
    return (size_t)(end - (char *)items);
}
