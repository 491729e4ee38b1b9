/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Connections, over Unix sockets. Half of them take a send only once its receive has been posted,
 * as RDMA plugins do, and the others buffer it.
 */
#include "config.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "strict.h"

struct net_handle {
    char name[8]; /* of the socket, as the kernel chose it */
    bool waits;
    uint8_t tries; /* the connecting end's */
    bool used;
};

struct net_end {
    struct strict_object object;
    int socket;
    bool waits;
    bool accepted;
    int tries;
    uint64_t length; /* of the message that is under way */
    size_t at;       /* in it, with its length in front */
    uint64_t consumed;
    uint64_t bytes;
};

int strict_listen(void *context, int device, void *handle, void **listener)
{
    struct sockaddr_un address = {AF_UNIX, ""};
    socklen_t length = sizeof(address);
    const int result = strict_sabotage("listen");
    if (result)
        return result;
    struct net_end *end = strict_create(sizeof(*end), STRICT_LISTENER, context, device);
    end->socket = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    end->waits = strict_chance(&end->object, 2);
    if (bind(end->socket, (struct sockaddr *)&address, sizeof(sa_family_t)) ||
        listen(end->socket, 1) || getsockname(end->socket, (struct sockaddr *)&address, &length)) {
        strict_close_listener(end);
        return STRICT_SYSTEM_ERROR;
    }
    struct net_handle made = {.waits = end->waits};
    memcpy(made.name, address.sun_path, sizeof(made.name));
    memcpy(handle, &made, sizeof(made));
    strict_seal(handle, sizeof(made));
    *listener = end;
    return 0;
}

static int net_fail(void)
{
    return errno == EAGAIN ? 0 : STRICT_REMOTE_ERROR;
}

/* Returns 0 both when it must wait and when it has all. */
static int net_move(struct net_end *end, char *data, size_t bytes, size_t origin)
{
    while (end->at < origin + bytes) {
        char *at = data + (end->at - origin);
        const size_t left = origin + bytes - end->at;
        const ssize_t moved = end->object.kind == STRICT_SENDER
                                  ? send(end->socket, at, left, MSG_NOSIGNAL)
                                  : recv(end->socket, at, left, 0);
        if (moved <= 0)
            return moved == 0 ? STRICT_REMOTE_ERROR : net_fail();
        end->at += (size_t)moved;
    }
    return 0;
}

static int net_advance(struct strict_object *object)
{
    struct net_end *end = (struct net_end *)object;
    const bool sends = object->kind == STRICT_SENDER;
    for (struct strict_request *request; (request = strict_oldest(object));) {
        const struct strict_buffer *buffer = sends ? &request->from : &request->to;
        if (sends)
            end->length = buffer->bytes;
        int result = net_move(end, (char *)&end->length, sizeof(end->length), 0);
        if (result || end->at < sizeof(end->length))
            return result;
        STRICT_REQUIRE(end->length <= buffer->bytes, "a receive is shorter than its send");
        result = net_move(end, buffer->host, end->length, sizeof(end->length));
        if (result || end->at < sizeof(end->length) + end->length)
            return result;
        result = sends ? 0 : strict_sabotage("test");
        if (result)
            return result;
        request->moved = end->length;
        end->bytes += end->length;
        end->at = 0;
        strict_finish(request);
    }
    return 0;
}

static struct net_end *net_open(enum strict_kind kind, struct strict_context *context, int device,
                                int socket, bool waits)
{
    struct net_end *end = strict_create(sizeof(*end), kind, context, device);
    end->object.advance = net_advance;
    end->socket = socket;
    end->waits = waits;
    return end;
}

