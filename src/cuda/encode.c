/* SPDX-License-Identifier: BSD-3-Clause */
/* Turns calls into the kernels' parameters. */
#include "config.h"

#include "cuda/rank.h"
#include "plan/steps.h"

/* An element in every place of a word. */
static uint64_t encode_repeat(uint64_t element, unsigned size)
{
    for (unsigned bits = 8 * size; bits < 64; bits *= 2)
        element |= element << bits;
    return element;
}

static uint64_t encode_one(enum tutti_type type)
{
    if (!tutti_type_is_float(type))
        return 1;
    if (type == TUTTI_F64)
        return 0x3ff0000000000000;
    return type == TUTTI_F32 ? tutti_float_bits(1.0F) : tutti_minifloat_narrow(type, 1.0F);
}

struct tutti_gpu_fold tutti_encode_fold(enum tutti_type type, enum tutti_operator op)
{
    const unsigned size = tutti_type_size(type);
    const bool real = tutti_type_is_float(type);
    const uint64_t signs = encode_repeat(1ULL << (8 * size - 1), size);
    struct tutti_gpu_fold fold = {
        .identity = real ? signs : 0, /* x + -0 is x for every x, which x + 0 is not */
        .method = tutti_operator_scales(op, type) ? TUTTI_METHOD_SCALE : TUTTI_METHOD_ADD,
        .format = (uint8_t)(real ? TUTTI_FORMAT_F16 + type - TUTTI_F16 : size / 4),
        .type = (uint8_t)type,
        .divides = op == TUTTI_AVG && !real,
    };
    if (op == TUTTI_PROD) {
        fold.method = TUTTI_METHOD_MULTIPLY;
        fold.identity = encode_repeat(encode_one(type), size);
    } else if (op == TUTTI_MIN || op == TUTTI_MAX) {
        /* After the flip, the wanted operand is the least, and the identity the greatest or a NaN.
         */
        fold.method = TUTTI_METHOD_LEAST;
        fold.flip = tutti_type_is_signed(type) ? signs : 0;
        if (op == TUTTI_MAX)
            fold.flip ^= real ? signs : UINT64_MAX;
        fold.identity = ~fold.flip;
    }
    return fold;
}

void tutti_encode_call(const struct tutti_call *call, struct tutti_gpu_call *op)
{
    *op = (struct tutti_gpu_call){
        .scale_is_address = call->scale_address != NULL,
        .input = call->input,
        .output = call->output,
        .signature = tutti_call_signature(call),
        .scale = call->scale_address ? (uintptr_t)call->scale_address : call->scale,
        /* Adding zeros to the one operand of a broadcast copies it. */
        .fold = {.method = TUTTI_METHOD_ADD, .format = TUTTI_FORMAT_64},
    };
    if (tutti_traits[call->kind].reduces)
        op->fold = tutti_encode_fold(call->type, call->op);
}

static void encode_head(const struct tutti_call *call, const struct tutti_plan *plan, size_t size,
                        struct tutti_gpu_call *op)
{
    tutti_encode_call(call, op);
    op->size = (uint32_t)size;
    op->lanes = plan->lanes;
    op->chunk = plan->chunk;
}

static unsigned encode_mask(const struct tutti_gpu_view *view, int32_t set)
{
    if (set != TUTTI_EVERY_RANK)
        return 1U << (set ^ view->rank);
    unsigned mask = 0;
    for (int rank = 0; rank < view->ranks; rank++)
        mask |= 1U << (rank ^ view->rank);
    return mask;
}

/* No two signatures have the same mark. PreMulSum needs its peers' headers anyway. */
static uint32_t encode_mark(const struct tutti_call *call)
{
    enum {
        ARITHMETICS = TUTTI_TYPES * TUTTI_PREMULSUM,
        REDUCTIONS = (2 + TUTTI_FLAGGED_RANKS) * ARITHMETICS,
    };
    static_assert(REDUCTIONS + TUTTI_SEND * TUTTI_FLAGGED_RANKS <= 1 << 10, "a form has ten bits");
    const bool reduces = tutti_traits[call->kind].reduces;
    if (!call->bytes || call->bytes >> 22 || call->guise ||
        (reduces && call->op == TUTTI_PREMULSUM))
        return 0;
    const unsigned root = (unsigned)call->peer;
    const unsigned reduction =
        call->kind == TUTTI_REDUCE ? 2 + root : call->kind == TUTTI_ALL_REDUCE;
    const unsigned form = reduces ? reduction * ARITHMETICS + call->op * TUTTI_TYPES + call->type
                                  : REDUCTIONS + call->kind * TUTTI_FLAGGED_RANKS + root;
    return (uint32_t)call->bytes << 10 | form;
}

