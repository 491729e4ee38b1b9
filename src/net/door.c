/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * One lock covers all that is here, and the listening thread holds it except while it sleeps. The
 * thread starts with the first door, and ends when it finds none.
 */
#include "config.h"

#include "net/door.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/queue.h>
#include <sys/resource.h>

#include "net/descriptor.h"
#include "net/handshake.h"
#include "net/port.h"
#include "net/socket.h"
#include "util/number.h"
#include "util/sync.h"
#include "util/thread.h"

/* A real caller that is shown out calls again. */
#define VISITOR_LIFE (10 * TUTTI_SECOND)
/* Times the house's room: after so long, a visitor makes way in a full house. */
#define VISITOR_GRACE (2 * TUTTI_MILLISECOND)
#define ACCEPT_PAUSE (5 * TUTTI_MILLISECOND)

enum {
    MOST_VISITORS = 256,
    EVENTS = 64,
};

/* A listening socket. Every door can be reached through each. */
struct entrance {
    bool is_entrance; /* first here and in a visitor, to tell an event's kind */
    int fd;
    int users;
    bool shared;
    int port; /* 0 for a Unix socket */
    unsigned char key[TUTTI_KEY_BYTES];
    LIST_ENTRY(entrance) link;
};

/* A connection that has proved nothing yet. */
struct visitor {
    bool is_entrance;
    int fd;
    uint64_t since;
    size_t heard;
    struct tutti_challenge challenge;
    struct tutti_knock knock;
    TAILQ_ENTRY(visitor) link;
};

