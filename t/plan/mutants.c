/* SPDX-License-Identifier: BSD-3-Clause */
/* Shows that the checker can fail: it must find each of these flaws, and name it rightly. */
#include "config.h"

#include "run.h"
#include "trial.h"

enum {
    TRIES = 5000, /* schedules and seats: a race shows only under some */
    VICTIM = 2,
};

enum change {
    DROP,
    REPEAT,
    HOIST,    /* before the step before it */
    POSTPONE, /* to the end */
    HALVE,
    SHIFT,
    RETAG,
    FLIP,
    TO_INPUT,
    TO_OUTPUT,
    TO_START,
    TO_FAR_AWAY,
    SWAP_PEERS, /* with the second step after it */
    WRONG_SCALE,
};

/* Changes the victim's first step of a kind, or its last. */
static const struct mutant {
    const char *name;
    const char *fault;
    enum tutti_op_kind kind;
    enum change change;
    bool last;
    unsigned flags;
} mutants[] = {
    {"a lost send", "lacks", TUTTI_OP_SEND, DROP, false, 0},
    {"a lost fold", "not been written", TUTTI_OP_FOLD, DROP, false, 0},
    {"a lost copy to the output", "unwritten", TUTTI_OP_COPY, DROP, true, 0},
    {"a repeated send", "one tag", TUTTI_OP_SEND, REPEAT, false, 0},
    {"a wrong tag", "lacks", TUTTI_OP_RECEIVE, RETAG, false, 0},
    {"a short message", "size", TUTTI_OP_SEND, HALVE, false, 0},
    {"a fold ahead of its receive", "not been written", TUTTI_OP_FOLD, HOIST, false, 0},
    {"a send after its answer", "deadlocks", TUTTI_OP_SEND, POSTPONE, false, 0},
    {"a send from the wrong place", "line up", TUTTI_OP_SEND, SHIFT, false, 0},
    {"operands out of order", "wrong value", TUTTI_OP_RECEIVE, SWAP_PEERS, false, 0},
    {"another rank's scale", "wrong value", TUTTI_OP_RECEIVE, WRONG_SCALE, false, 0},
    {"no scaling", "wrong value", TUTTI_OP_FOLD, FLIP, false, TUTTI_FOLD_SCALES},
    {"a needless division", "wrong value", TUTTI_OP_FOLD, FLIP, true, TUTTI_FOLD_DIVIDES},
    {"narrow operands read as wide", "", TUTTI_OP_FOLD, FLIP, false, TUTTI_FOLD_FROM_WIDE},
    {"a copy to the input", "to an input", TUTTI_OP_COPY, TO_INPUT, true, 0},
    {"a near receive into the output", "cannot reach", TUTTI_OP_RECEIVE, TO_OUTPUT, false, 0},
    {"a receive over other data", "overwrites", TUTTI_OP_RECEIVE, TO_START, true, 0},
    {"a receive past the working memory", "outside", TUTTI_OP_RECEIVE, TO_FAR_AWAY, false, 0},
    {"a copy past the output", "outside", TUTTI_OP_COPY, TO_FAR_AWAY, true, 0},
};

static const struct mutant *mutant;

static void program_move(struct tutti_program *program, size_t from, size_t to)
{
    struct tutti_op *ops = program->ops;
    const struct tutti_op op = ops[from];
    for (size_t next; from != to; from = next) {
        next = from < to ? from + 1 : from - 1;
        ops[from] = ops[next];
    }
    ops[to] = op;
}

static void mutate_list(struct tutti_program *program, size_t index)
{
    struct tutti_op *op = &program->ops[index];
    if (mutant->change == DROP)
        program_move(program, index, --program->count);
    if (mutant->change == REPEAT)
        op[1] = *op;
    if (mutant->change == HOIST)
        program_move(program, index, index - 1);
    if (mutant->change == POSTPONE)
        program_move(program, index, program->count - 1);
    if (mutant->change == SWAP_PEERS) {
        const int peer = op->peer;
        op->peer = op[2].peer;
        op[2].peer = peer;
    }
}

