/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * CollNet groups. Each member lays its inputs out in shared memory, and folds those of all. The
 * fold is Tutti's own, so that the suite can still predict every bit.
 */
#include "config.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "host/fold.h"
#include "strict.h"

enum switch_collective {
    ALL_REDUCE,
    ALL_GATHER,
    REDUCE_SCATTER,
    COLLECTIVES,
};

enum {
    SLOTS = 2,
    SLOT_BYTES = 8 << 20,
};

struct switch_slot {
    uint64_t form[4];
    char data[SLOT_BYTES];
};

struct switch_board {
    atomic_bool joined;
    _Atomic uint64_t laid;
    _Atomic uint64_t read;
    struct switch_slot slots[SLOTS];
};

struct switch_handle {
    pid_t process;
    int file;
};

struct switch_listener {
    struct strict_object object;
    int file;
};

struct switch_group {
    struct strict_object object;
    int members;
    int index;
    uint64_t counts[COLLECTIVES];
    struct switch_board *boards[];
};

int strict_group_listen(void *context, int device, void *handle, void **listener)
{
    struct switch_listener *made = strict_create(sizeof(*made), STRICT_LISTENER, context, device);
    made->file = memfd_create("strict-switch", MFD_CLOEXEC);
    const struct switch_handle mine = {getpid(), made->file};
    memcpy(handle, &mine, sizeof(mine));
    strict_seal(handle, sizeof(mine));
    *listener = made;
    return ftruncate(made->file, sizeof(struct switch_board)) ? STRICT_SYSTEM_ERROR : 0;
}

int strict_close_group_listener(void *listener)
{
    close(((struct switch_listener *)listener)->file);
    strict_destroy(listener, STRICT_LISTENER);
    return 0;
}

