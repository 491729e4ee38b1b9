/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * What Tutti uses of glibc 2.28 and its kernel headers, for sysroots as old as glibc 2.17. Builds
 * on those put it before every source, with -include. The kernel that runs Tutti must have it all.
 */
#ifndef __ASSEMBLER__
#ifndef _GNU_SOURCE
#define _GNU_SOURCE 1
#endif
#include <features.h>

#if !__GLIBC_PREREQ(2, 27)
#include <errno.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <unistd.h>

#if defined(__x86_64__)
#define TUTTI_SYS_MEMFD_CREATE 319
#elif defined(__aarch64__)
#define TUTTI_SYS_MEMFD_CREATE 279
#elif defined(__powerpc64__)
#define TUTTI_SYS_MEMFD_CREATE 360
#endif

#define MFD_CLOEXEC 1U
#define MFD_ALLOW_SEALING 2U
#define F_OFD_GETLK 36
#define F_OFD_SETLK 37
#define F_OFD_SETLKW 38
#define F_ADD_SEALS 1033
#define F_GET_SEALS 1034
#define F_SEAL_SEAL 1
#define F_SEAL_SHRINK 2
#define F_SEAL_GROW 4
#define F_SEAL_WRITE 8

static inline int memfd_create(const char *name, unsigned flags)
{
    return (int)syscall(TUTTI_SYS_MEMFD_CREATE, name, flags);
}
#endif

/* Such a system's linux/if.h clashes with net/if.h, which lacks only this flag. */
#if !__GLIBC_PREREQ(2, 24)
#define _LINUX_IF_H
#define IFF_LOWER_UP 0x10000
/* Its tcp_info lacks the shortest round trip. With the smoothed one, fewer payloads are spliced. */
#define tcpi_min_rtt tcpi_rtt
#endif

#if !__GLIBC_PREREQ(2, 26)
static inline void *reallocarray(void *old, size_t count, size_t size)
{
    size_t bytes;
    if (!__builtin_mul_overflow(count, size, &bytes))
        return realloc(old, bytes);
    errno = ENOMEM;
    return NULL;
}
#endif
#endif
