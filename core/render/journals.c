#include "render/journals.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "render/cells.h"
#include "store/journal.h"

#include <math.h>
#include <string.h>
#include <time.h>

/* A table in the making. Its footnotes are gathered first, since most repeat from row to row. */
typedef struct sheet {
    grid *table;
    const json_t *journals;
    strings notes;
} sheet;

__attribute__((format(printf, 2, 3))) static void note_once(sheet *self, const char *format, ...) {
    AUTO(text) line = {0};
    TEXT_ADD_ARGUMENTS(&line, format);
    strings_add_once(&self->notes, text_string(&line));
}

static grid *finish(sheet *self) {
    grid_add_notes(self->table, self->notes);
    return self->table;
}

/* What was not measured reads n/a. */
static void cell_measured(sheet *self, const json_t *object, const char *field, int decimals) {
    const double value = member_number(object, field);
    grid_number(self->table, value, "%s",
                isnan(value) ? "n/a" : show_value(value, decimals).string);
}

static void cell_start(sheet *self, const json_t *journal) {
    grid_text(self->table, "%s", clock_print(member_number(journal, "started_at"), false).string);
}

/* `before` and the fact, or two empty texts if the object lacks it: for "%s%s". */
#define FACT(before, object, field)                                                                \
    *member_or_empty(object, field) ? (before) : "", member_or_empty(object, field)