static void mutate(struct tutti_program *program, int rank)
{
    struct tutti_op *op = NULL;
    for (size_t i = 0; i < program->count && (mutant->last || !op); i++)
        op = program->ops[i].kind == mutant->kind ? &program->ops[i] : op;
    if (rank != VICTIM || !op)
        return;
    const enum change change = mutant->change;
    op->flags ^= mutant->flags;
    op->tag += change == RETAG;
    op->bytes /= change == HALVE ? 2 : 1;
    op->from.offset -= change == SHIFT ? 64 : 0;
    op->operand = change == WRONG_SCALE ? TUTTI_NO_OPERAND : op->operand;
    op->to.offset = change == TO_START ? 0 : change == TO_FAR_AWAY ? 1ULL << 40 : op->to.offset;
    if (change == TO_INPUT || change == TO_OUTPUT)
        op->to.space = change == TO_INPUT ? TUTTI_IN_INPUT : TUTTI_IN_OUTPUT;
    mutate_list(program, (size_t)(op - program->ops));
}

/* The root of a small broadcast hears only this message. */
static void mutate_greeting(struct tutti_program *program, int rank)
{
    for (size_t i = 0; i < program->count; i++) {
        if (!program->ops[i].bytes && rank <= 1)
            program_move(program, i, --program->count);
    }
}

/* Sends from the input itself, which a total then overwrites in place. */
static void mutate_in_place(struct tutti_program *program, int)
{
    if (program->ops[0].kind == TUTTI_OP_COPY && program->ops[1].kind == TUTTI_OP_SEND)
        program->ops[1].from = program->ops[0].from;
}

/* Rounds the sums of four hosts, which must stay wide. */
static void mutate_rounding(struct tutti_program *program, int)
{
    for (struct tutti_op *op = program->ops; op < program->ops + program->count; op++) {
        if (op->kind == TUTTI_OP_FOLD)
            op->flags = 0;
        else if (op->bytes == 128)
            op->bytes = 64;
    }
}

static void expect(const char *name, const char *fault)
{
    if (!tap_ok(*check_fault && strstr(check_fault, fault), "the checker finds %s", name))
        tap_diag("it found: %s", check_fault);
    *check_fault = 0;
}

/* Another seat may make the same change a different fault, so that does not end the search. */
static void hunt(struct tutti_map *map, struct tutti_call call, mutate_fn damage, const char *name,
                 const char *fault)
{
    for (int i = 0; i < TRIES && !(*check_fault && strstr(check_fault, fault)); i++) {
        *check_fault = 0;
        run_programs(map, &tutti_wire_tcp, &call, 1, damage);
    }
    expect(name, fault);
    free(map);
}

static void hunt_island(enum island_flaw flaw, const char *name, const char *fault)
{
    const struct tutti_call call = {.kind = TUTTI_ALL_GATHER, .bytes = 13 * TUTTI_KIB};
    const struct tutti_call calls[] = {call, call, call};
    struct tutti_shape shape = trial_shape(3, true);
    shape.mapped = flaw == ISLAND_NO_FAREWELL;
    for (int i = 0; i < TRIES && !*check_fault; i++)
        run_island(&shape, calls, LENGTH(calls), flaw);
    expect(name, fault);
}

int main(void)
{
    const struct tutti_call average = {TUTTI_ALL_REDUCE, TUTTI_BF16, TUTTI_AVG, .bytes = TUTTI_MIB};
    const struct tutti_call sum = {TUTTI_ALL_REDUCE, TUTTI_BF16, TUTTI_SUM, .bytes = 64};
    const struct tutti_call broadcast = {.kind = TUTTI_BROADCAST, .bytes = 64};
    trial_start();
    for (mutant = mutants; mutant < mutants + LENGTH(mutants); mutant++)
        hunt(layout_even(3, 5, 1), average, mutate, mutant->name, mutant->fault);
    hunt(layout_even(16, 1, 1), sum, mutate_rounding, "an extra rounding", "wrong value");
    hunt(layout_even(2, 1, 1), sum, mutate_in_place, "a race in place", "overwritten");
    hunt(layout_even(3, 1, 1), broadcast, mutate_greeting, "an unchecked signature", "nobody");
    hunt_island(ISLAND_ONE_SLOT, "slots that do not alternate", "wrong value");
    hunt_island(ISLAND_SAME_START, "a call that laps the one before it", "wrong value");
    hunt_island(ISLAND_NO_FAREWELL, "a direct call that ends too soon", "");
    return tap_done();
}
