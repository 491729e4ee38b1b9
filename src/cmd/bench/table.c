/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints the results for people. Every line that is not a point starts with '#'. */
#include "config.h"

#include <inttypes.h>
#include <stdlib.h>

#include "cmd/bench/report.h"
#include "cmd/command.h"

#define MIB (1024.0 * 1024.0)

void bench_table_print_machine(const struct bench_machine *machine)
{
    printf("# tutti bench %s\n", TUTTI_BUILD_VERSION);
    printf("# CPU: %d x %s\n", machine->cpus, machine->cpu);
    if (machine->gpus)
        printf("# GPU: %d x %s, driver for CUDA %d.%d\n", machine->gpus, machine->gpu,
               machine->driver / 1000, machine->driver % 1000 / 10);
    fflush(stdout);
}

static void print_placement(const struct bench_round *round)
{
    const struct bench_machine *machine = round->machine;
    const int sharers = bench_machine_sharers(machine, round->ranks, 0);
    printf("#\n# %d %s rank%s as %s", round->ranks, machine->gpus ? "GPU" : "host",
           round->ranks == 1 ? "" : "s", bench_mode_names[round->mode]);
    if (round->hosts > 1)
        printf(" on %d hosts", round->hosts);
    if (machine->courier)
        printf(", from the launcher (%s)", bench_launcher_names[round->options->launcher.kind]);
    putchar('\n');
    if (round->hosts > machine->hosts)
        puts("# The hosts are values of NCCL_HOSTID on one machine: this measures software, not a "
             "network");
    if (sharers > 1)
        printf("# %d ranks share a GPU: this measures launch cost, protocol and memory traffic, "
               "not the links between GPUs\n",
               sharers);
    if (sharers > 1 && round->mode == BENCH_PROCESSES && machine->lacks_mps)
        puts("# MPS is off, so the processes take turns on the GPU");
    if (!machine->gpus && !machine->courier && round->ranks > machine->cpus)
        puts("# There are more ranks than CPUs");
    for (size_t i = 0; i < round->setting_count; i++)
        printf("%s %s=%s%s", i ? "" : "# Settings:", round->settings[i].name,
               round->settings[i].value, i + 1 == round->setting_count ? "\n" : "");
    if (round->options->registration && !round->options->corners)
        printf("# Buffers are registered: %s\n",
               bench_registration_names[round->options->registration]);
    if (round->options->offset)
        printf("# Buffers start %zu elements past an aligned address\n", round->options->offset);
    if (round->options->group)
        printf("# Calls are in groups of %u, and the times are for one call\n",
               round->options->group);
    if (round->options->ragged)
        puts("# An all-to-all is ragged");
}

static void print_cost(const struct bench_round *round, enum bench_side side,
                       enum bench_birth birth)
{
    static const char *const names[] = {"first communicator", "second communicator", "a split"};
    const struct bench_cost *cost = &round->records[side]->costs[birth];
    const double ours = round->records[BENCH_OURS]->costs[birth].seconds;
    if (cost->seconds == 0)
        return;
    printf("#   %s and its first call: %.1f ms", names[birth], cost->seconds * 1e3);
    if (side != BENCH_OURS && ours > 0)
        printf(" (ratio %.1f)", cost->seconds / ours);
    if (round->machine->gpus)
        printf(", %.1f MiB of GPU memory a rank", cost->gpu_bytes / MIB);
    putchar('\n');
}

static void print_library(const struct bench_round *round, enum bench_side side)
{
    const struct bench_record *record = round->records[side];
    if (!record || !record->started)
        return;
    const struct bench_identity *identity = &record->identity;
    const int version = identity->nccl_version;
    if (side < BENCH_FIRST_VARIANT)
        printf("# %s: %s\n#   ", side == BENCH_OURS ? "Library" : "Against", identity->file);
    else
        printf("# Variant %d: %s with %s\n#   ", side - BENCH_THEIRS, identity->file,
               round->options->variables[side]);
    if (*identity->tutti_version)
        printf("Tutti %s through %s, as ", identity->tutti_version, identity->path);
    else
        printf("not Tutti: ");
    const int major = version < 10000 ? 1000 : 10000;
    printf("NCCL %d.%d.%d\n", version / major, version % major / 100, version % 100);
    for (enum bench_birth birth = 0; birth < BENCH_COSTS; birth++)
        print_cost(round, side, birth);
}

