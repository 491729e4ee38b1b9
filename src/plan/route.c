/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "plan/route.h"

const struct tutti_wire tutti_wire_tcp = {10000, 4000, 7000, 0};
/* No GPU is there to be kept busy, and the thread that folds also pays for each message. */
const struct tutti_wire tutti_wire_host_tcp = {10000, 4000, 7000, 512 * TUTTI_KIB};
const struct tutti_wire tutti_wire_verbs = {2500, 300, 25000, 0};
/* The same hardware, but a long message takes two more hops. */
const struct tutti_wire tutti_wire_plugin = {7500, 1000, 25000, 256 * TUTTI_KIB};
const struct tutti_wire tutti_wire_near = {1000, 200, 200000, 0};

/* Bytes of a message that are worth a chunk of its own. */
#define MESSAGE_GRAIN (256 * TUTTI_KIB)
#define SCRATCH_BYTES (6 * TUTTI_MIB)
/* Bytes of a flat vector that are worth another rail. */
#define RAIL_GRAIN (16 * TUTTI_KIB)
/* A larger vector takes the route with the fewest bytes, whatever the model says. */
#define LARGE_BYTES (4 * TUTTI_MIB)
/* Bytes a microsecond that a fold reads. */
#define FOLD_RATE 20000

enum {
    ONE = 1024, /* a whole vector, as a fraction */
    CHUNK_UNIT = 16,
    IN_FLIGHT = 4, /* chunks, as the model assumes */
};

struct cost {
    uint64_t time;
    uint64_t inside;   /* of that time, within the host */
    uint64_t messages; /* on a rail */
    uint64_t bytes;
};

static uint64_t route_vector(const struct tutti_route *route)
{
    return route->bytes * (uint64_t)(route->blocked ? route->map->ranks : 1);
}

/* The largest share of the vector that one rail carries. */
static uint64_t route_rail(const struct tutti_route *route)
{
    const struct tutti_map *map = route->map;
    if (!route->blocked)
        return tutti_divide_up(ONE, (uint64_t)route->rails);
    /* No rail has more blocks than the first. */
    return tutti_divide_up(ONE * (uint64_t)map->cuts[map->hosts], (uint64_t)map->ranks);
}

static uint64_t route_move(const struct tutti_wire *wire, uint64_t messages, uint64_t bytes)
{
    return wire->latency + messages * wire->gap + bytes * 1000 / wire->rate;
}

/* The same, for a link that may have nothing to carry. */
static uint64_t route_load(const struct tutti_wire *wire, uint64_t messages, uint64_t bytes)
{
    return messages ? route_move(wire, messages, bytes) : 0;
}

/* One way between the hosts, of a rail's bytes. Only partial results are wide. */
static void route_cross(const struct tutti_route *route, const struct tutti_wire *far,
                        uint64_t bytes, bool folds, struct cost *cost)
{
    const uint64_t hosts = (uint64_t)route->map->hosts;
    for (uint64_t below = 1, radix = (uint64_t)route->first_radix; below < hosts;
         below *= radix, radix = TUTTI_RADIX) {
        const uint64_t children = tutti_min(radix, tutti_divide_up(hosts, below));
        const uint64_t wide = bytes * (uint64_t)(folds && below > 1 ? route->widening : 1);
        const uint64_t held = route->pattern == TUTTI_SLICED ? wide / below : wide * children;
        /* A spared root keeps no slice, and past the first hop few hosts keep any of theirs. */
        const bool keeps = route->pattern != TUTTI_SLICED || (below == 1 && !route->spares);
        const uint64_t moved = held - (keeps ? held / children : 0);
        const uint64_t messages = children - (keeps || below == 1);
        cost->time += route_move(far, messages, moved) + (folds ? held * 1000 / FOLD_RATE : 0);
        cost->messages += messages;
        cost->bytes += moved;
    }
}

