/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "plan/map.h"

#include <stddef.h>
#include <stdlib.h>

static void map_list_members(struct tutti_map *map, const int *host_of)
{
    for (int rank = 0; rank < map->ranks; rank++) {
        map->host_of[rank] = host_of[rank];
        map->index_of[rank] = map->first[host_of[rank] + 1]++;
        map->hosts += host_of[rank] == map->hosts;
    }
    map->rails = map->ranks;
    for (int host = 0; host < map->hosts; host++) {
        const int size = map->first[host + 1];
        map->rails = size < map->rails ? size : map->rails;
        map->widest = size > map->widest ? size : map->widest;
        map->first[host + 1] += map->first[host];
    }
    for (int rank = 0; rank < map->ranks; rank++)
        map->members[map->first[host_of[rank]] + map->index_of[rank]] = rank;
}

/* The blocks of a host's ranks beyond the rails are dealt to its rails in turn. */
static void map_order_blocks(struct tutti_map *map)
{
    int block = 0;
    map->in_order = 1;
    for (int rail = 0; rail < map->rails; rail++) {
        for (int host = 0; host < map->hosts; host++) {
            map->cuts[rail * map->hosts + host] = block;
            for (int i = rail; i < tutti_map_size(map, host); i += map->rails, block++) {
                map->blocks[block] = tutti_map_on_rail(map, host, i);
                map->block_of[map->blocks[block]] = block;
                map->in_order &= map->blocks[block] == block;
            }
        }
    }
    map->cuts[(ptrdiff_t)map->rails * map->hosts] = block;
}

struct tutti_map *tutti_map_create(int ranks, const int *host_of, int pod)
{
    const size_t length = (size_t)ranks + 1;
    struct tutti_map *map = calloc(1, sizeof(*map) + 7 * length * sizeof(int));
    if (!map)
        return NULL;
    int **const arrays[7] = {&map->host_of, &map->index_of, &map->first, &map->members,
                             &map->blocks,  &map->block_of, &map->cuts};
    for (size_t i = 0; i < 7; i++)
        *arrays[i] = (int *)(map + 1) + i * length;
    map->ranks = ranks;
    map->pod = pod;
    map_list_members(map, host_of);
    map_order_blocks(map);
    return map;
}
