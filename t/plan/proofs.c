/* SPDX-License-Identifier: BSD-3-Clause */
/* Runs every collective's plans on symbols. */
#include "config.h"

#include "run.h"
#include "trial.h"

enum {
    MOST_RANKS = 64,
    VAST_RANKS = 4096,
    RUN = 8, /* calls */
};

enum size {
    SIZE_SMALL,
    SIZE_MEDIUM,
    SIZE_LARGE, /* more chunks than are in flight */
    SIZES,
};

static bool quick;
/* By kind, pattern and widening: whether a route between hosts was of that sort. */
static bool met[TUTTI_SEND][TUTTI_REPLICATED + 1][5];

/* The real ones, and others under which the model takes each pattern to sizes where it is rare. */
static const struct tutti_wire *random_wire(void)
{
    static const struct tutti_wire slow_hops = {1000000, 1, 25000, 0};
    static const struct tutti_wire slow_messages = {1000, 1000000, 25000, 0};
    static const struct tutti_wire slow_bytes = {1, 1, 1, 0};
    const struct tutti_wire *wires[] = {&tutti_wire_tcp, &tutti_wire_host_tcp, &tutti_wire_verbs,
                                        &slow_hops,      &slow_messages,       &slow_bytes};
    return wires[random_below(LENGTH(wires))];
}

static uint64_t random_vector(enum size size)
{
    if (size == SIZE_SMALL)
        return random_size(TUTTI_SMALL_BYTES);
    if (size == SIZE_MEDIUM)
        return TUTTI_SMALL_BYTES + random_size(4 * TUTTI_MIB);
    return 9 * TUTTI_MIB + random_size(4 * TUTTI_MIB);
}

static void prove_call(const struct tutti_map *map, enum tutti_kind kind, uint64_t vector)
{
    const struct tutti_wire *far = random_wire();
    const struct tutti_call call = random_call(kind, map->ranks, vector);
    if (kind != TUTTI_SEND && map->hosts > 1) {
        struct tutti_route route;
        tutti_route_make(map, far, &call, &route);
        met[kind][route.pattern][route.widening] = true;
    }
    if (!*check_fault)
        run_programs(map, far, &call, 1, NULL);
}

static void prove_sizes(const struct tutti_map *map, enum tutti_kind kind)
{
    for (enum size size = 0; size < SIZES; size++) {
        for (int i = 0; i < (quick ? 1 : 1 + 16 / map->ranks); i++)
            prove_call(map, kind, random_vector(size));
    }
}

/* Calls of random kinds, none past the one given. */
static void prove_run(const struct tutti_map *map, enum tutti_kind last)
{
    struct tutti_call calls[RUN];
    for (size_t i = 0; i < RUN; i++) {
        const enum tutti_kind kind = (enum tutti_kind)random_below(last + 1);
        calls[i] = random_call(kind, map->ranks, random_vector(random_size(8) / 3));
    }
    run_programs(map, random_wire(), calls, RUN, NULL);
}

static void sweep(void (*prove)(const struct tutti_map *, enum tutti_kind), enum tutti_kind kind)
{
    for (int ranks = 1; ranks <= MOST_RANKS; ranks += 1 + quick * (int)random_below(ranks)) {
        for (enum layout layout = 0; layout < LAYOUTS && !*check_fault; layout++) {
            struct tutti_map *map = layout_random(layout, ranks);
            if (map)
                prove(map, kind);
            free(map);
        }
    }
}

static void prove_coverage(void)
{
    for (enum tutti_kind kind = 0; kind < TUTTI_SEND; kind++) {
        const struct tutti_traits *traits = &tutti_traits[kind];
        const enum tutti_pattern other = traits->scatters || traits->gathers ? TUTTI_SLICED
                                         : kind == TUTTI_ALL_REDUCE          ? TUTTI_REPLICATED
                                                                             : TUTTI_SINGLE;
        for (int widening = 1; widening <= (traits->reduces ? 4 : 1); widening *= 2) {
            if (!met[kind][TUTTI_SLICED][widening] || !met[kind][other][widening])
                check_fail("%s missed a pattern with widening %d", traits->name, widening);
        }
    }
    trial_report("those calls", "took each pattern with each widening");
}

