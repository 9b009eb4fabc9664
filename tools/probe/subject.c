#include "probe/subject.h"

#include "base/clock.h"
#include "base/memory.h"

#include <pthread.h>

void subject_enter(subject *self) {
    if (self->probe) {
        self->probe->enter(self->handle);
    }
}

void *subject_take(subject *self, size_t bytes) {
    void *memory = NULL;
    if (self->status == ABLATE_OK) {
        self->status = self->run->backend->allocate(self->handle, &memory, bytes, &self->error);
    }
    if (self->status != ABLATE_OK) {
        return NULL;
    }
    return *ARRAY_PUSH(self->held, self->held_count) = memory;
}

ablate_tensor subject_take_tensor(subject *self, ablate_tensor shape) {
    shape.data = subject_take(self, ablate_tensor_bytes(shape));
    return shape;
}

double subject_drain(subject *self) {
    ablate_error reported_later;
    return self->run->backend->wait(self->handle, &reported_later) == ABLATE_OK ? clock_seconds()
                                                                                : NAN;
}

void subject_judge(subject *self, probe_check check, verdict found, const char *format, ...) {
    text note = {0};
    TEXT_ADD_ARGUMENTS(&note, format);
    free(self->notes[check]);
    self->notes[check] = text_take(&note);
    self->verdicts[check] = found;
    for (int i = 0; found == VERDICT_INVALID && i < FIGURE_COUNT; i++) {
        self->figures[i] = probe_figures[i].check == check ? NAN : self->figures[i];
    }
}

void subject_finish(subject *self, probe_check check) {
    if (self->run->backend->wait(self->handle, &self->error) != ABLATE_OK ||
        self->status == ABLATE_FAILED) {
        subject_judge(self, check, VERDICT_INVALID, "%s", self->error.message);
    } else if (self->status != ABLATE_OK) {
        subject_judge(self, check, VERDICT_SKIPPED, "too little free memory");
    }
    self->status = ABLATE_OK;
    for (size_t i = 0; i < self->held_count; i++) {
        self->run->backend->release(self->handle, self->held[i]);
    }
    free((void *)self->held);
    self->held = NULL;
    self->held_count = 0;
}

typedef struct helper {
    subject *own;
    void (*work)(subject *);
    pthread_t thread;
    bool started;
} helper;

static void *help(void *argument) {
    const helper *self = argument;
    subject_enter(self->own);
    self->work(self->own);
    return NULL;
}

void subjects_together(probe_run *run, void (*work)(subject *), void (*meanwhile)(probe_run *)) {
    AUTO_FREE helper *helpers = memory_new(run->count, sizeof *helpers);
    for (size_t i = 0; i < run->count; i++) {
        helpers[i] = (helper){&run->subjects[i], work};
        helpers[i].started = pthread_create(&helpers[i].thread, NULL, help, &helpers[i]) == 0;
    }
    if (meanwhile) {
        meanwhile(run);
    }
    for (size_t i = 0; i < run->count; i++) {
        if (helpers[i].started) {
            (void)pthread_join(helpers[i].thread, NULL);
        } else {
            (void)help(&helpers[i]);
        }
    }
}