static void print_limits(const struct bench_round *round)
{
    const struct bench_limits *limits = &round->records[BENCH_OURS]->limits;
    if (limits->launch_seconds[BENCH_ORDINARY] <= 0)
        return;
    printf("# Floors: an empty launch takes %.2f us, and %.2f us in a graph",
           limits->launch_seconds[BENCH_ORDINARY] * 1e6, limits->launch_seconds[BENCH_GRAPH] * 1e6);
    if (limits->bandwidth > 0)
        printf("; each rank's copy reads and writes %.0f GB/s", limits->bandwidth * 1e-9);
    putchar('\n');
}

static void print_last_headings(const struct bench_options *options)
{
    if (options->enqueue)
        printf(" %8s %8s", "enqueue", "empty");
    if (options->enqueue && options->sides > BENCH_THEIRS)
        printf(" %8s", "theirs");
    if (options->corners)
        printf(" %9s %11s %s", "neighbour", "corner", "collective");
}

static void print_heading(const struct bench_round *round, enum bench_collective collective)
{
    const struct bench_options *options = round->options;
    printf("#\n# %s\n", options->corners ? "corners" : bench_collective_names[collective]);
    printf("#%11s %11s %8s %9s %4s %12s %8s %10s %8s %8s %6s", "size", "count", "type", "redop",
           "root", "place", "launch", "time", "algbw", "busbw", "#wrong");
    if (options->copy)
        printf(" %10s", "copy");
    if (options->sides > BENCH_THEIRS)
        printf(" %10s %6s %6s", "against", "#wrong", "ratio");
    for (unsigned side = BENCH_FIRST_VARIANT; side < options->sides; side++)
        printf(" %9s%u %6s %6s", "variant", side - BENCH_THEIRS, "#wrong", "ratio");
    print_last_headings(options);
    printf("\n#%11s %11s %45s %10s %8s %8s", "(B)", "(elements)", "", "(us)", "(GB/s)", "(GB/s)");
    if (options->copy)
        printf(" %17s", "(us)");
    if (options->sides > BENCH_THEIRS)
        printf(" %*s", options->copy ? 10 : 17, "(us)");
    for (unsigned side = BENCH_FIRST_VARIANT; side < options->sides; side++)
        printf(" %24s", "(us)");
    putchar('\n');
}

static void print_comparison(const struct bench_round *round, enum bench_side side, size_t index)
{
    const struct bench_result *theirs = bench_round_result(round, side, index);
    const double ratio = bench_round_ratio(round, side, index);
    const bool more = round->options->enqueue || round->options->corners;
    if (!theirs && more)
        printf(" %10s %6s %6s", "-", "-", "-");
    if (!theirs)
        return;
    printf(" %10.2f %6" PRIu64, theirs->seconds * 1e6, theirs->wrong);
    if (ratio > 0)
        printf(" %6.2f", ratio);
    else if (more || side + 1 < round->options->sides)
        printf(" %6s", "-");
}

static void print_if_known(int width, double value)
{
    if (value > 0)
        printf(" %*.2f", width, value);
    else
        printf(" %*s", width, "-");
}

static void print_enqueue(const struct bench_round *round, size_t index)
{
    const struct bench_result *ours = bench_round_result(round, BENCH_OURS, index);
    const struct bench_result *theirs = bench_round_result(round, BENCH_THEIRS, index);
    print_if_known(8, ours->enqueue_seconds * 1e6);
    print_if_known(8, ours->empty_seconds * 1e6);
    if (round->options->sides > BENCH_THEIRS)
        print_if_known(8, theirs ? theirs->enqueue_seconds * 1e6 : 0);
}

