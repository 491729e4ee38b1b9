/* SPDX-License-Identifier: BSD-3-Clause */
/* Puts a point's inputs in a rank's buffers, and compares its outputs. */
#include "config.h"

#include <sys/param.h>

#include "cmd/bench/rank.h"

void bench_check_aim(struct bench_rank *self, const struct bench_point *point)
{
    struct bench_call *call = &self->call;
    const size_t offset = point->offset * tutti_type_size(point->type);
    const size_t own_block = (size_t)call->rank * bench_point_block_bytes(point);
    call->point = point;
    call->input = self->device.buffers[0] + offset;
    call->output = self->device.buffers[1] + offset;
    if (point->place == BENCH_IN_PLACE) {
        call->input = call->output + (bench_point_has(point, BENCH_JOINS) ? own_block : 0);
        call->output += bench_point_has(point, BENCH_SPLITS) ? own_block : 0;
    }
    /* Each call of a group has data of its own. */
    self->seed += BENCH_MOST_GROUPED;
}

/* Uploads one period, and doubles it on the device until the input is full. */
static void fill_member(struct bench_rank *self, unsigned member)
{
    const struct bench_point *point = self->call.point;
    const struct bench_data data = {point, self->seed + member, self->call.rank, 0};
    const size_t size = tutti_type_size(point->type);
    const size_t count = point->count * bench_point_blocks(point, BENCH_SPLITS);
    char *input = self->call.input + member * bench_point_stride(point);
    size_t filled = MIN(count, BENCH_PERIOD);
    /* The window's last upload must be over. */
    self->ops->wait(&self->device);
    bench_data_generate(&data, self->device.window, filled);
    self->ops->copy(&self->device, input, self->device.window, filled * size);
    for (; filled < count; filled *= 2)
        self->ops->copy(&self->device, input + filled * size, input,
                        MIN(filled, count - filled) * size);
}

void bench_check_fill(struct bench_rank *self)
{
    for (unsigned member = 0; member < bench_point_calls(self->call.point); member++)
        fill_member(self, member);
}

void bench_check_poison(struct bench_rank *self, unsigned char byte)
{
    const struct bench_point *point = self->call.point;
    const size_t earlier = (bench_point_calls(point) - 1) * bench_point_stride(point);
    self->ops->set(&self->device, self->call.output, byte,
                   earlier +
                       bench_point_block_bytes(point) * bench_point_blocks(point, BENCH_JOINS));
}

static int source_of(const struct bench_point *point, int rank, int block)
{
    if (bench_point_has(point, BENCH_REDUCES))
        return BENCH_REDUCTION;
    if (bench_point_has(point, BENCH_JOINS))
        return block;
    if (bench_point_has(point, BENCH_FROM_ROOT))
        return point->root;
    return (rank + point->ranks - 1) % point->ranks;
}

/* The element of a source's input at which this rank's share starts. */
static size_t first_of(const struct bench_point *point, int source, int rank)
{
    if (!point->ragged)
        return bench_point_has(point, BENCH_SPLITS) ? (size_t)rank * point->count : 0;
    size_t first = 0;
    for (int peer = 0; peer < rank; peer++)
        first += bench_point_piece(point, source, peer);
    return first;
}

static void expect(struct bench_rank *self, const struct bench_data *data, size_t count)
{
    if (data->seed != self->expectation.seed || data->source != self->expectation.source)
        bench_data_generate(data, self->expected, MIN(count, BENCH_PERIOD));
    self->expectation = *data;
}

static size_t count_wrong_on_host(struct bench_rank *self, const char *output, size_t total)
{
    const struct bench_point *point = self->call.point;
    const size_t size = tutti_type_size(point->type);
    const size_t stride = BENCH_WINDOW_BYTES / size / BENCH_PERIOD * BENCH_PERIOD;
    size_t wrong = 0;
    for (size_t start = 0; start < total; start += stride) {
        const size_t count = MIN(stride, total - start);
        self->ops->copy(&self->device, self->device.window, output + start * size, count * size);
        self->ops->wait(&self->device);
        for (size_t i = 0; i < count; i += BENCH_PERIOD)
            wrong += bench_data_count_wrong(point, self->device.window + i * size, self->expected,
                                            MIN(BENCH_PERIOD, count - i));
    }
    return wrong;
}

/* An output is right if its first period is, and each later element equals that a period before. */
static size_t count_wrong_in(struct bench_rank *self, const char *output, size_t count)
{
    const size_t size = tutti_type_size(self->call.point->type);
    if (count > BENCH_PERIOD && !count_wrong_on_host(self, output, BENCH_PERIOD) &&
        self->ops->equal(&self->device, output, output + BENCH_PERIOD * size, count - BENCH_PERIOD,
                         size))
        return 0;
    return count_wrong_on_host(self, output, count);
}

static size_t count_wrong_in_member(struct bench_rank *self, unsigned member)
{
    const struct bench_point *point = self->call.point;
    const int rank = self->call.rank;
    const char *output = self->call.output + member * bench_point_stride(point);
    size_t wrong = 0;
    for (int block = 0; (size_t)block < bench_point_blocks(point, BENCH_JOINS); block++) {
        const int source = source_of(point, rank, block);
        const size_t count = bench_point_piece(point, source, rank);
        expect(
            self,
            &(struct bench_data){point, self->seed + member, source, first_of(point, source, rank)},
            count);
        wrong += count_wrong_in(self, output, count);
        output += count * tutti_type_size(point->type);
    }
    return wrong;
}

uint64_t bench_check_count_wrong(struct bench_rank *self)
{
    const struct bench_point *point = self->call.point;
    size_t wrong = 0;
    if (!bench_point_has(point, BENCH_TO_ROOT) || self->call.rank == point->root)
        for (unsigned member = 0; member < bench_point_calls(point); member++)
            wrong += count_wrong_in_member(self, member);
    return (uint64_t)bench_vote(self, (double)wrong).sum;
}
