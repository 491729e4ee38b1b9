/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "span/work.h"

#include <stdlib.h>

#include "host/host.h"

/* Elements that are widened at a time, so that they stay in the first-level cache. */
enum {
    TILE = 256
};

int tutti_bench_create(struct tutti_bench *bench, const struct tutti_map *map, const char *simd)
{
    const size_t rows = tutti_max(TUTTI_HIGH_RADIX, (uint64_t)map->widest);
    bench->ranks = map->ranks;
    bench->operands = calloc(rows, sizeof(*bench->operands));
    bench->tiles = calloc(rows * TILE, sizeof(*bench->tiles));
    return bench->operands && bench->tiles ? tutti_host_select_fold(simd, &bench->fold)
                                           : tutti_fail_memory();
}

void tutti_bench_destroy(struct tutti_bench *bench)
{
    free(bench->operands);
    free(bench->tiles);
}

static const char *work_row(const struct tutti_work *work, int row)
{
    return row == work->operand ? work->own : work->from + (uint64_t)row * work->from_stride;
}

/* Folds in fp32, converting whichever side is not that. */
static void bench_fold_wide(const struct tutti_bench *bench, const struct tutti_work *work,
                            struct tutti_fold fold)
{
    const enum tutti_type type = fold.type;
    const size_t size = tutti_type_size(type);
    const size_t count = fold.count;
    fold.type = TUTTI_F32;
    for (size_t at = 0; at < count; at += TILE) {
        fold.count = tutti_min(TILE, count - at);
        for (int row = 0; row < work->rows; row++) {
            float *tile = bench->tiles + (size_t)row * TILE;
            bench->operands[row] = tile;
            if (work->flags & TUTTI_FOLD_FROM_WIDE)
                bench->operands[row] = work_row(work, row) + at * sizeof(float);
            else
                tutti_fold_widen(type, work_row(work, row) + at * size, tile, fold.count);
        }
        fold.result = bench->tiles;
        if (work->flags & TUTTI_FOLD_TO_WIDE)
            fold.result = work->to + at * sizeof(float);
        bench->fold(&fold);
        if (!(work->flags & TUTTI_FOLD_TO_WIDE))
            tutti_fold_narrow(type, bench->tiles, work->to + at * size, fold.count);
    }
}

void tutti_bench_run(const struct tutti_bench *bench, const struct tutti_work *work)
{
    if (!work->call) {
        for (uint64_t row = 0; row < (uint64_t)work->rows; row++)
            memmove(work->to + (int64_t)(row * work->to_stride),
                    work->from + (int64_t)(row * work->from_stride), work->bytes);
        return;
    }
    const struct tutti_fold fold = {.type = work->call->type,
                                    .op = work->op,
                                    .operands = work->rows,
                                    .sources = bench->operands,
                                    .scales = work->scales,
                                    .divisor = bench->ranks,
                                    .result = work->to,
                                    .count = work->bytes / tutti_type_size(work->call->type)};
    if (work->flags & (TUTTI_FOLD_FROM_WIDE | TUTTI_FOLD_TO_WIDE)) {
        bench_fold_wide(bench, work, fold);
        return;
    }
    for (int row = 0; row < work->rows; row++)
        bench->operands[row] = work_row(work, row);
    bench->fold(&fold);
}
