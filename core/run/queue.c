#include "run/queue.h"

#include "base/memory.h"

typedef struct trial_state {
    bool pending;
    double retried_at; /* when the failure that is to be retried ended */
    bool for_files;    /* its ok record stands, however this attempt ends */
} trial_state;

struct queue {
    queue_context context;
    size_t *streaks; /* for each setting: its latest run of quick crashes */
    size_t streak_count;
    shard part;
    trial_order order;
    trial_state *states;
    size_t remaining;
    size_t unsaved;  /* trials that were run again for their files, and failed */
    size_t next;     /* the first trial that has not been looked at */
    size_t *waiting; /* trials before `next` that were claimed by others, or came back */
    size_t waiting_count;
};

queue *queue_new(const queue_context *context) {
    queue *self = memory_new(1, sizeof *self);
    self->context = *context;
    queue_extend(self, context->identities);
    return self;
}

void queue_extend(queue *self, const hash *identities) {
    self->context.identities = identities;
    while (self->streak_count < self->context.experiment->setting_count) {
        *ARRAY_PUSH(self->streaks, self->streak_count) = 0;
    }
}

void queue_free(queue *self) {
    if (!self) {
        return;
    }
    free(self->waiting);
    free(self->states);
    free(self->order.items);
    free(self->streaks);
    free(self);
}

size_t queue_remaining(const queue *self) {
    return self->remaining;
}

const ordered_trial *queue_trial(const queue *self, size_t trial) {
    return &self->order.items[trial];
}

bool queue_has_given_up(const queue *self, size_t setting) {
    return self->streaks[setting] >= QUEUE_CRASHES_TO_GIVE_UP;
}

static const char *identity_of(const queue *self, size_t trial) {
    return self->context.identities[self->order.items[trial].setting].hex;
}

static const trial_record *record_of(const queue *self, size_t trial) {
    return records_find(self->context.store, identity_of(self, trial),
                        self->order.items[trial].seed);
}

static void count_streak(queue *self, size_t trial, const trial_record *record) {
    size_t *streak = &self->streaks[self->order.items[trial].setting];
    bool quick = trial_metric_value(record, QUEUE_WALL_METRIC) < QUEUE_QUICK_CRASH_S;
    *streak = record->status == TRIAL_CRASHED && quick ? *streak + 1 : 0;
}

void queue_settle(queue *self, size_t trial, const trial_record *record) {
    if (record) {
        count_streak(self, trial, record);
        self->unsaved += self->states[trial].for_files && record->status != TRIAL_OK;
    }
    self->states[trial].pending = false;
    self->remaining--;
}

static bool is_run_again(const queue *self, size_t trial, const trial_record *record) {
    const queue_context *context = &self->context;
    const plan_setting *setting = &context->experiment->settings[self->order.items[trial].setting];
    if (record->status != TRIAL_OK) {
        return context->retry_failed;
    }
    if (!context->save.kinds) {
        return false;
    }
    AUTO_FREE char *stem =
        saved_stem(context->run_folder, setting->name, record->identity, record->seed);
    return !saved_all(context->save, stem);
}

/* Streaks are counted from the records, so a resumed run gives up where an unbroken one would. */
void queue_fill(queue *self, const seed_list *seeds, shard part) {
    free(self->order.items);
    free(self->states);
    self->part = part;
    self->order = order_trials(self->context.experiment, seeds, part.count);
    self->states = memory_new(self->order.count, sizeof(trial_state));
    self->remaining = self->unsaved = self->next = self->waiting_count = 0;
    for (size_t i = 0; i < self->order.count; i++) {
        const trial_record *record = record_of(self, i);
        bool retry = record && is_run_again(self, i, record);
        if (record && !retry) {
            count_streak(self, i, record);
        } else if (self->order.items[i].shard == part.index) {
            self->states[i] = (trial_state){true, retry ? record->ended_at : -1,
                                            retry && record->status == TRIAL_OK};
        }
    }
    for (size_t i = 0; i < self->order.count; i++) {
        if (queue_has_given_up(self, self->order.items[i].setting)) {
            self->states[i].pending = false;
        }
        self->remaining += self->states[i].pending;
    }
}

static void release(const queue *self, size_t trial, claims *locks) {
    claims_release(locks, identity_of(self, trial), self->order.items[trial].seed);
}

/* Adds the trial to the job if it can be claimed. */
static void offer(queue *self, job *taken, size_t trial, claims *locks) {
    if (!self->states[trial].pending) {
        return;
    }
    if (queue_has_given_up(self, self->order.items[trial].setting)) {
        queue_settle(self, trial, NULL);
    } else if (claims_take(locks, identity_of(self, trial), self->order.items[trial].seed)) {
        *ARRAY_PUSH(taken->trials, taken->count) = trial;
    } else {
        *ARRAY_PUSH(self->waiting, self->waiting_count) = trial;
    }
}

static void claim_a_job(queue *self, job *taken, claims *locks) {
    AUTO_FREE size_t *waiting = self->waiting;
    size_t waiting_count = self->waiting_count;
    self->waiting = NULL;
    self->waiting_count = 0;
    for (size_t i = 0; i < waiting_count; i++) {
        if (taken->count) {
            *ARRAY_PUSH(self->waiting, self->waiting_count) = waiting[i];
        } else {
            offer(self, taken, waiting[i], locks);
        }
    }
    while (taken->count == 0 && self->next < self->order.count) {
        do {
            offer(self, taken, self->next++, locks);
        } while (self->next < self->order.count && self->order.items[self->next].joins);
    }
}

/* A runner records a trial before it releases the claim, so the folder is read after claiming. */
static void drop_finished(queue *self, job *taken, claims *locks) {
    size_t kept = 0;
    for (size_t i = 0; i < taken->count; i++) {
        size_t trial = taken->trials[i];
        const trial_record *record = record_of(self, trial);
        if (record && record->ended_at != self->states[trial].retried_at) {
            queue_settle(self, trial, record);
            release(self, trial, locks);
        } else {
            taken->trials[kept++] = trial;
        }
    }
    taken->count = kept;
}

ablate_status queue_take(queue *self, job *taken, claims *locks, ablate_error *error) {
    *taken = (job){0};
    ablate_status status = ABLATE_OK;
    while (status == ABLATE_OK && taken->count == 0) {
        claim_a_job(self, taken, locks);
        if (taken->count == 0) {
            break;
        }
        status = records_read_folder(self->context.store, self->context.run_folder, error);
        drop_finished(self, taken, locks);
    }
    if (status != ABLATE_OK || taken->count == 0) {
        queue_return(self, taken, locks);
    }
    return status;
}

void queue_return(queue *self, job *done, claims *locks) {
    for (size_t i = 0; i < done->count; i++) {
        release(self, done->trials[i], locks);
        if (self->states[done->trials[i]].pending) {
            *ARRAY_PUSH(self->waiting, self->waiting_count) = done->trials[i];
        }
    }
    free(done->trials);
    *done = (job){0};
}

queue_tally queue_count(const queue *self) {
    queue_tally tally = {.broken = self->unsaved};
    for (size_t i = 0; i < self->order.count; i++) {
        const trial_record *record = record_of(self, i);
        bool given_up = queue_has_given_up(self, self->order.items[i].setting);
        tally.missing += !record && !given_up;
        if (self->order.items[i].shard != self->part.index) {
            continue;
        }
        tally.broken +=
            record && (record->status == TRIAL_CRASHED || record->status == TRIAL_TIMEOUT);
        tally.given_up += !record && given_up;
    }
    return tally;
}
