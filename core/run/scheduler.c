#include "run/scheduler_internal.h"

#include "base/members.h"
#include "base/memory.h"
#include "run/processes.h"
#include "run/requests.h"
#include "store/journal.h"

#include <string.h>

/* Opening a device and reading the data take seconds; a driver can hang for ever. */
static const double open_limit_s = 900;

static size_t worker_count(const scheduler *self) {
    return self->context.slots->count;
}

size_t scheduler_count(const scheduler *self, worker_phase state) {
    size_t count = 0;
    for (size_t i = 0; i < worker_count(self); i++) {
        count += self->worker_states[i].state == state;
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

const char *scheduler_device_fact(const scheduler *self, const char *name) {
    const json_t *opened = NULL;
    for (size_t i = 0; i < worker_count(self) && !opened; i++) {
        opened = self->worker_states[i].opened;
    }
    return json_string_value(json_object_get(opened, name));
}

strings scheduler_device_types(const scheduler *self) {
    strings seen = {0};
    strings types = {0};
    for (size_t i = 0; i < worker_count(self); i++) {
        const device_slot *own = &self->context.slots->items[i];
        if (self->worker_states[i].opened && !strings_contain(&seen, own->device)) {
            json_t *described = run_log_describe_device(own, self->worker_states[i].opened);
            strings_add(&types, member_or_empty(described, "name"));
            strings_add(&seen, own->device);
            json_decref(described);
        }
    }
    strings_free(&seen);
    return types;
}

ablate_status scheduler_restart(scheduler *self, size_t index, ablate_error *error) {
    const plan *experiment = self->context.experiment;
    const device_slot *own = &self->context.slots->items[index];
    /* Were "auto" asked again after a GPU's loss, the CPU would carry on in its name. */
    const char *backend = scheduler_device_fact(self, "backend");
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
    json_t *turn = self->context.slots->open_ended ? json_integer((json_int_t)index) : NULL;
    workers_send(self->workers, index,
                 json_pack("{s:s, s:O?, s:o*}", "do", "open", "first", config, "turn", turn),
                 open_limit_s);
    self->worker_states[index].state = WORKER_OPENING;
    return ABLATE_OK;
}

ablate_status scheduler_start(scheduler **started, const scheduler_context *context,
                              ablate_error *error) {
    scheduler *self = *started = memory_new(1, sizeof *self);
    *self = (scheduler){.context = *context,
                        .workers = workers_new(context->slots->count),
                        .worker_states = memory_new(DEVICE_SLOTS_MOST, sizeof(worker_state))};
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < worker_count(self) && status == ABLATE_OK; i++) {
        status = scheduler_restart(self, i, error);
    }
    return status;
}

void scheduler_free(scheduler *self) {
    if (!self) {
        return;
    }
    workers_free(self->workers);
    for (size_t i = 0; i < worker_count(self); i++) {
        json_decref(self->worker_states[i].opened);
        free(self->worker_states[i].current.trials);
        free(self->worker_states[i].log);
        json_decref(self->worker_states[i].suspect);
        free(self->worker_states[i].absence);
    }
    free(self->worker_states);
    free(self);
}

int scheduler_signal(scheduler *self) {
    return self ? workers_signal(self->workers, 0) : 0;
}

size_t scheduler_trials_run(const scheduler *self) {
    return self ? self->trials_run : 0;
}

ablate_status scheduler_check_sources(const scheduler *self, source_use use, ablate_error *error) {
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

/* The workers that are there have chosen their devices as `device_slots_spread` will. */
static ablate_status spread_out(scheduler *self, const json_t *visible, ablate_error *error) {
    device_slot_list *slots = self->context.slots;
    slots->open_ended = false;
    if (json_array_size(visible) < 2) {
        return ABLATE_OK;
    }
    strings names = {0};
    for (size_t i = 0; i < json_array_size(visible); i++) {
        strings_add(&names, json_string_value(json_array_get(visible, i)));
    }
    const size_t before = worker_count(self);
    ablate_status status = device_slots_spread(slots, &names, error);
    strings_free(&names);
    self->spread = true;
    if (status == ABLATE_OK) {
        workers_grow(self->workers, worker_count(self));
    }
    for (size_t i = before; i < worker_count(self) && status == ABLATE_OK; i++) {
        status = scheduler_restart(self, i, error);
    }
    return status;
}

static void tell_absence(const scheduler *self, size_t index, const char *cause) {
    progress_say(self->context.display, "Going on without %s: %s",
                 self->context.slots->items[index].device, cause);
}

static ablate_status on_opening(scheduler *self, const worker_event *event, ablate_error *error) {
    worker_state *opening = &self->worker_states[event->worker];
    const json_t *visible = json_object_get(event->reply, "visible");
    if (visible && self->context.slots->open_ended && spread_out(self, visible, error)) {
        return ABLATE_FAILED;
    }
    if (json_array_size(visible) > 0 && !json_object_get(event->reply, "backend") &&
        self->context.experiment->settings[0].command) {
        /* It may have asked the GPUs' driver, and such a process must not fork. */
        return scheduler_restart(self, event->worker, error);
    }
    ablate_status status = opening_status(event, error);
    if (status == ABLATE_OK) {
        opening->state = WORKER_IDLE;
        if (!opening->opened) {
            opening->opened = json_incref(event->reply);
        }
        return scheduler_check_sources(self, SOURCE_READ_AT_START, error);
    }
    if (!opening->opened && !self->spread) {
        return status;
    }
    /* The device worked before, or nobody asked for it by name: the others may do. */
    opening->state = WORKER_LOST;
    workers_stop(self->workers, event->worker);
    if (scheduler_count(self, WORKER_LOST) == worker_count(self)) {
        return scheduler_device_fact(self, "backend") ? ABLATE_FAILED : status;
    }
    if (opening->opened) {
        tell_absence(self, event->worker, error->message);
    } else {
        /* Told later: if the data is at fault, every device fails alike. */
        opening->absence = string_copy(error->message);
    }
    return ABLATE_OK;
}

ablate_status scheduler_next_event(scheduler *self, worker_event *event, ablate_error *error) {
    progress_tick(self->context.display);
    *event = workers_wait(self->workers);
    run_log_hear(self->context.journal, event->worker, event->reply);
    if (event->kind == EVENT_SIGNAL) {
        return ablate_fail(error, ABLATE_FAILED, "interrupted");
    }
    worker_phase state = self->worker_states[event->worker].state;
    if (event->kind == EVENT_QUIET || state == WORKER_PREPARING || state == WORKER_WORKING) {
        return ABLATE_OK;
    }
    ablate_status status = state == WORKER_OPENING ? on_opening(self, event, error)
                                                   : scheduler_restart(self, event->worker, error);
    json_decref(event->reply);
    *event = (worker_event){.kind = EVENT_QUIET};
    return status;
}

ablate_status scheduler_await_devices(scheduler *self, ablate_error *error) {
    workers_catch_signals(self->workers);
    ablate_status status = ABLATE_OK;
    while (status == ABLATE_OK && scheduler_count(self, WORKER_OPENING) > 0) {
        worker_event ignored;
        status = scheduler_next_event(self, &ignored, error);
    }
    const char *first = scheduler_device_fact(self, "backend");
    for (size_t i = 0; i < worker_count(self) && status == ABLATE_OK; i++) {
        const char *own =
            json_string_value(json_object_get(self->worker_states[i].opened, "backend"));
        if (self->worker_states[i].absence) {
            tell_absence(self, i, self->worker_states[i].absence);
        } else if (first && own && !string_equal(first, own)) {
            status = ablate_fail(error, ABLATE_BAD_INPUT,
                                 "the workers did not all get the same kind of device; name one "
                                 "with --device, or lower --jobs");
        }
    }
    return status;
}

static void prepare_next(scheduler *self, size_t index) {
    const plan *experiment = self->context.experiment;
    worker_state *idle = &self->worker_states[index];
    idle->prepared = next_built_in(experiment, idle->prepared);
    if (idle->prepared == experiment->setting_count) {
        return;
    }
    const plan_setting *setting = &experiment->settings[idle->prepared++];
    workers_send(self->workers, index,
                 json_pack("{s:s, s:O}", "do", "prepare", "config", setting->config),
                 setting->timeout_s);
    idle->state = WORKER_PREPARING;
}

static ablate_status on_prepared(scheduler *self, const worker_event *event, ablate_error *error) {
    worker_state *preparing = &self->worker_states[event->worker];
    ablate_error refusal;
    ablate_status status =
        event->kind == EVENT_REPLY ? reply_status(event->reply, &refusal) : ABLATE_FAILED;
    if (status == ABLATE_BAD_INPUT) {
        return ablate_fail(error, status, "setting '%s': %s",
                           self->context.experiment->settings[preparing->prepared - 1].name,
                           refusal.message);
    }
    preparing->state = WORKER_IDLE;
    return status == ABLATE_OK ? ABLATE_OK : scheduler_restart(self, event->worker, error);
}

ablate_status scheduler_preflight(scheduler *self, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    while (status == ABLATE_OK) {
        for (size_t i = 0; i < worker_count(self); i++) {
            if (self->worker_states[i].state == WORKER_IDLE) {
                prepare_next(self, i);
            }
        }
        if (scheduler_count(self, WORKER_PREPARING) + scheduler_count(self, WORKER_OPENING) == 0) {
            break;
        }
        worker_event event;
        status = scheduler_next_event(self, &event, error);
        if (status == ABLATE_OK && event.kind != EVENT_QUIET) {
            status = on_prepared(self, &event, error);
        }
        json_decref(event.reply);
    }
    return status;
}
