/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "job.h"

#include <stdlib.h>

/* The low bits of a term. */
enum {
    TERM_INEXACT = 1, /* rounding to the element type would change it */
    TERM_WIDE = 2,    /* it is stored as fp32 */
    TERM_PRESENT = 4,
    TERM_RUBBISH = 8, /* a whole term */
};

static uint64_t term_make(uint64_t a, uint64_t b, bool inexact)
{
    return check_hash(a, b) << 3 | TERM_PRESENT | inexact;
}

static uint64_t term_leaf(const struct job *job, int index)
{
    return term_make(job->salt, (uint64_t)index, false);
}

static uint64_t term_combine(const struct job *job, uint64_t left, uint64_t right)
{
    return term_make(left, right, job->widening > 1);
}

static uint64_t term_scale(const struct job *job, uint64_t term, int rank)
{
    return term_combine(job, term, term_leaf(job, -1 - rank));
}

static uint64_t term_round(uint64_t term)
{
    return term & TERM_INEXACT ? term_make(term, 'r', false) : term;
}

static uint64_t term_divide(const struct job *job, uint64_t term)
{
    return job->map->ranks > 1 ? term_make(term, '/', false) : term;
}

/* From the top down, so that it shares nothing with job_fold(). */
static uint64_t promise_tree(const struct job *job, const uint64_t *terms, int count)
{
    int left = 1;
    if (count == 1)
        return terms[0];
    while (2 * left < count)
        left *= 2;
    return term_combine(job, promise_tree(job, terms, left),
                        promise_tree(job, terms + left, count - left));
}

/* What docs/arithmetic.md promises. */
static uint64_t promise_total(const struct job *job)
{
    const struct tutti_map *map = job->map;
    const bool averages = job->call.op == TUTTI_AVG && map->ranks > 1;
    const bool real = tutti_type_is_float(job->call.type);
    const bool scales = job->call.op == TUTTI_PREMULSUM || (averages && real);
    uint64_t *inputs = check_allocate((size_t)map->ranks, 2 * sizeof(uint64_t));
    uint64_t *hosts = inputs + map->ranks;
    for (int host = 0; host < map->hosts; host++) {
        int count = 0;
        for (int rank = 0; rank < map->ranks; rank++) {
            if (map->host_of[rank] == host)
                inputs[count++] =
                    scales ? term_scale(job, term_leaf(job, rank), rank) : term_leaf(job, rank);
        }
        hosts[host] = term_round(promise_tree(job, inputs, count));
    }
    const uint64_t total = term_round(promise_tree(job, hosts, map->hosts));
    free(inputs);
    return averages && !real ? term_divide(job, total) : total;
}

struct tutti_call job_call(const struct job *job, int rank)
{
    struct tutti_call call = job->call;
    if (call.kind != TUTTI_SEND)
        return call;
    if (rank == call.peer) {
        call.kind = rank == job->sender ? TUTTI_SELF : TUTTI_RECV;
        call.peer = job->sender;
    } else if (rank != job->sender) {
        call.bytes = 0;
    }
    return call;
}

void job_start(struct job *job, const struct tutti_map *map, const struct tutti_call *call,
               uint64_t chunk)
{
    const bool rounds = tutti_type_is_float(call->type) && tutti_type_size(call->type) < 4 &&
                        call->op != TUTTI_MIN && call->op != TUTTI_MAX;
    const uint64_t in_place = call->kind == TUTTI_SEND ? 0 : random_below(3);
    *job = (struct job){
        .map = map,
        .call = *call,
        .sender = (int)random_below((uint64_t)map->ranks),
        .chunk = chunk,
        .widening = rounds ? 4 / (int)tutti_type_size(call->type) : 1,
        .salt = random_below(UINT64_MAX),
        .of = check_allocate((size_t)map->ranks, sizeof(*job->of)),
    };
    job->total = tutti_traits[call->kind].reduces ? promise_total(job) : term_leaf(job, 0);
    for (int rank = 0; rank < map->ranks; rank++) {
        const struct tutti_call own = job_call(job, rank);
        job->of[rank] =
            (struct buffers){.in_place = in_place > random_below(2),
                             .bytes = {tutti_call_input_bytes(&own, rank, map->ranks),
                                       tutti_call_output_bytes(&own, rank, map->ranks)}};
    }
}