/* Of a vector that goes in one chunk. */
static struct cost route_cost(const struct tutti_route *route, const struct tutti_wire *far,
                              uint64_t vector)
{
    const uint64_t peers = (uint64_t)route->map->widest - 1;
    const uint64_t rail = vector * route_rail(route) / ONE;
    const bool climbs = tutti_route_climbs(route);
    const bool descends = tutti_route_descends(route);
    struct cost cost = {0};
    if (peers)
        cost.time = cost.inside =
            route_move(&tutti_wire_near, peers, rail * peers) * (climbs + descends);
    if (route->pattern == TUTTI_SWITCHED)
        return (struct cost){cost.time + far->latency + route_move(far, 1, rail), cost.inside, 1,
                             rail};
    if (climbs)
        route_cross(route, far, rail, route->traits->reduces, &cost);
    /* Only slices go both ways. With a root those use different links, so bytes count once. */
    if (descends && route->pattern == TUTTI_SLICED)
        route_cross(route, far, route->spares ? 0 : rail, false, &cost);
    return cost;
}

uint64_t tutti_route_estimate(const struct tutti_route *route, const struct tutti_wire *far)
{
    const struct tutti_map *map = route->map;
    const uint64_t vector = route_vector(route);
    if (tutti_route_is_all_to_all(route)) {
        const uint64_t others = (uint64_t)(map->ranks - map->widest);
        const uint64_t peers = (uint64_t)map->widest - 1;
        const uint64_t pieces = tutti_divide_up(route->bytes, route->chunk);
        return tutti_max(route_load(far, others * pieces, others * route->bytes),
                         route_load(&tutti_wire_near, peers * pieces, peers * route->bytes));
    }
    /* Each further chunk adds the time of the busiest stage, unless too few are in flight. */
    const struct cost cost = route_cost(route, far, vector / route->chunks);
    const uint64_t link = tutti_max(cost.messages * far->gap, cost.bytes * 1000 / far->rate);
    const uint64_t period = tutti_max(tutti_max(link, cost.inside), cost.time / IN_FLIGHT);
    return cost.time + (route->chunks - 1) * period;
}

/* The working memory of a reduction between hosts, as a fraction of a rail's bytes. */
static uint64_t route_need_across(const struct tutti_route *route)
{
    const uint64_t wide = (uint64_t)route->widening * ONE;
    const uint64_t scaled = route->scales && route->map->rails == 1 ? 2 * ONE : 0;
    if (route->pattern == TUTTI_SWITCHED)
        return scaled + 2ULL * ONE;
    if (route->pattern != TUTTI_SLICED && route->hops == 1)
        return scaled + ((uint64_t)route->map->hosts + 1) * ONE;
    if (route->pattern != TUTTI_SLICED)
        return scaled + (uint64_t)route->hops * 2 * (TUTTI_RADIX + 1) * wide;
    if (route->hops == 1)
        return scaled + (route->spares ? 3 : 2) * (uint64_t)ONE;
    return scaled + 2ULL * ONE + wide + 20 * wide / (uint64_t)route->first_radix;
}

/* A bound on what a program allocates, as a fraction of a chunk's vector. */
static uint64_t route_need(const struct tutti_route *route)
{
    const struct tutti_map *map = route->map;
    const uint64_t rail = route_rail(route);
    const uint64_t wide = route->pod > 1 ? (uint64_t)route->widening : 1;
    uint64_t need = ONE + (map->widest > 1 ? rail : 0);
    if (!route->traits->reduces)
        return need;
    need += ONE + (map->hosts > 1 ? rail * route_need_across(route) / ONE : 0);
    if (map->widest > 1)
        need += ((uint64_t)map->widest * wide / (uint64_t)route->pod + 1) * rail *
                (route->spares && map->hosts == 1 ? 2 : 1);
    if (route->pod > 1)
        need += ((uint64_t)map->pod + wide) * ONE /
                tutti_min((uint64_t)map->pod - 1, (uint64_t)route->rails);
    return need;
}

/* Room for rounding slices up, and for aligning each allocation. */
static uint64_t route_slack(const struct tutti_map *map)
{
    return ((uint64_t)map->widest + 256) * 512;
}

uint64_t tutti_route_scratch(const struct tutti_map *map)
{
    /* The hungriest route must have room for the smallest chunk. */
    const struct tutti_route worst = {.map = map,
                                      .traits = &tutti_traits[TUTTI_REDUCE_SCATTER],
                                      .blocked = true,
                                      .scales = true,
                                      .widening = 4,
                                      .rails = map->rails,
                                      .pod = map->pod,
                                      .first_radix = TUTTI_RADIX,
                                      .hops = 2};
    const uint64_t least = route_need(&worst) * CHUNK_UNIT * (uint64_t)map->ranks / ONE;
    return tutti_max(SCRATCH_BYTES, tutti_round_up(least + route_slack(map), TUTTI_MIB));
}