static void print_point(const struct bench_report *report, const struct bench_round *round,
                        size_t index)
{
    const struct bench_point *point = &round->points[index];
    const struct bench_result *ours = bench_round_result(round, BENCH_OURS, index);
    const double bandwidth = bench_result_bandwidth(ours, point);
    printf("%12zu %11zu %8s %9s %4d %12s %8s %10.2f %8.2f %8.2f %6" PRIu64,
           bench_point_bytes(point), point->count, bench_type_names[point->type],
           bench_point_operator(point), bench_point_root(point), bench_place_names[point->place],
           bench_launch_names[point->launch], ours->seconds * 1e6, bandwidth,
           bandwidth * bench_point_bus_factor(point), ours->wrong);
    if (round->options->copy)
        printf(" %10.2f", ours->copy_seconds * 1e6);
    for (unsigned side = BENCH_THEIRS; side < round->options->sides; side++)
        print_comparison(round, side, index);
    if (round->options->enqueue)
        print_enqueue(round, index);
    if (round->options->corners) {
        print_if_known(9, bench_report_slowdown(report, round, index));
        printf(" %11s %s", bench_corner_names[point->corner],
               bench_collective_names[point->collective]);
    }
    putchar('\n');
}

void bench_table_print_round(const struct bench_report *report, const struct bench_round *round)
{
    print_placement(round);
    for (unsigned side = 0; side < round->options->sides; side++)
        print_library(round, side);
    print_limits(round);
    for (size_t i = 0; bench_round_result(round, BENCH_OURS, i); i++) {
        if (i == 0 || (!round->options->corners &&
                       round->points[i].collective != round->points[i - 1].collective))
            print_heading(round, round->points[i].collective);
        print_point(report, round, i);
    }
    fflush(stdout);
}

static void print_spot(const struct bench_spot *spot)
{
    const struct bench_round *round = spot->round;
    char *point = bench_point_describe(&round->points[spot->point]);
    printf(" at %s, %d %s", point, round->ranks, bench_mode_names[round->mode]);
    free(point);
}

static void print_score(const struct bench_score *score)
{
    const struct bench_spot *other = &score->worst_off_floor;
    printf("# %-14s %-9s %6zu %6.2f %6.2f", score->part, score->mode, score->points, score->mean,
           score->worst.value);
    print_spot(&score->worst);
    if (other->round == score->worst.round && other->point == score->worst.point) {
        putchar('\n');
        return;
    }
    puts(" (near its floor)");
    if (!other->round)
        return;
    printf("# %38s %6.2f", "of the points that are not:", other->value);
    print_spot(other);
    putchar('\n');
}

/* Takes over the title. */
static void print_scores(const struct bench_scores *scores, const struct bench_options *options,
                         char *title)
{
    if (scores->count)
        printf("#\n# %s\n# %-14s %-9s %6s %6s %6s\n", title,
               options->corners ? "corner" : "collective", "ranks as", "points", "score", "worst");
    for (size_t i = 0; i < scores->count; i++)
        print_score(&scores->parts[i]);
    free(title);
}

void bench_table_print_totals(const struct bench_report *report)
{
    const struct bench_options *options = report->rounds[0].options;
    char limit[48] = "";
    if (options->scored < SIZE_MAX)
        snprintf(limit, sizeof(limit), ", up to %zu MiB", options->scored >> 20);
    for (unsigned side = BENCH_THEIRS; side < options->sides; side++) {
        const char *variables = options->variables[side];
        print_scores(&report->scores[side], options,
                     command_format("Score%s%s: the geometric mean of their time over ours%s",
                                    variables ? " with " : "", variables ? variables : "", limit));
    }
    print_scores(&report->shares, options,
                 command_format("Share of a copy's speed, from %zu MiB", BENCH_LEAST_SHARED >> 20));
    print_scores(&report->neighbours, options,
                 command_format("Our time over that of the neighbour; lower is better"));
    if (report->slowest_enqueue.round) {
        printf("#\n# The slowest enqueue is %+.2f us from an empty launch and an event,",
               report->slowest_enqueue.value * 1e6);
        print_spot(&report->slowest_enqueue);
        putchar('\n');
    }
    printf("#\n# %s: %" PRIu64 " wrong values%s\n",
           report->complete && !report->wrong ? "OK" : "FAILED", report->wrong,
           report->complete ? "" : ", and the run did not finish");
}
