#include "render/journals.h"

#include "base/members.h"
#include "render/cells.h"
#include "store/journal.h"
#include "store/phases.h"

#include <math.h>
#include <time.h>

/* A table in the making. Its footnotes are gathered first, since most repeat from row to row. */
typedef struct sheet {
    grid *table;
    const json_t *journals;
    strings notes;
} sheet;

/* Frees `line`. */
static void note_once(sheet *self, char *line) {
    if (strings_contain(&self->notes, line)) {
        free(line);
    } else {
        strings_adopt(&self->notes, line);
    }
}

static grid *finish(sheet *self) {
    for (size_t i = 0; i < self->notes.count; i++) {
        grid_note(self->table, "%s", self->notes.items[i]);
    }
    strings_free(&self->notes);
    return self->table;
}

static void add_columns(sheet *self, const char *headings, grid_align align) {
    strings names = string_split(headings, " ");
    for (size_t i = 0; i < names.count; i++) {
        grid_column(self->table, names.items[i], align);
    }
    strings_free(&names);
}

/* What was not measured reads n/a. */
static void cell_measured(sheet *self, const json_t *object, const char *field, int decimals) {
    const double value = member_number(object, field);
    grid_number(self->table, value, "%s",
                isnan(value) ? "n/a" : show_value(value, decimals).string);
}

static void cell_start(sheet *self, const json_t *journal) {
    const double seconds = member_number(journal, "started_at");
    const time_t start = seconds > 0 && seconds < 1e11 ? (time_t)seconds : 0;
    struct tm utc;
    char stamp[32] = "";
    (void)strftime(stamp, sizeof stamp, "%Y-%m-%dT%H:%M:%SZ", gmtime_r(&start, &utc));
    grid_text(self->table, "%s", stamp);
}

static void add_fact(text *line, const char *before, const json_t *object, const char *field) {
    const char *fact = member_or_empty(object, field);
    if (*fact) {
        text_printf(line, "%s%s", before, fact);
    }
}

static void note_machine(sheet *self, const json_t *journal) {
    text line = {0};
    text_printf(&line, "Host %s", member_or_empty(journal, "host"));
    add_fact(&line, ", fingerprint ", journal, "host_fingerprint");
    add_fact(&line, ", driver ", journal, "driver");
    const json_t *build = json_object_get(journal, "build");
    add_fact(&line, "; ablate ", build, "version");
    const char *program = member_or_empty(build, "program");
    text_printf(&line, "%s%.8s.", *program ? ", build " : "", program);
    note_once(self, text_take(&line));
    const json_t *gpus = json_object_get(journal, "gpus");
    for (size_t i = 0; i < json_array_size(gpus); i++) {
        const json_t *gpu = json_array_get(gpus, i);
        const double limit_w = member_number(gpu, "power_limit_w");
        text_add(&line, member_or_empty(gpu, "uuid"));
        add_fact(&line, ": ", gpu, "name");
        text_printf(&line, ", power limit %s%s.",
                    isnan(limit_w) ? "n/a" : show_value(limit_w, 0).string,
                    isnan(limit_w) ? "" : " W");
        note_once(self, text_take(&line));
    }
}

static void add_span(sheet *self, const json_t *journal, bool whole) {
    const json_t *span = json_object_get(journal, whole ? "whole" : "first_result");
    if (!span) {
        return;
    }
    cell_start(self, journal);
    grid_name(self->table, whole ? journal_device(journal) : member_or_empty(span, "device"));
    grid_text(self->table, "%s", whole ? "end" : "first result");
    for (run_phase phase = 0; phase < RUN_PHASE_COUNT; phase++) {
        cell_measured(self, span, phase_field(phase), 3);
    }
    cell_measured(self, span, "total_s", 3);
    if (whole) {
        cell_measured(self, journal, "trials", 0);
        cell_measured(self, journal, "peak_memory_mib", 0);
    } else {
        cell_count(self->table, 1);
        grid_blank(self->table);
    }
}

grid *view_phases(const json_t *journals) {
    sheet self = {grid_new("phases (seconds from the program's start)"), journals};
    add_columns(&self, "started device until", GRID_LEFT);
    for (run_phase phase = 0; phase < RUN_PHASE_COUNT; phase++) {
        grid_column(self.table, phase_label(phase), GRID_RIGHT);
    }
    add_columns(&self, "total trials peak_mib", GRID_RIGHT);
    for (size_t i = 0; i < json_array_size(journals); i++) {
        const json_t *journal = json_array_get(journals, i);
        add_span(&self, journal, false);
        add_span(&self, journal, true);
        note_machine(&self, journal);
        if (member_number(journal, "workers") > 1) {
            note_once(&self,
                      string_copy("Of several workers, the phases until the end are the mean."));
        }
        if (!json_object_get(journal, "whole")) {
            note_once(&self, string_copy("A run without an end is still going, or was killed."));
        }
    }
    return finish(&self);
}

