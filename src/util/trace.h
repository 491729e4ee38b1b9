/* SPDX-License-Identifier: BSD-3-Clause */
/* NVTX ranges, in the domain that profilers know as NCCL. Without a profiler each costs a load. */
#ifndef TUTTI_UTIL_TRACE_H
#define TUTTI_UTIL_TRACE_H

#include <stdint.h>

#include "util/inline.h"

/* NULL unless a profiler listens. */
extern void *_Atomic tutti_trace_domain;

/* Looks for a profiler, once. */
void tutti_trace_start(void);

void tutti_trace_push(const char *name, uint64_t bytes);
void tutti_trace_pop(void);

/* Returns what tutti_trace_end() takes. */
TUTTI_INLINE bool tutti_trace_begin(const char *name, uint64_t bytes)
{
    if (!tutti_trace_domain)
        return false;
    tutti_trace_push(name, bytes);
    return true;
}

TUTTI_INLINE void tutti_trace_end(bool begun)
{
    if (begun)
        tutti_trace_pop();
}

#endif