/* A call that would fit into few chunks is cut all the same, as long as its messages stay long. */
static uint64_t route_stage(const struct tutti_route *route, const struct tutti_wire *far)
{
    const uint64_t hosts = tutti_min((uint64_t)route->map->hosts, (uint64_t)route->first_radix);
    /* Among more hosts a chunk takes two hops, whose overlap is worth messages of half the size. */
    const uint64_t grains = tutti_max(hosts / 2, tutti_min(hosts, 2)) * (uint64_t)route->rails;
    const uint64_t least = route->blocked ? tutti_max(MESSAGE_GRAIN, far->grain)
                                          : tutti_max(MESSAGE_GRAIN * grains,
                                                      far->grain * hosts * (uint64_t)route->rails);
    if (route_vector(route) <= TUTTI_SMALL_BYTES)
        return UINT64_MAX;
    return tutti_max(least, tutti_divide_up(route->bytes, IN_FLIGHT) + CHUNK_UNIT);
}

/* Of a chunk, in bytes of the count argument. */
static uint64_t route_switch_limit(const struct tutti_route *route)
{
    return route->map->collnet.largest / (uint64_t)(route->blocked ? route->map->hosts : 1);
}

static void route_cut(struct tutti_route *route, const struct tutti_wire *far)
{
    const struct tutti_map *map = route->map;
    const uint64_t ranks = (uint64_t)map->ranks;
    const uint64_t room = SCRATCH_BYTES - tutti_min(route_slack(map), SCRATCH_BYTES / 2);
    uint64_t windows = 1;
    uint64_t most;
    if (tutti_route_is_all_to_all(route)) {
        route->window = (int)tutti_min(ranks, TUTTI_WINDOW);
        windows = tutti_divide_up(ranks, (uint64_t)route->window);
        most = room / 2 / (uint64_t)route->window;
    } else {
        /* Smaller chunks than there is room for keep the pipeline's stages busy together. */
        most = room * ONE / tutti_max(route_need(route), 3ULL * ONE) / (route->blocked ? ranks : 1);
    }
    if (route->pattern == TUTTI_SWITCHED)
        most = tutti_min(most, route_switch_limit(route));
    most = tutti_max(tutti_round_down(tutti_min(most, route_stage(route, far)), CHUNK_UNIT),
                     CHUNK_UNIT);
    const uint64_t even = tutti_divide_up(route->bytes, tutti_divide_up(route->bytes, most));
    route->chunk = tutti_round_up(even, CHUNK_UNIT);
    route->chunks = tutti_divide_up(route->bytes, route->chunk) * windows;
    route->small = route->chunks == 1 && route_vector(route) <= TUTTI_SMALL_BYTES;
}

static void route_shape(struct tutti_route *route, enum tutti_pattern pattern, int first_radix)
{
    route->pattern = pattern;
    route->first_radix = first_radix;
    route->spares = route->root >= 0 && !route->blocked && pattern == TUTTI_SLICED;
    route->hops = 0;
    for (int below = 1; below < route->map->hosts; route->hops++)
        below *= route->hops ? TUTTI_RADIX : first_radix;
}

static void route_consider(struct tutti_route *best, const struct tutti_wire *far,
                           enum tutti_pattern pattern, uint64_t *least)
{
    struct tutti_route other = *best;
    route_shape(&other, pattern, TUTTI_RADIX);
    const uint64_t time = route_cost(&other, far, route_vector(&other)).time;
    if (time < *least) {
        *best = other;
        *least = time;
    }
}

