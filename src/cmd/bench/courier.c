/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * The couriers go through rounds, in which each tells all the others its rank's state. One joins a
 * round at once while its rank waits for the others, and otherwise now and then, to hear of
 * failures.
 */
#include "config.h"

#include "cmd/bench/courier.h"

#include <errno.h>
#include <poll.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "cmd/bench/library.h"
#include "cmd/bench/machine.h"
#include "cmd/command.h"
#include "cmd/crew.h"

enum {
    ROUND_MILLISECONDS = 2000, /* longer than the rest before an idle launch */
    NOBODY = -1,
};

enum state {
    WORKING,
    MEETING,
    FAILING,
    LEAVING,
};

struct note {
    int64_t state;
    double vote;
};

struct request {
    struct note note;
    ncclUniqueId id;
};

/*
 * In shared memory. A request goes over the socket, and a byte in reply says that the id and the
 * votes are ready. After a failure, the courier shuts its side.
 */
struct bench_courier {
    const struct bench_launcher *launcher;
    pid_t owner;
    int patience; /* milliseconds, as poll() takes them */
    int socket;
    bool late;
    atomic_int culprit;
    ncclUniqueId id;
    double votes[];
};

/* Of the one courier. It points to the heap, so it is no part of the shared memory. */
static struct crew crew;

static size_t courier_bytes(const struct bench_launcher *launcher)
{
    return sizeof(struct bench_courier) + (size_t)launcher->ranks * sizeof(double);
}

static void carry(struct bench_call call, enum bench_collective collective, void *input,
                  void *output, size_t bytes)
{
    const struct bench_point point = {.collective = collective, .type = TUTTI_U8, .count = bytes};
    call.point = &point;
    call.input = input;
    call.output = output;
    bench_library_call(&call);
}

static void take_request(int socket, struct request *request)
{
    struct pollfd entry = {.fd = socket, .events = POLLIN};
    if (poll(&entry, 1, request->note.state == WORKING ? ROUND_MILLISECONDS : 0) > 0 &&
        recv(socket, request, sizeof(*request), 0) != sizeof(*request))
        _Exit(EXIT_FAILURE);
}

/* Returns the state that all ranks are in, or WORKING if they differ. */
static enum state read_notes(struct bench_courier *courier, const struct note *notes)
{
    enum state common = notes[0].state;
    for (int rank = 0; rank < courier->launcher->ranks; rank++) {
        if (notes[rank].state != common)
            common = WORKING;
        const bool failed =
            notes[rank].state == FAILING || (notes[rank].state == LEAVING && notes[rank].vote > 0);
        if (failed && courier->culprit == NOBODY)
            courier->culprit = rank;
    }
    return common;
}

static void relay(struct bench_courier *courier, int socket, struct bench_call call)
{
    const int ranks = courier->launcher->ranks;
    struct note *notes = command_resize(NULL, (size_t)ranks, sizeof(*notes));
    struct request request = {0};
    for (enum state common = WORKING; common != LEAVING;) {
        take_request(socket, &request);
        carry(call, BENCH_BROADCAST, &request.id, &request.id, sizeof(request.id));
        carry(call, BENCH_ALL_GATHER, &request.note, notes, sizeof(*notes));
        common = read_notes(courier, notes);
        if (courier->culprit != NOBODY) {
            shutdown(socket, SHUT_WR);
            request.note.state = request.note.state == LEAVING ? LEAVING : WORKING;
        } else if (common == MEETING) {
            for (int rank = 0; rank < ranks; rank++)
                courier->votes[rank] = notes[rank].vote;
            courier->id = request.id;
            request.note.state = WORKING;
            send(socket, "", 1, MSG_NOSIGNAL);
        }
    }
    free(notes);
}

[[noreturn]] static void run_courier(struct bench_courier *courier, int socket)
{
    const struct bench_launcher *launcher = courier->launcher;
    command_name = "tutti bench: side channel";
    dup2(STDERR_FILENO, STDOUT_FILENO);
    command_set_variable("TUTTI_DEVICE", "host");
    command_set_variable("NCCL_NET", "Socket");
    char *library = command_find_library();
    bench_library_load(library);
    free(library);
    ncclUniqueId id;
    bench_launcher_share_id(launcher, &id);
    ncclComm_t comm = bench_library_join(&id, launcher->ranks, launcher->rank);
    relay(courier, socket, (struct bench_call){.rank = launcher->rank, .comm = comm});
    bench_library_leave(comm, launcher->rank);
    _Exit(courier->culprit == NOBODY ? EXIT_SUCCESS : EXIT_FAILURE);
}

struct bench_courier *bench_courier_open(const struct bench_launcher *launcher, unsigned timeout)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, sockets) < 0)
        command_die("cannot make a pair of sockets: %s", strerror(errno));
    struct bench_courier *courier = bench_share(courier_bytes(launcher));
    courier->launcher = launcher;
    courier->owner = getpid();
    courier->patience = timeout ? (int)timeout * 1000 + 2 * ROUND_MILLISECONDS : -1;
    courier->socket = sockets[0];
    courier->culprit = NOBODY;
    crew_open(&crew, 1, (const int[]){0});
    if (crew_fork(&crew, 0)) {
        close(sockets[0]);
        run_courier(courier, sockets[1]);
    }
    close(sockets[1]);
    return courier;
}

static void post(const struct bench_courier *courier, struct note note, const ncclUniqueId *id)
{
    struct request request = {.note = note};
    if (id)
        request.id = *id;
    send(courier->socket, &request, sizeof(request), MSG_NOSIGNAL);
}

/* With no events, waits for the courier to end. */
static bool await(struct bench_courier *courier, short events)
{
    struct pollfd entry = {.fd = courier->socket, .events = events};
    int ready;
    do
        ready = poll(&entry, 1, getpid() == courier->owner ? courier->patience : -1);
    while (ready < 0 && errno == EINTR);
    courier->late |= ready <= 0;
    return ready > 0;
}

const double *bench_courier_meet(struct bench_courier *courier, double vote, ncclUniqueId *id)
{
    char reply;
    post(courier, (struct note){MEETING, vote}, id);
    if (!await(courier, POLLIN) || recv(courier->socket, &reply, 1, 0) != 1)
        return NULL;
    if (id)
        *id = courier->id;
    return courier->votes;
}

void bench_courier_fail(struct bench_courier *courier)
{
    post(courier, (struct note){FAILING, 0}, NULL);
}

char *bench_courier_fault(const struct bench_courier *courier)
{
    struct pollfd entry = {.fd = courier->socket, .events = POLLRDHUP};
    if (courier->late)
        return command_format("the other ranks did not answer in time (--timeout)");
    if (poll(&entry, 1, 0) <= 0)
        return NULL;
    if (courier->culprit == NOBODY)
        return command_format("the side channel broke");
    return command_format("rank %d failed", courier->culprit);
}

bool bench_courier_close(struct bench_courier *courier, bool good)
{
    if (!courier)
        return good;
    post(courier, (struct note){LEAVING, !good}, NULL);
    struct crew_event event = {.status = EXIT_FAILURE};
    if (!courier->late && await(courier, 0))
        while (crew.running)
            event = crew_wait(&crew, 1);
    if (good && event.status && courier->culprit == NOBODY)
        command_warn("rank %d lost the others at the end", courier->launcher->rank);
    crew_close(&crew);
    close(courier->socket);
    munmap(courier, courier_bytes(courier->launcher));
    return good && !event.status;
}
