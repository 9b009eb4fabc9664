#include "run/crew_internal.h"

#include "base/memory.h"
#include "run/processes.h"
#include "run/requests.h"

#include <string.h>

/* Opening a device and reading the data take seconds; a driver can hang for ever. */
static const double open_limit_s = 900;

static size_t lane_count(const crew *self) {
    return self->context.slots->count;
}

size_t crew_count(const crew *self, lane_state state) {
    size_t count = 0;
    for (size_t i = 0; i < lane_count(self); i++) {
        count += self->lanes[i].state == state;
    }
    return count;
}

/* The first setting from `index` on that the built-in trainer runs, else the setting count. */
static size_t next_built_in(const plan *experiment, size_t index) {
    while (index < experiment->setting_count && experiment->settings[index].command) {
        index++;
    }
    return index;
}

const char *crew_device_fact(const crew *self, const char *name) {
    return json_string_value(json_object_get(self->lanes[0].opened, name));
}

ablate_status crew_restart(crew *self, size_t index, ablate_error *error) {
    const plan *experiment = self->context.experiment;
    const slot *own = &self->context.slots->items[index];
    /* Were "auto" asked again after a GPU's loss, the CPU would carry on in its name. */
    const char *backend = crew_device_fact(self, "backend");
    worker_options options = {.device = backend && string_equal(own->device, "auto") ? backend
                                                                                     : own->device,
                              .kernels = self->context.kernels,
                              .threads = own->threads,
                              .run_folder = self->context.run_folder,
                              .program_folder = experiment->folder};
    ablate_status status = workers_start(self->workers, index, &options, error);
    if (status != ABLATE_OK) {
        return status;
    }
    size_t first = next_built_in(experiment, 0);
    json_t *config = first < experiment->setting_count ? experiment->settings[first].config : NULL;
    workers_send(self->workers, index, json_pack("{s:s, s:O?}", "do", "open", "first", config),
                 open_limit_s);
    self->lanes[index].state = LANE_OPENING;
    return ABLATE_OK;
}

ablate_status crew_start(crew **started, const crew_context *context, ablate_error *error) {
    crew *self = *started = memory_new(1, sizeof *self);
    *self = (crew){.context = *context,
                   .workers = workers_new(context->slots->count),
                   .lanes = memory_new(context->slots->count, sizeof(lane))};
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < lane_count(self) && status == ABLATE_OK; i++) {
        status = crew_restart(self, i, error);
    }
    return status;
}

void crew_free(crew *self) {
    if (!self) {
        return;
    }
    workers_free(self->workers);
    for (size_t i = 0; i < lane_count(self); i++) {
        json_decref(self->lanes[i].opened);
        free(self->lanes[i].current.trials);
        free(self->lanes[i].log);
    }
    free(self->lanes);
    free(self);
}

int crew_signal(crew *self) {
    return self ? workers_signal(self->workers, 0) : 0;
}

size_t crew_trials_run(const crew *self) {
    return self ? self->trials_run : 0;
}

ablate_status crew_check_sources(const crew *self, source_use use, ablate_error *error) {
    const char *path = fingerprints_find_changed(self->context.files, use);
    if (!path) {
        return ABLATE_OK;
    }
    bool has_command = self->context.experiment->settings[0].command != NULL;
    return ablate_fail(error, ABLATE_FAILED,
                       "%s changed during the run, which stops here so that old and new results "
                       "do not mix%s",
                       path,
                       has_command ? "\nif the command itself writes this file, add !NAME to "
                                     "command.depends"
                                   : "");
}

static ablate_status opening_status(const worker_event *event, ablate_error *error) {
    if (event->kind == EVENT_REPLY) {
        return reply_status(event->reply, error);
    }
    char *end = event->kind == EVENT_DEATH ? process_describe_end(event->wait_status)
                                           : string_printf("no answer in %.0f s", open_limit_s);
    ablate_fail(error, ABLATE_FAILED, "a worker failed while opening its device and data: %s", end);
    free(end);
    return ABLATE_FAILED;
}

