/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "check.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

char check_fault[512];

static uint64_t random_state;

void check_fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    if (!*check_fault)
        vsnprintf(check_fault, sizeof(check_fault), format, arguments);
    va_end(arguments);
}

void check_locate(const char *format, ...)
{
    const size_t used = strlen(check_fault);
    va_list arguments;
    va_start(arguments, format);
    if (used)
        vsnprintf(check_fault + used, sizeof(check_fault) - used, format, arguments);
    va_end(arguments);
}

static void *check_present(void *memory)
{
    if (memory)
        return memory;
    puts("Bail out! Out of memory");
    exit(EXIT_FAILURE);
}

void *check_allocate(size_t count, size_t size)
{
    return check_present(calloc(count ? count : 1, size));
}

void *check_grow(void *array, size_t *capacity, size_t size)
{
    *capacity = 2 * *capacity + 4;
    return check_present(reallocarray(array, *capacity, size));
}

/* The finaliser of SplitMix64. */
static uint64_t check_mix(uint64_t x)
{
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

uint64_t check_hash(uint64_t a, uint64_t b)
{
    return check_mix(check_mix(a + 0x9e3779b97f4a7c15) + b);
}

void random_seed(uint64_t seed)
{
    random_state = check_mix(seed);
}

uint64_t random_below(uint64_t limit)
{
    return check_mix(random_state += 0x9e3779b97f4a7c15) % limit;
}

uint64_t random_size(uint64_t most)
{
    return 1 + random_below(tutti_max(most >> random_below(64 - __builtin_clzll(most)), 1));
}

struct tutti_call random_call(enum tutti_kind kind, int ranks, uint64_t vector)
{
    const struct tutti_traits *traits = &tutti_traits[kind];
    struct tutti_call call = {.kind = kind, .type = (enum tutti_type)random_below(TUTTI_TYPES)};
    if (traits->reduces)
        call.op = (enum tutti_operator)random_below(TUTTI_PREMULSUM + 1);
    if (traits->root_sends || traits->root_receives || kind == TUTTI_SEND)
        call.peer = (int)random_below((uint64_t)ranks);
    if (traits->scatters || traits->gathers)
        vector = tutti_divide_up(vector, (uint64_t)ranks);
    call.bytes = tutti_round_up(vector, tutti_type_size(call.type));
    return call;
}

/* Numbers the hosts as their first ranks come, and frees host_of. */
static struct tutti_map *layout_finish(int ranks, int *host_of, int pod)
{
    int *numbers = check_allocate((size_t)ranks, sizeof(int));
    for (int rank = 0, hosts = 0; rank < ranks; rank++) {
        if (!numbers[host_of[rank]])
            numbers[host_of[rank]] = ++hosts;
        host_of[rank] = numbers[host_of[rank]] - 1;
    }
    struct tutti_map *map = check_present(tutti_map_create(ranks, host_of, pod));
    free(numbers);
    free(host_of);
    return map;
}

struct tutti_map *layout_even(int hosts, int size, int pod)
{
    int *host_of = check_allocate((size_t)hosts * (size_t)size, sizeof(int));
    for (int rank = 0; rank < hosts * size; rank++)
        host_of[rank] = rank / size;
    return layout_finish(hosts * size, host_of, pod);
}

struct tutti_map *layout_ragged(int ranks)
{
    const int eights = ranks / 32;
    int *host_of = check_allocate((size_t)ranks, sizeof(int));
    for (int rank = 0; rank < ranks; rank++)
        host_of[rank] = rank < 8 * eights ? rank / 8 : (rank - eights) / 7;
    return layout_finish(ranks, host_of, 1);
}

/* Hosts have from least to most pods, and the last one what is left over besides. */
static struct tutti_map *layout_deal(int ranks, int pod, int least, int most, bool shuffles)
{
    int *host_of = check_allocate((size_t)ranks, sizeof(int));
    for (int rank = 0, host = 0; rank < ranks; host++) {
        const int end = rank + pod * (least + (int)random_below((uint64_t)most - least + 1));
        while (rank < (ranks - end < pod * least ? ranks : end))
            host_of[rank++] = host;
    }
    for (int rank = 1; shuffles && rank < ranks; rank++) {
        const uint64_t other = random_below((uint64_t)rank + 1);
        const int host = host_of[other];
        host_of[other] = host_of[rank];
        host_of[rank] = host;
    }
    return layout_finish(ranks, host_of, pod);
}

struct tutti_map *layout_random(enum layout layout, int ranks)
{
    int size = 1 + (int)random_size(15);
    if (layout == LAYOUT_ONE_HOST)
        return layout_even(1, ranks, 1);
    if (layout == LAYOUT_SINGLES)
        return layout_even(ranks, 1, 1);
    if (layout == LAYOUT_EVEN) {
        while (ranks % size)
            size--;
        return size > 1 ? layout_even(ranks / size, size, 1) : NULL;
    }
    if (layout == LAYOUT_PODS) {
        const int pod = ranks % 4 || ranks < 8 ? 2 : 2 << random_below(2);
        if (ranks % pod || ranks < 2 * pod)
            return NULL;
        return layout_deal(ranks, pod, 2, 1 + size, random_below(4) == 0);
    }
    /* Sometimes one host has most of the ranks. */
    return layout_deal(ranks, 1, (int)random_size((uint64_t)size),
                       random_below(8) ? size : size + ranks, layout == LAYOUT_INTERLEAVED);
}
