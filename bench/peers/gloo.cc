/* SPDX-License-Identifier: BSD-3-Clause */
/* The host suite's calls over Gloo's TCP transport on loopback, for sums of floats. */
#include <gloo/allgather.h>
#include <gloo/allreduce.h>
#include <gloo/broadcast.h>
#include <gloo/math.h>
#include <gloo/rendezvous/context.h>
#include <gloo/rendezvous/file_store.h>
#include <gloo/transport/tcp/device.h>

#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <vector>

#include "common.h"

struct ncclComm {
    std::shared_ptr<gloo::rendezvous::Context> context;
    std::filesystem::path store;
    std::vector<float> whole;
};

/* Gloo reports by exception. */
template <typename Call> static ncclResult_t attempt(Call call)
{
    try {
        call();
        return ncclSuccess;
    } catch (const std::exception &error) {
        return peer_fail(ncclSystemError, error.what());
    }
}

static ncclResult_t refuse()
{
    return peer_fail(ncclInvalidArgument,
                     "this adaptor has only the host suite's calls, on floats");
}

/* The id names the folder in which the ranks meet. */
ncclResult_t ncclGetUniqueId(ncclUniqueId *id)
{
    snprintf(id->internal, sizeof(id->internal), "%s/tutti-gloo-XXXXXX",
             std::filesystem::temp_directory_path().c_str());
    return mkdtemp(id->internal) ? ncclSuccess : peer_fail(ncclSystemError, "cannot make a folder");
}

ncclResult_t ncclCommInitRank(ncclComm_t *comm, int ranks, ncclUniqueId id, int rank)
{
    return attempt([&] {
        gloo::rendezvous::FileStore store(id.internal);
        auto device = gloo::transport::tcp::CreateDevice("127.0.0.1");
        auto context = std::make_shared<gloo::rendezvous::Context>(rank, ranks);
        context->connectFullMesh(store, device);
        *comm = new ncclComm{context, id.internal, {}};
    });
}

ncclResult_t ncclCommDestroy(ncclComm_t comm)
{
    return attempt([&] {
        if (comm->context->rank == 0)
            std::filesystem::remove_all(comm->store);
        delete comm;
    });
}

ncclResult_t ncclAllReduce(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t)
{
    if (type != ncclFloat32 || op != ncclSum)
        return refuse();
    return attempt([&] {
        void (*const sum)(void *, const void *, const void *, size_t) = gloo::sum<float>;
        gloo::AllreduceOptions options(comm->context);
        if (input != output)
            options.setInput((float *)input, count);
        options.setOutput((float *)output, count);
        options.setReduceFunction(sum);
        gloo::allreduce(options);
    });
}

/* Gloo has no such function, so this keeps one block of an all-reduce. */
ncclResult_t ncclReduceScatter(const void *input, void *output, size_t count, ncclDataType_t type,
                               ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream)
{
    std::vector<float> &whole = comm->whole;
    whole.resize(count * comm->context->size);
    const ncclResult_t result =
        ncclAllReduce(input, whole.data(), whole.size(), type, op, comm, stream);
    if (result == ncclSuccess)
        memcpy(output, &whole[count * comm->context->rank], count * sizeof(float));
    return result;
}

ncclResult_t ncclBroadcast(const void *input, void *output, size_t count, ncclDataType_t type,
                           int root, ncclComm_t comm, cudaStream_t)
{
    return attempt([&] {
        gloo::BroadcastOptions options(comm->context);
        if (comm->context->rank == root && input != output)
            options.setInput((char *)input, peer_bytes(count, type));
        options.setOutput((char *)output, peer_bytes(count, type));
        options.setRoot(root);
        gloo::broadcast(options);
    });
}

ncclResult_t ncclAllGather(const void *input, void *output, size_t count, ncclDataType_t type,
                           ncclComm_t comm, cudaStream_t)
{
    return attempt([&] {
        const size_t bytes = peer_bytes(count, type);
        gloo::AllgatherOptions options(comm->context);
        if (input != (char *)output + bytes * comm->context->rank)
            options.setInput((char *)input, bytes);
        options.setOutput((char *)output, bytes * comm->context->size);
        gloo::allgather(options);
    });
}

/* The benchmark loads no library that lacks the rest. */

ncclResult_t ncclReduce(const void *, void *, size_t, ncclDataType_t, ncclRedOp_t, int, ncclComm_t,
                        cudaStream_t)
{
    return refuse();
}

ncclResult_t ncclSend(const void *, size_t, ncclDataType_t, int, ncclComm_t, cudaStream_t)
{
    return refuse();
}

ncclResult_t ncclRecv(void *, size_t, ncclDataType_t, int, ncclComm_t, cudaStream_t)
{
    return refuse();
}

ncclResult_t ncclGroupStart()
{
    return refuse();
}

ncclResult_t ncclGroupEnd()
{
    return refuse();
}
