/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A sheet stands in for an aligned stretch of a window that only a kernel can write. It keeps the
 * newest bytes that were put there, so what waits for a window is never much larger than that.
 */
#ifndef TUTTI_SPAN_SHEET_H
#define TUTTI_SPAN_SHEET_H

#include <stdint.h>

enum {
    TUTTI_SHEET_BYTES = 256 * 1024
};

struct tutti_sheet;

/* A folder holds the sheets that are open, and is NULL at first. Returns NULL if there is none. */
struct tutti_sheet *tutti_sheet_find(void *const *folder, uint64_t window, const char *address);
int tutti_sheet_create(void **folder, uint64_t window, const char *address,
                       struct tutti_sheet **sheetp);
void tutti_sheet_destroy(void **folder, struct tutti_sheet *sheet);

/* The bytes must be within the sheet. Unless it claims them, it only updates those that it has. */
void tutti_sheet_write(struct tutti_sheet *sheet, const char *to, const char *from, uint64_t bytes,
                       bool claims);

/* Closes the sheet, and copies its next run of bytes to a buffer. Returns 0 after the last. */
uint64_t tutti_sheet_take(void **folder, struct tutti_sheet *sheet, char *buffer, char **to);

#endif