void job_free(struct job *job)
{
    for (int rank = 0; rank < job->map->ranks; rank++)
        memory_free(&job->of[rank].written);
    free(job->of);
}

/*
 * Numbers the bytes of all blocks. Any one-to-one numbering is sound. This one follows the order in
 * which they travel, so that thousands of blocks make one value.
 */
static struct value job_label(const struct job *job, uint64_t term, uint64_t block, uint64_t offset,
                              uint64_t bytes)
{
    const uint64_t start = offset < job->chunk ? 0 : tutti_round_down(offset, job->chunk);
    const uint64_t piece = tutti_min(job->chunk, job->call.bytes - start);
    if (job->call.kind != TUTTI_ALL_TO_ALL)
        block = (uint64_t)job->map->block_of[block];
    return (struct value){term, start * (uint64_t)job->map->ranks + block * piece + offset - start,
                          tutti_min(bytes, start + piece - offset)};
}

/* What an input starts with, or an output must end with. */
static struct value job_value(const struct job *job, int rank, enum tutti_space space,
                              uint64_t offset, uint64_t bytes)
{
    const struct tutti_traits *traits = &tutti_traits[job->call.kind];
    const bool input = space == TUTTI_IN_INPUT;
    const uint64_t term = input && traits->reduces ? term_leaf(job, rank) : job->total;
    if (!traits->scatters && !traits->gathers)
        return (struct value){term, offset, bytes};
    const uint64_t block = offset / job->call.bytes;
    offset %= job->call.bytes;
    if (traits->scatters && traits->gathers)
        return job_label(job, term + 8 * (input ? block : (uint64_t)rank),
                         input ? (uint64_t)rank : block, offset, bytes);
    return job_label(job, term, input == traits->scatters ? block : (uint64_t)rank, offset, bytes);
}

/* In place, the smaller buffer is the rank's own block of the larger. */
static struct value job_read_input(const struct job *job, const struct spot *spot, uint64_t offset,
                                   uint64_t bytes)
{
    const struct tutti_traits *traits = &tutti_traits[job->call.kind];
    const struct buffers *buffers = &job->of[spot->rank];
    const uint64_t own = (uint64_t)spot->rank * job->call.bytes;
    const uint64_t alias = offset + (traits->gathers ? own : 0) - (traits->scatters ? own : 0);
    struct value value = job_value(job, spot->rank, TUTTI_IN_INPUT, offset, bytes);
    if (!buffers->in_place || spot->copied || alias >= buffers->bytes[TUTTI_IN_OUTPUT])
        return value;
    const struct value last = job_value(job, spot->rank, TUTTI_IN_OUTPUT, alias, value.bytes);
    const struct value now = memory_read(&buffers->written, last.at, last.bytes);
    if (now.term && (now.term != value.term || now.at != value.at))
        check_fail("reads an input that has been overwritten");
    value.bytes = now.bytes;
    return value;
}

static bool job_holds(const struct job *job, const struct spot *spot, uint64_t offset,
                      uint64_t bytes)
{
    const enum tutti_space space = spot->place.space;
    const uint64_t limit = spot->memory ? spot->limit : job->of[spot->rank].bytes[space];
    if (offset <= limit && bytes <= limit - offset)
        return true;
    check_fail("goes outside %s", spot->memory ? "its working memory" : "a buffer");
    return false;
}

static struct value job_read(const struct job *job, const struct spot *spot, uint64_t at,
                             uint64_t bytes)
{
    const uint64_t offset = spot->place.offset + at;
    struct value value = {0, 0, bytes};
    if (!job_holds(job, spot, offset, bytes))
        return value;
    if (spot->memory) {
        value = memory_read(spot->memory, offset, bytes);
    } else if (spot->place.space == TUTTI_IN_INPUT) {
        value = job_read_input(job, spot, offset, bytes);
    } else {
        value = job_value(job, spot->rank, TUTTI_IN_OUTPUT, offset, bytes);
        value = memory_read(&job->of[spot->rank].written, value.at, value.bytes);
    }
    if (!(value.term & TERM_PRESENT))
        check_fail("reads what has not been written");
    return value;
}

