/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "net/shelf.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "util/sync.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct shelf {
    int fd;
    struct tutti_record **slots; /* NULL for a free one */
    size_t count;
    size_t taken;
} shelf = {.fd = -1};

static void shelf_lock(void)
{
    pthread_mutex_lock(&lock);
}

static void shelf_unlock(void)
{
    pthread_mutex_unlock(&lock);
}

static void shelf_close(void)
{
    if (shelf.fd >= 0)
        close(shelf.fd);
    free((void *)shelf.slots);
    shelf = (struct shelf){.fd = -1};
}

/* A forked child would show its parent's ranks as its own, also after the parent's death. */
static void shelf_disown(void)
{
    shelf_close();
    shelf_unlock();
}

static void shelf_watch_forks(void)
{
    pthread_atfork(shelf_lock, shelf_unlock, shelf_disown);
}

static int shelf_extend(void)
{
    if (shelf.fd < 0 && (shelf.fd = memfd_create(TUTTI_RECORD_FILE, MFD_CLOEXEC)) < 0)
        return tutti_fail_errno("memfd_create");
    if (fchmod(shelf.fd, S_IRUSR) ||
        ftruncate(shelf.fd, (off_t)(shelf.count + 1) * TUTTI_RECORD_STRIDE))
        return tutti_fail_errno("ftruncate of shared memory");
    void *slots = reallocarray((void *)shelf.slots, shelf.count + 1, sizeof(void *));
    if (!slots)
        return tutti_fail_memory();
    shelf.slots = slots;
    shelf.slots[shelf.count++] = NULL;
    return TUTTI_OK;
}

static int shelf_map(size_t slot, struct tutti_record **recordp)
{
    void *record = mmap(NULL, sizeof(struct tutti_record), PROT_READ | PROT_WRITE, MAP_SHARED,
                        shelf.fd, (off_t)slot * TUTTI_RECORD_STRIDE);
    if (record == MAP_FAILED)
        return tutti_fail_errno("mmap of shared memory");
    madvise(record, sizeof(struct tutti_record), MADV_DONTFORK);
    *recordp = shelf.slots[slot] = memset(record, 0, sizeof(struct tutti_record));
    shelf.taken++;
    return TUTTI_OK;
}

int tutti_shelf_take(struct tutti_record **recordp)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    size_t slot = 0;
    pthread_once(&once, shelf_watch_forks);
    shelf_lock();
    while (slot < shelf.count && shelf.slots[slot])
        slot++;
    int rc = slot < shelf.count ? TUTTI_OK : shelf_extend();
    if (!rc)
        rc = shelf_map(slot, recordp);
    if (!shelf.taken)
        shelf_close();
    shelf_unlock();
    return rc;
}

void tutti_shelf_return(struct tutti_record *record)
{
    tutti_release(&record->serial, 0);
    shelf_lock();
    for (size_t slot = 0; slot < shelf.count; slot++) {
        if (shelf.slots[slot] == record) {
            shelf.slots[slot] = NULL;
            shelf.taken--;
        }
    }
    munmap(record, sizeof(*record));
    if (!shelf.taken)
        shelf_close();
    shelf_unlock();
}
