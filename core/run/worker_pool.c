#include "run/worker_pool.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "loader/descriptor.h"
#include "plan/recipe.h"
#include "run/identity.h"
#include "run/python.h"

/* Opening a device and reading the data take seconds; a driver can hang for ever. */
static const double open_limit_s = 900;

size_t worker_pool_count(const worker_pool *self) {
    return self->context.slots->count;
}

size_t worker_pool_count_in(const worker_pool *self, worker_phase state) {
    size_t count = 0;
    for (size_t i = 0; i < worker_pool_count(self); i++) {
        count += self->states[i].state == state;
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

static const json_t *first_opened(const worker_pool *self) {
    const json_t *opened = NULL;
    for (size_t i = 0; i < worker_pool_count(self) && !opened; i++) {
        opened = self->states[i].opened;
    }
    return opened;
}

const char *worker_pool_device_fact(const worker_pool *self, const char *name) {
    return member_text(first_opened(self), name);
}

strings worker_pool_device_types(const worker_pool *self) {
    AUTO(strings) seen = {0};
    strings types = {0};
    for (size_t i = 0; i < worker_pool_count(self); i++) {
        const device_slot *own = &self->context.slots->items[i];
        if (self->states[i].opened && !strings_contain(&seen, own->device)) {
            json_auto_t *described = device_slot_describe(own, self->states[i].opened);
            strings_add(&types, member_or_empty(described, "name"));
            strings_add(&seen, own->device);
        }
    }
    return types;
}

bool setting_suits_threads(const plan_setting *setting, const registry *plugins) {
    AUTO(recipe) parts = {0};
    ablate_error ignored;
    AUTO(strings) python = python_objects(setting, 1, plugins);
    bool suits = !setting->command && python.count == 0 &&
                 recipe_read(&parts, plugins, setting->config, &ignored) == ABLATE_OK;
    for (size_t i = 0; suits && recipe_part_at(&parts, i); i++) {
        suits = plugin_suits_threads(recipe_part_at(&parts, i)->plugin);
    }
    return suits;
}

bool worker_pool_uses_threads(const worker_pool *self) {
    return self->suits_threads && member_is_true(first_opened(self), "hosts");
}

bool worker_pool_share_a_process(const worker_pool *self, size_t one, size_t other) {
    return workers_host(self->workers, one) == workers_host(self->workers, other);
}

/* Starting workers */

static ablate_status start_process(worker_pool *self, size_t index, ablate_error *error) {
    const plan *experiment = self->context.experiment;
    const device_slot *own = &self->context.slots->items[index];
    /* Were "auto" asked again after a GPU's loss, the CPU would carry on in its name. */
    const char *backend = worker_pool_device_fact(self, "backend");
    AUTO(strings) python =
        python_objects(experiment->settings, experiment->setting_count, self->context.plugins);
    const worker_options options = {
        .device = backend && string_equal(own->device, "auto") ? backend : own->device,
        .kernels = self->context.kernels,
        .threads = own->threads,
        .run_folder = self->context.run_folder,
        .program_folder = experiment->folder,
        .python = &python,
        .expects_guests = self->suits_threads && (own->shared || self->context.slots->automatic)};
    return workers_start(self->workers, index, &options, error);
}

static void ask_to_open(worker_pool *self, size_t index) {
    const plan *experiment = self->context.experiment;
    size_t first = next_built_in(experiment, 0);
    json_t *config = first < experiment->setting_count ? experiment->settings[first].config : NULL;
    json_t *turn = self->context.slots->open_ended ? json_integer((json_int_t)index) : NULL;
    workers_send(self->workers, index,
                 json_pack("{s:s, s:O?, s:o*}", "do", "open", "first", config, "turn", turn),
                 open_limit_s);
    self->states[index].state = WORKER_OPENING;
}

/* Whether a device's further slots can be threads is known once its first worker has opened it. */
static ablate_status start_unstarted(worker_pool *self, ablate_error *error) {
    const device_slot_list *slots = self->context.slots;
    for (size_t i = 0; i < worker_pool_count(self); i++) {
        if (self->states[i].state != WORKER_UNSTARTED) {
            continue;
        }
        const size_t host = device_slots_first_alike(slots, i);
        const bool may_be_guest = host != i && self->suits_threads &&
                                  !string_equal(slots->items[i].device, "cpu") &&
                                  (!first_opened(self) || worker_pool_uses_threads(self));
        if (may_be_guest && self->states[host].state == WORKER_LOST) {
            self->states[i].state = WORKER_LOST;
        } else if (!may_be_guest || self->states[host].state == WORKER_IDLE) {
            TRY(may_be_guest ? workers_attach(self->workers, i, host, error)
                             : start_process(self, i, error));
            ask_to_open(self, i);
        }
    }
    return ABLATE_OK;
}

ablate_status worker_pool_restart(worker_pool *self, size_t index, ablate_error *error) {
    workers_stop(self->workers, workers_host(self->workers, index));
    for (size_t i = 0; i < worker_pool_count(self); i++) {
        worker_state *each = &self->states[i];
        if (worker_pool_share_a_process(self, i, index) && each->state != WORKER_LOST) {
            if (each->state == WORKER_WORKING) {
                each->alone = each->is_retry = true;
            }
            each->state = WORKER_UNSTARTED;
        }
    }
    return start_unstarted(self, error);
}

ablate_status worker_pool_start(worker_pool **started, const worker_pool_context *context,
                                ablate_error *error) {
    worker_pool *self = *started = memory_new(1, sizeof *self);
    const char *processes = getenv("ABLATE_PROCESSES");
    *self = (worker_pool){.context = *context,
                          .workers = workers_new(context->slots->count),
                          .states = memory_new(DEVICE_SLOTS_MOST, sizeof(worker_state)),
                          .suits_threads = !processes || !string_equal(processes, "1")};
    for (size_t i = 0; i < context->experiment->setting_count && self->suits_threads; i++) {
        self->suits_threads =
            setting_suits_threads(&context->experiment->settings[i], context->plugins);
    }
    return start_unstarted(self, error);
}

static void forget(worker_state *slot) {
    json_decref(slot->opened);
    free(slot->current.trials);
    free(slot->log);
    json_decref(slot->suspect);
    free(slot->absence);
    *slot = (worker_state){0};
}

void worker_pool_free(worker_pool *self) {
    if (!self) {
        return;
    }
    workers_free(self->workers);
    for (size_t i = 0; i < worker_pool_count(self); i++) {
        forget(&self->states[i]);
    }
    free(self->states);
    free(self);
}

int worker_pool_signal(worker_pool *self) {
    return self ? workers_signal(self->workers, 0) : 0;
}

ablate_status worker_pool_check_sources(const worker_pool *self, source_use use,
                                        ablate_error *error) {
    const char *path = fingerprints_find_changed(self->context.files, use);
    if (!path) {
        return ABLATE_OK;
    }
    bool has_command = self->context.experiment->settings[0].command != NULL;
    return ablate_fail(error, ABLATE_FAILED,
                       "%s changed during the run, which stops here so that old and new results "
                       "do not mix%s",
                       path,
                       has_command ? "\nif the command itself writes this file, or does not read "
                                     "it, add !NAME to command.depends"
                                   : "");
}

/* The workers that are there have chosen their devices as `device_slots_spread` will. */
static ablate_status spread_out(worker_pool *self, const json_t *opened, ablate_error *error) {
    device_slot_list *slots = self->context.slots;
    slots->open_ended = false;
    AUTO(strings) names = member_strings(opened, "visible");
    if (names.count < 2) {
        return ABLATE_OK;
    }
    const ablate_status status = device_slots_spread(slots, &names, error);
    self->spread = true;
    workers_grow(self->workers, worker_pool_count(self));
    return status;
}

static void tell_absence(const worker_pool *self, size_t index, const char *cause) {
    progress_say(self->context.display, "Going on without %s: %s",
                 self->context.slots->items[index].device, cause);
}

static ablate_status on_opening(worker_pool *self, const worker_event *event, ablate_error *error) {
    worker_state *opening = &self->states[event->worker];
    const json_t *visible = json_object_get(event->reply, "visible");
    if (visible && self->context.slots->open_ended && spread_out(self, event->reply, error)) {
        return ABLATE_FAILED;
    }
    if (json_array_size(visible) > 0 && !json_object_get(event->reply, "backend") &&
        self->context.experiment->settings[0].command) {
        /* It may have asked the GPUs' driver, and such a process must not fork. */
        return worker_pool_restart(self, event->worker, error);
    }
    ablate_status status =
        event_status(event, "a worker failed while opening its device and data", error);
    if (status == ABLATE_OK) {
        opening->state = WORKER_IDLE;
        if (!opening->opened) {
            opening->opened = json_incref(event->reply);
        }
        TRY(worker_pool_check_sources(self, SOURCE_READ_AT_START, error));
        const worker_pool_context *context = &self->context;
        return self->sources && member_text(opening->opened, "backend")
                   ? identities_check_data(self->sources, context->experiment, context->plugins,
                                           context->files, error)
                   : status;
    }
    const bool is_guest = workers_host(self->workers, event->worker) != event->worker;
    if (!opening->opened && !self->spread && !(is_guest && self->context.slots->automatic)) {
        return status;
    }
    /* The device worked before, or nobody asked for it by name: the others may do. */
    opening->state = WORKER_LOST;
    workers_stop(self->workers, event->worker);
    ablate_error unstarted;
    if (start_unstarted(self, &unstarted) != ABLATE_OK) {
        *error = unstarted;
        return ABLATE_FAILED;
    }
    if (worker_pool_count_in(self, WORKER_LOST) == worker_pool_count(self)) {
        return worker_pool_device_fact(self, "backend") ? ABLATE_FAILED : status;
    }
    if (opening->opened) {
        tell_absence(self, event->worker, error->message);
    } else {
        /* Told later: if the data is at fault, every device fails alike. */
        opening->absence = string_copy(error->message);
    }
    return ABLATE_OK;
}

/* All workers in a process die with it, and any may be heard first. It is news for one that had a
 * request, if there is one. */
static size_t bereaved(const worker_pool *self, size_t heard) {
    for (size_t i = 0; i < worker_pool_count(self); i++) {
        const worker_phase state = self->states[i].state;
        if ((state == WORKER_WORKING || state == WORKER_PREPARING) &&
            worker_pool_share_a_process(self, i, heard)) {
            return i;
        }
    }
    return heard;
}

ablate_status worker_pool_next_event(worker_pool *self, worker_event *event, ablate_error *error) {
    progress_tick(self->context.display);
    *event = workers_wait(self->workers);
    if (event->kind == EVENT_DEATH) {
        event->worker = bereaved(self, event->worker);
    }
    run_log_hear(self->context.journal, event->worker, event->reply);
    if (event->kind == EVENT_SIGNAL) {
        return ablate_fail(error, ABLATE_FAILED, "interrupted");
    }
    worker_phase state = self->states[event->worker].state;
    if (event->kind == EVENT_QUIET || state == WORKER_PREPARING || state == WORKER_WORKING) {
        return ABLATE_OK;
    }
    ablate_status status = state == WORKER_OPENING
                               ? on_opening(self, event, error)
                               : worker_pool_restart(self, event->worker, error);
    if (status == ABLATE_OK) {
        status = start_unstarted(self, error);
    }
    json_decref(event->reply);
    *event = (worker_event){.kind = EVENT_QUIET};
    return status;
}

static ablate_status await_openings(worker_pool *self, ablate_error *error) {
    while (worker_pool_count_in(self, WORKER_OPENING) > 0) {
        worker_event ignored;
        TRY(worker_pool_next_event(self, &ignored, error));
    }
    return ABLATE_OK;
}

ablate_status worker_pool_await_devices(worker_pool *self, ablate_error *error) {
    workers_catch_signals(self->workers);
    TRY(await_openings(self, error));
    const char *first = worker_pool_device_fact(self, "backend");
    for (size_t i = 0; i < worker_pool_count(self); i++) {
        const char *own = member_text(self->states[i].opened, "backend");
        if (self->states[i].absence) {
            tell_absence(self, i, self->states[i].absence);
        } else if (first && own && !string_equal(first, own)) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "the workers did not all get the same kind of device; name one "
                               "with --device, or lower --jobs");
        }
    }
    return ABLATE_OK;
}

