/* SPDX-License-Identifier: BSD-3-Clause */
/* Cuts a reduction into passes over whole vectors, and picks the instruction set that runs them. */
#include "config.h"

#include "host/fold.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "host/fold_environment.h"
#include "host/fold_isa.h"
#include "util/sync.h"

/* Partial results go through the stack a tile at a time, and so stay in the first-level cache. */
enum {
    FOLD_TILE_BYTES = 2048,
};

struct fold_tile {
    alignas(64) unsigned char bytes[FOLD_TILE_BYTES];
};

static struct fold_divisor fold_divisor_of(enum tutti_type type, int operands)
{
    const int bits = 8 * (int)tutti_type_size(type);
    /* Any divisor past a byte's range gives zero, as 256 does. */
    const uint64_t divisor = bits == 8 && operands > 256 ? 256 : operands;
    if (divisor == 1)
        return (struct fold_divisor){0};
    const int log = 64 - __builtin_clzll(divisor - 1);
    /* (2^log - divisor) * 2^64 / divisor, by long division in 32-bit digits. */
    const uint64_t excess = ((1ULL << log) - divisor) << 32;
    const uint64_t fraction = (excess / divisor) << 32 | ((excess % divisor) << 32) / divisor;
    return (struct fold_divisor){(fraction >> (64 - bits)) + 1, 1, log - 1};
}

/* Runs at most FOLD_RADIX operands, and uses up the pass. A remainder's result is a stage. */
TUTTI_INLINE void fold_leaf(const struct fold_isa *isa, struct fold_pass *pass)
{
    struct fold_stages stages;
    if (pass->bytes < isa->vector_bytes)
        isa->gather(pass, &stages);
    isa->kernels[pass->type][pass->op](pass);
}

/* Combines the partial results of a pass, which are scaled already but not yet divided. */
static void fold_join(const struct fold_isa *isa, const struct fold_pass *pass,
                      struct fold_tile *tiles, int count)
{
    const void *sources[FOLD_RADIX];
    for (int i = 0; i < FOLD_RADIX; i++)
        sources[i] = &tiles[i];
    struct fold_pass join = *pass;
    join.op = tutti_operator_scales(pass->op, pass->type) ? TUTTI_SUM : pass->op;
    join.operands = count;
    join.sources = sources;
    join.offset = 0;
    join.bytes = pass->bytes < isa->vector_bytes ? isa->vector_bytes : pass->bytes;
    const int parts = fold_parts(pass->type, pass->op);
    if (parts == 1) {
        isa->kernels[join.type][join.op](&join);
        return;
    }
    struct fold_pass wide = join;
    wide.type = TUTTI_F32;
    wide.bytes *= parts;
    wide.result = pass->widened ? pass->result : tiles;
    wide.copy = NULL;
    wide.streams = false;
    isa->kernels[wide.type][wide.op](&wide);
    if (!pass->widened)
        isa->narrow[join.type](&join);
}

/* Folds up to FOLD_RADIX subtrees into a tile each, then joins them. */
static void fold_tree(const struct fold_isa *isa, const struct fold_pass *pass)
{
    if (pass->operands <= FOLD_RADIX) {
        struct fold_pass leaf = *pass;
        fold_leaf(isa, &leaf);
        return;
    }
    int span = FOLD_RADIX;
    while (span <= (pass->operands - 1) / FOLD_RADIX)
        span *= FOLD_RADIX;

    struct fold_tile tiles[FOLD_RADIX];
    struct fold_pass child = *pass;
    child.widened = true;
    child.copy = NULL;
    child.streams = false;
    if (pass->op == TUTTI_AVG && !tutti_type_is_float(pass->type))
        child.op = TUTTI_SUM;
    int count = 0;
    for (int first = 0; first < pass->operands; first += child.operands, count++) {
        child.operands = pass->operands - first < span ? pass->operands - first : span;
        child.sources = pass->sources + first;
        child.scales = pass->scales ? pass->scales + first : NULL;
        child.result = &tiles[count];
        fold_tree(isa, &child);
    }
    fold_join(isa, pass, tiles, count);
}

static void fold_tiles(const struct fold_isa *isa, const struct fold_pass *pass)
{
    const size_t step = FOLD_TILE_BYTES / fold_parts(pass->type, pass->op);
    struct fold_pass tile = *pass;
    for (size_t done = 0; done < pass->bytes; done += step) {
        tile.offset = pass->offset + done;
        tile.bytes = pass->bytes - done < step ? pass->bytes - done : step;
        tile.result = (char *)pass->result + done;
        tile.copy = pass->copy ? (char *)pass->copy + done : NULL;
        fold_tree(isa, &tile);
    }
}

TUTTI_INLINE void fold_passes(const struct fold_isa *isa, struct fold_pass *pass)
{
    if (pass->operands <= FOLD_RADIX)
        fold_leaf(isa, pass);
    else
        fold_tiles(isa, pass);
}

TUTTI_INLINE void fold_scatter_pieces(char *to, size_t bytes, const unsigned char *first,
                                      const unsigned char *last, size_t piece)
{
    memcpy(to, first, piece);
    memcpy(to + bytes - piece, last, piece);
}