static ablate_status on_opening(crew *self, const worker_event *event, ablate_error *error) {
    lane *opening = &self->lanes[event->worker];
    ablate_status status = opening_status(event, error);
    if (status == ABLATE_OK) {
        opening->state = LANE_IDLE;
        if (!opening->opened) {
            opening->opened = json_incref(event->reply);
        }
        return crew_check_sources(self, SOURCE_READ_AT_START, error);
    }
    if (!opening->opened) {
        return status;
    }
    /* The device worked before, so the run goes on with the others. */
    opening->state = LANE_LOST;
    workers_stop(self->workers, event->worker);
    if (crew_count(self, LANE_LOST) == lane_count(self)) {
        return ABLATE_FAILED;
    }
    progress_say(self->context.display, "Going on without %s: %s",
                 self->context.slots->items[event->worker].device, error->message);
    return ABLATE_OK;
}

ablate_status crew_next_event(crew *self, worker_event *event, ablate_error *error) {
    progress_tick(self->context.display);
    *event = workers_wait(self->workers);
    recorder_hear(self->context.journal, event->worker, event->reply);
    if (event->kind == EVENT_SIGNAL) {
        return ablate_fail(error, ABLATE_FAILED, "interrupted");
    }
    lane_state state = self->lanes[event->worker].state;
    if (event->kind == EVENT_QUIET || state == LANE_PREPARING || state == LANE_WORKING) {
        return ABLATE_OK;
    }
    ablate_status status = state == LANE_OPENING ? on_opening(self, event, error)
                                                 : crew_restart(self, event->worker, error);
    json_decref(event->reply);
    *event = (worker_event){.kind = EVENT_QUIET};
    return status;
}

ablate_status crew_await_devices(crew *self, ablate_error *error) {
    workers_catch_signals(self->workers);
    ablate_status status = ABLATE_OK;
    while (status == ABLATE_OK && crew_count(self, LANE_OPENING) > 0) {
        worker_event ignored;
        status = crew_next_event(self, &ignored, error);
    }
    for (size_t i = 1; i < lane_count(self) && status == ABLATE_OK; i++) {
        const json_t *first = json_object_get(self->lanes[0].opened, "backend");
        if (first && !json_equal(first, json_object_get(self->lanes[i].opened, "backend"))) {
            status = ablate_fail(error, ABLATE_BAD_INPUT,
                                 "the workers did not all get the same kind of device; name one "
                                 "with --device, or lower --jobs");
        }
    }
    return status;
}

static void prepare_next(crew *self, size_t index) {
    const plan *experiment = self->context.experiment;
    lane *idle = &self->lanes[index];
    idle->prepared = next_built_in(experiment, idle->prepared);
    if (idle->prepared == experiment->setting_count) {
        return;
    }
    const plan_setting *setting = &experiment->settings[idle->prepared++];
    workers_send(self->workers, index,
                 json_pack("{s:s, s:O}", "do", "prepare", "config", setting->config),
                 setting->timeout_s);
    idle->state = LANE_PREPARING;
}

static ablate_status on_prepared(crew *self, const worker_event *event, ablate_error *error) {
    lane *preparing = &self->lanes[event->worker];
    ablate_error refusal;
    ablate_status status =
        event->kind == EVENT_REPLY ? reply_status(event->reply, &refusal) : ABLATE_FAILED;
    if (status == ABLATE_BAD_INPUT) {
        return ablate_fail(error, status, "setting '%s': %s",
                           self->context.experiment->settings[preparing->prepared - 1].name,
                           refusal.message);
    }
    preparing->state = LANE_IDLE;
    return status == ABLATE_OK ? ABLATE_OK : crew_restart(self, event->worker, error);
}

ablate_status crew_preflight(crew *self, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    while (status == ABLATE_OK) {
        for (size_t i = 0; i < lane_count(self); i++) {
            if (self->lanes[i].state == LANE_IDLE) {
                prepare_next(self, i);
            }
        }
        if (crew_count(self, LANE_PREPARING) + crew_count(self, LANE_OPENING) == 0) {
            break;
        }
        worker_event event;
        status = crew_next_event(self, &event, error);
        if (status == ABLATE_OK && event.kind != EVENT_QUIET) {
            status = on_prepared(self, &event, error);
        }
        json_decref(event.reply);
    }
    return status;
}
