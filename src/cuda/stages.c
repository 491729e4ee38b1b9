/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns the steps of a large call, staged and direct, into the kernels' parameters. */
#include "config.h"

#include "cuda/rank.h"
#include "plan/steps.h"

static uint64_t stages_area(const struct tutti_gpu *gpu, const struct tutti_call *call,
                            enum tutti_area area, int rank)
{
    if (area == TUTTI_INPUT || area == TUTTI_OUTPUT)
        return (uintptr_t)(area == TUTTI_INPUT ? call->input : call->output);
    return (uintptr_t)gpu->view.window + (uint64_t)rank * gpu->view.segment + gpu->slots_offset +
           (area == TUTTI_RELAY_SLOT ? gpu->shape.slot : 0);
}

static struct tutti_gpu_side stages_encode_side(const struct tutti_gpu *gpu,
                                                const struct tutti_call *call,
                                                const struct tutti_side *side)
{
    const bool slot = side->area == TUTTI_POST_SLOT || side->area == TUTTI_RELAY_SLOT;
    struct tutti_gpu_side encoded = {side->offset, side->stride, (uint16_t)side->first,
                                     TUTTI_BASE_OFFER, false};
    if (slot || !side->remote) {
        encoded.base = slot ? TUTTI_BASE_SLOT : TUTTI_BASE_BUFFER;
        encoded.address += stages_area(gpu, call, side->area, side->remote ? 0 : gpu->view.rank);
        encoded.stride += side->remote ? gpu->view.segment : 0;
    }
    return encoded;
}

static void stages_encode_step(const struct tutti_gpu *gpu, const struct tutti_call *call,
                               const struct tutti_plan *plan, const struct tutti_step *step,
                               struct tutti_gpu_step *encoded)
{
    const bool streams = plan->chunks > TUTTI_CACHED_CHUNKS;
    *encoded = (struct tutti_gpu_step){
        .from = stages_encode_side(gpu, call, &step->from),
        .to = stages_encode_side(gpu, call, &step->to),
        .extent = step->extent,
        .entries = (uint16_t)(step->reads > step->writes ? step->reads : step->writes),
        .reads = (uint16_t)step->reads,
        .writes = (uint16_t)step->writes,
        .folds = step->folds,
        .clips = step->clips,
    };
    /* A scattered piece has one reader. */
    encoded->from.once = streams && (encoded->from.base != TUTTI_BASE_SLOT ||
                                     (step->from.area == TUTTI_POST_SLOT && plan->scatters));
    encoded->to.once = streams && encoded->to.base != TUTTI_BASE_SLOT;
}

/*
 * A direct step that folds or fans out needs all of its places equally far past a multiple of 16.
 * Returns one more than that skew, or 0 if this rank's own places differ. Copies take any,
 * but a plain call's kernel only whole and aligned vectors.
 */
static uint32_t stages_skew(const struct tutti_call *call, const struct tutti_plan *plan)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    const uintptr_t input = (uintptr_t)(call->input ? call->input : call->output);
    const uintptr_t output = call->output ? (uintptr_t)call->output : input;
    if (plan->pulls || (traits->scatters && !traits->reduces))
        return 1 + ((input | output | call->bytes) % 16 != 0);
    /* Its results are for no other rank, and can take a detour. */
    if (call->kind == TUTTI_REDUCE_SCATTER)
        return 1 + input % 16;
    const uint64_t stride = traits->gathers ? call->bytes : 0;
    return ((input ^ output) | stride) % 16 ? 0 : 1 + input % 16;
}

/* Has a direct fold go to the rank's own slot, at the skew of its operands, and be copied on. */
static void stages_add_detour(const struct tutti_gpu *gpu, const struct tutti_call *call,
                              unsigned skew, struct tutti_gpu_staged *op)
{
    const struct tutti_side slot = {.area = TUTTI_POST_SLOT, .offset = skew};
    struct tutti_gpu_step *fold = &op->steps[TUTTI_STAGES];
    fold[1] = (struct tutti_gpu_step){.from = stages_encode_side(gpu, call, &slot),
                                      .to = fold->to,
                                      .extent = fold->extent,
                                      .entries = 1,
                                      .reads = 1,
                                      .writes = 1};
    fold->to = fold[1].from;
}