/* Undoes a gather, with copies whose sizes are constants. */
TUTTI_INLINE void fold_scatter(const struct fold_isa *isa, char *to, size_t bytes,
                               const struct fold_stage *stage)
{
    const unsigned char *last = stage->bytes + isa->vector_bytes / 2;
    if (bytes >= 16)
        fold_scatter_pieces(to, bytes, stage->bytes, last, 16);
    else if (bytes >= 8)
        fold_scatter_pieces(to, bytes, stage->bytes, last, 8);
    else if (bytes >= 4)
        fold_scatter_pieces(to, bytes, stage->bytes, last, 4);
    else if (bytes >= 2)
        fold_scatter_pieces(to, bytes, stage->bytes, last, 2);
    else
        fold_scatter_pieces(to, bytes, stage->bytes, last, 1);
}

/* Uses up the pass. */
TUTTI_INLINE void fold_remainder(const struct fold_isa *isa, const struct tutti_fold *fold,
                                 struct fold_pass *pass, size_t bytes, struct fold_stage *stage)
{
    const size_t offset = pass->offset;
    pass->bytes = bytes;
    pass->result = stage;
    pass->copy = NULL;
    fold_passes(isa, pass);
    fold_scatter(isa, (char *)fold->result + offset, bytes, stage);
    if (fold->copy)
        fold_scatter(isa, (char *)fold->copy + offset, bytes, stage);
}

/* Runs as many whole vectors as there are, and returns the bytes left. */
TUTTI_INLINE size_t fold_vectors(const struct fold_isa *isa, const struct tutti_fold *fold,
                                 struct fold_pass *pass, size_t bytes)
{
    if (bytes < isa->vector_bytes)
        return bytes;
    pass->bytes = bytes & -isa->vector_bytes;
    pass->result = (char *)fold->result + pass->offset;
    pass->copy = fold->copy ? (char *)fold->copy + pass->offset : NULL;
    fold_passes(isa, pass);
    pass->offset += pass->bytes;
    return bytes - pass->bytes;
}

TUTTI_INLINE void fold_range(const struct fold_isa *isa, const struct tutti_fold *fold,
                             size_t offset, size_t bytes, bool streams)
{
    struct fold_pass pass = {.type = fold->type,
                             .op = fold->op,
                             .operands = fold->operands,
                             .streams = streams,
                             .sources = fold->sources,
                             .offset = offset};
    if (tutti_operator_scales(fold->op, fold->type))
        pass.scales = fold->scales;
    else if (fold->op == TUTTI_AVG)
        pass.divisor = fold_divisor_of(fold->type, fold->divisor ? fold->divisor : fold->operands);

    bytes = fold_vectors(isa, fold, &pass, bytes);
    pass.streams = false;
    if (isa->narrower) {
        isa = isa->narrower;
        bytes = fold_vectors(isa, fold, &pass, bytes);
    }
    struct fold_stage stage;
    if (bytes > 0)
        fold_remainder(isa, fold, &pass, bytes, &stage);
}

/* Only whole, aligned vectors can bypass the cache. */
static void fold_streaming(const struct fold_isa *isa, const struct tutti_fold *fold, size_t bytes)
{
    const size_t head = -(uintptr_t)fold->result & (isa->vector_bytes - 1);
    if (head)
        fold_range(isa, fold, 0, head, false);
    fold_range(isa, fold, head, bytes - head, true);
    tutti_fence_streams();
}

/* The kernels sit behind pointers, so no arithmetic can leave the default environment. */
static void fold_run(const struct fold_isa *isa, const struct tutti_fold *fold)
{
    /* Max and Min compare floats as integers. */
    const bool rounds =
        tutti_type_is_float(fold->type) && fold->op != TUTTI_MAX && fold->op != TUTTI_MIN;
    const size_t bytes = fold->count * tutti_type_size(fold->type);
    struct fold_environment saved = {0};
    if (rounds)
        fold_environment_enter(&saved);
    if (fold->streams && bytes >= FOLD_TILE_BYTES)
        fold_streaming(isa, fold, bytes);
    else
        fold_range(isa, fold, 0, bytes, false);
    if (rounds)
        fold_environment_leave(&saved);
}

static void fold_portable(const struct tutti_fold *fold)
{
    fold_run(&tutti_fold_portable, fold);
}

#ifdef __x86_64__
static void fold_avx2(const struct tutti_fold *fold)
{
    fold_run(&tutti_fold_avx2, fold);
}

static void fold_avx512(const struct tutti_fold *fold)
{
    fold_run(&tutti_fold_avx512, fold);
}

/* The builtin also asks whether the kernel saves the registers, but not every one knows F16C. */
static bool fold_has_avx2(void)
{
    unsigned eax, ebx, ecx, edx;
    __builtin_cpu_init();
    return __builtin_cpu_supports("avx2") && __get_cpuid(1, &eax, &ebx, &ecx, &edx) &&
           (ecx & bit_F16C);
}

static bool fold_has_avx512(void)
{
    return fold_has_avx2() && __builtin_cpu_supports("avx512f") &&
           __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq");
}
#endif

#ifdef __aarch64__
static void fold_neon(const struct tutti_fold *fold)
{
    fold_run(&tutti_fold_neon, fold);
}
#endif

static bool fold_accepts(const char *wanted, const char *isa)
{
    return strcmp(wanted, isa) == 0 || strcmp(wanted, "auto") == 0;
}

tutti_fold_fn tutti_fold_select(const char *isa)
{
#ifdef __x86_64__
    if (fold_accepts(isa, "avx512") && fold_has_avx512())
        return fold_avx512;
    if (fold_accepts(isa, "avx2") && fold_has_avx2())
        return fold_avx2;
#endif
#ifdef __aarch64__
    if (fold_accepts(isa, "neon"))
        return fold_neon;
#endif
    return fold_accepts(isa, "portable") ? fold_portable : NULL;
}
