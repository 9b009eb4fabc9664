#include "probe/placements.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/terminal.h"
#include "store/run_folder.h"

#include <math.h>
#include <string.h>

enum { MOST_FILE_BYTES = 1 << 30, SNIFFED_BYTES = 16384 };

static bool holds_records(const char *path) {
    char start[SNIFFED_BYTES + 1] = "";
    FILE *file = file_is_regular(path) ? fopen(path, "re") : NULL;
    if (file) {
        start[fread(start, 1, SNIFFED_BYTES, file)] = '\0';
        (void)fclose(file);
    }
    return strstr(start, "\"probe_version\":") != NULL;
}

static strings files_at(const char *path) {
    strings files = {0};
    AUTO(strings) names = file_list(path);
    const bool is_run_folder = run_folder_exists(path);
    for (size_t i = 0; !is_run_folder && i < names.count; i++) {
        AUTO_FREE char *file = path_join(path, names.items[i]);
        if (holds_records(file)) {
            strings_add(&files, file);
        }
    }
    if (holds_records(path)) {
        strings_add(&files, path);
    }
    return files;
}

bool placements_found_at(const char *path) {
    AUTO(strings) files = files_at(path);
    return files.count > 0;
}

/* Keeps the order of time, and of reading among equals. */
static void insert(json_t *records, json_t *record) {
    const double time = member_number(record, "started_at");
    size_t place = json_array_size(records);
    while (place > 0 && member_number(json_array_get(records, place - 1), "started_at") > time) {
        place--;
    }
    for (size_t i = place;
         i > 0 && member_number(json_array_get(records, i - 1), "started_at") == time; i--) {
        if (json_equal(json_array_get(records, i - 1), record)) {
            return;
        }
    }
    (void)json_array_insert(records, place, record);
}

/* Objects one after another, on a line each or spread over many; also as one array. */
static ablate_status read_records(json_t *records, const char *path, ablate_error *error) {
    AUTO(text) content = {0};
    ablate_status status = file_read(&content, path, MOST_FILE_BYTES, error);
    const char *start = text_string(&content);
    const char *end = start + content.length;
    const char *after_bom = string_after(start, "\ufeff");
    for (const char *at = after_bom ? after_bom : start;
         status == ABLATE_OK && (at += strspn(at, " \t\r\n[,]")) < end;) {
        json_error_t read;
        json_auto_t *record = json_loadb(at, (size_t)(end - at), JSON_DISABLE_EOF_CHECK, &read);
        const double version = member_number(record, "probe_version");
        if (version > PROBE_VERSION) {
            status = ablate_fail(error, ABLATE_BAD_INPUT,
                                 "%s:%zu: a probe record of version %g needs a newer ablate", path,
                                 string_line_of(start, at), version);
        } else if (version >= 1 && *member_or_empty(record, "host")) {
            insert(records, record);
            at += read.position;
        } else {
            terminal_say("ablate: warning: %s:%zu: left out a damaged probe record", path,
                         string_line_of(start, at));
            const char *next = memmem(at, (size_t)(end - at), "\n{", 2);
            at = next ? next : end;
        }
    }
    return status;
}

ablate_status placements_read(json_t **records, const char *const *paths, size_t count,
                              ablate_error *error) {
    *records = json_array();
    for (size_t i = 0; i < count; i++) {
        AUTO(strings) files = files_at(paths[i]);
        if (files.count == 0) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s: holds no probe records, and other sources cannot go with them",
                               paths[i]);
        }
        for (size_t j = 0; j < files.count; j++) {
            TRY(read_records(*records, files.items[j], error));
        }
    }
    if (json_array_size(*records) == 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s: no probe record can be read", paths[0]);
    }
    return ABLATE_OK;
}

typedef struct column {
    const char *key, *heading;
    int decimals; /* or one of these: */
} column;
enum { AS_TEXT = -1, AS_FIGURE = -2 };