/* In aligned buffers only the last word can be ragged, unless pieces lie end to end. */
static uint16_t encode_tidy_lanes(const struct tutti_call *call, const struct tutti_plan *plan)
{
    const uint64_t stride = plan->scatters || plan->gathers ? plan->piece : 0;
    if (((uintptr_t)call->input | (uintptr_t)call->output | stride) % 8)
        return 0;
    return (uint16_t)(plan->extent % 8 ? (plan->extent - 1) % plan->piece / plan->chunk
                                       : plan->lanes);
}

void tutti_encode_flagged(const struct tutti_gpu *gpu, const struct tutti_call *call,
                          const struct tutti_plan *plan, struct tutti_gpu_flagged *op)
{
    const struct tutti_gpu_view *view = &gpu->view;
    const unsigned me = 1;
    const unsigned all = encode_mask(view, TUTTI_EVERY_RANK);
    const unsigned sources = encode_mask(view, plan->source);
    const unsigned sinks = encode_mask(view, plan->sink);
    const unsigned collectors = plan->relays ? all : sinks;
    const uint64_t bits = (uintptr_t)call->input | (uintptr_t)call->output | plan->extent | 8;
    *op = (struct tutti_gpu_flagged){
        .piece = (int32_t)plan->piece,
        .input_bytes = (int32_t)tutti_call_input_bytes(call, view->rank, view->ranks),
        .output_bytes = (int32_t)tutti_call_output_bytes(call, view->rank, view->ranks),
        .mark = encode_mark(call),
        .peers = (uint8_t)(all & ~me),
        .loads = (uint8_t)(sources & me ? (plan->scatters ? all : me) : 0),
        .pushes = (uint8_t)(sources & me ? collectors & ~me : 0),
        .collects = (uint8_t)(collectors & me ? sources & ~me : 0),
        .relays = (uint8_t)(plan->relays ? sinks & ~me : 0),
        .finishes = (uint8_t)(plan->relays && (sinks & me) ? all & ~me : 0),
        .stores = (uint8_t)(sinks & me ? (plan->gathers ? all : me) : 0),
        .folds = plan->relays || !plan->gathers,
        .unit = (uint8_t)(bits & -bits),
        .tidy_lanes = encode_tidy_lanes(call, plan),
        .course = plan->relays     ? TUTTI_RELAYED
                  : plan->scatters ? TUTTI_SCATTERED
                                   : TUTTI_SPREAD,
    };
    encode_head(call, plan, sizeof(*op), &op->call);
}

static enum tutti_kernel encode_brief(enum tutti_gpu_knack knack, unsigned course)
{
    return TUTTI_KERNEL_BRIEF + knack * TUTTI_COURSES + course;
}

enum tutti_kernel tutti_encode_kernel(const struct tutti_gpu_flagged *op)
{
    const struct tutti_gpu_fold *fold = &op->call.fold;
    /* A peer may run the call in a batch, and then relays each row before it sends the next. */
    if (op->call.chunk > 8 * TUTTI_TEAM)
        return op->course == TUTTI_RELAYED ? TUTTI_KERNEL_SINGLE : TUTTI_KERNEL_LONG;
    if (!op->mark || fold->method != TUTTI_METHOD_ADD || fold->divides)
        return TUTTI_KERNEL_SINGLE;
    switch (fold->format) {
    case TUTTI_FORMAT_BF16:
        return encode_brief(TUTTI_ADDS_BF16, op->course);
    case TUTTI_FORMAT_F32:
        return encode_brief(TUTTI_ADDS_F32, op->course);
    case TUTTI_FORMAT_F16:
        return encode_brief(TUTTI_ADDS_F16, op->course);
    case TUTTI_FORMAT_64:
        return encode_brief(op->folds ? TUTTI_ADDS_64 : TUTTI_KEEPS, op->course);
    default:
        return TUTTI_KERNEL_SINGLE;
    }
}

static uint64_t encode_area(const struct tutti_gpu *gpu, const struct tutti_call *call,
                            enum tutti_area area, int rank)
{
    if (area == TUTTI_INPUT || area == TUTTI_OUTPUT)
        return (uintptr_t)(area == TUTTI_INPUT ? call->input : call->output);
    return (uintptr_t)gpu->view.window + (uint64_t)rank * gpu->view.segment + gpu->slots_offset +
           (area == TUTTI_RELAY_SLOT ? gpu->shape.slot : 0);
}

static struct tutti_gpu_side encode_side(const struct tutti_gpu *gpu, const struct tutti_call *call,
                                         const struct tutti_side *side)
{
    const bool slot = side->area == TUTTI_POST_SLOT || side->area == TUTTI_RELAY_SLOT;
    struct tutti_gpu_side encoded = {side->offset, side->stride, (uint16_t)side->first,
                                     TUTTI_BASE_OFFER, false};
    if (slot || !side->remote) {
        encoded.base = slot ? TUTTI_BASE_SLOT : TUTTI_BASE_BUFFER;
        encoded.address += encode_area(gpu, call, side->area, side->remote ? 0 : gpu->view.rank);
        encoded.stride += side->remote ? gpu->view.segment : 0;
    }
    return encoded;
}

