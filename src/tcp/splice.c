/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes a payload without copying it: its pages go into a pipe, and from there into the socket. */
#include "config.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "tcp/hub.h"

/*
 * Each user has 64 MiB for the pipes of all programs, and after that gets only tiny ones. So a pipe
 * grows only for payloads that need it.
 */
#define LEAST_PIPE_BYTES (256 * TUTTI_KIB)
#define MOST_PIPE_BYTES TUTTI_MIB

void tutti_splice_close(struct tcp_pipe *pipe)
{
    tutti_descriptor_close(&pipe->ends[0]);
    tutti_descriptor_close(&pipe->ends[1]);
    pipe->bytes = 0;
}

static bool splice_grow(struct tcp_pipe *pipe, size_t bytes)
{
    const int granted = bytes > pipe->bytes ? fcntl(pipe->ends[0], F_SETPIPE_SZ, (int)bytes) : 0;
    if (granted > 0)
        pipe->bytes = (size_t)granted;
    return granted >= 0;
}

static bool splice_open(struct tcp_pipe *pipe, size_t bytes)
{
    if (pipe->ends[0] < 0) {
        if (pipe2(pipe->ends, O_CLOEXEC | O_NONBLOCK) != 0)
            return false;
        tutti_descriptor_guard(pipe->ends[0]);
        tutti_descriptor_guard(pipe->ends[1]);
    }
    if (!splice_grow(pipe, tutti_min(tutti_max(bytes, LEAST_PIPE_BYTES), MOST_PIPE_BYTES)) &&
        !splice_grow(pipe, LEAST_PIPE_BYTES))
        tutti_splice_close(pipe);
    return pipe->ends[0] >= 0;
}

/* splice() has no MSG_NOSIGNAL, and this may be the program's thread. */
static ssize_t splice_quietly(const struct tcp_pipe *pipe, int fd, size_t bytes, bool more)
{
    sigset_t broken;
    sigset_t before;
    sigemptyset(&broken);
    sigaddset(&broken, SIGPIPE);
    pthread_sigmask(SIG_BLOCK, &broken, &before);
    const ssize_t sent = splice(pipe->ends[0], NULL, fd, NULL, bytes,
                                SPLICE_F_NONBLOCK | (more ? SPLICE_F_MORE : 0));
    const int cause = errno;
    if (sent < 0 ? cause == EPIPE : (size_t)sent < bytes)
        sigtimedwait(&broken, NULL, &(struct timespec){});
    if (!sigismember(&before, SIGPIPE))
        pthread_sigmask(SIG_UNBLOCK, &broken, NULL);
    errno = cause;
    return sent;
}

/* A container may forbid either call, and some memory has no pages. It is copied then. */
static ssize_t splice_payload(struct tcp_pipe *pipe, int fd, const struct iovec *payload)
{
    const ssize_t taken = splice_open(pipe, payload->iov_len)
                              ? vmsplice(pipe->ends[1], payload, 1, SPLICE_F_NONBLOCK)
                              : -1;
    const ssize_t sent =
        taken > 0 ? splice_quietly(pipe, fd, (size_t)taken, (size_t)taken < payload->iov_len) : -1;
    /* The next write may be for another socket. */
    if (sent < taken)
        tutti_splice_close(pipe);
    if (taken <= 0 || (sent < 0 && (errno == ENOSYS || errno == EPERM)))
        return send(fd, payload->iov_base, payload->iov_len, MSG_NOSIGNAL);
    return sent;
}

ssize_t tutti_splice_send(struct tcp_pipe *pipe, int fd, struct iovec parts[2])
{
    if (parts[0].iov_len)
        return send(fd, parts[0].iov_base, parts[0].iov_len, MSG_NOSIGNAL | MSG_MORE);
    if (atomic_exchange(&pipe->taken, true))
        return send(fd, parts[1].iov_base, parts[1].iov_len, MSG_NOSIGNAL);
    const ssize_t sent = splice_payload(pipe, fd, &parts[1]);
    atomic_store(&pipe->taken, false);
    return sent;
}
