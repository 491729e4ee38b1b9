/* SPDX-License-Identifier: BSD-3-Clause */
/* What a case sees of the suite: how it is declared, and the ranks that its thread drives. */
#ifndef TUTTI_T_SUITE_H
#define TUTTI_T_SUITE_H

#include <nccl.h>
#include <pthread.h>
#include <stddef.h>
#include <stdint.h>
#include <tutti.h>

#define PRINTF(string, first) __attribute__((format(printf, string, first)))
#define LENGTH(array) ((int)(sizeof(array) / sizeof((array)[0])))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

enum {
    MAX_RANKS = 64,
    USUAL_RANKS = 4,
    STREAMS = 3,
    SEATS = 2
};

/* Cases */

enum trait {
    NEEDS_GPU = 1 << 0,       /* only GPU ranks, real or modelled */
    NEEDS_HOST = 1 << 1,      /* only host ranks */
    NEEDS_MODEL = 1 << 2,     /* the test driver */
    NEEDS_HARDWARE = 1 << 3,  /* anything but the test driver */
    NEEDS_THREADS = 1 << 4,   /* a thread, or a process, for each rank */
    NEEDS_PROCESSES = 1 << 5, /* a process for each rank */
    NEEDS_SOLO = 1 << 6,      /* one thread that drives every rank */
    NO_COMM = 1 << 7,         /* the case makes its own communicators */
    ISOLATED = 1 << 8,        /* gets new processes, whose driver sees the case's settings */
    FATAL = 1 << 9,           /* isolated, and ends processes or contexts, so nothing is tidied */
    NO_BACKEND = 1 << 10,     /* fatal, and starts before the driver is loaded */
    NEEDS_ONE_HOST = 1 << 11, /* a layout on one host, with ranks of one kind */
    NEEDS_ISLANDS = 1 << 12,  /* ranks of the case on several hosts, or of both kinds */
    ON_REQUEST = 1 << 20,     /* runs only if a pattern asks for it */
};

struct test_case {
    void (*run)(int parameter); /* called on every thread of the layout */
    int parameter;
    int ranks; /* 0: suite.team, or all that the layout has if that is fewer */
    unsigned traits;
    /* The environment, as "NAME=value NAME=value". A value may end in %p, the process's number. */
    char settings[192];
    char name[64];
};

PRINTF(2, 3) void case_add(struct test_case test, const char *format, ...);

/* Each file of cases has one of these. */
void collectives_register(void);
void arithmetic_register(void);
void groups_register(void);
void random_register(void);
void vast_register(void);
void memory_register(void);
void streams_register(void);
void graphs_register(void);
void arguments_register(void);
void configs_register(void);
void names_register(void);
void lifecycle_register(void);
void membership_register(void);
void suspension_register(void);
void settings_register(void);
void params_register(void);
void estimates_register(void);
void failure_register(void);
void campaign_register(void);
void uneven_register(void);
void consumers_register(void);
void states_register(void);
void processes_register(void);
void hosts_register(void);
void sided_register(void);
void sided_errors_register(void);
void model_register(void);
void registered_register(void);
void grids_register(void);
void soak_register(void);

/* The run */

struct layout {
    int processes;
    int threads; /* in each process */
    int ranks;   /* on each thread */
};

/* Numbers from the command line. */
struct list {
    const char *text; /* NULL if there are none */
    int count;
    int items[MAX_RANKS];
};

struct suite {
    const struct backend *backend; /* of the layout; in a rank's process, of that process */
    struct layout layout;
    struct list hosts;      /* a label for each process, repeating */
    struct list host_ranks; /* the processes that use the host back end whatever the rest use */
    const char *namespaces; /* the prefix of the hosts' network namespaces, or NULL */
    const char *network;    /* the path that ranks must take between hosts, or NULL for any */
    char *setting;          /* NAME=value for every process, or NULL */
    int team;               /* ranks of a case that asks for no number */
    unsigned thinning;      /* sweeps keep one call in this many */
    unsigned deadline;      /* seconds without progress */
    unsigned soak_ms;
    uint64_t seed;
};

extern struct suite suite;

static inline int layout_size(struct layout layout)
{
    return layout.processes * layout.threads * layout.ranks;
}

/* These take a rank of the layout. */
int layout_host(int rank);
bool layout_on_gpu(int rank);

/* Ranks */

enum memory {
    MEMORY_PLAIN,
    MEMORY_LIBRARY, /* from ncclMemAlloc */
    MEMORY_POOL,
    MEMORY_MANAGED,
    MEMORY_PINNED,
    MEMORY_PAGEABLE,
    MEMORIES
};

/* All buffers of a batch, with guard bytes between them. */
struct arena {
    enum memory kind;
    size_t size;
    unsigned char *memory;   /* what the library sees */
    unsigned char *stage;    /* pinned; on its way to or from memory */
    unsigned char *expected; /* what memory must hold afterwards */
};

/* A rank's place in one communicator. */
struct seat {
    ncclComm_t comm;
    int rank;
    int size;
    unsigned char ranks[MAX_RANKS]; /* each rank's number in the layout */
};

/* The seat of a rank of the layout among its first ranks, with no communicator yet. */
struct seat seat_among(int rank, int size, bool backwards);
bool seat_spans_hosts(const struct seat *seat);
bool seat_mixes_kinds(const struct seat *seat);

