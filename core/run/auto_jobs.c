#include "run/auto_jobs.h"

#include "base/members.h"

#include <math.h>

enum { MOST_ON_A_DEVICE = 16 };

/* Twice the trials must give this many times the steps a second. */
static const double least_gain = 1.1;
static const double pace_s = 0.04;
/* Of the free memory. The rest is for kernels that are still to load, and for recorded steps. */
static const double usable_share = 0.85;

typedef struct tuning {
    worker_pool *pool;
    size_t lead;  /* the first slot of the device that is measured */
    bool is_void; /* a request has failed */
} tuning;

static void ask(tuning *self, size_t slot, json_t *request) {
    worker_pool *pool = self->pool;
    workers_send(pool->workers, slot, request, pool->context.experiment->settings[0].timeout_s);
    pool->states[slot].state = WORKER_PREPARING;
}

/* Adds up the replies' numbers, by name. Failures are left for the trials to meet and record. */
static ablate_status gather(tuning *self, json_t *sums, ablate_error *error) {
    worker_pool *pool = self->pool;
    ablate_status status = ABLATE_OK;
    while (status == ABLATE_OK && worker_pool_count_in(pool, WORKER_PREPARING) +
                                          worker_pool_count_in(pool, WORKER_OPENING) >
                                      0) {
        worker_event event;
        ablate_error ignored;
        status = worker_pool_next_event(pool, &event, error);
        if (status == ABLATE_OK && event.kind != EVENT_QUIET) {
            pool->states[event.worker].state = WORKER_IDLE;
            const ablate_status answer = event_status(&event, "", &ignored);
            self->is_void |= answer != ABLATE_OK;
            status = answer == ABLATE_FAILED ? worker_pool_restart(pool, event.worker, error)
                                             : ABLATE_OK;
        }
        const char *name = NULL;
        json_t *sum = NULL;
        json_object_foreach(sums, name, sum) {
            json_real_set(sum, json_real_value(sum) +
                                   json_number_value(json_object_get(event.reply, name)));
        }
        json_decref(event.reply);
    }
    return status;
}

static bool takes_part(const tuning *self, size_t slot) {
    return self->pool->states[slot].state == WORKER_IDLE &&
           worker_pool_share_a_process(self->pool, slot, self->lead);
}

static ablate_status measure(tuning *self, double *steps_per_s, ablate_error *error) {
    json_int_t threads = 0;
    for (size_t i = 0; i < worker_pool_count(self->pool); i++) {
        threads += takes_part(self, i);
    }
    for (size_t i = 0; i < worker_pool_count(self->pool); i++) {
        if (takes_part(self, i)) {
            ask(self, i,
                json_pack("{s:s, s:O, s:f, s:I}", "do", "pace", "config",
                          self->pool->context.experiment->settings[0].config, "seconds", pace_s,
                          "threads", threads));
        }
    }
    json_t *sums = json_pack("{s:f}", "steps_per_s", 0.0);
    const ablate_status status = gather(self, sums, error);
    *steps_per_s = member_number(sums, "steps_per_s");
    json_decref(sums);
    return status;
}

/* Each further thread may need as much as the first, which has set up every setting. */
static ablate_status count_room(tuning *self, size_t *further, ablate_error *error) {
    ask(self, self->lead, json_pack("{s:s}", "do", "room"));
    json_t *sums = json_pack("{s:f, s:f}", "free_bytes", 0.0, "peak_bytes", 0.0);
    const ablate_status status = gather(self, sums, error);
    *further = (size_t)fmin(MOST_ON_A_DEVICE, usable_share * member_number(sums, "free_bytes") /
                                                  fmax(1, member_number(sums, "peak_bytes")));
    json_decref(sums);
    return status;
}

static size_t least_of(size_t one, size_t other) {
    return one < other ? one : other;
}

ablate_status auto_jobs_tune(auto_jobs *self, worker_pool *pool, size_t trials,
                             ablate_error *error) {
    strings names = device_slots_devices(pool->context.slots);
    const size_t devices = names.count;
    strings_free(&names);
    size_t on_each = worker_pool_count(pool) / devices;
    const size_t wanted = (trials + devices - 1) / devices;
    if (self->is_settled || wanted <= on_each || worker_pool_count_in(pool, WORKER_OPENING) > 0) {
        return ABLATE_OK;
    }
    if (!worker_pool_uses_threads(pool)) {
        progress_say(pool->context.display,
                     "--jobs auto keeps to one trial on each device, as these cannot share a "
                     "process: %s.",
                     pool->suits_threads ? "only a GPU's do"
                                         : "they use a command, Python or a plugin built for ABI "
                                           "1.1 or earlier");
        self->is_settled = true;
        return ABLATE_OK;
    }
    tuning test = {pool};
    while (pool->states[test.lead].state != WORKER_IDLE) {
        test.lead++;
    }
    size_t further = 0;
    double pace = 0;
    ablate_status status = count_room(&test, &further, error);
    const size_t most =
        least_of(on_each + further, least_of(MOST_ON_A_DEVICE, DEVICE_SLOTS_MOST / devices));
    if (status == ABLATE_OK && !test.is_void && on_each < most) {
        status = measure(&test, &pace, error);
    }
    bool pays = !test.is_void && pace > 0;
    while (status == ABLATE_OK && pays && on_each < least_of(most, wanted)) {
        const size_t more = least_of(2 * on_each, least_of(most, wanted));
        double faster = 0;
        status = worker_pool_resize(pool, more, error);
        if (status == ABLATE_OK) {
            status = measure(&test, &faster, error);
        }
        pays =
            !test.is_void && faster > pace * pow(least_gain, log2((double)more / (double)on_each));
        on_each = pays ? more : on_each;
        pace = faster;
    }
    self->is_settled = !pays || on_each == most;
    return status == ABLATE_OK ? worker_pool_resize(pool, on_each, error) : status;
}
