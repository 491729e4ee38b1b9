/* SPDX-License-Identifier: BSD-3-Clause */
/* Stands between libnccl and the C library. Calls from any other object pass untouched. */
#include "config.h"

#undef _FORTIFY_SOURCE

#include "saboteur.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <ifaddrs.h>
#include <link.h>
#include <poll.h>
#include <pthread.h>
#include <sodium.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

/* The name, the type and value of a failure, its errno, the parameters, and the arguments. */
/* clang-format off */
#define PLAIN_CALLS(X) \
    X(socket, int, -1, EMFILE, (int a, int b, int c), (a, b, c)) \
    X(bind, int, -1, ENOMEM, (int a, __CONST_SOCKADDR_ARG b, socklen_t c), (a, b, c)) \
    X(listen, int, -1, ENOBUFS, (int a, int b), (a, b)) \
    X(connect, int, -1, ENOBUFS, (int a, __CONST_SOCKADDR_ARG b, socklen_t c), (a, b, c)) \
    X(accept4, int, -1, EMFILE, (int a, __SOCKADDR_ARG b, socklen_t *c, int d), (a, b, c, d)) \
    X(getsockname, int, -1, ENOBUFS, (int a, __SOCKADDR_ARG b, socklen_t *c), (a, b, c)) \
    X(getpeername, int, -1, ENOBUFS, (int a, __SOCKADDR_ARG b, socklen_t *c), (a, b, c)) \
    X(getsockopt, int, -1, ENOBUFS, (int a, int b, int c, void *d, socklen_t *e), (a, b, c, d, e)) \
    X(setsockopt, int, -1, ENOBUFS, (int a, int b, int c, const void *d, socklen_t e), (a, b, c, d, e)) \
    X(getifaddrs, int, -1, ENOMEM, (struct ifaddrs **a), (a)) \
    X(recv, ssize_t, -1, ENOMEM, (int a, void *b, size_t c, int d), (a, b, c, d)) \
    X(recvmsg, ssize_t, -1, ENOMEM, (int a, struct msghdr *b, int c), (a, b, c)) \
    X(read, ssize_t, -1, EIO, (int a, void *b, size_t c), (a, b, c)) \
    X(poll, int, -1, ENOMEM, (struct pollfd *a, nfds_t b, int c), (a, b, c)) \
    X(ppoll, int, -1, ENOMEM, (struct pollfd *a, nfds_t b, const struct timespec *c, const sigset_t *d), (a, b, c, d)) \
    X(epoll_create1, int, -1, EMFILE, (int a), (a)) \
    X(epoll_ctl, int, b == EPOLL_CTL_ADD ? -1 : next(a, b, c, d), ENOSPC, (int a, int b, int c, struct epoll_event *d), (a, b, c, d)) \
    X(epoll_wait, int, -1, EINTR, (int a, struct epoll_event *b, int c, int d), (a, b, c, d)) \
    X(eventfd, int, -1, EMFILE, (unsigned a, int b), (a, b)) \
    X(memfd_create, int, -1, EMFILE, (const char *a, unsigned b), (a, b)) \
    X(ftruncate, int, -1, EFBIG, (int a, off_t b), (a, b)) \
    X(madvise, int, -1, ENOMEM, (void *a, size_t b, int c), (a, b, c)) \
    X(fopen, FILE *, NULL, EMFILE, (const char *a, const char *b), (a, b)) \
    X(sched_getaffinity, int, -1, EINVAL, (pid_t a, size_t b, cpu_set_t *c), (a, b, c)) \
    X(pthread_create, int, EAGAIN, EAGAIN, (pthread_t *a, const pthread_attr_t *b, void *(*c)(void *), void *d), (a, b, c, d)) \
    MEMORY_CALLS(X)

