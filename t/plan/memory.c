/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "memory.h"

#include <stdlib.h>

struct cell {
    uint64_t from;
    uint64_t to;
    uint64_t term;
    uint64_t shift; /* from an address to its place in the term */
};

/* The first cell that reaches an address. */
static size_t memory_search(const struct memory *memory, uint64_t address)
{
    size_t low = 0;
    for (size_t high = memory->count; low < high;) {
        const size_t middle = (low + high) / 2;
        if (memory->cells[middle].to >= address)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

struct value memory_read(const struct memory *memory, uint64_t address, uint64_t bytes)
{
    const size_t index = memory_search(memory, address + 1);
    if (index == memory->count)
        return (struct value){0, 0, bytes};
    const struct cell *cell = &memory->cells[index];
    if (cell->from > address)
        return (struct value){0, 0, tutti_min(bytes, cell->from - address)};
    return (struct value){cell->term, address + cell->shift, tutti_min(bytes, cell->to - address)};
}

static void memory_splice(struct memory *memory, size_t first, size_t end, const struct cell *cells,
                          size_t count)
{
    if (memory->count + count > memory->capacity)
        memory->cells = check_grow(memory->cells, &memory->capacity, sizeof(*cells));
    if (first + count != end)
        memmove(memory->cells + first + count, memory->cells + end,
                (memory->count - end) * sizeof(*cells));
    for (size_t i = 0; i < count; i++)
        memory->cells[first + i] = cells[i];
    memory->count += first + count - end;
}

bool memory_write(struct memory *memory, uint64_t address, struct value value)
{
    const uint64_t limit = address + value.bytes;
    /* What is left before the new cell, that cell, and what is left after it. */
    struct cell cells[3] = {[1] = {address, limit, value.term, value.at - address}};
    const size_t first = memory_search(memory, address);
    size_t end = first;
    bool replaces = false;
    for (; end < memory->count && memory->cells[end].from <= limit; end++) {
        const struct cell *old = &memory->cells[end];
        if (old->term == value.term && old->shift == cells[1].shift) {
            cells[1].from = tutti_min(cells[1].from, old->from);
            cells[1].to = tutti_max(cells[1].to, old->to);
            continue;
        }
        replaces |= old->from < limit && old->to > address;
        if (old->from < address)
            cells[0] = (struct cell){old->from, address, old->term, old->shift};
        if (old->to > limit)
            cells[2] = (struct cell){limit, old->to, old->term, old->shift};
    }
    memory_splice(memory, first, end, cells + !cells[0].term,
                  1 + (size_t)(cells[0].term != 0) + (cells[2].term != 0));
    return replaces;
}

void memory_free(struct memory *memory)
{
    free(memory->cells);
    *memory = (struct memory){0};
}