struct tutti_door {
    struct tutti_secret secret;
    const struct tutti_keeper *keeper; /* or else admit */
    tutti_door_fn admit;
    void *context;
    uint64_t due;
    bool inherited; /* through a fork, so it is no door of this process */
    struct entrance *entrances[2];
    LIST_ENTRY(tutti_door) link;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static LIST_HEAD(, tutti_door) doors;
static LIST_HEAD(, tutti_door) inherited_doors; /* their owners may still close them */
static LIST_HEAD(, entrance) entrances;
static TAILQ_HEAD(, visitor) visitors = TAILQ_HEAD_INITIALIZER(visitors);

static struct house {
    bool running;
    int events;
    int wake;
    int visitor_count;
    int room;        /* for visitors, who must leave most descriptors to the job */
    uint64_t resume; /* when to accept again, or 0 */
    bool warned;
    unsigned char machine[TUTTI_KEY_BYTES];
} house;

static int house_watch(int operation, int fd, uint32_t events, void *owner)
{
    return epoll_ctl(house.events, operation, fd, &(struct epoll_event){events, {.ptr = owner}});
}

/* Leaves callers in the kernel's queue until a time, or with 0 takes them again. */
static void house_pause(uint64_t until)
{
    house.resume = until;
    for (struct entrance *each = LIST_FIRST(&entrances); each; each = LIST_NEXT(each, link))
        house_watch(EPOLL_CTL_MOD, each->fd, until ? 0 : EPOLLIN, each);
}

static void entrance_leave(struct entrance *entrance)
{
    if (!entrance || --entrance->users)
        return;
    house_watch(EPOLL_CTL_DEL, entrance->fd, 0, NULL);
    /* A child that was spawned without fork's handlers has a copy until it has called exec. */
    shutdown(entrance->fd, SHUT_RDWR);
    tutti_descriptor_close(&entrance->fd);
    LIST_REMOVE(entrance, link);
    free(entrance);
}

/* Takes over the socket in wanted. */
static int entrance_add(struct entrance wanted, struct entrance **entrancep)
{
    struct entrance *entrance = malloc(sizeof(*entrance));
    if (!entrance || house_watch(EPOLL_CTL_ADD, wanted.fd, EPOLLIN, entrance)) {
        const int rc = tutti_fail_errno("watching a listening socket");
        tutti_descriptor_close(&wanted.fd);
        free(entrance);
        return rc;
    }
    *entrance = wanted;
    entrance->is_entrance = true;
    entrance->users = 1;
    LIST_INSERT_HEAD(&entrances, entrance, link);
    *entrancep = entrance;
    return TUTTI_OK;
}

static struct entrance *entrance_share(int low, int high)
{
    for (struct entrance *each = LIST_FIRST(&entrances); each; each = LIST_NEXT(each, link)) {
        if (each->shared && each->port >= low && each->port <= high) {
            each->users++;
            return each;
        }
    }
    return NULL;
}

/* *entrancep stays NULL if a named key is taken. */
static int entrance_open_local(const struct tutti_door_plan *plan, struct entrance **entrancep)
{
    struct entrance wanted = {.shared = !plan->named};
    *entrancep = plan->named ? NULL : entrance_share(0, 0);
    if (*entrancep)
        return TUTTI_OK;
    if (plan->named)
        memcpy(wanted.key, plan->local, sizeof(wanted.key));
    else
        randombytes_buf(wanted.key, sizeof(wanted.key));
    const int rc = tutti_socket_listen(wanted.key, &wanted.fd);
    return rc || (wanted.fd < 0 && plan->named) ? rc : entrance_add(wanted, entrancep);
}

static int entrance_open_port(const struct tutti_door_plan *plan, struct tutti_port_range range,
                              struct entrance **entrancep)
{
    struct entrance wanted = {.shared = !plan->named, .port = tutti_address_port(plan->address)};
    *entrancep = plan->named
                     ? NULL
                     : entrance_share(range.low ? range.low : 1, range.low ? range.high : INT_MAX);
    if (*entrancep)
        return TUTTI_OK;
    const int rc = plan->named ? tutti_port_listen_named(plan->address, plan->exact, &wanted.fd)
                               : tutti_port_listen(range, &wanted.fd, &wanted.port);
    return rc ? rc : entrance_add(wanted, entrancep);
}

static void door_remove(struct tutti_door *door)
{
    LIST_REMOVE(door, link);
    entrance_leave(door->entrances[0]);
    entrance_leave(door->entrances[1]);
    if (LIST_EMPTY(&doors) && house.running)
        eventfd_write(house.wake, 1);
    if (door->keeper && door->keeper->release)
        door->keeper->release(door->context);
    free(door);
}

static void door_tend(struct tutti_door *door)
{
    door->due = door->keeper && door->keeper->tend ? door->keeper->tend(door->context) : 0;
}

/* Returns its socket. */
static int visitor_remove(struct visitor *visitor)
{
    const int fd = visitor->fd;
    house_watch(EPOLL_CTL_DEL, fd, 0, NULL);
    TAILQ_REMOVE(&visitors, visitor, link);
    house.visitor_count--;
    free(visitor);
    return fd;
}

static void visitor_drop(struct visitor *visitor)
{
    tutti_descriptor_close(&(int){visitor_remove(visitor)});
}

/* The first words on a socket always fit its buffer. */
static bool visitor_tell(const struct visitor *visitor, const void *words, size_t size)
{
    return send(visitor->fd, words, size, MSG_NOSIGNAL) == (ssize_t)size;
}

/* Takes over the socket. */
static void visitor_greet(int fd)
{
    struct visitor *visitor = malloc(sizeof(*visitor));
    if (!visitor) {
        tutti_descriptor_close(&fd);
        return;
    }
    *visitor = (struct visitor){.fd = fd,
                                .since = tutti_now(),
                                .challenge = {TUTTI_HANDSHAKE_MAGIC, TUTTI_WIRE_VERSION, {0}, {0}}};
    memcpy(visitor->challenge.machine, house.machine, sizeof(house.machine));
    randombytes_buf(visitor->challenge.nonce, sizeof(visitor->challenge.nonce));
    TAILQ_INSERT_TAIL(&visitors, visitor, link);
    house.visitor_count++;
    if (house_watch(EPOLL_CTL_ADD, fd, EPOLLIN, visitor) ||
        !visitor_tell(visitor, &visitor->challenge, sizeof(visitor->challenge)))
        visitor_drop(visitor);
}

/* The door whose secret the visitor has proved, which fills in the verdict, or NULL. */
static struct tutti_door *visitor_judge(const struct visitor *visitor,
                                        struct tutti_verdict *verdict)
{
    const struct tutti_transcript transcript =
        tutti_transcript_make(&visitor->challenge, &visitor->knock);
    for (struct tutti_door *door = LIST_FIRST(&doors); door; door = LIST_NEXT(door, link)) {
        struct tutti_secret proof = tutti_transcript_prove(&transcript, &door->secret, false);
        if (door->due == TUTTI_DOOR_DONE || crypto_verify_32(proof.bytes, visitor->knock.proof))
            continue;
        proof = tutti_transcript_prove(&transcript, &door->secret, true);
        memcpy(verdict->proof, proof.bytes, sizeof(verdict->proof));
        return door;
    }
    return NULL;
}

static void visitor_hear(struct visitor *visitor)
{
    const ssize_t got = recv(visitor->fd, (char *)&visitor->knock + visitor->heard,
                             sizeof(visitor->knock) - visitor->heard, 0);
    visitor->heard += got > 0 ? (size_t)got : 0;
    if (got > 0 ? visitor->heard < sizeof(visitor->knock) : got < 0 && errno == EAGAIN)
        return;
    struct tutti_verdict verdict = {{0}};
    struct tutti_door *door = got > 0 ? visitor_judge(visitor, &verdict) : NULL;
    if (got <= 0 || !visitor_tell(visitor, &verdict, sizeof(verdict)) || !door) {
        visitor_drop(visitor);
        return;
    }
    const struct tutti_knock knock = visitor->knock;
    const int fd = visitor_remove(visitor);
    if (door->keeper)
        door->keeper->admit(door->context, fd, knock.note);
    else
        door->admit(door->context, tutti_descriptor_release(fd));
    door_tend(door);
}

static void house_accept(const struct entrance *entrance)
{
    while (house.visitor_count < house.room) {
        const int fd = tutti_socket_accept(entrance->fd);
        if (fd >= 0) {
            visitor_greet(fd);
            continue;
        }
        if (errno == EAGAIN)
            return;
        if (errno == EMFILE && !house.visitor_count && !house.warned) {
            house.warned = true;
            tutti_error_describe_errno("a rank is kept waiting");
            tutti_warn(TUTTI_MESSAGE_NO_DESCRIPTORS, "%s", tutti_error_text());
        }
        break;
    }
    house_pause(tutti_now() + ACCEPT_PAUSE);
}

/* Only here do things go that an event may point to. Returns when to run again, or UINT64_MAX. */
static uint64_t house_tidy(void)
{
    const uint64_t now = tutti_now();
    const uint64_t life = house.resume ? VISITOR_GRACE * (uint64_t)house.room : VISITOR_LIFE;
    struct visitor *oldest = TAILQ_FIRST(&visitors);
    for (struct visitor *next; oldest && now > oldest->since + life; oldest = next) {
        next = TAILQ_NEXT(oldest, link);
        visitor_drop(oldest);
    }
    if (house.resume && now >= house.resume)
        house_pause(0);
    uint64_t due = house.resume ? house.resume : oldest ? oldest->since + life : UINT64_MAX;
    for (struct tutti_door *door = LIST_FIRST(&doors), *next; door; door = next) {
        next = LIST_NEXT(door, link);
        if (door->due && now >= door->due)
            door_tend(door);
        if (door->due == TUTTI_DOOR_DONE)
            door_remove(door);
        else if (door->due)
            due = tutti_min(due, door->due);
    }
    return due;
}

/* Events are fetched under the lock, so that none is of a socket that has gone since. */
static void house_serve(uint64_t due)
{
    struct epoll_event events[EVENTS];
    struct pollfd any = {house.events, POLLIN, 0};
    const struct timespec limit = tutti_timespec(tutti_excess(due, tutti_now()));
    pthread_mutex_unlock(&lock);
    ppoll(&any, 1, due == UINT64_MAX ? NULL : &limit, NULL);
    pthread_mutex_lock(&lock);
    const int count = epoll_wait(house.events, events, EVENTS, 0);
    for (int i = 0; i < count; i++) {
        const bool *is_entrance = events[i].data.ptr;
        if (!is_entrance)
            eventfd_read(house.wake, &(eventfd_t){0});
        else if (*is_entrance)
            house_accept(events[i].data.ptr);
        else
            visitor_hear(events[i].data.ptr);
    }
}

static void house_close(void)
{
    for (struct visitor *each = TAILQ_FIRST(&visitors), *next; each; each = next) {
        next = TAILQ_NEXT(each, link);
        visitor_drop(each);
    }
    tutti_descriptor_close(&house.events);
    tutti_descriptor_close(&house.wake);
    house.running = false;
}

static void *house_run(void *unused)
{
    pthread_mutex_lock(&lock);
    for (uint64_t due = house_tidy(); !LIST_EMPTY(&doors); due = house_tidy())
        house_serve(due);
    house_close();
    pthread_mutex_unlock(&lock);
    return unused;
}

static int house_open(void)
{
    struct rlimit files = {RLIM_INFINITY, RLIM_INFINITY};
    getrlimit(RLIMIT_NOFILE, &files);
    house = (struct house){.running = true,
                           .room = (int)tutti_min(files.rlim_cur / 4 + 1, MOST_VISITORS)};
    house.events = tutti_descriptor_guard(epoll_create1(EPOLL_CLOEXEC));
    house.wake =
        house.events < 0 ? -1 : tutti_descriptor_guard(eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK));
    tutti_machine_key(house.machine);
    const int rc = house.wake < 0 || house_watch(EPOLL_CTL_ADD, house.wake, EPOLLIN, NULL)
                       ? tutti_fail_errno("starting to listen")
                       : tutti_thread_start(house_run, NULL, NULL);
    if (rc)
        house_close();
    return rc;
}