/* A sanitizer has an allocator of its own, which must come first. */
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#define MEMORY_CALLS(X)
#else
#define MEMORY_CALLS(X) \
    X(mmap, void *, MAP_FAILED, ENOMEM, (void *a, size_t b, int c, int d, int e, off_t f), (a, b, c, d, e, f)) \
    X(malloc, void *, NULL, ENOMEM, (size_t a), (a)) \
    X(calloc, void *, NULL, ENOMEM, (size_t a, size_t b), (a, b)) \
    X(realloc, void *, NULL, ENOMEM, (void *a, size_t b), (a, b)) \
    X(reallocarray, void *, NULL, ENOMEM, (void *a, size_t b, size_t c), (a, b, c))
#endif

#define ALL_CALLS(X) PLAIN_CALLS(X) X(send, _) X(sendmsg, _) X(open, _) X(fcntl, _)
/* clang-format on */

#define CALL_NUMBER(name, ...) CALL_##name,
#define CALL_NAME(name, ...) #name,

enum {
    ALL_CALLS(CALL_NUMBER) CALLS
};

static uintptr_t library_start;
static uintptr_t library_size;
static atomic_long uses[CALLS];
static atomic_long strikes;

static atomic_int armed = -1;
static long first_use; /* that fails */
static long duration;
static atomic_long end;

static _Atomic uint64_t dice;
static atomic_uint garbling;

static int library_note(struct dl_phdr_info *object, size_t, void *)
{
    for (int i = 0; strstr(object->dlpi_name, "/libnccl.so") && i < object->dlpi_phnum; i++) {
        const ElfW(Phdr) *part = &object->dlpi_phdr[i];
        if (part->p_type == PT_LOAD && part->p_flags & PF_X) {
            library_start = object->dlpi_addr + part->p_vaddr;
            library_size = part->p_memsz;
        }
    }
    return 0;
}

__attribute__((constructor)) static void library_find(void)
{
    dl_iterate_phdr(library_note, NULL);
}

static long clock_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

static bool is_library(const void *caller)
{
    return (uintptr_t)caller - library_start < library_size;
}

static bool call_fails(int call, int cause, const void *caller)
{
    if (!is_library(caller))
        return false;
    const long use = uses[call]++;
    if (armed != call || use < first_use)
        return false;
    if (use == first_use)
        end = clock_ms() + duration;
    else if (clock_ms() >= end)
        return false;
    strikes++;
    errno = cause;
    return true;
}

/* Declares next, the function that this one hides. */
#define FIND_NEXT(name)                  \
    static typeof(&(name)) _Atomic next; \
    if (!next)                           \
    next = (typeof(&(name)))dlsym(RTLD_NEXT, #name)

#define FAILS(name, cause) call_fails(CALL_##name, cause, __builtin_return_address(0))

#define CALL_DEFINITION(name, type, failure, cause, parameters, arguments) \
    type name parameters                                                   \
    {                                                                      \
        FIND_NEXT(name);                                                   \
        return FAILS(name, cause) ? (failure) : next arguments;            \
    }

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): the C library's are reserved */
PLAIN_CALLS(CALL_DEFINITION)

int open(const char *path, int flags, ...)
{
    va_list rest;
    va_start(rest, flags);
    const mode_t mode = flags & (O_CREAT | O_TMPFILE) ? va_arg(rest, mode_t) : 0;
    va_end(rest);
    FIND_NEXT(open);
    return FAILS(open, EMFILE) ? -1 : next(path, flags, mode);
}

int fcntl(int fd, int command, ...)
{
    va_list rest;
    va_start(rest, command);
    void *argument = va_arg(rest, void *);
    va_end(rest);
    FIND_NEXT(fcntl);
    return FAILS(fcntl, ENOLCK) ? -1 : next(fd, command, argument);
}

static uint64_t dice_roll(void)
{
    uint64_t x = atomic_fetch_add(&dice, 0x9e3779b97f4a7c15U);
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9U;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebU;
    return x ^ (x >> 31);
}

