/* SPDX-License-Identifier: BSD-3-Clause */
/* Bounds the busiest link's bytes, and a rank's hops and peers. See docs/plans.md. */
#include "config.h"

#include "measure.h"
#include "trial.h"

#define LARGE (1024 * TUTTI_MIB)
#define BOUND 1.15
/* Where the last hosts fall far short of a radix. */
#define AWKWARD_BOUND 1.4

static const struct column {
    enum tutti_kind kind;
    enum tutti_type type;
} columns[] = {
    {TUTTI_ALL_REDUCE, TUTTI_F32},      {TUTTI_ALL_REDUCE, TUTTI_BF16},
    {TUTTI_ALL_REDUCE, TUTTI_E4M3},     {TUTTI_REDUCE, TUTTI_F32},
    {TUTTI_REDUCE, TUTTI_BF16},         {TUTTI_REDUCE, TUTTI_E4M3},
    {TUTTI_REDUCE_SCATTER, TUTTI_F32},  {TUTTI_REDUCE_SCATTER, TUTTI_BF16},
    {TUTTI_REDUCE_SCATTER, TUTTI_E4M3}, {TUTTI_BROADCAST, TUTTI_F32},
    {TUTTI_ALL_GATHER, TUTTI_F32},      {TUTTI_GATHER, TUTTI_F32},
    {TUTTI_SCATTER, TUTTI_F32},
};

enum {
    COLUMNS = LENGTH(columns)
};

/*
 * A pod's share of a sum cannot be rounded, so it leaves the pod as fp32 or as its inputs. These
 * are the ratios that follow, by column, where they are over the bound.
 */
static const double pairs_limits[COLUMNS] = {0, 1.29, 1.29, 0, 2.01, 2.01, 0, 1.72, 1.72};
static const double halves_limits[COLUMNS] = {0, 0, 1.43, 0, 1.51, 2.51, 0, 0, 2.29};

/* The worst of each column. */
struct row {
    double ratios[COLUMNS];
};

static bool column_has_root(const struct column *column)
{
    return tutti_traits[column->kind].root_sends || tutti_traits[column->kind].root_receives;
}

static struct tutti_call column_call(const struct column *column, int ranks, int root,
                                     uint64_t vector)
{
    const struct tutti_traits *traits = &tutti_traits[column->kind];
    const uint64_t blocks = traits->scatters || traits->gathers ? (uint64_t)ranks : 1;
    return (struct tutti_call){column->kind, column->type, TUTTI_SUM, root,
                               .bytes = 4 * tutti_divide_up(vector, 4 * blocks)};
}

/* Measures a shape, or else a map, which it frees. The root is the first rank, or the last. */
static void row_add(struct row *row, struct tutti_map *map, const struct tutti_wire *far,
                    const struct tutti_shape *shape)
{
    const int ranks = shape ? shape->ranks : map->ranks;
    for (size_t i = 0; i < COLUMNS; i++) {
        for (int last = 0; last <= column_has_root(&columns[i]); last++) {
            const struct tutti_call call =
                column_call(&columns[i], ranks, last * (ranks - 1), LARGE);
            const double ratio =
                shape ? measure_island(shape, &call) : measure_links(map, far, &call);
            row->ratios[i] = ratio > row->ratios[i] ? ratio : row->ratios[i];
        }
    }
    free(map);
}

static void row_report(const struct row *row, const char *name, double bound, const double *limits)
{
    char text[8 * COLUMNS];
    bool holds = true;
    for (size_t i = 0; i < COLUMNS; i++) {
        holds &=
            row->ratios[i] > 0.5 && row->ratios[i] <= (limits && limits[i] ? limits[i] : bound);
        snprintf(text + 5 * i, sizeof(text) - 5 * i, "%5.2f", row->ratios[i]);
    }
    tap_ok(holds, "%s times a ring's bytes: %s", text, name);
}

static void bound_hosts(bool quick)
{
    static const int counts[] = {3, 5, 6, 12, 17, 24, 512};
    static const int awkward[] = {33, 36, 38, 65, 77, 78, 129, 200, 257};
    struct row worst = {0};
    for (size_t i = 0; i < LENGTH(counts) - quick; i++) {
        struct row row = {0};
        char name[32];
        row_add(&row, layout_even(counts[i], 8, 1), &tutti_wire_verbs, NULL);
        row_add(&row, layout_even(counts[i], 1, 1), &tutti_wire_tcp, NULL);
        snprintf(name, sizeof(name), "%d hosts", counts[i]);
        row_report(&row, name, BOUND, NULL);
    }
    for (size_t i = 0; i < (quick ? 4 : LENGTH(awkward)); i++)
        row_add(&worst, layout_even(awkward[i], 1, 1), &tutti_wire_tcp, NULL);
    row_report(&worst, "awkward numbers of hosts", AWKWARD_BOUND, NULL);
}

static void bound_models(void)
{
    struct row uniform = {0};
    struct row pairs = {0};
    struct row halves = {0};
    for (int i = 2 * 2; i <= 2 * 72 + 1; i++) {
        struct tutti_shape shape = trial_shape(i / 2, true);
        shape.mapped = i % 2;
        row_add(&uniform, NULL, NULL, &shape);
    }
    row_report(&uniform, "2 to 72 GPUs on NVSwitch, staged or direct", BOUND, NULL);
    row_add(&pairs, layout_even(1, 8, 2), &tutti_wire_verbs, NULL);
    row_report(&pairs, "4 bridged pairs", BOUND, pairs_limits);
    row_add(&halves, layout_even(1, 8, 4), &tutti_wire_verbs, NULL);
    row_report(&halves, "4 + 4 on PCIe", BOUND, halves_limits);
}

/* At 64 bytes, 256 KiB and 1 GiB. */
static void bound_reach(struct tutti_map *map)
{
    struct reach most = {0};
    bool holds = true;
    int levels = 0;
    for (int covered = 1; covered < map->hosts; covered *= TUTTI_RADIX)
        levels++;
    for (size_t i = 0; i < 3 * (size_t)COLUMNS; i++) {
        const struct column *column = &columns[i / 3];
        const int root = column_has_root(column) ? map->ranks - 1 : 0;
        const struct tutti_call call = column_call(column, map->ranks, root, 64ULL << 12 * (i % 3));
        struct tutti_route route;
        tutti_route_make(map, &tutti_wire_verbs, &call, &route);
        const struct reach reach = measure_reach(map, &tutti_wire_verbs, &call);
        holds &= reach.hops <= 3 * levels + 3 && reach.peers <= 2 * route.first_radix + 12 * levels;
        most.hops = reach.hops > most.hops ? reach.hops : most.hops;
        most.peers = reach.peers > most.peers ? reach.peers : most.peers;
    }
    tap_ok(holds, "%d ranks on %d hosts: at most %d hops and %d far peers", map->ranks, map->hosts,
           most.hops, most.peers);
    free(map);
}

int main(void)
{
    static const int counts[] = {2, 3, 5, 17, 31, 33, 63, 65, 129, 255, 257, 513, 1023, 2049};
    const bool quick = trial_start();
    tap_diag("Columns: all-reduce, reduce and reduce-scatter, each of 32-, 16- and 8-bit floats;");
    tap_diag("then broadcast, all-gather, gather and scatter.");
    bound_hosts(quick);
    bound_models();
    for (size_t i = 0; i < (quick ? 9 : LENGTH(counts)); i++)
        bound_reach(layout_even(counts[i], counts[i] < 256 ? 2 : 1, 1));
    bound_reach(layout_ragged(quick ? 123 : 928));
    return tap_done();
}