int strict_connect(void *context, int device, void *handle, void **connection, void **offload)
{
    struct net_handle *theirs = handle;
    struct sockaddr_un address = {AF_UNIX, ""};
    strict_check_seal(handle, sizeof(*theirs));
    STRICT_REQUIRE(!theirs->used, "a handle is used twice");
    STRICT_REQUIRE(offload && !*offload, "connect asks for an offload");
    *connection = NULL;
    const int result = strict_sabotage("connect");
    if (result || theirs->tries++ < 2)
        return result;
    memcpy(address.sun_path, theirs->name, sizeof(theirs->name));
    const int made = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connect(made, (struct sockaddr *)&address,
                (socklen_t)(sizeof(sa_family_t) + 1 + strlen(theirs->name + 1)))) {
        close(made);
        return STRICT_REMOTE_ERROR;
    }
    theirs->used = true;
    *connection = net_open(STRICT_SENDER, context, device, made, theirs->waits);
    return 0;
}

int strict_accept(void *listener, void **connection, void **offload)
{
    struct net_end *end = listener;
    STRICT_REQUIRE(end && end->object.kind == STRICT_LISTENER, "accept has no listener");
    STRICT_REQUIRE(!end->accepted, "a listener is used twice");
    STRICT_REQUIRE(offload && !*offload, "accept asks for an offload");
    *connection = NULL;
    if (end->tries++ < 3)
        return 0;
    const int made = accept4(end->socket, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (made < 0)
        return net_fail();
    end->accepted = true;
    *connection =
        net_open(STRICT_RECEIVER, end->object.context, end->object.device, made, end->waits);
    return 0;
}

int strict_send(void *connection, void *data, size_t bytes, int tag, void *key, void **request)
{
    struct net_end *end = connection;
    char token;
    strict_enter(connection, STRICT_SENDER);
    STRICT_REQUIRE(tag == 0 && data, "isend has a tag, or no buffer");
    *request = NULL;
    int result = strict_sabotage("isend");
    if (result || strict_chance(connection, 8))
        return strict_leave(connection, result);
    const ssize_t tokens = end->waits ? recv(end->socket, &token, 1, 0) : 1;
    if (tokens > 0)
        *request = strict_post(connection, (struct strict_buffer){data, bytes, key, NULL},
                               (struct strict_buffer){0});
    else
        result = tokens == 0 ? STRICT_REMOTE_ERROR : net_fail();
    return strict_leave(connection, result);
}

int strict_receive(void *connection, int count, void **data, size_t *bytes, int *tags, void **keys,
                   void **request)
{
    const struct net_end *end = connection;
    strict_enter(connection, STRICT_RECEIVER);
    STRICT_REQUIRE(count == 1 && *tags == 0 && *data, "irecv has more buffers than were offered");
    STRICT_REQUIRE(!*request, "irecv says that its completion is optional");
    if (strict_chance(connection, 8))
        return strict_leave(connection, 0);
    if (end->waits && send(end->socket, "", 1, MSG_NOSIGNAL) < 0)
        return strict_leave(connection, net_fail());
    *request = strict_post(connection, (struct strict_buffer){0},
                           (struct strict_buffer){*data, *bytes, *keys, NULL});
    return strict_leave(connection, 0);
}

int strict_consumed(void *connection, int count, void *request)
{
    struct net_end *end = connection;
    strict_enter(connection, STRICT_RECEIVER);
    STRICT_REQUIRE(count == 1 && request && ++end->consumed <= end->object.finished,
                   "irecvConsumed comes before its receive is over");
    return strict_leave(connection, 0);
}

static int net_close(struct net_end *end, enum strict_kind kind)
{
    const int socket = end->socket;
    if (kind == STRICT_SENDER)
        strict_tally("sent %d %llu\n", end->object.device, (unsigned long long)end->bytes);
    strict_destroy(&end->object, kind);
    close(socket);
    return 0;
}

int strict_close_sender(void *connection)
{
    return net_close(connection, STRICT_SENDER);
}

int strict_close_receiver(void *connection)
{
    while (strict_setting("STRICT_CLOSE_HANGS", 0))
        pause();
    return net_close(connection, STRICT_RECEIVER);
}

int strict_close_listener(void *listener)
{
    return net_close(listener, STRICT_LISTENER);
}