static void job_write(struct job *job, const struct spot *spot, uint64_t at, struct value value)
{
    const uint64_t offset = spot->place.offset + at;
    if (spot->place.space == TUTTI_IN_INPUT)
        check_fail("writes to an input");
    if (*check_fault || !job_holds(job, spot, offset, value.bytes))
        return;
    if (spot->memory) {
        if (memory_write(spot->memory, offset, value) && !spot->reusable)
            check_fail("overwrites working memory");
        return;
    }
    for (uint64_t done = 0; done < value.bytes;) {
        const struct value due =
            job_value(job, spot->rank, TUTTI_IN_OUTPUT, offset + done, value.bytes - done);
        if (due.term != value.term || due.at != value.at + done)
            check_fail("writes a wrong value to an output");
        memory_write(&job->of[spot->rank].written, due.at, due);
        done += due.bytes;
    }
}

void job_copy(struct job *job, const struct spot *from, const struct spot *to, uint64_t bytes)
{
    for (uint64_t at = 0; at < bytes && !*check_fault;) {
        const struct value value = job_read(job, from, at, bytes - at);
        if (to)
            job_write(job, to, at, value);
        at += value.bytes;
    }
}

/* Reads the operands' terms. Returns the elements that they have in common, as if not wide. */
static struct value job_open(const struct job *job, const struct operand *operands, int count,
                             unsigned flags, struct value range, uint64_t *terms)
{
    const uint64_t width = flags & TUTTI_FOLD_FROM_WIDE ? (uint64_t)job->widening : 1;
    const uint64_t size = tutti_type_size(job->call.type);
    struct value common = range;
    for (int i = 0; i < count; i++) {
        const struct value value =
            job_read(job, &operands[i].spot, range.at * width, common.bytes * width);
        if (!(value.term & TERM_WIDE) != !(flags & TUTTI_FOLD_FROM_WIDE))
            check_fail("folds an operand of the wrong width");
        if ((i && value.at != common.at * width) || (value.at | value.bytes) % (size * width))
            check_fail("folds elements that do not line up");
        common = (struct value){0, value.at / width, value.bytes / width};
        terms[i] = value.term & ~(uint64_t)TERM_WIDE;
        if (flags & TUTTI_FOLD_SCALES)
            terms[i] = term_scale(job, terms[i], operands[i].scaler);
    }
    return common;
}

void job_fold(struct job *job, const struct operand *operands, int count, unsigned flags,
              const struct spot *results, int copies, uint64_t bytes)
{
    const uint64_t width = flags & TUTTI_FOLD_TO_WIDE ? (uint64_t)job->widening : 1;
    uint64_t *terms = check_allocate((size_t)count, sizeof(*terms));
    for (uint64_t at = 0; at < bytes && !*check_fault;) {
        const struct value common =
            job_open(job, operands, count, flags, (struct value){0, at, bytes - at}, terms);
        for (int step = 1; step < count; step *= 2) {
            for (int i = 0; i + step < count; i += 2 * step)
                terms[i] = term_combine(job, terms[i], terms[i + step]);
        }
        uint64_t term = flags & TUTTI_FOLD_TO_WIDE ? terms[0] | TERM_WIDE : term_round(terms[0]);
        if (flags & TUTTI_FOLD_DIVIDES)
            term = term_divide(job, term);
        for (int i = 0; i < copies; i++)
            job_write(job, &results[i], at * width,
                      (struct value){term, common.at * width, common.bytes * width});
        at += common.bytes;
    }
    free(terms);
}

void job_spoil(struct job *job, const struct spot *spot, uint64_t from, uint64_t to)
{
    if (from < to)
        job_write(job, spot, from,
                  (struct value){TERM_RUBBISH, spot->place.offset + from, to - from});
}

/* Only labels of the output are ever written, so it is enough to count them. */
void job_finish(const struct job *job, int rank)
{
    const struct buffers *buffers = &job->of[rank];
    uint64_t written = 0;
    for (uint64_t at = 0; at < UINT64_MAX;) {
        const struct value value = memory_read(&buffers->written, at, UINT64_MAX - at);
        written += value.term ? value.bytes : 0;
        at += value.bytes;
    }
    if (written != buffers->bytes[TUTTI_IN_OUTPUT])
        check_fail("leaves part of its output unwritten");
}

void job_locate(const struct job *job)
{
    char text[TUTTI_SIGNATURE_TEXT];
    check_locate(", %s, %d ranks on %d hosts of %d to %d in pods of %d",
                 tutti_signature_describe(tutti_call_signature(&job->call), text), job->map->ranks,
                 job->map->hosts, job->map->rails, job->map->widest, job->map->pod);
}