enum {
    MOST_PARTS = 64,
    HEAD_BYTES = 160 /* of a part: its headers are here, and the rest is mostly the user's data */
};

/* One flipped bit, or a word with a value at which parsers tend to slip. */
static void bytes_damage(unsigned char *bytes, size_t size)
{
    static const uint32_t edges[] = {0, 1, 2, 0xff, 0x10000, INT32_MAX, 1U << 31, UINT32_MAX};
    const size_t at = dice_roll() % size;
    if (dice_roll() % 2 || (at | 3) >= size)
        bytes[at] ^= (unsigned char)(1U << dice_roll() % 8);
    else
        memcpy(bytes + (at & ~(size_t)3), &edges[dice_roll() % 8], sizeof(*edges));
}

static ssize_t message_send(int fd, const struct msghdr *message, int flags, const void *caller)
{
    FIND_NEXT(sendmsg);
    const size_t count = message->msg_iovlen;
    if (!garbling || !is_library(caller) || count >= MOST_PARTS || dice_roll() % garbling)
        return next(fd, message, flags);
    const size_t which = dice_roll() % count;
    const struct iovec part = message->msg_iov[which];
    unsigned char head[HEAD_BYTES];
    const size_t size = part.iov_len < sizeof(head) ? part.iov_len : sizeof(head);
    if (size == 0)
        return next(fd, message, flags);
    struct iovec parts[MOST_PARTS];
    struct msghdr damaged = *message;
    bytes_damage(memcpy(head, part.iov_base, size), size);
    memcpy(parts, message->msg_iov, which * sizeof(part));
    parts[which] = (struct iovec){head, size};
    memcpy(&parts[which + 1], &message->msg_iov[which], (count - which) * sizeof(part));
    parts[which + 1] = (struct iovec){(char *)part.iov_base + size, part.iov_len - size};
    damaged.msg_iov = parts;
    damaged.msg_iovlen++;
    strikes++;
    return next(fd, &damaged, flags);
}

ssize_t sendmsg(int fd, const struct msghdr *message, int flags)
{
    return FAILS(sendmsg, ENOBUFS) ? -1
                                   : message_send(fd, message, flags, __builtin_return_address(0));
}

ssize_t send(int fd, const void *data, size_t size, int flags)
{
    const struct msghdr message = {.msg_iov = &(struct iovec){(void *)data, size}, .msg_iovlen = 1};
    return FAILS(send, ENOBUFS) ? -1
                                : message_send(fd, &message, flags, __builtin_return_address(0));
}

/* A caller hashes its knock, and then sends it. So damage that is done here passes the handshake.
 */
int crypto_generichash(unsigned char *hash, size_t hash_size, const unsigned char *input,
                       unsigned long long size, const unsigned char *key, size_t key_size)
{
    FIND_NEXT(crypto_generichash);
    if (garbling && is_library(__builtin_return_address(0)) && size >= HEAD_BYTES &&
        dice_roll() % garbling < 2) {
        bytes_damage((unsigned char *)input, HEAD_BYTES);
        strikes++;
    }
    return next(hash, hash_size, input, size, key, key_size);
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

static const char *saboteur_name(int call)
{
    static const char *const names[] = {ALL_CALLS(CALL_NAME)};
    return names[call];
}

static long saboteur_uses(int call)
{
    return uses[call];
}

static void saboteur_arm(int call, long passes, long milliseconds)
{
    first_use = uses[call] + passes;
    duration = milliseconds;
    armed = call;
}

static void saboteur_garble(uint64_t seed, unsigned rarity)
{
    dice = seed;
    garbling = rarity;
}

static long saboteur_strikes(void)
{
    return strikes;
}

extern const struct saboteur saboteur;
const struct saboteur saboteur = {CALLS,        saboteur_name,   saboteur_uses,
                                  saboteur_arm, saboteur_garble, saboteur_strikes};
