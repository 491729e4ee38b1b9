/* SPDX-License-Identifier: BSD-3-Clause */
/* The suites, and the other defaults. */
#include "config.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "cmd/bench/corners.h"
#include "cmd/command.h"

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define ALL(count) (BENCH_BIT(count) - 1)
#define CLASSICS                                                                                   \
    (BENCH_BIT(BENCH_ALL_REDUCE) | BENCH_BIT(BENCH_ALL_GATHER) | BENCH_BIT(BENCH_REDUCE_SCATTER) | \
     BENCH_BIT(BENCH_BROADCAST))
#define TWO_TYPES (BENCH_BIT(TUTTI_BF16) | BENCH_BIT(TUTTI_F32))
#define HOST_MEMORY BENCH_BIT(BENCH_CORNER_HOST_MEMORY)

#define BATCH_SECONDS 4e-3
#define CORNER_BATCH_SECONDS 5e-4

struct preset {
    unsigned collectives;
    unsigned types;
    unsigned modes;
    int ranks[4]; /* up to a 0 */
    size_t smallest;
    size_t largest;
    double factor;
    size_t scored; /* 0: every size */
    enum bench_memory memory;
    bool copy;
    bool costs;
    bool network; /* a host for each rank, idle launches, and the peer with its best sockets too */
    bool corners;
};

static const struct preset no_suite = {
    BENCH_BIT(BENCH_ALL_REDUCE),
    BENCH_BIT(TUTTI_F32),
    .smallest = 8,
    .largest = 128 * MIB,
    .factor = 4,
    .memory = BENCH_ANY_MEMORY,
    .costs = true,
};

const char *const bench_suite_names[] = {"gpu", "p2p", "network", "host", "corners", NULL};

/* clang-format off */
static const struct preset suites[] = {
    {CLASSICS, TWO_TYPES, ALL(BENCH_MODES), {2, 4, 8}, KIB, 256 * MIB, 4,
     .memory = BENCH_GPU_MEMORY, .costs = true},
    {BENCH_BIT(BENCH_SENDRECV) | BENCH_BIT(BENCH_ALLTOALL), TWO_TYPES, ALL(BENCH_MODES), {2, 4, 8},
     KIB, 256 * MIB, 4, .scored = MIB, .memory = BENCH_GPU_MEMORY, .copy = true},
    {CLASSICS | BENCH_BIT(BENCH_ALLTOALL), TWO_TYPES, BENCH_BIT(BENCH_PROCESSES), {2, 4},
     KIB, 64 * MIB, 4, .memory = BENCH_GPU_MEMORY, .costs = true, .network = true},
    {CLASSICS, TWO_TYPES, BENCH_BIT(BENCH_PROCESSES), {2, 8}, 8, 64 * MIB, 2,
     .memory = BENCH_HOST_MEMORY, .costs = true},
    {ALL(BENCH_COLLECTIVES), ALL(TUTTI_TYPES), ALL(BENCH_MODES), {0}, 1, 4096 * MIB,
     .memory = BENCH_GPU_MEMORY, .corners = true},
};
/* clang-format on */

void bench_suite_add_ranks(struct bench_options *options, int ranks)
{
    for (size_t i = 0; i < options->rank_counts; i++)
        if (options->ranks[i] == ranks)
            return;
    options->ranks = command_resize(options->ranks, options->rank_counts + 1, sizeof(ranks));
    options->ranks[options->rank_counts++] = ranks;
}

static const struct preset *find_preset(const char *suite)
{
    for (size_t i = 0; suite && i < COMMAND_LENGTH(suites); i++)
        if (!strcmp(suite, bench_suite_names[i]))
            return &suites[i];
    return &no_suite;
}

static void apply_points(struct bench_options *options, const struct preset *preset)
{
    if (!options->collectives)
        options->collectives = preset->collectives;
    if (!options->types)
        options->types = preset->types;
    if (!options->operators)
        options->operators = preset->corners ? ALL(TUTTI_PREMULSUM + 1) : BENCH_BIT(TUTTI_SUM);
    if (!options->places)
        options->places = BENCH_BIT(BENCH_OUT_OF_PLACE);
    if (!options->corners && preset->corners)
        options->corners = ALL(BENCH_CORNERS);
    if (!options->largest)
        options->largest = MAX(preset->largest, options->smallest);
    if (!options->smallest)
        options->smallest = MIN(preset->smallest, options->largest);
    if (options->factor < 1)
        options->factor = preset->factor;
}

