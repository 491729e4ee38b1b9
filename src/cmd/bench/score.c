/* SPDX-License-Identifier: BSD-3-Clause */
/* The figures that derive from the measured times. */
#include "config.h"

#include <math.h>

#include "cmd/bench/corners.h"
#include "cmd/bench/report.h"

double bench_round_ratio(const struct bench_round *round, enum bench_side side, size_t point)
{
    const struct bench_result *ours = bench_round_result(round, BENCH_OURS, point);
    const struct bench_result *theirs = bench_round_result(round, side, point);
    if (!ours || !theirs || ours->wrong || theirs->wrong || ours->seconds <= 0)
        return 0;
    return theirs->seconds / ours->seconds;
}

double bench_result_bandwidth(const struct bench_result *result, const struct bench_point *point)
{
    return result->seconds > 0 ? (double)bench_point_bytes(point) / result->seconds * 1e-9 : 0;
}

static_assert((int)BENCH_CORNERS >= (int)BENCH_COLLECTIVES, "scores have room for either parts");

double bench_round_floor(const struct bench_round *round, size_t point)
{
    const struct bench_limits *limits = &round->records[BENCH_OURS]->limits;
    const struct bench_point *call = &round->points[point];
    const double launching = limits->launch_seconds[call->launch] / bench_point_calls(call);
    if (limits->bandwidth <= 0)
        return launching;
    return fmax(launching, bench_point_traffic(call) / round->ranks / limits->bandwidth);
}

/* Our seconds for a point, wherever ranks of the same kind got it right; else 0. */
static double find_time(const struct bench_report *report, const struct bench_round *like,
                        const struct bench_point *point)
{
    for (size_t r = 0; r < report->round_count; r++) {
        const struct bench_round *round = &report->rounds[r];
        if (round->mode != like->mode || round->host_memory != like->host_memory)
            continue;
        const struct bench_result *result;
        for (size_t i = 0; (result = bench_round_result(round, BENCH_OURS, i)); i++)
            if (bench_point_same(&round->points[i], point) && !result->wrong)
                return result->seconds;
    }
    return 0;
}

double bench_report_slowdown(const struct bench_report *report, const struct bench_round *round,
                             size_t point)
{
    const struct bench_point *corner = &round->points[point];
    struct bench_point neighbours[BENCH_MOST_NEIGHBOURS];
    const size_t count = bench_corners_neighbours(corner, neighbours);
    double worst = 0;
    for (size_t i = 0; i < count; i++) {
        const double growth = (double)corner->nominal / (double)neighbours[i].nominal;
        const double fair = find_time(report, round, &neighbours[i]) * fmax(growth, 1);
        if (fair > 0)
            worst = fmax(worst, find_time(report, round, corner) / fair);
    }
    return worst;
}

/* What a score is of. The value of a point that does not count is 0. */
struct measure {
    const struct bench_report *report;
    double (*value)(const struct measure *, const struct bench_round *, size_t);
    enum bench_side side;
    bool low_is_good;
    struct bench_scores *scores;
};

static double value_against(const struct measure *measure, const struct bench_round *round,
                            size_t point)
{
    const bool counts = bench_point_bytes(&round->points[point]) <= round->options->scored;
    return counts ? bench_round_ratio(round, measure->side, point) : 0;
}

static double value_of_copy(const struct measure *measure, const struct bench_round *round,
                            size_t point)
{
    const struct bench_result *result = bench_round_result(round, measure->side, point);
    const bool counts = bench_point_bytes(&round->points[point]) >= BENCH_LEAST_SHARED;
    return counts && !result->wrong ? result->copy_seconds / result->seconds : 0;
}

static double value_of_neighbour(const struct measure *measure, const struct bench_round *round,
                                 size_t point)
{
    return bench_report_slowdown(measure->report, round, point);
}

