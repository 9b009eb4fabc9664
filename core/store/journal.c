#include "store/journal.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "store/run_folder.h"
#include "store/trial.h"

#include <errno.h>
#include <math.h>
#include <string.h>

enum { MOST_BYTES = 256 << 20, DIGITS = 15 };

char *journal_path(const char *folder, const char *writer, const char *ending) {
    return run_folder_path(folder, RUN_JOURNALS, "%s%s", writer, ending);
}

ablate_status journal_add_text(const char *path, const char *lines, ablate_error *error) {
    return file_append(path, lines)
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_FAILED, "%s: cannot save the journal: %s", path,
                             strerror(errno));
}

ablate_status journal_add(const char *path, json_t *fields, ablate_error *error) {
    AUTO(text) line = {0};
    text_add_json(&line, fields, JSON_COMPACT | JSON_REAL_PRECISION(DIGITS));
    text_add(&line, line.length ? "\n" : "{}\n");
    json_decref(fields);
    return journal_add_text(path, line.data, error);
}

const char *journal_device(const json_t *journal) {
    return member_or_empty(json_array_get(json_object_get(journal, "devices"), 0), "name");
}

void journal_merge(json_t *whole, json_t *part) {
    FOR_EACH_MEMBER (name, value, part) {
        if (json_array_extend(json_object_get(whole, name), value) != 0) {
            (void)json_object_set(whole, name, value);
        }
    }
}

/* The first line tells, which spares reading a long run's samples. */
static bool is_of_another_kind(const char *path, const char *kind) {
    FILE *file = file_is_regular(path) ? fopen(path, "re") : NULL;
    if (!file) {
        return false;
    }
    json_auto_t *heading = json_loadf(file, JSON_DISABLE_EOF_CHECK, NULL);
    (void)fclose(file);
    const char *own = member_or_empty(heading, "kind");
    return *own && !string_equal(own, kind);
}

static json_t *read_journal(const char *folder, const char *writer, const char *kind) {
    AUTO_FREE char *path = journal_path(folder, writer, ".jsonl");
    AUTO_FREE char *content =
        is_of_another_kind(path, kind) ? NULL : file_content(path, MOST_BYTES);
    AUTO(strings) lines = string_split(content ? content : "", "\n");
    json_t *whole = json_object();
    for (size_t i = 0; i < lines.count; i++) {
        json_auto_t *part = json_loads(lines.items[i], 0, NULL);
        journal_merge(whole, part);
    }
    (void)json_object_set_new(whole, "writer", json_string(writer));
    return whole;
}

/* The names sort by the second only. */
static void insert_by_start(json_t *journals, json_t *journal) {
    size_t at = json_array_size(journals);
    while (at > 0 && member_number(json_array_get(journals, at - 1), "started_at") >
                         member_number(journal, "started_at")) {
        at--;
    }
    (void)json_array_insert(journals, at, journal);
}

json_t *journals_read(const char *folder, const char *kind) {
    AUTO(strings) names = {0};
    ablate_error ignored;
    (void)run_folder_list(&names, folder, RUN_JOURNALS, ".jsonl", &ignored);
    json_t *journals = json_array();
    for (size_t i = 0; i < names.count; i++) {
        AUTO_FREE char *writer = path_stem(names.items[i]);
        json_auto_t *journal = read_journal(folder, writer, kind);
        if (member_number(journal, "format_version") <= RECORDS_FORMAT_VERSION &&
            string_equal(member_or_empty(journal, "kind"), kind)) {
            insert_by_start(journals, journal);
        }
    }
    return journals;
}

enum { PHASE_DIGITS = 7 };

static const struct {
    const char *field, *label;
} phase_names[RUN_PHASE_COUNT] = {
    [RUN_PHASE_START] = {"start_s", "start"},
    [RUN_PHASE_CONTEXT] = {"context_s", "context"},
    [RUN_PHASE_DATA] = {"data_s", "data"},
    [RUN_PHASE_WARM_UP] = {"warm_up_s", "warm-up"},
    [RUN_PHASE_TRAIN] = {"train_s", "train"},
    [RUN_PHASE_EVALUATION] = {"evaluation_s", "evaluation"},
    [RUN_PHASE_OTHER] = {"other_s", "other"},
};

const char *phase_field(run_phase phase) {
    return phase_names[phase].field;
}

const char *phase_label(run_phase phase) {
    return phase_names[phase].label;
}

void phases_add(phase_times *self, const json_t *object, double weight) {
    for (run_phase phase = 0; phase < RUN_PHASE_COUNT; phase++) {
        self->seconds[phase] +=
            weight * json_number_value(json_object_get(object, phase_field(phase)));
    }
}

json_t *phases_to_json(const phase_times *self, double total_s) {
    json_t *object = json_pack("{s:f}", "total_s", number_round(total_s, PHASE_DIGITS));
    double rest_s = total_s;
    for (run_phase phase = 0; phase < RUN_PHASE_COUNT; phase++) {
        const double seconds = phase == RUN_PHASE_OTHER ? fmax(rest_s, 0) : self->seconds[phase];
        (void)json_object_set_new(object, phase_field(phase),
                                  json_real(number_round(seconds, PHASE_DIGITS)));
        rest_s -= seconds;
    }
    return object;
}
