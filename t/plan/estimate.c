/* SPDX-License-Identifier: BSD-3-Clause */
/* Prints the cost model's estimate of all-reduce time, as a Markdown table. */
#include "config.h"

#include <stdio.h>
#include <stdlib.h>

#include "check.h"
#include "plan/route.h"

enum {
    GPUS_A_HOST = 8
};

static const struct {
    const char *name;
    uint64_t bytes;
} sizes[] = {
    {"1 KiB", TUTTI_KIB},       {"64 KiB", 64 * TUTTI_KIB},  {"1 MiB", TUTTI_MIB},
    {"32 MiB", 32 * TUTTI_MIB}, {"1 GiB", 1024 * TUTTI_MIB},
};

static void estimate_print(const struct tutti_map *map, uint64_t bytes)
{
    const struct tutti_call call = {TUTTI_ALL_REDUCE, TUTTI_BF16, TUTTI_SUM, .bytes = bytes};
    struct tutti_route route;
    tutti_route_make(map, &tutti_wire_verbs, &call, &route);
    const double microseconds = (double)tutti_route_estimate(&route, &tutti_wire_verbs) / 1000;
    if (microseconds < 1000)
        printf(" %.0f µs |", microseconds);
    else
        printf(" %.1f ms |", microseconds / 1000);
}

int main(void)
{
    printf("| GPUs |");
    for (size_t i = 0; i < LENGTH(sizes); i++)
        printf(" %s |", sizes[i].name);
    printf("\n|---:|");
    for (size_t i = 0; i < LENGTH(sizes); i++)
        printf("---:|");
    for (int gpus = 16; gpus <= 16384; gpus *= 4) {
        struct tutti_map *map = layout_even(gpus / GPUS_A_HOST, GPUS_A_HOST, 1);
        printf("\n| %d |", gpus);
        for (size_t i = 0; i < LENGTH(sizes); i++)
            estimate_print(map, sizes[i].bytes);
        free(map);
    }
    putchar('\n');
    return EXIT_SUCCESS;
}
