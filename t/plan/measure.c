/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "measure.h"

#include <stdlib.h>

#include "plan/program.h"
#include "plan/steps.h"

/* Bytes out and in. */
struct link {
    uint64_t ways[2];
};

static double measure_ring(const struct tutti_call *call, int ranks, int members)
{
    const struct tutti_traits *traits = &tutti_traits[call->kind];
    const double others = (double)(members - 1) / members;
    if (traits->scatters || traits->gathers)
        return others * (double)call->bytes * ranks;
    return (call->kind == TUTTI_ALL_REDUCE ? 2 * others : 1) * (double)call->bytes;
}

static void measure_carry(struct link *links, int from, int to, uint64_t bytes)
{
    links[from].ways[0] += from != to ? bytes : 0;
    links[to].ways[1] += from != to ? bytes : 0;
}

/* Frees the links. */
static double measure_busiest(struct link *links, int count)
{
    uint64_t most = 0;
    for (int i = 0; i < count; i++)
        most = tutti_max(most, tutti_max(links[i].ways[0], links[i].ways[1]));
    free(links);
    return (double)most;
}

/* Which messages there are does not depend on the seat. */
static void measure_build(struct tutti_program *program, const struct tutti_route *route, int rank,
                          uint64_t chunk)
{
    const struct tutti_seat seat = {.rank = rank,
                                    .computes = true,
                                    .near_reads = true,
                                    .far_reads = true,
                                    .far_writes = true,
                                    .inner = TUTTI_IN_HOST,
                                    .outer = TUTTI_IN_HOST};
    tutti_program_collective(program, route, &seat, chunk);
}

/* links has those of the ranks, of the pods, and of the bridges. */
static void measure_sends(const struct tutti_map *map, const struct tutti_program *program,
                          int rank, uint64_t times, struct link *links)
{
    for (size_t i = 0; i < program->count; i++) {
        const struct tutti_op *op = &program->ops[i];
        if (op->kind != TUTTI_OP_SEND)
            continue;
        if (map->hosts == 1)
            measure_carry(links + map->ranks, rank / map->pod, op->peer / map->pod,
                          op->bytes * times);
        const bool near = map->host_of[rank] == map->host_of[op->peer];
        const bool bridged = map->pod == 2 && rank / 2 == op->peer / 2;
        if (map->hosts == 1 || !near)
            measure_carry(links + (near && bridged ? 2 * map->ranks : 0), rank, op->peer,
                          op->bytes * times);
    }
}

double measure_links(const struct tutti_map *map, const struct tutti_wire *far,
                     const struct tutti_call *call)
{
    struct link *links = check_allocate(3 * (size_t)map->ranks, sizeof(*links));
    struct tutti_program program = {0};
    struct tutti_route route;
    tutti_route_make(map, far, call, &route);
    /* Only the last chunk differs from the first. */
    for (int rank = 0; rank < map->ranks; rank++) {
        measure_build(&program, &route, rank, 0);
        measure_sends(map, &program, rank, route.chunks - 1, links);
        measure_build(&program, &route, rank, route.chunks - 1);
        measure_sends(map, &program, rank, 1, links);
    }
    free(program.ops);
    return measure_busiest(links, 3 * map->ranks) /
           (map->hosts == 1 ? measure_ring(call, map->ranks, map->ranks)
                            : measure_ring(call, map->ranks, map->hosts) / map->rails);
}

static void measure_step(const struct tutti_plan *plan, const struct tutti_step *step, int rank,
                         int ranks, struct link *links)
{
    for (int i = 0; i < step->reads || i < step->writes; i++) {
        const int source = tutti_steps_member(step->from.first, i, ranks);
        const int target = tutti_steps_member(step->to.first, i, ranks);
        const uint64_t bytes =
            tutti_steps_bytes(step->extent, step->clips ? plan->piece : 0, target, 0, UINT32_MAX);
        if (i < step->reads && step->from.remote)
            measure_carry(links, source, rank, bytes);
        if (i < step->writes && step->to.remote)
            measure_carry(links, rank, target, bytes);
    }
}

double measure_island(const struct tutti_shape *shape, const struct tutti_call *call)
{
    struct link *links = check_allocate((size_t)shape->ranks, sizeof(*links));
    struct tutti_plan plan;
    tutti_plan_make(shape, call, &plan);
    if (plan.direct)
        tutti_plan_make_direct(shape, call, &plan, &plan);
    for (int rank = 0; rank < shape->ranks; rank++) {
        struct tutti_steps steps = {0};
        if (plan.direct)
            tutti_steps_direct(&plan, rank, shape->ranks, steps.of);
        else
            tutti_steps_staged(&plan, rank, shape->ranks, false, &steps);
        for (int stage = 0; stage < TUTTI_STAGES; stage++)
            measure_step(&plan, &steps.of[stage], rank, shape->ranks, links);
    }
    return measure_busiest(links, shape->ranks) / measure_ring(call, shape->ranks, shape->ranks);
}

/* marks has, for each peer, the last rank that counted it, plus one. */
static struct reach measure_rank(const struct tutti_map *map, const struct tutti_program *program,
                                 int rank, int *marks)
{
    struct reach reach = {0};
    bool waiting = false;
    for (size_t i = 0; i < program->count; i++) {
        const struct tutti_op *op = &program->ops[i];
        reach.hops += op->kind == TUTTI_OP_RECEIVE && !waiting;
        if (op->kind == TUTTI_OP_COPY)
            continue;
        waiting = op->kind == TUTTI_OP_RECEIVE;
        if (op->kind != TUTTI_OP_FOLD && map->host_of[op->peer] != map->host_of[rank]) {
            reach.peers += marks[op->peer] != rank + 1;
            marks[op->peer] = rank + 1;
        }
    }
    return reach;
}

struct reach measure_reach(const struct tutti_map *map, const struct tutti_wire *far,
                           const struct tutti_call *call)
{
    int *marks = check_allocate((size_t)map->ranks, sizeof(*marks));
    struct tutti_program program = {0};
    struct tutti_route route;
    struct reach most = {0};
    tutti_route_make(map, far, call, &route);
    for (int rank = 0; rank < map->ranks; rank++) {
        measure_build(&program, &route, rank, 0);
        const struct reach own = measure_rank(map, &program, rank, marks);
        most.hops = own.hops > most.hops ? own.hops : most.hops;
        most.peers = own.peers > most.peers ? own.peers : most.peers;
    }
    free(program.ops);
    free(marks);
    return most;
}
