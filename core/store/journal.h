/* What one `run`, `energy` or `time` did, and on what (see docs/formats.md):
 *
 *     journals/WRITER.jsonl
 *
 * A journal is one JSON object, written in parts as they become known, so a killed run leaves what
 * it had. Each line adds its fields; an array continues the earlier one of its name. */
#ifndef ABLATE_STORE_JOURNAL_H
#define ABLATE_STORE_JOURNAL_H

#include <ablate/plugin.h>
#include <jansson.h>

/* The file of `writer` with that ending (".jsonl", ".log"), for the caller to free. */
char *journal_path(const char *folder, const char *writer, const char *ending);
/* Appends one line with one write, and frees `fields`. Creates the file and its folder. */
ablate_status journal_add(const char *path, json_t *fields, ablate_error *error);

/* The same for any text, such as lines of the log. */
ablate_status journal_add_text(const char *path, const char *lines, ablate_error *error);

/* A new array of the folder's journals of that kind ("run", "energy", "time"), oldest first. Each
 * also has "writer". Damaged lines, and journals of a later format, are passed over. */
json_t *journals_read(const char *folder, const char *kind);

/* Adds a line's fields to a journal in memory. */
void journal_merge(json_t *whole, json_t *part);

/* The type of its first device. */
const char *journal_device(const json_t *journal);

/* Where a run's time went. A journal of the kind "run" has two such objects:
 *
 *   "first_result"   from the program's start to its first finished trial, as that trial's worker
 *                    spent it; also the trial's "setting", "identity", "seed" and "device" (type)
 *   "whole"          from the start to the end, as the mean worker spent it; a killed run has none
 *
 * Each has "total_s", and a field for each phase. The phases add up to the total. */

typedef enum run_phase {
    RUN_PHASE_START,      /* reading the experiment, loading plugins, starting the worker */
    RUN_PHASE_CONTEXT,    /* opening the device */
    RUN_PHASE_DATA,       /* reading that outlasts the opening, and the upload */
    RUN_PHASE_WARM_UP,    /* setting plugins up and allocating, before any clock of a trial runs */
    RUN_PHASE_TRAIN,      /* of an outside program: all of it */
    RUN_PHASE_EVALUATION, /* predicting and scoring */
    RUN_PHASE_OTHER,      /* what is left of the total: waiting, recording, crashed trials */
    RUN_PHASE_COUNT,
} run_phase;

typedef struct phase_times {
    double seconds[RUN_PHASE_COUNT];
} phase_times;

/* "warm_up_s", and "warm-up". */
const char *phase_field(run_phase phase);
const char *phase_label(run_phase phase);

/* Adds the object's phases, times `weight`. What it lacks counts as 0. */
void phases_add(phase_times *self, const json_t *object, double weight);
/* A new object. Whatever the phases leave of `total_s` counts as RUN_PHASE_OTHER. */
json_t *phases_to_json(const phase_times *self, double total_s);

#endif