void bench_suite_apply(struct bench_options *options)
{
    const struct preset *preset = find_preset(options->suite);
    apply_points(options, preset);
    if (!options->modes)
        options->modes = preset->modes;
    if (!options->rank_counts)
        for (const int *ranks = preset->ranks; *ranks; ranks++)
            bench_suite_add_ranks(options, *ranks);
    if (options->memory == BENCH_ANY_MEMORY)
        options->memory = preset->memory;
    options->copy |= preset->copy;
    options->enqueue |= preset->corners;
    options->costs = preset->costs;
    options->network = preset->network;
    options->scored = preset->scored ? preset->scored : SIZE_MAX;
    options->batch_seconds = preset->corners ? CORNER_BATCH_SECONDS : BATCH_SECONDS;
}

static unsigned default_launches(const struct bench_options *options,
                                 const struct bench_machine *machine)
{
    return BENCH_BIT(BENCH_ORDINARY) |
           (options->suite && machine->gpus ? BENCH_BIT(BENCH_GRAPH) : 0) |
           (options->network ? BENCH_BIT(BENCH_IDLE) : 0);
}

static void complete_hosts(struct bench_options *options, const struct bench_machine *machine)
{
    if (options->hosts && machine->hosts > 1)
        command_refuse("--hosts divides one host, and the launcher's ranks are on %d",
                       machine->hosts);
    if (!options->hosts && options->network && machine->hosts == 1)
        options->hosts = BENCH_HOST_EACH;
    if (options->hosts && options->modes & BENCH_BIT(BENCH_THREADS))
        command_refuse("--threads cannot be on several hosts: NCCL_HOSTID is that of a process");
}

static void complete_modes(struct bench_options *options, const struct bench_machine *machine)
{
    bool sharing = false;
    for (size_t i = 0; i < options->rank_counts; i++)
        sharing |= bench_machine_sharers(machine, options->ranks[i], 0) > 1;
    if (!options->modes)
        options->modes = BENCH_BIT(sharing && !options->hosts ? BENCH_THREADS : BENCH_PROCESSES);
}

static void complete_launches(struct bench_options *options, const struct bench_machine *machine)
{
    if (!machine->gpus && options->launches & BENCH_BIT(BENCH_GRAPH))
        command_refuse("--graph needs GPU ranks, and these are host ranks");
    if (!machine->gpus && options->enqueue && !options->corners)
        command_refuse("--enqueue needs GPU ranks, and these are host ranks");
    options->enqueue &= machine->gpus > 0;
    options->launches_given = options->launches;
    if (!options->launches)
        options->launches = default_launches(options, machine);
}

static void add_layout(struct bench_options *options, struct bench_layout layout)
{
    layout.corners &= options->corners;
    if (!(options->modes & BENCH_BIT(layout.mode)) || (options->corners && !layout.corners))
        return;
    if (options->root >= layout.ranks)
        command_refuse("--root %d is not one of %d ranks", options->root, layout.ranks);
    if (options->hosts > layout.ranks)
        command_refuse("%d ranks cannot fill %d hosts", layout.ranks, options->hosts);
    const struct bench_points points = bench_sweep_points(options, &layout);
    free(points.points);
    if (!points.count)
        return;
    options->layouts = command_resize(options->layouts, options->layout_count + 1, sizeof(layout));
    options->layouts[options->layout_count++] = layout;
}

static void list_layouts(struct bench_options *options)
{
    for (size_t i = 0; !options->rank_counts && i < bench_corner_layout_count; i++)
        add_layout(options, bench_corner_layouts[i]);
    for (enum bench_mode mode = 0; mode < BENCH_MODES; mode++) {
        for (size_t i = 0; i < options->rank_counts; i++) {
            add_layout(options, (struct bench_layout){options->ranks[i], mode, ~HOST_MEMORY});
            if (options->corners)
                add_layout(options, (struct bench_layout){options->ranks[i], mode, HOST_MEMORY});
        }
    }
    if (!options->layout_count)
        command_refuse("the options leave none of the suite's points");
}

void bench_suite_complete(struct bench_options *options, const struct bench_machine *machine)
{
    complete_hosts(options, machine);
    if (!options->rank_counts && !options->corners)
        bench_suite_add_ranks(options, MAX(MAX(2, options->hosts),
                                           machine->gpus ? machine->gpus : MIN(machine->cpus, 4)));
    if (!machine->gpus && options->corners)
        options->corners = (options->corners & ~(HOST_MEMORY | BENCH_BIT(BENCH_CORNER_ENQUEUE))) |
                           BENCH_BIT(BENCH_CORNER_NONE);
    complete_modes(options, machine);
    complete_launches(options, machine);
    list_layouts(options);
}
