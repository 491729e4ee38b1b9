/* SPDX-License-Identifier: BSD-3-Clause */
/* Writes the results for programs. */
#include "config.h"

#include <errno.h>
#include <stdlib.h>

#include "cmd/bench/report.h"
#include "cmd/command.h"
#include "cmd/json.h"

/* The variants of the other library make a list. */
static void set_side(json_t *object, enum bench_side side, json_t *value)
{
    if (side == BENCH_FIRST_VARIANT)
        command_json_set(object, "variants", json_array());
    if (side >= BENCH_FIRST_VARIANT)
        command_json_append(json_object_get(object, "variants"), value);
    else
        command_json_set(object, side == BENCH_OURS ? "library" : "against", value);
}

static json_t *describe_machine(const struct bench_machine *machine)
{
    return json_pack("{s:o, s:i, s:o, s:i, s:o}", "cpu", command_json_text(machine->cpu), "cpus",
                     machine->cpus, "gpu", command_json_text(machine->gpu), "gpus", machine->gpus,
                     "driver", machine->gpus ? json_integer(machine->driver) : json_null());
}

static json_t *describe_cost(const struct bench_round *round, const struct bench_cost *cost)
{
    if (cost->seconds == 0)
        return json_null();
    return json_pack("{s:f, s:o}", "init_ms", cost->seconds * 1e3, "gpu_bytes",
                     round->machine->gpus ? json_integer((json_int_t)cost->gpu_bytes)
                                          : json_null());
}

static json_t *describe_library(const struct bench_round *round, const struct bench_record *record)
{
    const struct bench_identity *identity = &record->identity;
    return json_pack("{s:o, s:i, s:o, s:o, s:[o, o], s:o}", "file",
                     command_json_text(identity->file), "nccl_version", identity->nccl_version,
                     "tutti_version", command_json_text(identity->tutti_version), "path",
                     command_json_text(identity->path), "communicators",
                     describe_cost(round, &record->costs[BENCH_FIRST]),
                     describe_cost(round, &record->costs[BENCH_SECOND]), "split",
                     describe_cost(round, &record->costs[BENCH_SPLIT]));
}

static void set_if_known(json_t *object, const char *key, double value)
{
    if (value > 0)
        command_json_set(object, key, json_real(value));
}

static void add_result(json_t *object, const struct bench_result *result,
                       const struct bench_point *point)
{
    const double bandwidth = bench_result_bandwidth(result, point);
    command_json_set(object, "time_us", json_real(result->seconds * 1e6));
    command_json_set(object, "algbw", json_real(bandwidth));
    command_json_set(object, "busbw", json_real(bandwidth * bench_point_bus_factor(point)));
    command_json_set(object, "wrong", json_integer((json_int_t)result->wrong));
    command_json_set(object, "iterations", json_integer(result->iterations));
    set_if_known(object, "copy_us", result->copy_seconds * 1e6);
    set_if_known(object, "enqueue_us", result->enqueue_seconds * 1e6);
    set_if_known(object, "empty_us", result->empty_seconds * 1e6);
}

static void add_comparison(json_t *object, const struct bench_round *round, enum bench_side side,
                           size_t index)
{
    const struct bench_result *result = bench_round_result(round, side, index);
    const double ratio = bench_round_ratio(round, side, index);
    if (!result)
        return;
    json_t *theirs = json_object();
    add_result(theirs, result, &round->points[index]);
    set_side(object, side, theirs);
    set_if_known(side == BENCH_THEIRS ? object : theirs, "ratio", ratio);
}

static json_t *describe_point(const struct bench_report *report, const struct bench_round *round,
                              size_t index)
{
    const struct bench_point *point = &round->points[index];
    json_t *object = json_object();
    command_json_set(object, "collective",
                     command_json_text(bench_collective_names[point->collective]));
    command_json_set(object, "size", json_integer((json_int_t)bench_point_bytes(point)));
    command_json_set(object, "count", json_integer((json_int_t)point->count));
    command_json_set(object, "type", command_json_text(bench_type_names[point->type]));
    command_json_set(object, "redop", command_json_text(bench_point_operator(point)));
    command_json_set(object, "root", json_integer(bench_point_root(point)));
    command_json_set(object, "place", command_json_text(bench_place_names[point->place]));
    command_json_set(object, "launch", command_json_text(bench_launch_names[point->launch]));
    if (point->group)
        command_json_set(object, "group", json_integer(point->group));
    if (point->ragged)
        command_json_set(object, "ragged", json_true());
    if (point->corner)
        command_json_set(object, "corner", command_json_text(bench_corner_names[point->corner]));
    set_if_known(object, "over_neighbour", bench_report_slowdown(report, round, index));
    set_if_known(object, "floor_us", bench_round_floor(round, index) * 1e6);
    add_result(object, bench_round_result(round, BENCH_OURS, index), point);
    for (unsigned side = BENCH_THEIRS; side < round->options->sides; side++)
        add_comparison(object, round, side, index);
    return object;
}