static void prepare_next(worker_pool *self, size_t index) {
    const plan *experiment = self->context.experiment;
    worker_state *idle = &self->states[index];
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

static ablate_status on_prepared(worker_pool *self, const worker_event *event,
                                 ablate_error *error) {
    worker_state *preparing = &self->states[event->worker];
    ablate_error refusal;
    ablate_status status = event_status(event, "", &refusal);
    if (status == ABLATE_BAD_INPUT) {
        return ablate_fail(error, status, "setting '%s': %s",
                           self->context.experiment->settings[preparing->prepared - 1].name,
                           refusal.message);
    }
    preparing->state = WORKER_IDLE;
    return status == ABLATE_OK ? ABLATE_OK : worker_pool_restart(self, event->worker, error);
}

ablate_status worker_pool_preflight(worker_pool *self, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    while (status == ABLATE_OK) {
        for (size_t i = 0; i < worker_pool_count(self); i++) {
            if (self->states[i].state == WORKER_IDLE) {
                prepare_next(self, i);
            }
        }
        if (worker_pool_count_in(self, WORKER_PREPARING) +
                worker_pool_count_in(self, WORKER_OPENING) ==
            0) {
            break;
        }
        worker_event event;
        status = worker_pool_next_event(self, &event, error);
        if (status == ABLATE_OK && event.kind != EVENT_QUIET) {
            status = on_prepared(self, &event, error);
        }
        json_decref(event.reply);
    }
    return status;
}

ablate_status worker_pool_resize(worker_pool *self, size_t on_each, ablate_error *error) {
    device_slot_list *slots = self->context.slots;
    AUTO(strings) devices = device_slots_devices(slots);
    slots->jobs = on_each * devices.count;
    for (size_t i = slots->jobs; i < worker_pool_count(self); i++) {
        workers_stop(self->workers, i);
        forget(&self->states[i]);
    }
    ablate_status status = device_slots_spread(slots, &devices, error);
    workers_grow(self->workers, worker_pool_count(self));
    TRY(status);
    TRY(start_unstarted(self, error));
    return await_openings(self, error);
}