static void house_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void house_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

/* A forked child has neither the thread nor the sockets, and starts afresh. */
static void house_disown(void)
{
    for (struct tutti_door *door = LIST_FIRST(&doors), *next; door; door = next) {
        next = LIST_NEXT(door, link);
        door->inherited = true;
        LIST_INSERT_HEAD(&inherited_doors, door, link);
    }
    LIST_INIT(&doors);
    LIST_INIT(&entrances);
    TAILQ_INIT(&visitors);
    house.running = false;
    house_unlock();
}

static void house_watch_forks(void)
{
    tutti_descriptors_watch_forks();
    pthread_atfork(house_lock, house_unlock, house_disown);
}

static void house_enter(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, house_watch_forks);
    house_lock();
}

/* Takes over the door. */
static int door_add(struct tutti_door *door, const struct tutti_door_plan *plan,
                    struct tutti_port_range range, struct tutti_door **doorp)
{
    struct entrance **local = &door->entrances[0];
    struct entrance **port = &door->entrances[1];
    LIST_INSERT_HEAD(&doors, door, link);
    int rc = house.running ? TUTTI_OK : house_open();
    if (!rc && plan->local)
        rc = entrance_open_local(plan, local);
    const bool taken = plan->local && !*local;
    if (!rc && !taken && *plan->address->candidates)
        rc = entrance_open_port(plan, range, port);
    *doorp = rc || taken ? NULL : door;
    if (!*doorp) {
        door->keeper = NULL;
        door_remove(door);
        return rc;
    }
    if (plan->local)
        memcpy(plan->local, (*local)->key, TUTTI_KEY_BYTES);
    if (*port)
        tutti_address_set_port(plan->address, (*port)->port);
    return TUTTI_OK;
}

