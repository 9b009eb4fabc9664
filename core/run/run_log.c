#include "run/run_log.h"

#include "base/clock.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/terminal.h"
#include "run/workers.h"
#include "store/journal.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

/* NVML's start takes the driver's locks, so it waits for the first result, or else this long. */
static const double watch_delay_s = 2;
/* How long a short run's end waits for a driver that is slow to describe the machine. */
static const double watch_limit_s = 3;
/* A GPU's power takes a second or two to rise. */
static const double fewest_samples = 4;

typedef struct tracked_slot {
    json_t *opened; /* the first reply to "open" */
    phase_times spent;
} tracked_slot;

struct run_log {
    run_log_context context;
    tracked_slot *slots;
    char *writer, *path;
    json_t *unsaved; /* fields for the journal's next line */
    text unsaved_log;
    double begun_at; /* of the first tick; 0: there is no journal */
    size_t trials;
    bool has_result, watching, awaits_watcher, has_failed;
    double peak_memory_mib;
    worker_set *watcher;
};

run_log *run_log_new(const run_log_context *context) {
    run_log *self = memory_new(1, sizeof *self);
    *self = (run_log){.context = *context,
                      .slots = memory_new(DEVICE_SLOTS_MOST, sizeof(tracked_slot)),
                      .unsaved = json_object(),
                      .peak_memory_mib = NAN,
                      .watcher = workers_new(1)};
    context->display->log = &self->unsaved_log;
    return self;
}

static json_t *describe_build(const json_t *sources) {
    json_t *build =
        json_pack("{s:s, s:s, s:O*}", "version", ABLATE_VERSION, "compiler", ABLATE_COMPILER,
                  "program", json_object_get(sources, "program ablate"));
    FOR_EACH_MEMBER (label, digest, sources) {
        if (string_after(label, "backend ")) {
            json_object_set(build, "backend", digest);
        }
    }
    return build;
}

json_t *run_log_heading(const char *kind, const plan *experiment, const json_t *sources,
                        double started_at) {
    char host[256] = "";
    (void)gethostname(host, sizeof host - 1);
    return json_pack("{s:i, s:s, s:f, s:o*, s:o*, s:o, s:[]}", "format_version",
                     RECORDS_FORMAT_VERSION, "kind", kind, "started_at",
                     clock_since_1970() - (clock_seconds() - started_at), "experiment",
                     json_string(experiment->name), "host", json_string(host), "build",
                     describe_build(sources), "devices");
}

static json_t *device_of(const run_log *self, size_t slot_index) {
    return device_slot_describe(&self->context.slots->items[slot_index],
                                self->slots[slot_index].opened);
}

void run_log_name(run_log *self, const char *writer, const json_t *sources) {
    const run_log_context *context = &self->context;
    self->writer = string_copy(writer);
    self->path = journal_path(context->run_folder, writer, ".jsonl");
    json_object_update_new(
        self->unsaved, run_log_heading("run", context->experiment, sources, context->started_at));
}

/* Not before the first trials start, when `--jobs auto` has chosen. */
static void note_workers(run_log *self) {
    const size_t count = self->context.slots->count;
    for (size_t i = 0; i < count; i++) {
        if (self->slots[i].opened) {
            json_array_append_new(json_object_get(self->unsaved, "devices"), device_of(self, i));
        }
    }
    json_object_set_new(self->unsaved, "workers", json_integer((json_int_t)count));
}

void run_log_hear(run_log *self, size_t slot_index, json_t *reply) {
    tracked_slot *speaker = &self->slots[slot_index];
    phases_add(&speaker->spent, json_object_get(reply, "phases"), 1);
    const double opening_at = member_number(reply, "opening_at");
    if (!speaker->opened && !isnan(opening_at) && member_number(reply, "status") == ABLATE_OK) {
        speaker->opened = json_incref(reply);
        speaker->spent.seconds[RUN_PHASE_START] = opening_at - self->context.started_at;
    }
}

void run_log_count_trial(run_log *self, size_t slot_index, const trial_record *trial) {
    self->trials++;
    self->peak_memory_mib =
        fmax(self->peak_memory_mib, trial_metric_value(trial, "peak_memory_mib"));
    if (self->has_result || (trial->status != TRIAL_OK && trial->status != TRIAL_DIVERGED)) {
        return;
    }
    self->has_result = true;
    json_t *first =
        phases_to_json(&self->slots[slot_index].spent, clock_seconds() - self->context.started_at);
    json_auto_t *device = device_of(self, slot_index);
    json_object_update_new(first,
                           json_pack("{s:s, s:s, s:I, s:O*}", "setting", trial->setting, "identity",
                                     trial->identity, "seed", (json_int_t)trial->seed, "device",
                                     json_object_get(device, "name")));
    json_object_set_new(self->unsaved, "first_result", first);
}