/* Just past a radix, the last node of a level borrows. Full chunks need the most memory. */
static void prove_awkward(void)
{
    static const int counts[] = {33, 37, 65, 69, 77, 129, 133, 161, 257};
    for (size_t i = 0; i < (quick ? 3 : LENGTH(counts)); i++) {
        for (int size = 1; size <= 2 - quick; size++) {
            struct tutti_map *map = layout_even(counts[i], size, 1);
            for (int kind = 0; kind < TUTTI_SEND; kind++) {
                if (kind != TUTTI_ALL_TO_ALL)
                    prove_call(map, kind, random_vector(random_below(2) * SIZE_LARGE));
            }
            free(map);
        }
    }
    trial_report("collectives", "are right on awkward numbers of hosts");
}

static void prove_vast(struct tutti_map *map, const char *claim)
{
    for (enum tutti_kind kind = 0; kind < TUTTI_SEND; kind++) {
        const bool blocked = tutti_traits[kind].scatters || tutti_traits[kind].gathers;
        if (kind == TUTTI_ALL_TO_ALL || !blocked)
            prove_call(map, kind, random_vector(SIZE_SMALL));
        /* Each chunk of a blocked call has 4,096 pieces on each rank, so those stay short. */
        if (kind != TUTTI_ALL_TO_ALL)
            prove_call(map, kind, blocked ? TUTTI_MIB : 4 * TUTTI_MIB + 64);
        trial_report(tutti_traits[kind].name, claim);
    }
    free(map);
}

static void prove_islands(bool gpus, const char *subject)
{
    for (int ranks = 2; ranks <= MOST_RANKS; ranks += 1 + quick * (int)random_below(ranks)) {
        for (int i = 0; i < (quick ? 2 : 2 + 256 / ranks) && !*check_fault; i++) {
            struct tutti_shape shape = trial_shape(ranks, gpus);
            struct tutti_call calls[2 * RUN];
            shape.mapped = gpus && i % 2;
            shape.forced = (enum tutti_protocol)random_below(TUTTI_PROTOCOL_DIRECT + 1);
            for (size_t call = 0; call < LENGTH(calls); call++) {
                const uint64_t kind = call < TUTTI_SEND ? call : random_below(TUTTI_SEND);
                calls[call] =
                    random_call(kind, ranks, random_size(4ULL * shape.lanes * shape.slot));
                calls[call].bytes = tutti_round_up(calls[call].bytes, random_below(2) ? 16 : 1);
            }
            run_island(&shape, calls, LENGTH(calls), ISLAND_SOUND);
        }
    }
    trial_report(subject, "is right in mixed runs at 2 to 64 ranks");
}

int main(void)
{
    quick = trial_start();
    for (enum tutti_kind kind = 0; kind <= TUTTI_SEND; kind++) {
        sweep(prove_sizes, kind);
        trial_report(tutti_traits[kind].name, "is right at 1 to 64 ranks");
    }
    if (!quick)
        prove_coverage();
    sweep(prove_run, TUTTI_SEND);
    trial_report("mixed runs", "are right with a late rank");
    prove_awkward();
    prove_islands(false, "an island of host ranks");
    prove_islands(true, "an island of GPUs, staged or direct,");
    if (quick) {
        tap_skip("4,096 ranks need the full level");
    } else {
        prove_vast(layout_even(VAST_RANKS / 8, 8, 1), "is right at 4,096 ranks on even hosts");
        prove_vast(layout_ragged(VAST_RANKS), "is right at 4,096 ranks on uneven hosts");
    }
    return tap_done();
}
