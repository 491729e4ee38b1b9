/* SPDX-License-Identifier: BSD-3-Clause */
/* The kernels' entry points. */
#include "cuda/kernel/convoy.cuh"
#include "cuda/kernel/desk.cuh"
#include "cuda/kernel/docket.cuh"
#include "cuda/kernel/flagged.cuh"
#include "cuda/kernel/muster.cuh"
#include "cuda/kernel/plain.cuh"
#include "cuda/kernel/staged.cuh"
#include "cuda/kernel/tally.cuh"
#include "cuda/kernel/transfer.cuh"

/* One small collective: the case in which every instruction counts. */
template <int width, int rows, typename form>
DEV_INLINE void run_single(const tutti_gpu_single &args)
{
    lane self(args.view, 0);
    if (self.index >= args.op.call.lanes)
        return;
    const lane::legacy left = self.fetch();
    const tally sums(self, args.digest);
    flagged<width, rows, form> call(self, args.op, {args.op.call.input, args.op.call.output},
                                    self.index);
    self.resume(left);
    call.run(true);
    self.leave();
    sums.add(self, self.calls);
}

/* One large collective. */
template <int width> DEV_INLINE void run_plain(const plain_call<width> &args)
{
    const tutti_gpu_plain &head = args.head;
    lane self(head.view, 0);
    if (self.index >= head.call.lanes)
        return;
    const lane::legacy left = self.fetch();
    const tally sums(self, head.digest);
    uint64_t signals = dev_peek(&self.counts()->signals);
    self.resume(left);
    sums.add(self, self.calls + 1);
    unsigned offers = head.offers;
    if (__builtin_expect(head.citation.found != nullptr, 0)) {
        docket_open(self, [&] { docket_enter(self, head.call, head.citation); });
        offers = dev_peek(head.citation.found) == TUTTI_NO_OFFER ? 0 : offers;
    }
    plain<width>{self, args, {self, head.call, offers, signals}}.run();
    if (__builtin_expect(head.citation.found != nullptr, 0))
        docket_close(&head.view, head.call.lanes);
    if (self.thread == 0)
        dev_poke(&self.counts()->signals, signals);
    self.leave();
}

/* A few transfers. */
template <int width> DEV_INLINE void run_messages(const tutti_gpu_messages &args)
{
    lane self(args.view, 0);
    if (self.index >= args.channels.positions)
        return;
    chain mine(self, args.channels, args.transfers);
    const lane::legacy left = self.fetch();
    const tally sums(self, args.digest);
    mine.resume();
    self.resume(left);
    sums.add(self, self.calls + 1);
    if (__builtin_expect(args.channels.cited != 0, 0))
        docket_open(self, [&] { docket_enter_sends(self, args.transfers, args.channels.cited); });
    self.sync();
    transfers_run<width>(self, mine);
    if (__builtin_expect(args.channels.cited != 0, 0))
        docket_close(&args.view, args.channels.positions);
    self.sign_off();
}

template <int width> DEV_INLINE void run_collectives(lane &self, agenda &calls, uint64_t &signals)
{
    DEV_LOOP
    while (self.alive && calls.advance()) {
        const auto &small = calls.item<tutti_gpu_flagged>(calls.at);
        if (small.call.size == sizeof(small))
            flagged<width, 1, flagged_any_form>(
                self, small, calls.item<tutti_gpu_buffers>(calls.buffers), calls.part)
                .run(calls.admits());
        else
            staged<width>{self, self.view, calls.item<tutti_gpu_staged>(calls.at), calls.admits()}
                .run(signals);
    }
}

/* Any collectives in order, then any transfers side by side. */
template <int width> DEV_INLINE void run_batch(const tutti_gpu_batch &args)
{
    lane self(args.view, 0);
    agenda calls(self, args);
    const lane::legacy left = self.fetch();
    const tally sums(self, args.digest);
    uint64_t signals = dev_peek(&self.counts()->signals);
    self.resume(left);
    const uint64_t number = self.calls + 1;
    if (__builtin_expect(args.cites != 0, 0))
        docket_open(self, [&] { docket_enter_batch(self, args); });
    if (args.is_convoy)
        calls.negotiate(self);
    /* Every thread has read the counts, and each call below ends with a barrier too. */
    self.sync();
    sums.add(self, number);
    run_collectives<width>(self, calls, signals);
    if (args.channels.positions) {
        chain mine(self, args.channels, &calls.item<tutti_gpu_transfer>(args.collective_bytes));
        mine.resume();
        transfers_run<width>(self, mine);
    }
    if (__builtin_expect(args.cites != 0, 0))
        docket_close(&args.view, lane::teams());
    if (self.thread == 0)
        dev_poke(&self.counts()->signals, signals);
    self.leave();
}