static struct switch_board *switch_map(const char *handle)
{
    struct switch_handle theirs;
    char path[64];
    strict_check_seal(handle, sizeof(theirs));
    memcpy(&theirs, handle, sizeof(theirs));
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", theirs.process, theirs.file);
    const int file = open(path, O_RDWR | O_CLOEXEC);
    void *board =
        mmap(NULL, sizeof(struct switch_board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    STRICT_REQUIRE(board != MAP_FAILED, "a member's listener is closed");
    close(file);
    return board;
}

static bool switch_have_all(const struct switch_group *group, bool read, uint64_t count)
{
    for (int i = 0; i < group->members; i++) {
        if ((read ? group->boards[i]->read : group->boards[i]->laid) < count)
            return false;
    }
    return true;
}

static void switch_lay(struct switch_group *group)
{
    struct switch_board *mine = group->boards[group->index];
    for (const struct strict_request *request = group->object.requests;
         request < group->object.requests + STRICT_REQUESTS; request++) {
        if (!request->owner || request->over || request->number != mine->laid ||
            (request->number >= SLOTS &&
             !switch_have_all(group, true, request->number - SLOTS + 1)))
            continue;
        struct switch_slot *slot = &mine->slots[request->number % SLOTS];
        const uint64_t form[] = {request->collective, request->type, request->op,
                                 request->from.bytes};
        memcpy(slot->form, form, sizeof(form));
        memcpy(slot->data, request->from.host, request->from.bytes);
        mine->laid++;
    }
}

static void switch_combine(const struct switch_group *group, struct strict_request *request)
{
    const size_t bytes = request->moved = request->to.bytes;
    const size_t at = request->collective == REDUCE_SCATTER ? (size_t)group->index * bytes : 0;
    const struct switch_slot *mine = &group->boards[group->index]->slots[request->number % SLOTS];
    const void **sources = calloc((size_t)group->members, sizeof(*sources));
    for (int i = 0; i < group->members; i++) {
        const struct switch_slot *slot = &group->boards[i]->slots[request->number % SLOTS];
        STRICT_REQUIRE(memcmp(slot->form, mine->form, sizeof(slot->form)) == 0,
                       "the members' collectives differ");
        sources[i] = slot->data + at;
        if (request->collective == ALL_GATHER)
            memcpy(request->to.host + (size_t)i * request->from.bytes, slot->data,
                   request->from.bytes);
    }
    if (request->collective != ALL_GATHER)
        tutti_fold_select("auto")(
            &(struct tutti_fold){.type = request->type,
                                 .op = request->op,
                                 .operands = group->members,
                                 .sources = sources,
                                 .result = request->to.host,
                                 .count = bytes / tutti_type_size(request->type)});
    free((void *)sources);
}

static int switch_advance(struct strict_object *object)
{
    struct switch_group *group = (struct switch_group *)object;
    for (struct strict_request *request; (request = strict_oldest(object));) {
        switch_lay(group);
        if (!switch_have_all(group, false, request->number + 1))
            break;
        const int result = strict_sabotage("collTest");
        if (result)
            return result;
        switch_combine(group, request);
        group->boards[group->index]->read++;
        group->counts[request->collective]++;
        strict_finish(request);
    }
    return 0;
}

/* It waits for all members, as a real one does. */
int strict_group_connect(void **handles, int members, int index, void *listener, void **group)
{
    const struct switch_listener *own = listener;
    const struct switch_handle mine = {getpid(), own->file};
    STRICT_REQUIRE(own->object.kind == STRICT_LISTENER, "connect has no listener");
    STRICT_REQUIRE(index >= 0 && index < members &&
                       memcmp(handles[index], &mine, sizeof(mine)) == 0,
                   "the member's own handle is not in its place");
    struct switch_group *made =
        strict_create(sizeof(*made) + (size_t)members * sizeof(void *), STRICT_GROUP,
                      own->object.context, own->object.device);
    made->object.advance = switch_advance;
    made->members = members;
    made->index = index;
    for (int i = 0; i < members; i++)
        made->boards[i] = switch_map(handles[i]);
    made->boards[index]->joined = true;
    for (int i = 0; i < members; i++) {
        while (!made->boards[i]->joined)
            usleep(200);
    }
    const int result = strict_sabotage("collConnect");
    if (result)
        strict_close_group(made);
    else
        *group = made;
    return result;
}

int strict_supports(int type, int op, int *supported)
{
    STRICT_REQUIRE(type >= 0 && type < TUTTI_TYPES && op >= 0 && op <= TUTTI_MIN,
                   "reduceSupport has no type or operator of a switch");
    *supported = type != TUTTI_E5M2 && op != TUTTI_PROD;
    return 0;
}

static int switch_post(void *group, struct strict_request form, void **request)
{
    int supported = 1;
    strict_enter(group, STRICT_GROUP);
    if (form.collective != ALL_GATHER)
        strict_supports(form.type, form.op, &supported);
    STRICT_REQUIRE(supported, "a reduction was not offered");
    STRICT_REQUIRE(form.from.bytes && form.to.bytes % tutti_type_size(form.type) == 0,
                   "a collective is empty, or splits an element");
    struct strict_request *made = *request =
        strict_chance(group, 4) ? NULL : strict_post(group, form.from, form.to);
    if (made) {
        made->collective = form.collective;
        made->type = form.type;
        made->op = form.op;
    }
    return strict_leave(group, 0);
}

int strict_all_reduce(void *group, void *from, void *to, size_t count, int type, int op,
                      void *from_key, void *to_key, void **request)
{
    const size_t bytes = count * tutti_type_size(type);
    return switch_post(group,
                       (struct strict_request){.from = {from, bytes, from_key, NULL},
                                               .to = {to, bytes, to_key, NULL},
                                               .collective = ALL_REDUCE,
                                               .type = type,
                                               .op = op},
                       request);
}

/* Only whole vectors are modelled. */
static struct strict_buffer switch_read_part(const struct switch_group *group, int count,
                                             const union abi_part *part, size_t block,
                                             size_t window_at, size_t window_bytes)
{
    const size_t bytes = strict_version < 9 ? part->v8.bytes : part->v9.bytes;
    STRICT_REQUIRE(count == 1 && window_at == 0 && window_bytes == bytes &&
                       bytes == block * (size_t)group->members,
                   "a window is not the vector of all blocks");
    return (struct strict_buffer){part->v9.data, bytes, part->v9.key, NULL};
}

int strict_all_gather(void *group, void *from, int count, union abi_part *parts, size_t block,
                      size_t window_at, size_t window_bytes, void *from_key, void **request)
{
    const struct strict_request form = {
        .from = {from, block, from_key, NULL},
        .to = switch_read_part(group, count, parts, block, window_at, window_bytes),
        .collective = ALL_GATHER};
    return switch_post(group, form, request);
}

int strict_reduce_scatter(void *group, int count, union abi_part *parts, void *to, size_t block,
                          size_t window_at, size_t window_bytes, int type, int op, void *to_key,
                          void **request)
{
    const struct strict_request form = {
        .from = switch_read_part(group, count, parts, block, window_at, window_bytes),
        .to = {to, block, to_key, NULL},
        .collective = REDUCE_SCATTER,
        .type = type,
        .op = op};
    return switch_post(group, form, request);
}

int strict_close_group(void *group)
{
    struct switch_group *self = group;
    STRICT_REQUIRE(self && self->object.kind == STRICT_GROUP, "closeColl has no group");
    for (int i = 0; i < COLLECTIVES; i++) {
        if (self->counts[i])
            strict_tally("%s %d\n",
                         (const char *[]){"all-reduce", "all-gather", "reduce-scatter"}[i],
                         self->object.device);
    }
    for (int i = 0; i < self->members; i++)
        munmap(self->boards[i], sizeof(struct switch_board));
    strict_destroy(group, STRICT_GROUP);
    return 0;
}
