/* SPDX-License-Identifier: BSD-3-Clause */
/* Finds and copies records. Root reads every user's, so nothing in such a file is trusted. */
#include "config.h"

#include "cmd/status/snapshot.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cmd/command.h"
#include "util/number.h"
#include "util/sync.h"

#define LINK "/memfd:" TUTTI_RECORD_FILE " (deleted)"

static bool snapshot_is_shelf(int folder, const char *name)
{
    char target[sizeof(LINK)];
    return readlinkat(folder, name, target, sizeof(target)) == sizeof(LINK) - 1 &&
           memcmp(target, LINK, sizeof(LINK) - 1) == 0;
}

/* The number may mean another file by now, and merely opening a device or a pipe has effects. */
static int snapshot_open(int folder, const char *name)
{
    char path[64];
    const int handle = openat(folder, name, O_PATH | O_CLOEXEC);
    if (handle < 0)
        return -1;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", handle);
    const int fd =
        snapshot_is_shelf(AT_FDCWD, path) ? open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC) : -1;
    close(handle);
    return fd;
}

static int snapshot_find(pid_t pid)
{
    char path[64];
    int fd = -1;
    snprintf(path, sizeof(path), "/proc/%d/fd", (int)pid);
    DIR *folder = opendir(path);
    if (!folder)
        return -1;
    for (const struct dirent *entry; fd < 0 && (entry = readdir(folder));) {
        if (snapshot_is_shelf(dirfd(folder), entry->d_name))
            fd = snapshot_open(dirfd(folder), entry->d_name);
    }
    closedir(folder);
    return fd;
}

/* The line is "PID (PROGRAM) STATE ...", and the program's name may hold anything. */
static void snapshot_describe_process(struct status_rank *rank)
{
    char path[64];
    char line[128] = "";
    snprintf(path, sizeof(path), "/proc/%d/stat", (int)rank->pid);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return;
    const char *end = read(fd, line, sizeof(line) - 1) > 0 ? strrchr(line, ')') : NULL;
    const char *start = strchr(line, '(');
    close(fd);
    if (!start || !end || !end[1])
        return;
    snprintf(rank->program, sizeof(rank->program), "%.*s", (int)(end - start - 1), start + 1);
    command_clean_text(rank->program, sizeof(rank->program));
    rank->stopped = end[2] == 'T' || end[2] == 't';
}

static uint64_t snapshot_word(int fd, off_t at)
{
    uint64_t word = 0;
    tutti_fence();
    const bool whole = pread(fd, &word, sizeof(word), at) == sizeof(word);
    tutti_fence();
    return whole ? word : 0;
}

/*
 * Copies a record that may be changing, and says whether it is one rank's throughout. The history
 * has only calls that were in place before the copy, and had not been overwritten after it.
 */
static bool snapshot_copy(int fd, off_t at, struct status_rank *rank)
{
    const off_t count_at = at + (off_t)offsetof(struct tutti_record, calls);
    struct tutti_record *record = &rank->record;
    const uint64_t serial = snapshot_word(fd, at);
    const uint64_t calls = serial ? snapshot_word(fd, count_at) : 0;
    if (!serial || pread(fd, record, sizeof(*record), at) != sizeof(*record))
        return false;
    const uint64_t intact =
        tutti_excess(TUTTI_RECORD_CALLS - 1, snapshot_word(fd, count_at) - calls);
    rank->history_count = tutti_min(tutti_min(calls, intact), TUTTI_RECORD_SHOWN);
    for (size_t i = 0; i < rank->history_count; i++)
        rank->history[i] = record->history[(calls - 1 - i) % TUTTI_RECORD_CALLS];
    return snapshot_word(fd, at) == serial;
}

static bool snapshot_copy_patiently(int fd, off_t at, struct status_rank *rank)
{
    for (int tries = 1; snapshot_copy(fd, at, rank); tries++) {
        if (rank->history_count || !rank->record.calls || tries == 8)
            return true;
    }
    return false;
}

static bool snapshot_is_sound(const struct status_rank *rank)
{
    const struct tutti_record *record = &rank->record;
    bool sound = record->layout == TUTTI_RECORD_LAYOUT && record->rank >= 0 &&
                 record->rank < record->ranks && record->phase <= TUTTI_PHASE_FAILED &&
                 (record->replay.signature.form & 0xff) < TUTTI_RECORD_KINDS;
    for (size_t i = 0; i < rank->history_count; i++)
        sound &= (rank->history[i].signature.form & 0xff) < TUTTI_RECORD_KINDS;
    for (const struct tutti_record_wait *wait = record->waits;
         wait < record->waits + TUTTI_RECORD_WAITS; wait++)
        sound &= (wait->call.signature.form & 0xff) < TUTTI_RECORD_KINDS &&
                 wait->peer < (uint64_t)record->ranks;
    return sound;
}

static void snapshot_add(struct status_snapshot *snapshot, struct status_rank *rank)
{
    struct tutti_record *record = &rank->record;
    const size_t count = snapshot->rank_count;
    if (!snapshot_is_sound(rank)) {
        snapshot->unreadable++;
        return;
    }
    command_clean_text(record->name, sizeof(record->name));
    command_clean_text(record->path, sizeof(record->path));
    command_clean_text(record->cause, sizeof(record->cause));
    if ((count & (count + 1)) == 0)
        snapshot->ranks = command_resize(snapshot->ranks, 2 * count + 1, sizeof(*rank));
    snapshot->ranks[snapshot->rank_count++] = *rank;
}

static void snapshot_read_process(struct status_snapshot *snapshot, pid_t pid)
{
    struct stat file;
    const int fd = snapshot_find(pid);
    if (fd < 0)
        return;
    if (fstat(fd, &file) == 0) {
        struct status_rank rank = {.pid = pid, .user = file.st_uid};
        const off_t slots = file.st_size / TUTTI_RECORD_STRIDE;
        snapshot_describe_process(&rank);
        for (off_t slot = 0; slot < slots && slot < TUTTI_RECORD_SLOTS; slot++) {
            if (snapshot_copy_patiently(fd, slot * TUTTI_RECORD_STRIDE, &rank))
                snapshot_add(snapshot, &rank);
        }
    }
    close(fd);
}

static bool snapshot_wants(const pid_t *pids, size_t count, pid_t pid)
{
    for (size_t i = 0; i < count; i++) {
        if (pids[i] == pid)
            return true;
    }
    return count == 0;
}

void status_snapshot_take(const pid_t *pids, size_t count, struct status_snapshot *snapshot)
{
    *snapshot = (struct status_snapshot){0};
    DIR *processes = access("/proc/self/fd", F_OK) ? NULL : opendir("/proc");
    if (!processes)
        command_die("cannot read /proc: %s", strerror(errno));
    for (const struct dirent *entry; (entry = readdir(processes));) {
        const pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10);
        if (pid > 0 && snapshot_wants(pids, count, pid))
            snapshot_read_process(snapshot, pid);
    }
    closedir(processes);
    snapshot->now = tutti_now();
    status_judge(snapshot);
}

void status_snapshot_free(struct status_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->comm_count; i++)
        free(snapshot->comms[i].laggards);
    free(snapshot->comms);
    free(snapshot->ranks);
}