static void note_machine(sheet *self, const json_t *journal) {
    const json_t *build = json_object_get(journal, "build");
    note_once(self, "Host %s%s%s%s%s%s%s%s%.8s.", member_or_empty(journal, "host"),
              FACT(", fingerprint ", journal, "host_fingerprint"),
              FACT(", driver ", journal, "driver"), FACT("; ablate ", build, "version"),
              FACT(", build ", build, "program"));
    FOR_EACH_ELEMENT (gpu, json_object_get(journal, "gpus")) {
        const double limit_w = member_number(gpu, "power_limit_w");
        note_once(self, "%s%s%s, power limit %s%s.", member_or_empty(gpu, "uuid"),
                  FACT(": ", gpu, "name"), isnan(limit_w) ? "n/a" : show_value(limit_w, 0).string,
                  isnan(limit_w) ? "" : " W");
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

static grid *view_phases(const json_t *journals) {
    sheet self = {grid_new("phases (seconds from the program's start)"), journals};
    grid_columns(self.table, "started,device,until");
    for (run_phase phase = 0; phase < RUN_PHASE_COUNT; phase++) {
        grid_column(self.table, phase_label(phase), GRID_RIGHT);
    }
    grid_columns(self.table, ">total,>trials,>peak_mib");
    FOR_EACH_ELEMENT (journal, journals) {
        add_span(&self, journal, false);
        add_span(&self, journal, true);
        note_machine(&self, journal);
        if (member_number(journal, "workers") > 1) {
            note_once(&self, "Of several workers, the phases until the end are the mean.");
        }
        if (!json_object_get(journal, "whole")) {
            note_once(&self, "A run without an end is still going, or was killed.");
        }
    }
    return finish(&self);
}

/* The columns that tell passes apart, which one pass does without. */
static void add_pass_columns(sheet *self) {
    grid_columns(self->table,
                 json_array_size(self->journals) > 1 ? "started,device,setting" : "setting");
}

static void begin_row(sheet *self, const json_t *journal, const json_t *row) {
    const char *name = member_or_empty(row, "setting");
    if (json_array_size(self->journals) > 1) {
        cell_start(self, journal);
        grid_name(self->table, journal_device(journal));
    }
    grid_name(self->table, name);
    if (*member_or_empty(row, "void")) {
        note_once(self, "n/a on %s: %s.", journal_device(journal), member_or_empty(row, "void"));
    }
    if (json_object_get(row, "outdated")) {
        note_once(self,
                  "%s was measured in another version than the folder's "
                  "newest run has.",
                  name);
    }
}

static void add_passes(sheet *self, void (*add_row)(sheet *, const json_t *row),
                       void (*add_notes)(sheet *, const json_t *journal)) {
    FOR_EACH_ELEMENT (journal, self->journals) {
        FOR_EACH_ELEMENT (row, json_object_get(journal, "settings")) {
            begin_row(self, journal, row);
            add_row(self, row);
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
    note_once(self, "Windows of at least %g s, between idle ones of %g s.",
              member_number(protocol, "window_s"), member_number(protocol, "idle_s"));
    const json_t *reference = json_object_get(journal, "reference");
    if (reference) {
        note_once(self, "Reference on %s: %.1f TFLOP/s at %.2f J/TFLOP.", journal_device(journal),
                  member_number(reference, "tflop_per_s"), member_number(reference, "j_per_tflop"));
    } else {
        note_once(self, "Not checked: the reference load.");
    }
    if (!json_object_get(first_idle, "use_percent")) {
        note_once(self, "Not checked: that the GPU was idle between the windows.");
    }
    /* The worker has one, so a count of 0 means that the driver hides them. */
    if (!(member_number(first_idle, "processes") > 0)) {
        note_once(self, "Not checked: that no other process had a context.");
    }
}

static grid *view_energy(const json_t *journals) {
    sheet self = {grid_new("energy (the GPU's joules above idle for one trial)"), journals};
    add_pass_columns(&self);
    grid_columns(self.table, ">trial_j,>active_w,>idle_w,>median_s,>trials");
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
        note_once(self,
                  "ratio: the setting's %s over that of versus, with a 95%% t "
                  "interval over the rounds, not adjusted.",
                  member_or_empty(row, "metric"));
    }
}

static void add_timing_notes(sheet *self, const json_t *journal) {
    const double noise_floor = member_number(journal, "noise_floor");
    note_once(self,
              "Noise floor on %s: %s%s, from %s against itself; %g rounds of "
              "A B B A.",
              journal_device(journal),
              isnan(noise_floor) ? "n/a" : show_value(100 * noise_floor, 2).string,
              isnan(noise_floor) ? "" : "%",
              member_or_empty(json_object_get(journal, "noise"), "setting"),
              member_number(json_object_get(journal, "protocol"), "rounds"));
}

static grid *view_timing(const json_t *journals) {
    sheet self = {grid_new("timing (medians of windows)"), journals};
    add_pass_columns(&self);
    grid_columns(self.table, "versus,>median_s,>versus_median_s,>ratio,>ci_low,>ci_high,verdict");
    add_passes(&self, add_timing_row, add_timing_notes);
    return finish(&self);
}

static const struct {
    const char *kind; /* also the name of the command */
    grid *(*view)(const json_t *journals);
} parts[] = {
    [PART_PHASES] = {"run", view_phases},
    [PART_ENERGY] = {"energy", view_energy},
    [PART_TIMING] = {"time", view_timing},
};

bool journals_have_part(table_part part) {
    return part < COUNT_OF(parts) && parts[part].view;
}

/* Marks the rows of settings that have another identity in the folder's newest plan. */
static void mark_outdated(json_t *journal, const json_t *planned) {
    FOR_EACH_ELEMENT (row, json_object_get(journal, "settings")) {
        const json_t *now = json_object_get(planned, member_or_empty(row, "setting"));
        if (now && !json_equal(now, json_object_get(row, "identity"))) {
            json_object_set_new(row, "outdated", json_true());
        }
    }
}

/* {name: identity}, as a new object. */
static json_t *planned_identities(const char *folder) {
    records_store *store = records_store_new();
    ablate_error ignored;
    (void)records_read_folder(store, folder, &ignored);
    plan *newest = plan_from_json(records_newest_plan(store, folder));
    json_t *planned = json_object();
    for (size_t i = 0; i < newest->setting_count; i++) {
        json_object_set_new(planned, newest->settings[i].name,
                            json_string(newest->settings[i].identity));
    }
    plan_free(newest);
    records_store_free(store);
    return planned;
}

/* A pass that was stopped before its first result hides no earlier one. */
static void choose_passes(json_t *passes, const char *folder, bool older) {
    json_auto_t *planned = planned_identities(folder);
    AUTO(strings) devices = {0};
    for (size_t i = json_array_size(passes); i-- > 0;) {
        json_t *journal = json_array_get(passes, i);
        const char *device = journal_device(journal);
        if (json_array_size(json_object_get(journal, "settings")) == 0 ||
            (!older && strings_contain(&devices, device))) {
            json_array_remove(passes, i);
        } else {
            strings_add(&devices, device);
            mark_outdated(journal, planned);
        }
    }
}

static void keep_device(json_t *journals, const char *wanted) {
    for (size_t i = json_array_size(journals); wanted && i-- > 0;) {
        if (!strcasestr(journal_device(json_array_get(journals, i)), wanted)) {
            json_array_remove(journals, i);
        }
    }
}

grid *journals_view(table_part part, const json_t *journals) {
    return parts[part].view(journals);
}

grid *journals_table(table_part part, const char *const *folders, size_t count, bool older,
                     const char *device) {
    json_auto_t *journals = json_array();
    for (size_t i = 0; i < count; i++) {
        json_auto_t *own = journals_read(folders[i], parts[part].kind);
        if (part != PART_PHASES && json_array_size(own) > 0) {
            choose_passes(own, folders[i], older);
        }
        json_array_extend(journals, own);
    }
    keep_device(journals, device);
    return json_array_size(journals) > 0 ? parts[part].view(journals) : NULL;
}

ablate_status journals_print(FILE *out, const char *const *folders, size_t count, bool older,
                             const print_request *request, ablate_error *error) {
    const char *name = table_part_names[request->part];
    for (size_t i = 0; i < count; i++) {
        if (!file_is_folder(folders[i])) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s: --part %s needs a run folder",
                               folders[i], name);
        }
    }
    grid *table = journals_table(request->part, folders, count, older, request->device);
    if (!table) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "--part %s: nothing is recorded%s; 'ablate %s FILE' records it", name,
                           request->device ? " for that --device" : "", parts[request->part].kind);
    }
    grid_show(out, table, request->format);
    return ABLATE_OK;
}
