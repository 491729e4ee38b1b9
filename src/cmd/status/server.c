/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "cmd/status/server.h"

#include <errno.h>
#include <fcntl.h>
#include <netdb.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>

#include "cmd/command.h"
#include "util/number.h"
#include "util/sync.h"

#define PATIENCE (10 * TUTTI_SECOND)

enum {
    CLIENTS = 32 /* one more displaces the oldest */
};

struct client {
    int fd; /* -1 for none */
    uint64_t since;
    char request[8192];
    size_t received;
    char *reply; /* NULL until the request is whole */
    size_t length;
    size_t sent;
};

struct server {
    struct client clients[CLIENTS];
    struct pollfd *polled; /* the clients, the descriptor that stops it, then the listeners */
    size_t count;
};

struct server *server_create(void)
{
    struct server *server = command_resize(NULL, 1, sizeof(*server));
    server->count = CLIENTS + 1;
    server->polled = command_resize(NULL, server->count, sizeof(*server->polled));
    for (size_t i = 0; i < CLIENTS; i++)
        server->clients[i] = (struct client){.fd = -1};
    return server;
}

static void client_close(struct client *client)
{
    if (client->fd >= 0)
        close(client->fd);
    free(client->reply);
    *client = (struct client){.fd = -1};
}

void server_destroy(struct server *server)
{
    for (size_t i = 0; i < CLIENTS; i++)
        client_close(&server->clients[i]);
    for (size_t i = CLIENTS + 1; i < server->count; i++)
        close(server->polled[i].fd);
    free(server->polled);
    free(server);
}

void server_adopt(struct server *server, int fd)
{
    int listens = 0;
    socklen_t size = sizeof(listens);
    if (getsockopt(fd, SOL_SOCKET, SO_ACCEPTCONN, &listens, &size) || !listens ||
        fcntl(fd, F_SETFL, O_NONBLOCK))
        command_die("descriptor %d is no listening socket; use ListenStream= and Accept=no", fd);
    server->polled = command_resize(server->polled, server->count + 1, sizeof(*server->polled));
    server->polled[server->count++] = (struct pollfd){fd, POLLIN, 0};
}

static struct addrinfo *server_resolve(const char *address)
{
    const struct addrinfo hints = {.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    const char *colon = strrchr(address, ':');
    struct addrinfo *found;
    if (!colon || colon == address)
        command_refuse("--listen takes HOST:PORT, such as 127.0.0.1:9427, not '%s'", address);
    command_parse_number("the port of --listen", colon + 1, 0, UINT16_MAX);
    const int bracket = *address == '[' && colon[-1] == ']';
    char *host = command_format("%.*s", (int)(colon - address) - 2 * bracket, address + bracket);
    const int cause = getaddrinfo(host, colon + 1, &hints, &found);
    if (cause)
        command_die("cannot resolve '%s': %s", host, gai_strerror(cause));
    free(host);
    return found;
}

int server_listen(struct server *server, const char *address)
{
    struct addrinfo *found = server_resolve(address);
    const int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    char port[NI_MAXSERV];
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) ||
        bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, SOMAXCONN) ||
        getsockname(fd, found->ai_addr, &found->ai_addrlen) ||
        getnameinfo(found->ai_addr, found->ai_addrlen, NULL, 0, port, sizeof(port), NI_NUMERICSERV))
        command_die("cannot listen on %s: %s", address, strerror(errno));
    freeaddrinfo(found);
    server_adopt(server, fd);
    return (int)strtol(port, NULL, 10);
}

static void server_accept(struct server *server, int listener)
{
    struct client *oldest = server->clients;
    const int fd = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (fd < 0)
        return;
    for (struct client *client = server->clients; client < server->clients + CLIENTS; client++)
        oldest = client->since < oldest->since ? client : oldest;
    client_close(oldest);
    oldest->fd = fd;
    oldest->since = tutti_now();
}

static char *client_answer(const char *request, const char *page)
{
    const bool head = strncmp(request, "HEAD ", 5) == 0;
    const char *path = request + strcspn(request, " ");
    const char *problem = NULL;
    if (!head && strncmp(request, "GET ", 4) != 0)
        problem = "405 Method Not Allowed";
    else if (strncmp(path, " /metrics ", 10) != 0 && strncmp(path, " /metrics?", 10) != 0)
        problem = "404 Not Found";
    const char *body = problem ? "Use GET /metrics.\n" : page;
    return command_format("HTTP/1.1 %s\r\nAllow: GET, HEAD\r\nConnection: close\r\n"
                          "Content-Type: text/plain; version=0.0.4; charset=utf-8\r\n"
                          "Content-Length: %zu\r\n\r\n%s",
                          problem ? problem : "200 OK", strlen(body), head ? "" : body);
}

/* These two say whether the connection goes on. */
static bool client_read(struct client *client, const char *page)
{
    const ssize_t got = recv(client->fd, client->request + client->received,
                             sizeof(client->request) - 1 - client->received, 0);
    if (got <= 0)
        return got < 0 && errno == EAGAIN;
    client->received += (size_t)got;
    if (!strstr(client->request, "\r\n\r\n") && !strstr(client->request, "\n\n"))
        return client->received < sizeof(client->request) - 1;
    client->reply = client_answer(client->request, page);
    client->length = strlen(client->reply);
    return true;
}

static bool client_write(struct client *client)
{
    const ssize_t put =
        send(client->fd, client->reply + client->sent, client->length - client->sent, MSG_NOSIGNAL);
    if (put < 0)
        return errno == EAGAIN;
    client->sent += (size_t)put;
    return client->sent < client->length;
}

static void server_poll(struct server *server, uint64_t until, int stop)
{
    for (size_t i = 0; i < CLIENTS; i++) {
        const struct client *client = &server->clients[i];
        server->polled[i] = (struct pollfd){client->fd, client->reply ? POLLOUT : POLLIN, 0};
        if (client->fd >= 0)
            until = tutti_min(until, client->since + PATIENCE);
    }
    server->polled[CLIENTS] = (struct pollfd){stop, POLLIN, 0};
    const struct timespec limit = tutti_timespec(tutti_excess(until, tutti_now()));
    if (ppoll(server->polled, server->count, &limit, NULL) < 0 && errno != EINTR)
        command_die("poll: %s", strerror(errno));
}

bool server_run(struct server *server, const char *page, uint64_t until, int stop)
{
    do {
        server_poll(server, until, stop);
        for (size_t i = 0; i < CLIENTS; i++) {
            struct client *client = &server->clients[i];
            const bool goes_on = !server->polled[i].revents ||
                                 (client->reply ? client_write(client) : client_read(client, page));
            if (client->fd >= 0 && (!goes_on || tutti_now() - client->since >= PATIENCE))
                client_close(client);
        }
        for (size_t i = CLIENTS + 1; i < server->count; i++) {
            if (server->polled[i].revents)
                server_accept(server, server->polled[i].fd);
        }
    } while (!server->polled[CLIENTS].revents && tutti_now() < until);
    return server->polled[CLIENTS].revents;
}
