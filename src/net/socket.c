/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/socket.h"

#include <errno.h>
#include <inttypes.h>
#include <sodium.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "net/descriptor.h"
#include "util/sync.h"

enum {
    POLL_MILLISECONDS = 50
};

union socket_rights {
    struct cmsghdr header;
    char space[CMSG_SPACE(sizeof(int))];
};

int tutti_patience_check(const struct tutti_patience *patience)
{
    if (patience->deadline && tutti_now() > patience->deadline)
        return tutti_fail(TUTTI_ERR_REMOTE, "the other ranks did not answer in time");
    const int rc = tutti_member_check(patience->member);
    return rc || !patience->check ? rc : patience->check(patience->context);
}

static int socket_open(const unsigned char *key, struct sockaddr_un *address, socklen_t *length)
{
    *address = (struct sockaddr_un){AF_UNIX, "\0tutti-"};
    sodium_bin2hex(address->sun_path + 7, sizeof(address->sun_path) - 7, key, TUTTI_KEY_BYTES);
    *length = offsetof(struct sockaddr_un, sun_path) + 7 + 2 * TUTTI_KEY_BYTES;
    return tutti_descriptor_guard(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
}

int tutti_socket_listen(const unsigned char key[TUTTI_KEY_BYTES], int *fd)
{
    struct sockaddr_un address;
    socklen_t length;
    *fd = socket_open(key, &address, &length);
    if (*fd >= 0 && bind(*fd, (struct sockaddr *)&address, length) == 0 &&
        listen(*fd, SOMAXCONN) == 0)
        return TUTTI_OK;
    tutti_descriptor_close(fd);
    return errno == EADDRINUSE ? TUTTI_OK : tutti_fail_errno("listening on a Unix socket");
}

int tutti_socket_connect(const unsigned char key[TUTTI_KEY_BYTES])
{
    struct sockaddr_un address;
    socklen_t length;
    int fd = socket_open(key, &address, &length);
    if (fd >= 0 && connect(fd, (struct sockaddr *)&address, length))
        tutti_descriptor_close(&fd);
    return fd;
}

int tutti_socket_accept(int listener)
{
    return tutti_descriptor_guard(accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC));
}

int tutti_socket_poll(const struct tutti_patience *patience, struct pollfd *fds, size_t count)
{
    if (poll(fds, count, POLL_MILLISECONDS) < 0 && errno != EINTR)
        return tutti_fail_errno("poll");
    return tutti_patience_check(patience);
}

/* Decides, after a call that moved nothing, whether to try again. */
static int socket_retry(const struct tutti_patience *patience, struct pollfd wanted, int peer,
                        ssize_t result, struct tutti_stall *stall)
{
    char name[TUTTI_NAME_TEXT];
    if (result == 0 || errno == EPIPE || errno == ECONNRESET)
        return tutti_fail(TUTTI_ERR_REMOTE, "%s exited, aborted or failed during init",
                          tutti_member_name(patience->member, peer, name));
    if (errno == ETIMEDOUT || errno == EHOSTUNREACH || errno == ENETUNREACH)
        return tutti_fail(TUTTI_ERR_REMOTE, "the host of %s fell silent during init",
                          tutti_member_name(patience->member, peer, name));
    if (errno != EAGAIN && errno != EINTR)
        return tutti_fail_errno("talking to another rank");
    const uint64_t seconds = tutti_stall_due(stall, patience->member);
    if (seconds)
        tutti_warn(TUTTI_MESSAGE_INIT_WAIT,
                   "rank %d has waited %" PRIu64 " s in init for word from rank %d",
                   patience->member->rank, seconds, peer);
    return tutti_socket_poll(patience, &wanted, 1);
}

int tutti_socket_send(const struct tutti_patience *patience, int fd, int peer, const void *data,
                      size_t size, int passed)
{
    union socket_rights rights = {.space = {0}};
    rights.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(CMSG_DATA(&rights.header), &passed, sizeof(passed));
    struct tutti_stall stall = {.since = tutti_now()};
    int rc = TUTTI_OK;
    for (size_t done = 0; done < size && !rc;) {
        struct iovec rest = {(char *)data + done, size - done};
        struct msghdr message = {.msg_iov = &rest, .msg_iovlen = 1};
        if (passed >= 0 && done == 0) {
            message.msg_control = &rights;
            message.msg_controllen = sizeof(rights);
        }
        const ssize_t sent = sendmsg(fd, &message, MSG_NOSIGNAL);
        if (sent > 0)
            done += (size_t)sent;
        else
            rc = socket_retry(patience, (struct pollfd){fd, POLLOUT, 0}, peer, sent, &stall);
    }
    return rc;
}

int tutti_socket_receive(const struct tutti_patience *patience, int fd, int peer, void *data,
                         size_t size, int *passed)
{
    struct tutti_stall stall = {.since = tutti_now()};
    int rc = TUTTI_OK;
    for (size_t done = 0; done < size && !rc;) {
        union socket_rights rights = {.space = {0}};
        struct iovec rest = {(char *)data + done, size - done};
        struct msghdr message = {.msg_iov = &rest,
                                 .msg_iovlen = 1,
                                 .msg_control = &rights,
                                 .msg_controllen = passed ? CMSG_LEN(sizeof(int)) : 0};
        const ssize_t received = recvmsg(fd, &message, MSG_CMSG_CLOEXEC);
        if (received <= 0) {
            rc = socket_retry(patience, (struct pollfd){fd, POLLIN, 0}, peer, received, &stall);
            continue;
        }
        done += (size_t)received;
        if (passed && (message.msg_flags & MSG_CTRUNC)) {
            errno = EMFILE;
            rc = tutti_fail_errno("receiving shared memory");
        } else if (passed && CMSG_FIRSTHDR(&message)) {
            memcpy(passed, CMSG_DATA(&rights.header), sizeof(*passed));
        }
    }
    return rc;
}

bool tutti_socket_is_same_user(int fd)
{
    struct ucred other;
    socklen_t length = sizeof(other);
    return getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &other, &length) == 0 && other.uid == geteuid();
}
