/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * A span for one-sided calls. A put goes in pieces, each a note and a body in the span's mail, and
 * the last note bears the signal. A rank takes them in while it is in a call of its own; at other
 * times a thread does, so a put never waits for its target's program.
 */
#ifndef TUTTI_SPAN_SIDED_H
#define TUTTI_SPAN_SIDED_H

#include "span/span.h"

/* One rank's part of a window. */
struct tutti_pane {
    uint64_t base;
    uint64_t bytes;
    uint32_t loan; /* 0 unless every rank of its host has mapped it */
    uint32_t needs_mover;
};

struct tutti_window {
    uint64_t number;          /* the same on all ranks */
    struct tutti_pane *panes; /* by rank */
    void *enrolment;          /* by the span's link between hosts, or NULL */
    LIST_ENTRY(tutti_window) link;
};

/* How a GPU rank reaches the loans of its host's ranks, as in cuda/gpu.h. */
struct tutti_borrowing {
    struct tutti_gpu *gpu;
    void *context; /* its CUDA context, or NULL */
    char *(*hold)(struct tutti_gpu *gpu, int owner, uint32_t serial, uint64_t theirs);
    void (*release)(struct tutti_gpu *gpu, int owner, uint32_t serial);
};

/* For a span that has connected, and whose meeting was one-sided. It ends with the span. */
int tutti_sided_create(struct tutti_span *span, struct tutti_borrowing borrowing);

/* Any thread may call these. Removing fails the member if a put is on its way into the window. */
void tutti_sided_add(struct tutti_span *span, struct tutti_window *window);
void tutti_sided_remove(struct tutti_span *span, struct tutti_window *window);

#endif
