#include "run/pace.h"

#include "base/clock.h"
#include "base/members.h"
#include "engine/inspect.h"

#include <pthread.h>

/* Kernels load, and passes and steps are recorded. */
enum { WARM_UP_STEPS = 10 };

typedef struct pace {
    size_t threads;
    double seconds;
    bool has_met;
    double steps_per_s;
} pace;

static void meet_the_others(pace *self) {
    static struct {
        pthread_mutex_t lock;
        pthread_cond_t all_here;
        size_t arrivals, meetings;
    } place = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
    pthread_mutex_lock(&place.lock);
    const size_t own = place.meetings;
    if (++place.arrivals == self->threads) {
        place.arrivals = 0;
        place.meetings++;
        pthread_cond_broadcast(&place.all_here);
    }
    while (place.meetings == own) {
        pthread_cond_wait(&place.all_here, &place.lock);
    }
    pthread_mutex_unlock(&place.lock);
    self->has_met = true;
}

static bool can_step(struct training *run) {
    return inspect_trial(run)->step < inspect_trial(run)->steps && !inspect_has_failed(run);
}

static void take_steps(struct training *run, int64_t count) {
    for (int64_t i = 0; i < count && can_step(run); i++) {
        training_step(run);
    }
    training_wait(run);
}

/* A wait leaves the device idle for a moment, so there are few: each covers half the time left. */
static void time_steps(struct training *run, void *context) {
    pace *self = context;
    take_steps(run, WARM_UP_STEPS);
    meet_the_others(self);
    const int64_t first = inspect_trial(run)->step;
    const double start = clock_seconds();
    for (double spent_s = 0; spent_s < self->seconds && can_step(run);) {
        take_steps(run, 2 + (int64_t)(self->steps_per_s * (self->seconds - spent_s) / 2));
        spent_s = clock_seconds() - start;
        self->steps_per_s = (double)(inspect_trial(run)->step - first) / spent_s;
    }
}

ablate_status pace_measure(engine *trainer, const json_t *request, json_t *reply,
                           ablate_error *error) {
    pace self = {(size_t)member_number(request, "threads"), member_number(request, "seconds")};
    const ablate_status status =
        engine_inspect(trainer, json_object_get(request, "config"), time_steps, &self, error);
    if (!self.has_met) {
        meet_the_others(&self);
    }
    json_object_set_new(reply, "steps_per_s", json_real(self.steps_per_s));
    return status;
}