static void stages_add_direct(const struct tutti_gpu *gpu, const struct tutti_call *call,
                              const struct tutti_plan *staged, struct tutti_gpu_staged *op)
{
    struct tutti_plan plan;
    struct tutti_step step;
    tutti_plan_make_direct(&gpu->shape, call, staged, &plan);
    tutti_steps_direct(&plan, gpu->view.rank, gpu->view.ranks, &step);
    stages_encode_step(gpu, call, staged, &step, &op->steps[TUTTI_STAGES]);
    op->steps[TUTTI_STAGES].trims = step.folds && (op->offers > 1 || step.extent % 16 != 0);
    const unsigned skew = ((uintptr_t)call->input + step.from.offset) % 16;
    const bool detours = call->kind == TUTTI_REDUCE_SCATTER && skew != (uintptr_t)call->output % 16;
    if (detours) {
        stages_add_detour(gpu, call, skew, op);
        tutti_plan_cut_direct(gpu->shape.slot, &plan);
    }
    const uint32_t chunks = (uint32_t)plan.chunks;
    op->schedules[1] = (struct tutti_gpu_schedule){
        .chunks = chunks,
        .rounds = chunks + 1,
        .quiet = chunks - 1,
        .signals = 1,
        .chunk = plan.chunk,
        .first_step = TUTTI_STAGES,
        .stages = 1 + detours,
        .releases = step.to.remote && step.writes,
    };
}

/* A source that keeps all that it posts writes its output at once, and spares a pass over the
 * input. */
static void stages_add_keeping(const struct tutti_gpu *gpu, const struct tutti_call *call,
                               const struct tutti_plan *plan, struct tutti_gpu_staged *op)
{
    const bool broadcasts = call->kind == TUTTI_BROADCAST && call->peer == gpu->view.rank;
    struct tutti_gpu_step *spared = &op->steps[plan->relays ? TUTTI_FINISH : TUTTI_COLLECT];
    if (!broadcasts && call->kind != TUTTI_ALL_GATHER)
        return;
    op->steps[TUTTI_POST].kept = (uintptr_t)call->output +
                                 (broadcasts ? 0 : (uint64_t)gpu->view.rank * plan->piece) -
                                 (uintptr_t)call->input;
    /* A rank's own piece is the last that it collects. */
    spared->entries = broadcasts ? 0 : spared->entries - 1;
}

void tutti_stages_encode(const struct tutti_gpu *gpu, const struct tutti_call *call,
                         const struct tutti_plan *plan, struct tutti_gpu_staged *op)
{
    const int rank = gpu->view.rank;
    const uint64_t ends = (uintptr_t)call->input | (uintptr_t)call->output | plan->piece |
                          tutti_plan_piece(plan, rank, gpu->view.ranks);
    struct tutti_steps steps;
    tutti_steps_staged(plan, rank, gpu->view.ranks, tutti_plan_folds(plan) && ends % 16 != 0,
                       &steps);
    *op = (struct tutti_gpu_staged){
        .piece = plan->piece,
        .own = steps.reads_own ? (uintptr_t)call->input + steps.own_offset : 0,
        .relay = steps.relays_too ? stages_area(gpu, call, TUTTI_RELAY_SLOT, rank) : 0,
        .negotiates = plan->direct,
        .schedules[0] = {.chunks = (uint32_t)plan->chunks,
                         .rounds = (uint32_t)steps.rounds,
                         .signals = (uint32_t)steps.signals,
                         .chunk = plan->chunk,
                         .stages = TUTTI_STAGES,
                         .releases = true},
    };
    tutti_encode_head(call, plan, sizeof(*op), &op->call);
    for (int stage = 0; stage < TUTTI_STAGES; stage++)
        stages_encode_step(gpu, call, plan, &steps.of[stage], &op->steps[stage]);
    op->tidy = (ends | plan->extent) % 16 == 0;
    if (op->tidy)
        stages_add_keeping(gpu, call, plan, op);
    const uint32_t skew = plan->direct ? stages_skew(call, plan) : 0;
    op->offers = skew && tutti_buffers_offer(gpu, call, op) ? skew : 0;
    if (op->offers)
        stages_add_direct(gpu, call, plan, op);
}