struct member {
    int rank; /* in the layout */
    int device;
    void *context;
    cudaStream_t streams[STREAMS];
    struct seat seats[SEATS];
    enum memory memory; /* what the next batch uses */
    struct arena arena;
};

/* One thread of the layout. A case runs on the layout's first ranks, so a crew may have none. */
struct crew {
    int index;
    bool leads_process;
    bool quiet; /* a copy on a second thread, which leaves doing() to the first */
    int team;   /* how many ranks the case has in all */
    int count;  /* how many of them are in members */
    struct member *members;
    uint64_t seed; /* differs by case and layout, so that thinning drops other calls in each */
};

extern thread_local struct crew crew;

/* NOLINTNEXTLINE(bugprone-macro-parentheses): declares its argument */
#define FOR_MEMBERS(m) for (struct member *m = crew.members; m < crew.members + crew.count; m++)

/* Every thread of the layout makes these calls together. They do not use the library. */
void crew_barrier(void);
bool crew_any(bool vote);
void crew_share(void *data, size_t size); /* from the first thread to the others */
ncclUniqueId crew_unique_id(void);

/* Makes a communicator of the whole team in a seat. Odd seats number the ranks backwards. */
void team_join(int seat, ncclConfig_t *config);
void team_leave(void);       /* destroys what the seats hold */
void team_cycle(bool abort); /* makes, uses and ends a communicator */

/* Checks what the communicators of a seat say of themselves, and runs calls on them. */
void team_verify(int seat);

/* Splits seat 0 into seat 1, with the ranks backwards. */
ncclResult_t member_mirror(struct member *m);
void team_mirror(void);

/* An empty collective on seat 0, which needs no peer. */
ncclResult_t member_call_idly(const struct member *m);

/* Collective calls that change what the communicators of a seat hold. */
void team_suspend(int seat);
void team_resume(int seat);

ncclResult_t comm_poll(ncclComm_t comm);
ncclResult_t comm_await(ncclComm_t comm); /* until it is no longer in progress */
uint64_t comm_stat(ncclComm_t comm, ncclCommMemStat_t stat);

/* near is the path of GPU ranks that are all on one host, or NULL for either of theirs. */
void team_expect_path(int seat, const char *near);

/* A group, if this thread drives several ranks. */
void crew_group_start(void);
void crew_group_end(void);

/* One-way signals between ranks, for when a barrier would wait for the wrong one. */
void crew_signal(void);
bool crew_has(int signals);
void crew_await(int signals);

/* Tells the supervisor that this process is about to be killed on purpose. */
void crew_expect_death(void);

/* Verdicts. Any thread may give them. */

PRINTF(1, 2) void fail(const char *format, ...);
[[noreturn]] PRINTF(1, 2) void give_up(const char *format, ...);
PRINTF(1, 2) void skip(const char *format, ...);
PRINTF(1, 2) void doing(const char *format, ...); /* shown if the case hangs */
bool case_has_failed(void);

/* What all ranks wrote to stdout and stderr during this case. The caller frees it. */
char *case_output(void);

void result_require(ncclResult_t got, const char *call, const char *file, int line);
void result_expect(ncclResult_t got, ncclResult_t want, const char *words, const char *call);

/* Whether text has each space-separated word, as a whole word in either case. */
bool text_mentions(const char *text, const char *words);

#define MUST(call) result_require(call, #call, __FILE__, __LINE__)
#define RETURNS(call, want) result_expect(call, want, "", #call)
#define REFUSED(call, want, words) result_expect(call, want, words, #call)
/* A process has one last error, so its words are known only if there is one thread. */
#define DENIED(call, want, words) \
    result_expect(call, want, suite.layout.threads > 1 ? "" : (words), #call)
#define EXPECT(condition) \
    ((condition) ? (void)0 : fail("%s:%d: not true: %s", __FILE__, __LINE__, #condition))

/* Back ends */

struct backend {
    const char *name;
    bool gpu;
    bool modelled;
    const char *(*start)(void); /* once a process; says why if there is no such device */
    void (*open)(struct member *member);
    void (*close)(struct member *member);
    void (*select)(const struct member *member);
    void *(*allocate)(const struct member *member, enum memory kind, size_t size);
    void (*release)(const struct member *member, enum memory kind, void *memory);
    /* Enqueued on the member's first stream. */
    void (*copy)(const struct member *member, void *to, const void *from, size_t size);
    void (*wait)(const struct member *member); /* for all its streams */
    bool (*busy)(const struct member *member); /* whether its first stream has work left */
};

extern const struct backend backend_host, backend_model, backend_gpu;

/* The operating system */

void *allocate(size_t size); /* zeroed, or gives up */
long process_heap(void);     /* the bytes that malloc has given out */
void sleep_ms(unsigned milliseconds);
pthread_t thread_start(void *(*run)(void *), void *argument);
int folder_count(const char *path);

/* Between these, a timer interrupts every blocking system call, as a profiler's does. */
void interruptions_start(void);
void interruptions_stop(void);

/* Hashes two numbers into one that looks random. */
static inline uint64_t mix(uint64_t a, uint64_t b)
{
    uint64_t x = (a + 1) * 0x9e3779b97f4a7c15U + b;
    for (int round = 0; round < 3; round++)
        x = (x ^ (x >> 31)) * 0xd6e8feb86659fd93U;
    return x ^ (x >> 32);
}

#endif