/* Which GPU an outside program uses is not known, so for those all are watched. */
static json_t *uuids_to_watch(const run_log *self) {
    const device_slot_list *slots = self->context.slots;
    if (self->context.experiment->settings[0].command &&
        !string_equal(slots->items[0].device, "cpu")) {
        return json_null();
    }
    json_t *uuids = json_array();
    for (size_t i = 0; i < slots->count; i++) {
        json_array_append(uuids, json_object_get(self->slots[i].opened, "uuid"));
    }
    return uuids;
}

static void start_watching(run_log *self) {
    const worker_options options = {
        .device = "cpu", .run_folder = self->context.run_folder, .program_folder = "."};
    ablate_error ignored;
    self->watching = self->awaits_watcher = true;
    if (workers_start(self->watcher, 0, &options, &ignored) != ABLATE_OK) {
        workers_free(self->watcher);
        self->watcher = NULL;
        return;
    }
    workers_send(self->watcher, 0,
                 json_pack("{s:s, s:s, s:f, s:o}", "do", "watch", "writer", self->writer, "every_s",
                           self->context.sample_every_s, "uuids", uuids_to_watch(self)),
                 watch_limit_s);
}

/* Its reply, for the caller to free, or NULL. A watcher that gives none is gone. */
static json_t *await_watcher(run_log *self) {
    worker_event event = {.kind = EVENT_QUIET};
    while (self->watcher && self->awaits_watcher && event.kind == EVENT_QUIET) {
        event = workers_wait(self->watcher);
    }
    self->awaits_watcher = false;
    return event.reply;
}

double run_log_power_share(run_log *self) {
    json_auto_t *started = await_watcher(self);
    if (started) {
        workers_send(self->watcher, 0, json_pack("{s:s}", "do", "watched"), watch_limit_s);
        self->awaits_watcher = true;
    }
    json_auto_t *summary = await_watcher(self);
    return member_number(summary, "samples") >= fewest_samples
               ? member_number(summary, "power_share")
               : NAN;
}

static void save(run_log *self) {
    ablate_error error;
    ablate_status status = ABLATE_OK;
    if (json_object_size(self->unsaved) > 0) {
        status = journal_add(self->path, self->unsaved, &error);
        self->unsaved = json_object();
    }
    if (status == ABLATE_OK && self->unsaved_log.length > 0) {
        AUTO_FREE char *path = journal_path(self->context.run_folder, self->writer, ".log");
        status = journal_add_text(path, self->unsaved_log.data, &error);
    }
    text_clear(&self->unsaved_log);
    if (status != ABLATE_OK && !self->has_failed) {
        self->has_failed = true;
        progress_say(self->context.display, "ablate: warning: %s", error.message);
    }
}

void run_log_tick(run_log *self) {
    if (self->begun_at == 0) {
        self->begun_at = clock_seconds();
        note_workers(self);
    }
    save(self);
    if (!self->watching && (self->has_result || clock_seconds() - self->begun_at > watch_delay_s)) {
        start_watching(self);
    }
}

static json_t *describe_whole(const run_log *self) {
    const size_t count = self->context.slots->count;
    phase_times mean = {0};
    for (size_t i = 0; i < count; i++) {
        for (run_phase phase = 0; phase < RUN_PHASE_COUNT; phase++) {
            mean.seconds[phase] += self->slots[i].spent.seconds[phase] / (double)count;
        }
    }
    return phases_to_json(&mean, clock_seconds() - self->context.started_at);
}

static void finish(run_log *self, const char *ending) {
    AUTO_FREE char *line = terminal_safe(ending);
    json_object_update_new(self->unsaved,
                           json_pack("{s:o, s:I, s:o?, s:s}", "whole", describe_whole(self),
                                     "trials", (json_int_t)self->trials, "peak_memory_mib",
                                     json_real(self->peak_memory_mib), "ending", line));
    text_printf(&self->unsaved_log, "%.3f Ended: %s\n", clock_since_1970(), line);
    save(self);
    if (!self->watching) {
        start_watching(self);
    }
    json_decref(await_watcher(self));
}

void run_log_close(run_log *self, const char *ending) {
    if (self->begun_at > 0) {
        finish(self, ending);
    }
    self->context.display->log = NULL;
    workers_free(self->watcher);
    for (size_t i = 0; i < DEVICE_SLOTS_MOST; i++) {
        json_decref(self->slots[i].opened);
    }
    json_decref(self->unsaved);
    text_free(&self->unsaved_log);
    free(self->slots);
    free(self->writer);
    free(self->path);
    free(self);
}
