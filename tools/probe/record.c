#include "probe/record.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"

#include <errno.h>
#include <math.h>
#include <string.h>

const char *const verdict_names[] = {"ok", "skipped", "warning", "invalid"};

static const json_t *outcome_of(const json_t *record, probe_check check) {
    return json_object_get(json_object_get(record, "checks"), probe_check_names[check]);
}

verdict record_verdict(const json_t *record, probe_check check) {
    for (int i = VERDICT_OK; i <= VERDICT_INVALID; i++) {
        if (string_equal(member_or_empty(outcome_of(record, check), "status"), verdict_names[i])) {
            return (verdict)i;
        }
    }
    return VERDICT_SKIPPED;
}

const char *record_note(const json_t *record, probe_check check) {
    return member_or_empty(outcome_of(record, check), "note");
}

bool record_is_valid(const json_t *record) {
    for (int check = 0; check < CHECK_COUNT; check++) {
        if (record_verdict(record, (probe_check)check) == VERDICT_INVALID) {
            return false;
        }
    }
    return true;
}

char *record_machine(const json_t *record) {
    const double count = member_number(record, "device_count");
    const char *type = member_or_empty(record, "device");
    return count > 1 ? string_printf("%g x %s", count, type) : string_copy(type);
}

ablate_status record_append(const char *path, const json_t *record, ablate_error *error) {
    AUTO(text) line = {0};
    text_add_json(&line, record, JSON_COMPACT | JSON_REAL_PRECISION(PROBE_DIGITS));
    text_add(&line, line.length ? "\n" : "");
    return file_append(path, line.data)
               ? ABLATE_OK
               : ablate_fail(error, record ? ABLATE_FAILED : ABLATE_BAD_INPUT,
                             "%s: cannot save the probe: %s", path, strerror(errno));
}

void cell_figure(grid *table, double value) {
    if (!isfinite(value)) {
        grid_number(table, value, "n/a");
        return;
    }
    const double magnitude = fmax(floor(log10(fabs(value))), -1);
    const int decimals = value == floor(value) ? 0 : (int)fmax(3 - magnitude, 0);
    grid_number(table, value, "%.*f", decimals, value);
}

/* With several devices, the machine's figure is followed by each one's. */
static size_t device_columns(const json_t *record) {
    const size_t count = json_array_size(json_object_get(record, "devices"));
    return count > 1 ? count : 0;
}

static const json_t *device_at(const json_t *record, size_t index) {
    return json_array_get(json_object_get(record, "devices"), index);
}

static bool was_measured(const json_t *record, const figure_info *figure) {
    bool measured = !isnan(member_number(record, figure->name));
    for (size_t i = 0; i < device_columns(record); i++) {
        measured = measured || !isnan(member_number(device_at(record, i), figure->name));
    }
    return measured;
}

/* Without a figure, the row of a check that has none. */
static void add_row(grid *table, const json_t *record, probe_check check, const figure_info *figure,
                    bool first) {
    grid_text(table, "%s", probe_check_names[check]);
    grid_text(table, "%s", first ? verdict_names[record_verdict(record, check)] : "");
    grid_text(table, "%s", figure ? figure->name : "");
    for (size_t i = 0; i <= device_columns(record); i++) {
        if (figure) {
            cell_figure(table, member_number(i ? device_at(record, i - 1) : record, figure->name));
        } else {
            grid_blank(table);
        }
    }
    grid_text(table, "%s", first ? record_note(record, check) : "");
}

static void add_check(grid *table, const json_t *record, probe_check check) {
    size_t rows = 0;
    for (const figure_info *figure = probe_figures; figure < probe_figures + FIGURE_COUNT;
         figure++) {
        if (figure->check == check && was_measured(record, figure)) {
            add_row(table, record, check, figure, rows++ == 0);
        }
    }
    if (rows == 0) {
        add_row(table, record, check, NULL, true);
    }
}

static void add_notes(grid *table, const json_t *record) {
    for (size_t i = 0; device_at(record, i); i++) {
        const json_t *each = device_at(record, i);
        AUTO(text) note = {0};
        text_printf(&note, "%s is %s", member_or_empty(each, "id"), member_or_empty(each, "uuid"));
        if (!isnan(member_number(each, "power_limit_w"))) {
            text_printf(&note, ", limited to %g W", member_number(each, "power_limit_w"));
        }
        if (member_number(each, "processes") > 1) {
            text_add(&note, "; another process is using it, which may lower its figures");
        }
        if (*member_or_empty(each, "uuid")) {
            grid_note(table, "%s.", note.data);
        }
    }
    if (member_number(record, "host_gpus") == 1) {
        grid_note(table, "The driver shows one GPU, so the host's fingerprint names that card.");
    }
    grid_note(table, "The probe took %.1f s.", member_number(record, "seconds"));
}

void record_print(FILE *out, const json_t *record, grid_format format) {
    if (format == GRID_JSON) {
        json_print(out, record, PROBE_DIGITS);
        return;
    }
    AUTO_FREE char *machine = record_machine(record);
    const char *driver = member_or_empty(record, "driver");
    grid *table = grid_titled("%s, host %s%s%s", machine, member_or_empty(record, "host"),
                              *driver ? ", driver " : "", driver);
    grid_columns(table, "check,status,figure");
    grid_column(table, device_columns(record) ? "worst" : "value", GRID_RIGHT);
    for (size_t i = 0; i < device_columns(record); i++) {
        grid_column(table, member_or_empty(device_at(record, i), "id"), GRID_RIGHT);
    }
    grid_columns(table, "note");
    for (int check = 0; check < CHECK_COUNT; check++) {
        add_check(table, record, (probe_check)check);
    }
    add_notes(table, record);
    grid_show(out, table, format);
}
