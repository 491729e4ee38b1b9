/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "span/sheet.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "util/error.h"
#include "util/number.h"

struct sheet_key {
    uint64_t window;
    const char *start;
};

struct tutti_sheet {
    struct sheet_key key;
    bool open;
    uint64_t taken;                           /* bytes from the start */
    uint64_t claimed[TUTTI_SHEET_BYTES / 64]; /* a bit for each byte */
    char data[];
};

static struct sheet_key sheet_key(uint64_t window, const char *address)
{
    return (struct sheet_key){window, address - (uintptr_t)address % TUTTI_SHEET_BYTES};
}

static int sheet_compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct sheet_key));
}

struct tutti_sheet *tutti_sheet_find(void *const *folder, uint64_t window, const char *address)
{
    const struct sheet_key key = sheet_key(window, address);
    struct tutti_sheet **found = (struct tutti_sheet **)tfind(&key, folder, sheet_compare);
    return found ? *found : NULL;
}

int tutti_sheet_create(void **folder, uint64_t window, const char *address,
                       struct tutti_sheet **sheetp)
{
    struct tutti_sheet *sheet = malloc(sizeof(*sheet) + TUTTI_SHEET_BYTES);
    if (sheet)
        *sheet = (struct tutti_sheet){.key = sheet_key(window, address), .open = true};
    if (!sheet || !tsearch(sheet, folder, sheet_compare)) {
        free(sheet);
        return tutti_fail(TUTTI_ERR_SYSTEM,
                          "out of host memory for puts that await a ncclWaitSignal");
    }
    *sheetp = sheet;
    return TUTTI_OK;
}

static void sheet_close(void **folder, struct tutti_sheet *sheet)
{
    if (sheet->open)
        tdelete(sheet, folder, sheet_compare);
    sheet->open = false;
}

void tutti_sheet_destroy(void **folder, struct tutti_sheet *sheet)
{
    sheet_close(folder, sheet);
    free(sheet);
}

void tutti_sheet_write(struct tutti_sheet *sheet, const char *to, const char *from, uint64_t bytes,
                       bool claims)
{
    const uint64_t start = (uintptr_t)to % TUTTI_SHEET_BYTES;
    memcpy(sheet->data + start, from, bytes);
    for (uint64_t at = start, bits; claims && at < start + bytes; at += bits) {
        bits = tutti_min(64 - at % 64, start + bytes - at);
        sheet->claimed[at / 64] |= UINT64_MAX >> (64 - bits) << at % 64;
    }
}

/* The first byte from an offset on that is claimed, or that is not; else the end. */
static uint64_t sheet_seek(const struct tutti_sheet *sheet, uint64_t at, bool claimed)
{
    for (; at < TUTTI_SHEET_BYTES; at += 64 - at % 64) {
        const uint64_t word = sheet->claimed[at / 64];
        const uint64_t matches = (claimed ? word : ~word) >> at % 64;
        if (matches)
            return at + (uint64_t)__builtin_ctzll(matches);
    }
    return at;
}

uint64_t tutti_sheet_take(void **folder, struct tutti_sheet *sheet, char *buffer, char **to)
{
    const uint64_t start = sheet_seek(sheet, sheet->taken, true);
    sheet_close(folder, sheet);
    sheet->taken = sheet_seek(sheet, start, false);
    memcpy(buffer, sheet->data + start, sheet->taken - start);
    *to = (char *)sheet->key.start + start;
    return sheet->taken - start;
}