static void keep_worse(struct bench_spot *worst, struct bench_spot spot, bool low_is_good)
{
    if (!worst->round || (low_is_good ? spot.value > worst->value : spot.value < worst->value))
        *worst = spot;
}

/* NULL stands for every part, or for both modes. */
static bool belongs(const struct bench_round *round, size_t point, const char *part,
                    const char *mode)
{
    const struct bench_point *call = &round->points[point];
    const char *own = round->options->corners ? bench_corner_names[call->corner]
                                              : bench_collective_names[call->collective];
    return (!part || part == own) && (!mode || mode == bench_mode_names[round->mode]);
}

static void add_score(const struct measure *measure, const char *part, const char *mode)
{
    const struct bench_report *report = measure->report;
    struct bench_score score = {.part = part ? part : "all", .mode = mode ? mode : "all"};
    double logarithms = 0;
    for (size_t r = 0; r < report->round_count; r++) {
        const struct bench_round *round = &report->rounds[r];
        const struct bench_result *ours;
        for (size_t i = 0; (ours = bench_round_result(round, BENCH_OURS, i)); i++) {
            const struct bench_spot spot = {
                round, i, belongs(round, i, part, mode) ? measure->value(measure, round, i) : 0};
            if (spot.value <= 0)
                continue;
            score.points++;
            logarithms += log(spot.value);
            keep_worse(&score.worst, spot, measure->low_is_good);
            if (ours->seconds > BENCH_NEAR_FLOOR * bench_round_floor(round, i))
                keep_worse(&score.worst_off_floor, spot, measure->low_is_good);
        }
    }
    if (!score.points)
        return;
    score.mean = exp(logarithms / (double)score.points);
    measure->scores->parts[measure->scores->count++] = score;
}

/* A breakdown into one part would repeat the total. */
static bool is_a_part(unsigned set, unsigned member)
{
    return set & BENCH_BIT(member) && set != BENCH_BIT(member);
}

/* The NULL that ends each list of names brings the totals. */
static void add_scores(const struct measure *measure)
{
    const struct bench_options *options = measure->report->rounds[0].options;
    const char *const *names = options->corners ? bench_corner_names : bench_collective_names;
    const unsigned parts = options->corners ? BENCH_CORNERS : BENCH_COLLECTIVES;
    const unsigned chosen = options->corners ? options->corners : options->collectives;
    for (unsigned part = 0; part <= parts; part++)
        for (unsigned mode = 0; mode <= BENCH_MODES; mode++)
            if ((part == parts || is_a_part(chosen, part)) &&
                (mode == BENCH_MODES || is_a_part(options->modes, mode)))
                add_score(measure, names[part], bench_mode_names[mode]);
}

static void find_slowest_enqueue(struct bench_report *report, const struct bench_round *round)
{
    const struct bench_result *ours;
    for (size_t i = 0; (ours = bench_round_result(round, BENCH_OURS, i)); i++)
        if (ours->empty_seconds > 0 && !round->points[i].group && !round->points[i].ragged)
            keep_worse(&report->slowest_enqueue,
                       (struct bench_spot){round, i, ours->enqueue_seconds - ours->empty_seconds},
                       true);
}

void bench_report_total(struct bench_report *report)
{
    for (size_t r = 0; r < report->round_count; r++) {
        for (int side = 0; side < BENCH_MOST_SIDES; side++) {
            const struct bench_record *record = report->rounds[r].records[side];
            for (size_t i = 0; record && i < record->finished; i++)
                report->wrong += record->results[i].wrong;
        }
        find_slowest_enqueue(report, &report->rounds[r]);
    }
    for (unsigned side = BENCH_THEIRS; side < report->rounds[0].options->sides; side++)
        add_scores(&(struct measure){report, value_against, side, false, &report->scores[side]});
    add_scores(&(struct measure){report, value_of_copy, BENCH_OURS, false, &report->shares});
    add_scores(
        &(struct measure){report, value_of_neighbour, BENCH_OURS, true, &report->neighbours});
}