static void add_placement(json_t *object, const struct bench_round *round)
{
    command_json_set(object, "ranks", json_integer(round->ranks));
    command_json_set(object, "hosts", json_integer(round->hosts));
    command_json_set(object, "mode", command_json_text(bench_mode_names[round->mode]));
}

static json_t *describe_round(const struct bench_report *report, const struct bench_round *round)
{
    json_t *object = json_object();
    add_placement(object, round);
    command_json_set(object, "ranks_per_gpu",
                     json_integer(bench_machine_sharers(round->machine, round->ranks, 0)));
    json_t *settings = json_object();
    for (size_t i = 0; i < round->setting_count; i++)
        command_json_set(settings, round->settings[i].name,
                         command_json_text(round->settings[i].value));
    command_json_set(object, "settings", settings);
    for (unsigned side = 0; side < round->options->sides; side++)
        if (round->records[side] && round->records[side]->started)
            set_side(object, side, describe_library(round, round->records[side]));
    json_t *points = json_array();
    for (size_t i = 0; bench_round_result(round, BENCH_OURS, i); i++)
        command_json_append(points, describe_point(report, round, i));
    command_json_set(object, "points", points);
    return object;
}

static json_t *describe_spot(const struct bench_report *report, const struct bench_spot *spot)
{
    if (!spot->round)
        return json_null();
    json_t *object = describe_point(report, spot->round, spot->point);
    add_placement(object, spot->round);
    return object;
}

static json_t *describe_score(const struct bench_report *report, const struct bench_score *score)
{
    return json_pack("{s:s, s:s, s:I, s:f, s:o, s:o}",
                     report->rounds[0].options->corners ? "corner" : "collective", score->part,
                     "mode", score->mode, "points", (json_int_t)score->points, "score", score->mean,
                     "worst", describe_spot(report, &score->worst), "worst_off_floor",
                     describe_spot(report, &score->worst_off_floor));
}

static json_t *describe_scores(const struct bench_report *report, const struct bench_scores *scores)
{
    json_t *array = json_array();
    for (size_t i = 0; i < scores->count; i++)
        command_json_append(array, describe_score(report, &scores->parts[i]));
    return array;
}

void bench_json_write(const struct bench_report *report, FILE *file)
{
    const struct bench_options *options = report->rounds[0].options;
    const struct bench_machine *machine = report->rounds[0].machine;
    json_t *root = json_object();
    command_json_set(root, "version", command_json_text(TUTTI_BUILD_VERSION));
    command_json_set(root, "ok", json_boolean(report->complete && !report->wrong));
    command_json_set(root, "complete", json_boolean(report->complete));
    command_json_set(root, "wrong", json_integer((json_int_t)report->wrong));
    command_json_set(root, "machine", describe_machine(machine));
    command_json_set(root, "device", command_json_text(machine->gpus ? "gpu" : "host"));
    command_json_set(root, "suite", command_json_text(options->suite ? options->suite : ""));
    command_json_set(
        root, "launcher",
        command_json_text(machine->courier ? bench_launcher_names[options->launcher.kind] : ""));
    command_json_set(root, "offset", json_integer((json_int_t)options->offset));
    command_json_set(root, "register",
                     command_json_text(bench_registration_names[options->registration]));
    json_t *rounds = json_array();
    for (size_t i = 0; i < report->round_count; i++)
        command_json_append(rounds, describe_round(report, &report->rounds[i]));
    command_json_set(root, "runs", rounds);
    command_json_set(root, "scores", describe_scores(report, &report->scores[BENCH_THEIRS]));
    command_json_set(root, "copy_shares", describe_scores(report, &report->shares));
    command_json_set(root, "neighbours", describe_scores(report, &report->neighbours));
    for (unsigned side = BENCH_FIRST_VARIANT; side < options->sides; side++)
        set_side(root, side,
                 json_pack("{s:o, s:o}", "env", command_json_text(options->variables[side]),
                           "scores", describe_scores(report, &report->scores[side])));
    if (json_dumpf(root, file, JSON_INDENT(1) | JSON_REAL_PRECISION(6)) < 0 ||
        fputc('\n', file) == EOF || fflush(file))
        command_die("cannot write %s: %s", options->json, strerror(errno));
    json_decref(root);
}
