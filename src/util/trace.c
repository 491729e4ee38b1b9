/* SPDX-License-Identifier: BSD-3-Clause */
#include "config.h"

#include "util/trace.h"

void *_Atomic tutti_trace_domain;

#ifdef HAVE_NVTX3_NVTOOLSEXT_H

#include <nvtx3/nvToolsExt.h>
#include <pthread.h>

static void trace_create_domain(void)
{
    tutti_trace_domain = nvtxDomainCreateA("NCCL");
}

void tutti_trace_start(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, trace_create_domain);
}

void tutti_trace_push(const char *name, uint64_t bytes)
{
    const nvtxEventAttributes_t range = {
        .version = NVTX_VERSION,
        .size = NVTX_EVENT_ATTRIB_STRUCT_SIZE,
        .payloadType = bytes ? NVTX_PAYLOAD_TYPE_UNSIGNED_INT64 : NVTX_PAYLOAD_UNKNOWN,
        .payload.ullValue = bytes,
        .messageType = NVTX_MESSAGE_TYPE_ASCII,
        .message.ascii = name,
    };
    nvtxDomainRangePushEx(tutti_trace_domain, &range);
}

void tutti_trace_pop(void)
{
    nvtxDomainRangePop(tutti_trace_domain);
}

#else

void tutti_trace_start(void)
{
}

void tutti_trace_push(const char *, uint64_t)
{
}

void tutti_trace_pop(void)
{
}

#endif