static void encode_step(const struct tutti_gpu *gpu, const struct tutti_call *call,
                        const struct tutti_plan *plan, const struct tutti_step *step,
                        struct tutti_gpu_step *encoded)
{
    const bool streams = plan->chunks > TUTTI_CACHED_CHUNKS;
    *encoded = (struct tutti_gpu_step){
        .from = encode_side(gpu, call, &step->from),
        .to = encode_side(gpu, call, &step->to),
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
static uint32_t encode_skew(const struct tutti_call *call, const struct tutti_plan *plan)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    const uintptr_t input = (uintptr_t)(call->input ? call->input : call->output);
    const uintptr_t output = call->output ? (uintptr_t)call->output : input;
    if (plan->pulls || (traits->scatters && !traits->reduces))
        return 1 + ((input | output | call->bytes) % 16 != 0);
    const uint64_t stride = traits->scatters || traits->gathers ? call->bytes : 0;
    return ((input ^ output) | stride) % 16 ? 0 : 1 + input % 16;
}

static void encode_direct(const struct tutti_gpu *gpu, const struct tutti_call *call,
                          const struct tutti_plan *staged, struct tutti_gpu_staged *op)
{
    struct tutti_plan plan;
    struct tutti_step step;
    tutti_plan_make_direct(&gpu->shape, call, staged, &plan);
    tutti_steps_direct(&plan, gpu->view.rank, gpu->view.ranks, &step);
    encode_step(gpu, call, staged, &step, &op->steps[TUTTI_STAGES]);
    op->steps[TUTTI_STAGES].trims = step.folds && (op->offers > 1 || step.extent % 16 != 0);
    const uint32_t chunks = (uint32_t)plan.chunks;
    op->schedules[1] = (struct tutti_gpu_schedule){
        .chunks = chunks,
        .rounds = chunks + 1,
        .quiet = chunks - 1,
        .signals = 1,
        .chunk = plan.chunk,
        .first_step = TUTTI_STAGES,
        .stages = 1,
        .releases = step.to.remote && step.writes,
    };
}

/* A source that keeps all that it posts writes its output at once, and spares a pass over the
 * input. */
static void encode_keeping(const struct tutti_gpu *gpu, const struct tutti_call *call,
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

void tutti_encode_staged(const struct tutti_gpu *gpu, const struct tutti_call *call,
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
        .relay = steps.relays_too ? encode_area(gpu, call, TUTTI_RELAY_SLOT, rank) : 0,
        .negotiates = plan->direct,
        .schedules[0] = {.chunks = (uint32_t)plan->chunks,
                         .rounds = (uint32_t)steps.rounds,
                         .signals = (uint32_t)steps.signals,
                         .chunk = plan->chunk,
                         .stages = TUTTI_STAGES,
                         .releases = true},
    };
    encode_head(call, plan, sizeof(*op), &op->call);
    for (int stage = 0; stage < TUTTI_STAGES; stage++)
        encode_step(gpu, call, plan, &steps.of[stage], &op->steps[stage]);
    op->tidy = (ends | plan->extent) % 16 == 0;
    if (op->tidy)
        encode_keeping(gpu, call, plan, op);
    const uint32_t skew = plan->direct ? encode_skew(call, plan) : 0;
    op->offers = skew && tutti_buffers_offer(gpu, call, op) ? skew : 0;
    if (op->offers)
        encode_direct(gpu, call, plan, op);
}

uint32_t tutti_encode_transfers(const struct tutti_gpu *gpu, const struct tutti_call *calls,
                                size_t count, struct tutti_gpu_transfer *transfers)
{
    uint32_t first = 0;
    size_t head = 0;
    for (size_t i = 0; i < count; i++) {
        const struct tutti_spread spread = tutti_plan_spread(&gpu->shape, calls[i].bytes);
        transfers[i] = (struct tutti_gpu_transfer){
            .input = calls[i].input,
            .output = calls[i].output,
            .bytes = calls[i].bytes,
            .share = spread.share,
            .first = first,
            .channels = (uint16_t)spread.channels,
            .peer = (int16_t)calls[i].peer,
            .kind = (uint8_t)calls[i].kind,
            .guise = calls[i].guise,
            .noted = spread.noted && calls[i].kind != TUTTI_SELF,
            .last = i + 1 == count || !tutti_batch_same_chain(&calls[i], &calls[i + 1]),
        };
        if (calls[i].kind == TUTTI_SEND && spread.direct)
            tutti_buffers_offer_send(gpu, &transfers[i]);
        /* Kernels find a chain by its head, so only that needs the width. */
        transfers[head].width = (uint16_t)tutti_max(transfers[head].width, spread.channels);
        if (transfers[i].last) {
            first += transfers[head].width;
            head = i + 1;
        }
    }
    return first;
}