static int door_open(const struct tutti_settings *settings, const struct tutti_door_plan *plan,
                     tutti_door_fn admit, struct tutti_door **doorp)
{
    struct tutti_port_range range;
    int rc = tutti_port_range_parse(settings->port_range, &range);
    if (!rc && !plan->named)
        rc = tutti_address_find(settings, plan->local != NULL, plan->address);
    if (rc)
        return rc;
    struct tutti_door *door = malloc(sizeof(*door));
    if (!door)
        return tutti_fail_memory();
    *door = (struct tutti_door){*plan->secret, plan->keeper, admit, .context = plan->context};
    house_enter();
    rc = door_add(door, plan, range, doorp);
    house_unlock();
    return rc;
}

int tutti_door_open(const struct tutti_settings *settings, const struct tutti_secret *secret,
                    tutti_door_fn admit, void *context, struct tutti_door **doorp,
                    struct tutti_address *address)
{
    const struct tutti_door_plan plan = {secret, .context = context, .address = address};
    return door_open(settings, &plan, admit, doorp);
}

int tutti_door_open_plan(const struct tutti_settings *settings, const struct tutti_door_plan *plan,
                         struct tutti_door **doorp)
{
    return door_open(settings, plan, NULL, doorp);
}

void tutti_door_close(struct tutti_door *door)
{
    if (!door || door->inherited)
        return;
    house_enter();
    door_remove(door);
    house_unlock();
}

static bool door_seek(const struct tutti_secret *secret, bool closes)
{
    house_enter();
    struct tutti_door *door = LIST_FIRST(&doors);
    while (door && crypto_verify_32(door->secret.bytes, secret->bytes))
        door = LIST_NEXT(door, link);
    const bool found = door != NULL;
    if (found && closes)
        door_remove(door);
    house_unlock();
    return found;
}

bool tutti_door_exists(const struct tutti_secret *secret)
{
    return door_seek(secret, false);
}

void tutti_door_dismiss(const struct tutti_secret *secret)
{
    door_seek(secret, true);
}
