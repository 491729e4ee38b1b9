/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What the engine shares with the kernels of a rank that spans islands.
 *
 * Such a kernel decides nothing. It announces its calls on a board in pinned memory, carries out
 * the copies and folds that the engine then posts there, and ends when it is told to and has done
 * them. Announcements, commands and ends are numbered in one sequence. The board is all that the
 * engine goes by, so the replay of a graph is served as any launch is.
 *
 * A tiny call crosses the bus in flagged words, each with four bytes below the flag of its number.
 * They are its announcement and its end as well, which saves a fence and a trip over the bus.
 */
#ifndef TUTTI_CUDA_KERNEL_DESK_H
#define TUTTI_CUDA_KERNEL_DESK_H

#include "cuda/kernel/abi.h"

enum {
    TUTTI_DESK_TEAMS = 64,
    TUTTI_DESK_CALLS = 19, /* of one launch */
    TUTTI_DESK_COMMANDS = 64,
    TUTTI_DESK_WORDS = 1024, /* of a flagged call's buffer */
    TUTTI_DESK_CALL_WORDS = sizeof(struct tutti_call) / 4,
};

struct tutti_desk_command {
    const char *from;
    char *to;
    char *also; /* or NULL */
    const char *own;
    const uint64_t *scales; /* NULL if every row has this one: */
    uint64_t scale;
    uint64_t bytes;
    uint64_t from_stride;
    uint64_t to_stride;
    struct tutti_gpu_fold fold; /* of fp32, if either side is wide */
    int32_t rows;
    int32_t operand;
    int32_t divisor;
    uint8_t folds;
    uint8_t type;
    uint8_t widens;  /* the operands, on loading them */
    uint8_t narrows; /* the result */
    uint64_t unused[2];
};

struct tutti_desk_notice {
    uint32_t teams;
    uint32_t count;
    uint32_t last;    /* of the batch's launches */
    uint32_t bounced; /* the calls' buffers are stand-ins in host memory */
    uint32_t flagged; /* there is one call, and its buffers cross the bus in flagged words */
};

struct tutti_desk_orders {
    uint64_t posted[16]; /* twice the latest number, and one more if that is an end */
    struct tutti_desk_command commands[TUTTI_DESK_COMMANDS];
};

/*
 * Reads of one address in host memory take turns, so only the first team reads the board. It copies
 * the orders to here, in the GPU's memory, for the others.
 */
struct tutti_desk_state {
    struct tutti_gpu_state state;
    struct tutti_gpu_counts counts[TUTTI_DESK_TEAMS];
    uint64_t unused[12];
    struct tutti_desk_orders orders;
};

struct tutti_desk_board {
    struct tutti_desk_orders orders; /* from the engine */
    /* From each team, in a line of its own: the latest number that it is through with. */
    uint64_t done[TUTTI_DESK_TEAMS][8];
    /* To each team of a kernel that takes no commands: the number of its end. */
    uint64_t ends[TUTTI_DESK_TEAMS][16];
    uint64_t outward[TUTTI_DESK_WORDS];
    uint64_t inward[TUTTI_DESK_WORDS + TUTTI_DESK_CALL_WORDS]; /* the input, then the call */
    struct tutti_desk_notice notice;
    struct tutti_call calls[TUTTI_DESK_CALLS];
};

/* Never 0. The engine clears the words long before a flag comes round again. */
TUTTI_INLINE uint64_t tutti_desk_flag(uint64_t number)
{
    return number << 32 | 1ULL << 63;
}

/* The copies of a small call. Each buffer may be in two parts, around the rank's own block. */
enum tutti_desk_bounce {
    TUTTI_BOUNCE_IN = 0,  /* the input, before the call is announced */
    TUTTI_BOUNCE_OWN = 2, /* meanwhile, what goes from input to output and needs no stand-in */
    TUTTI_BOUNCE_OUT = 3, /* the output, after the end */
    TUTTI_BOUNCES = 5,
};

struct tutti_desk_item {
    struct tutti_call call;
    struct tutti_gpu_move bounces[TUTTI_BOUNCES];
};

struct tutti_desk_head {
    struct tutti_gpu_view view;
    struct tutti_desk_board *board;
    struct tutti_desk_notice notice;
};

/* Parameters, by kernel. The first takes one bounced call. */

struct tutti_desk_single {
    struct tutti_desk_head head;
    struct tutti_desk_item item;
};

struct tutti_desk_batch {
    struct tutti_desk_head head;
    struct tutti_desk_item items[TUTTI_DESK_CALLS];
};

#endif