/* The columns that tell passes apart, which one pass does without. */
static void add_pass_columns(sheet *self) {
    add_columns(self, json_array_size(self->journals) > 1 ? "started device setting" : "setting",
                GRID_LEFT);
}

static void begin_row(sheet *self, const json_t *journal, const json_t *row) {
    const char *name = member_or_empty(row, "setting");
    if (json_array_size(self->journals) > 1) {
        cell_start(self, journal);
        grid_name(self->table, journal_device(journal));
    }
    grid_name(self->table, name);
    if (*member_or_empty(row, "void")) {
        note_once(self, string_printf("n/a on %s: %s.", journal_device(journal),
                                      member_or_empty(row, "void")));
    }
    if (json_object_get(row, "outdated")) {
        note_once(self, string_printf("%s was measured in another version than the folder's "
                                      "newest run has.",
                                      name));
    }
}

static void add_passes(sheet *self, void (*add_row)(sheet *, const json_t *row),
                       void (*add_notes)(sheet *, const json_t *journal)) {
    for (size_t i = 0; i < json_array_size(self->journals); i++) {
        const json_t *journal = json_array_get(self->journals, i);
        const json_t *rows = json_object_get(journal, "settings");
        for (size_t j = 0; j < json_array_size(rows); j++) {
            begin_row(self, journal, json_array_get(rows, j));
            add_row(self, json_array_get(rows, j));
        }
        add_notes(self, journal);
        note_machine(self, journal);
    }
}

static void add_energy_row(sheet *self, const json_t *row) {
    cell_joules(self->table, member_number(row, "trial_j"));
    cell_measured(self, row, "active_w", 1);
    cell_measured(self, row, "idle_w", 1);
    cell_measured(self, row, "median_s", 3);
    cell_measured(self, row, "trials", 0);
}

static void add_energy_notes(sheet *self, const json_t *journal) {
    const json_t *first_idle = json_array_get(json_object_get(journal, "windows"), 0);
    if (!first_idle) {
        return;
    }
    const json_t *protocol = json_object_get(journal, "protocol");
    note_once(self, string_printf("Windows of at least %g s, between idle ones of %g s.",
                                  member_number(protocol, "window_s"),
                                  member_number(protocol, "idle_s")));
    const json_t *reference = json_object_get(journal, "reference");
    note_once(self, reference ? string_printf("Reference on %s: %.1f TFLOP/s at %.2f J/TFLOP.",
                                              journal_device(journal),
                                              member_number(reference, "tflop_per_s"),
                                              member_number(reference, "j_per_tflop"))
                              : string_copy("Not checked: the reference load."));
    if (!json_object_get(first_idle, "use_percent")) {
        note_once(self, string_copy("Not checked: that the GPU was idle between the windows."));
    }
    /* The worker has one, so a count of 0 means that the driver hides them. */
    if (!(member_number(first_idle, "processes") > 0)) {
        note_once(self, string_copy("Not checked: that no other process had a context."));
    }
}

grid *view_energy(const json_t *journals) {
    sheet self = {grid_new("energy (the GPU's joules above idle for one trial)"), journals};
    add_pass_columns(&self);
    add_columns(&self, "trial_j active_w idle_w median_s trials", GRID_RIGHT);
    add_passes(&self, add_energy_row, add_energy_notes);
    return finish(&self);
}

static void add_timing_row(sheet *self, const json_t *row) {
    grid_name(self->table, member_or_empty(row, "versus"));
    cell_measured(self, row, "median_s", 4);
    cell_measured(self, row, "versus_median_s", 4);
    cell_measured(self, row, "ratio", 4);
    cell_measured(self, row, "ci_low", 4);
    cell_measured(self, row, "ci_high", 4);
    grid_text(self->table, "%s", member_or_empty(row, "verdict"));
    if (*member_or_empty(row, "metric")) {
        note_once(self, string_printf("ratio: the setting's %s over that of versus, with a 95%% t "
                                      "interval over the rounds, not adjusted.",
                                      member_or_empty(row, "metric")));
    }
}

static void add_timing_notes(sheet *self, const json_t *journal) {
    const double noise_floor = member_number(journal, "noise_floor");
    note_once(self,
              string_printf("Noise floor on %s: %s%s, from %s against itself; %g rounds of "
                            "A B B A.",
                            journal_device(journal),
                            isnan(noise_floor) ? "n/a" : show_value(100 * noise_floor, 2).string,
                            isnan(noise_floor) ? "" : "%",
                            member_or_empty(json_object_get(journal, "noise"), "setting"),
                            member_number(json_object_get(journal, "protocol"), "rounds")));
}

grid *view_timing(const json_t *journals) {
    sheet self = {grid_new("timing (medians of windows)"), journals};
    add_pass_columns(&self);
    add_columns(&self, "versus", GRID_LEFT);
    add_columns(&self, "median_s versus_median_s ratio ci_low ci_high", GRID_RIGHT);
    add_columns(&self, "verdict", GRID_LEFT);
    add_passes(&self, add_timing_row, add_timing_notes);
    return finish(&self);
}