static const column spread_columns[] = {
    {"machine", "machine", AS_TEXT},
    {"figure", "figure", AS_TEXT},
    {"n", "n"},
    {"hosts", "hosts"},
    {"median", "median", AS_FIGURE},
    {"p90_p10", "p90/p10", 2},
    {"max_min", "max/min", 2},
    {"within_host", "within host", 2},
    {"between_hosts", "between hosts", 2},
    {0},
};

static const column retry_columns[] = {
    {"machine", "machine", AS_TEXT},
    {"policy", "policy", AS_TEXT},
    {"threshold", "threshold", AS_FIGURE},
    {"jobs", "jobs"},
    {"hosts", "hosts"},
    {"mean", "mean", AS_FIGURE},
    {"reached", "reached"},
    {"invalid", "invalid"},
    {"attempts", "attempts", 2},
    {"repeated_hosts", "repeated hosts"},
    {"probe_s", "probe s", 1},
    {"cost", "cost", 2},
    {0},
};

static grid *tabulate(const char *title, const column *columns, const json_t *rows,
                      grid_format format) {
    grid *table = grid_new(title);
    for (const column *each = columns; each->key; each++) {
        grid_column(table, format == GRID_CSV ? each->key : each->heading,
                    each->decimals == AS_TEXT ? GRID_LEFT : GRID_RIGHT);
    }
    for (size_t i = 0; i < json_array_size(rows); i++) {
        for (const column *each = columns; each->key; each++) {
            const double value = member_number(json_array_get(rows, i), each->key);
            if (each->decimals == AS_TEXT) {
                grid_name(table, member_or_empty(json_array_get(rows, i), each->key));
            } else if (each->decimals == AS_FIGURE || isnan(value)) {
                cell_figure(table, value);
            } else {
                grid_number(table, value, "%.*f", each->decimals, value);
            }
        }
    }
    return table;
}

static void print_spread(FILE *out, const json_t *rows, const json_t *records, grid_format format) {
    grid *table = tabulate("Spread over placements", spread_columns, rows, format);
    grid_note(table, "Within host: the largest max/min of a host seen twice or more. Between "
                     "hosts: the largest mean over the smallest.");
    grid_note(table, "Placements cluster on hosts, so there are no intervals: judge by the number "
                     "of hosts, not by n.");
    size_t invalid = 0;
    bool by_card = false;
    for (size_t i = 0; i < json_array_size(records); i++) {
        invalid += !record_is_valid(json_array_get(records, i));
        by_card = by_card || member_number(json_array_get(records, i), "host_gpus") == 1;
    }
    if (invalid) {
        grid_note(table, "Left out as invalid: %zu of %zu.", invalid, json_array_size(records));
    }
    if (by_card) {
        grid_note(table, "Where the driver showed one GPU, a host is a card.");
    }
    grid_show(out, table, format);
}

static void print_replay(FILE *out, const json_t *rows, probe_figure figure, grid_format format) {
    AUTO_FREE char *title = string_join("Retry replay on ", probe_figures[figure].name);
    grid *table = tabulate(title, retry_columns, rows, format);
    grid_note(table, "Jobs use up the placements in order; without retry, the same jobs keep their "
                     "first.");
    grid_note(table,
              "Attempts, probe seconds and cost are per job. A repeated host is a retry that "
              "landed where its job had been.");
    grid_show(out, table, format);
}

void placements_print(FILE *out, const json_t *records, const retry_policy *policy,
                      bool replay_first, grid_format format) {
    json_auto_t *by_machine = placements_group(records, record_machine);
    json_t *spread = json_array();
    json_t *replay = json_array();
    FOR_EACH_MEMBER (machine, own, by_machine) {
        spread_add_rows(spread, own, machine);
        retry_add_rows(replay, own, machine, policy);
    }
    json_auto_t *both = json_pack("{s:o, s:o}", "spread", spread, "retry", replay);
    if (format == GRID_JSON) {
        json_print(out, both, PROBE_DIGITS);
    } else if (format == GRID_CSV && replay_first) {
        print_replay(out, replay, policy->figure, format);
    } else {
        print_spread(out, spread, records, format);
        if (format != GRID_CSV && json_array_size(replay) > 0) {
            (void)fputc('\n', out);
            print_replay(out, replay, policy->figure, format);
        }
    }
}