static void route_choose(struct tutti_route *route, const struct tutti_wire *far)
{
    const int hosts = route->map->hosts;
    /* The hops after the first carry widening / radix of the vector, which must stay small. */
    route_shape(route, TUTTI_SLICED, route->widening > 2 ? TUTTI_HIGH_RADIX : TUTTI_HIGH_RADIX / 2);
    if (hosts == 1 || route_vector(route) > LARGE_BYTES || tutti_route_is_all_to_all(route))
        return;
    uint64_t least = route_cost(route, far, route_vector(route)).time;
    if (hosts > TUTTI_RADIX)
        route_consider(route, far, TUTTI_SLICED, &least);
    if (!route->blocked)
        route_consider(route, far, route->root >= 0 ? TUTTI_SINGLE : TUTTI_REPLICATED, &least);
}

/* Blocks go through a switch only if every rank is in a group, and so has one block there. */
static bool route_takes_switch(const struct tutti_route *route, const struct tutti_call *call)
{
    const struct tutti_switch *offer = &route->map->collnet;
    if (!offer->rails || route->divides || route_switch_limit(route) < CHUNK_UNIT ||
        (route->blocked && offer->rails < route->map->widest))
        return false;
    if (call->kind == TUTTI_ALL_GATHER)
        return offer->gathers;
    return (call->kind == TUTTI_ALL_REDUCE ||
            (call->kind == TUTTI_REDUCE_SCATTER && offer->scatters)) &&
           offer->types[call->op < TUTTI_AVG ? call->op : TUTTI_SUM] >> call->type & 1;
}

static void route_switch(struct tutti_route *route)
{
    route->pattern = TUTTI_SWITCHED;
    route->first_radix = route->hops = 1;
    route->rails = (int)tutti_min((uint64_t)route->rails, (uint64_t)route->map->collnet.rails);
}

void tutti_route_make(const struct tutti_map *map, const struct tutti_wire *far,
                      const struct tutti_call *call, struct tutti_route *route)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    const bool real = traits->reduces && tutti_type_is_float(call->type);
    const bool rounds = real && call->op != TUTTI_MIN && call->op != TUTTI_MAX;
    /* The average of one rank is a copy, bit for bit. */
    const enum tutti_operator op = call->op == TUTTI_AVG && map->ranks == 1 ? TUTTI_SUM : call->op;
    *route = (struct tutti_route){
        .map = map,
        .traits = traits,
        .root = traits->root_sends || traits->root_receives ? call->peer : -1,
        .bytes = call->bytes,
        .blocked = traits->scatters || traits->gathers,
        .scales = traits->reduces && tutti_operator_scales(op, call->type),
        .divides = traits->reduces && op == TUTTI_AVG && !real,
        .widening = rounds ? (int)tutti_max(4 / tutti_type_size(call->type), 1) : 1,
        .rails = map->rails,
    };
    if (!route->blocked)
        route->rails =
            (int)tutti_min((uint64_t)map->rails, tutti_divide_up(call->bytes, RAIL_GRAIN));
    route->pod = map->pod > route->widening ? map->pod : 1;
    if (route_takes_switch(route, call))
        route_switch(route);
    else
        route_choose(route, far);
    route_cut(route, far);
}

/* Transfers go side by side, so they take as long as the busiest direction of the busiest link. */
static uint64_t route_estimate_transfers(const struct tutti_map *map, const struct tutti_wire *far,
                                         int rank, const struct tutti_batch *batch)
{
    struct cost links[2][2] = {0};
    uint64_t most = 0;
    for (size_t i = batch->collectives; i < batch->count; i++) {
        const struct tutti_call *call = &batch->calls[i];
        if (call->kind == TUTTI_SELF)
            continue;
        const bool crosses = map->host_of[call->peer] != map->host_of[rank];
        struct cost *link = &links[crosses][call->kind == TUTTI_RECV];
        link->messages++;
        link->bytes += call->bytes;
        most = tutti_max(most,
                         route_move(crosses ? far : &tutti_wire_near, link->messages, link->bytes));
    }
    return most;
}

uint64_t tutti_route_estimate_batch(const struct tutti_map *map, const struct tutti_wire *far,
                                    int rank, const struct tutti_batch *batch)
{
    uint64_t time = route_estimate_transfers(map, far, rank, batch);
    for (size_t i = 0; i < batch->collectives; i++) {
        struct tutti_route route;
        tutti_route_make(map, far, &batch->calls[i], &route);
        time += tutti_route_estimate(&route, far);
    }
    return time;
}