/* NOLINTBEGIN(bugprone-macro-parentheses): format is a type */
#define BRIEF_KERNEL(width, name, course, format)                       \
    DEV_KERNEL(tutti_##name##_##width, tutti_gpu_single)                \
    {                                                                   \
        run_single<width, 1, flagged_brief_form<course, format>>(args); \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

#define BRIEF_KERNELS(width, name, format)                         \
    BRIEF_KERNEL(width, spread_##name, TUTTI_SPREAD, format)       \
    BRIEF_KERNEL(width, scattered_##name, TUTTI_SCATTERED, format) \
    BRIEF_KERNEL(width, relayed_##name, TUTTI_RELAYED, format)

#define KERNELS_OF_WIDTH(width)                                          \
    BRIEF_KERNELS(width, bf16, fold_bf16)                                \
    BRIEF_KERNELS(width, f32, fold_f32)                                  \
    BRIEF_KERNELS(width, f16, fold_f16)                                  \
    BRIEF_KERNELS(width, u64, fold_64)                                   \
    BRIEF_KERNEL(width, spread_kept, TUTTI_SPREAD, void)                 \
    BRIEF_KERNEL(width, scattered_kept, TUTTI_SCATTERED, void)           \
    DEV_KERNEL(tutti_single_##width, tutti_gpu_single)                   \
    {                                                                    \
        run_single<width, 1, flagged_any_form>(args);                    \
    }                                                                    \
    DEV_KERNEL(tutti_long_##width, tutti_gpu_single)                     \
    {                                                                    \
        run_single<width, (width) == 2 ? 4 : 2, flagged_any_form>(args); \
    }                                                                    \
    DEV_KERNEL(tutti_plain_##width, plain_call<width>)                   \
    {                                                                    \
        run_plain<width>(args);                                          \
    }                                                                    \
    DEV_KERNEL(tutti_messages_##width, tutti_gpu_messages)               \
    {                                                                    \
        run_messages<width>(args);                                       \
    }                                                                    \
    DEV_KERNEL(tutti_batch_##width, tutti_gpu_batch)                     \
    {                                                                    \
        run_batch<width>(args);                                          \
    }

KERNELS_OF_WIDTH(2)
KERNELS_OF_WIDTH(4)
KERNELS_OF_WIDTH(8)

/* For ranks that span islands. */

DEV_KERNEL(tutti_single_desk, tutti_desk_single)
{
    lane self(args.head.view);
    desk(self, args.head).run<false>(&args.item);
}

DEV_KERNEL(tutti_batch_desk, tutti_desk_batch)
{
    lane self(args.head.view);
    desk(self, args.head).run<true>(args.items);
}

/* For ranks that take turns on a GPU. */
DEV_KERNEL(tutti_muster, tutti_muster_call)
{
    lane self(args.view);
    muster_run(self, args);
    self.leave();
}

/* PreMulSum with one rank, which has no memory of its own. */
DEV_KERNEL(tutti_scale, tutti_gpu_call)
{
    const uint64_t scale = collective_scale(args);
    const uint64_t first = (uint64_t)dev_block() * dev_threads() + dev_thread();
    const uint64_t stride = (uint64_t)dev_blocks() * dev_threads();
    const bool aligned = ((uint64_t)args.input | (uint64_t)args.output) % 8 == 0;
    DEV_LOOP
    for (uint64_t at = 8 * first; at < args.signature.bytes; at += 8 * stride) {
        const int bytes = (int)tutti_min(8, args.signature.bytes - at);
        const auto places = [&](int /* row */) { return word_places{1, 0, 0, 0, bytes, bytes}; };
        const bool tidy = aligned && bytes == 8;
        words<1> word[1];
        words_load(args.input + at, word, tidy, false, places);
        fold_registers<2, 1, 2> pair = {{{word[0].of[0]}, {args.fold.identity}}};
        pair.fold({args.fold, &scale, 1});
        word[0].of[0] = pair.word[0][0];
        words_store(args.output + at, word, tidy, false, places);
    }
}

/* Holds its stream until the counted launches on other streams, alive or destroyed, have ended. */
DEV_KERNEL(tutti_gate, tutti_gpu_gate)
{
    /* Pairs with the count in lane::sign_off(). */
    while (dev_acquire(&args.state->finished) < args.finished)
        dev_nap(500);
}

/* Passes a pattern each way between every two ranks: once by a store, once by a load. */
DEV_KERNEL(tutti_probe, tutti_gpu_probe)
{
    const tutti_gpu_view &view = args.view;
    const int peer = (int)dev_thread();
    auto *mine =
        reinterpret_cast<tutti_gpu_line *>(view.window + (uint64_t)view.rank * view.segment) + peer;
    auto *theirs =
        reinterpret_cast<tutti_gpu_line *>(view.window + (uint64_t)peer * view.segment) + view.rank;
    const uint64_t outgoing = 0xa5c3e1f00f1e3c5aULL + (uint64_t)(view.rank * view.ranks + peer);
    const uint64_t incoming = 0xa5c3e1f00f1e3c5aULL + (uint64_t)(peer * view.ranks + view.rank);
    if (!args.checks)
        dev_release(theirs->offer, outgoing);
    else if (dev_acquire(mine->offer) != incoming || dev_acquire(theirs->offer) != outgoing)
        dev_poke(args.failed, (uint64_t)peer + 1);
}
