/* SPDX-License-Identifier: BSD-3-Clause */
/* Tutti, with an all-reduce whose last byte on the GPU is then overwritten. */
#include "config.h"

#include <cuda.h>
#include <nccl.h>

#include "plan/element.h"

ncclResult_t ncclAllReduce(const void *sendbuff, void *recvbuff, size_t count,
                           ncclDataType_t datatype, ncclRedOp_t op, ncclComm_t comm,
                           cudaStream_t stream)
{
    const ncclResult_t result =
        pncclAllReduce(sendbuff, recvbuff, count, datatype, op, comm, stream);
    const CUdeviceptr end =
        (uintptr_t)recvbuff + count * tutti_type_size((enum tutti_type)datatype);
    return cuMemsetD8Async(end - 1, 0x7f, 1, stream) ? ncclUnhandledCudaError : result;
}
