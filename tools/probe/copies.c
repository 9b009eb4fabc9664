/* The checks that move bytes. Their methods follow NVIDIA's nvbandwidth and nccl-tests. */
#include "probe/subject.h"

#include "base/memory.h"

#include <stats/stats.h>

enum { TIMINGS = 3 };

typedef struct copy_job {
    subject *own;
    void *to, *from;
    size_t bytes;
} copy_job;

static ablate_tensor as_floats(void *memory, size_t bytes) {
    ablate_tensor values = ABLATE_SHAPE((int64_t)(bytes / sizeof(float)));
    values.data = memory;
    return values;
}

static void enqueue_copies(void *argument) {
    const copy_job *job = argument;
    const subject *own = job->own;
    const ablate_term source = {1, as_floats(job->from, job->bytes)};
    for (int i = 0; i < own->run->sizes.copies; i++) {
        if (own->probe) {
            own->probe->copy(own->handle, job->to, job->from, job->bytes);
        } else {
            own->tensor->combine(own->handle, as_floats(job->to, job->bytes), &source, 1);
        }
    }
}

/* A first round wakes the link and maps the pages, and is not timed. */
static double copy_gb_s(copy_job job) {
    const probe_run *run = job.own->run;
    enqueue_copies(&job);
    double seconds[TIMINGS];
    for (int i = 0; i < TIMINGS; i++) {
        seconds[i] = run->backend->time(job.own->handle, enqueue_copies, &job, false);
    }
    return (double)job.bytes * run->sizes.copies / stats_median(seconds, TIMINGS) / 1e9;
}

static void *take_random(subject *self, size_t bytes) {
    void *memory = subject_take(self, bytes);
    if (memory) {
        self->tensor->fill_uniform(self->handle, as_floats(memory, bytes),
                                   ablate_random_key(0, "probe.copy"), -1, 1);
    }
    return memory;
}

static void read_link(subject *self) {
    const double generation = nvml_read(self->gpu, NVML_PCIE_GENERATION);
    const double width = nvml_read(self->gpu, NVML_PCIE_WIDTH);
    if (!(generation > 0 && width > 0)) {
        subject_judge(self, CHECK_PCIE, VERDICT_SKIPPED, "NVML does not show the link");
        return;
    }
    self->figures[FIGURE_PCIE_GENERATION] = generation;
    self->figures[FIGURE_PCIE_WIDTH] = width;
    const double best_generation = nvml_read(self->gpu, NVML_PCIE_MAX_GENERATION);
    const double best_width = nvml_read(self->gpu, NVML_PCIE_MAX_WIDTH);
    if (generation < best_generation || width < best_width) {
        subject_judge(self, CHECK_PCIE, VERDICT_WARNING, "the link is capable of Gen%g x%g",
                      fmax(generation, best_generation), fmax(width, best_width));
    } else {
        subject_judge(self, CHECK_PCIE, VERDICT_OK, "read under load");
    }
}

void check_transfer(subject *self) {
    const probe_sizes *sizes = &self->run->sizes;
    const size_t bytes = sizes->transfer_bytes;
    void *host = self->probe ? self->probe->pin(self->handle, bytes) : NULL;
    void *memory = host ? take_random(self, bytes) : NULL;
    if (memory) {
        copy_job inward = {self, memory, host, bytes};
        self->figures[FIGURE_DEVICE_TO_HOST] = copy_gb_s((copy_job){self, host, memory, bytes});
        self->figures[FIGURE_HOST_TO_DEVICE] = copy_gb_s(inward);
        enqueue_copies(&inward);
        read_link(self);
        subject_judge(self, CHECK_TRANSFER, VERDICT_OK, "%d pinned copies of %zu MiB",
                      sizes->copies, bytes >> 20U);
    } else {
        const char *reason = self->probe ? "no memory for pinned copies" : "needs a GPU";
        subject_judge(self, CHECK_PCIE, VERDICT_SKIPPED, "%s", reason);
        subject_judge(self, CHECK_TRANSFER, VERDICT_SKIPPED, "%s", reason);
    }
    subject_finish(self, CHECK_TRANSFER);
    if (host) {
        self->probe->unpin(self->handle, host);
    }
}

void check_memory(subject *self) {
    const probe_sizes *sizes = &self->run->sizes;
    void *from = take_random(self, sizes->memory_bytes);
    void *to = subject_take(self, sizes->memory_bytes);
    if (to) {
        self->figures[FIGURE_MEMORY] =
            2 * copy_gb_s((copy_job){self, to, from, sizes->memory_bytes});
        subject_judge(self, CHECK_MEMORY, VERDICT_OK, "%d copies of %zu MiB", sizes->copies,
                      sizes->memory_bytes >> 20U);
    }
    subject_finish(self, CHECK_MEMORY);
}

/* A buffer on each device, or NULL if any has no room. */
static void **take_buffers(probe_run *run) {
    void **buffers = memory_new(run->count, sizeof *buffers);
    bool complete = true;
    for (size_t i = 0; i < run->count; i++) {
        subject_enter(&run->subjects[i]);
        buffers[i] = take_random(&run->subjects[i], run->sizes.peer_bytes);
        complete = !isnan(subject_drain(&run->subjects[i])) && buffers[i] && complete;
    }
    if (!complete) {
        free((void *)buffers);
        return NULL;
    }
    return buffers;
}

static void check_across(probe_run *run, probe_check check,
                         void (*measure)(probe_run *run, void *const *buffers)) {
    const bool several = run->count > 1 && run->subjects[0].probe;
    for (size_t i = 0; i < run->count; i++) {
        subject_judge(&run->subjects[i], check, VERDICT_SKIPPED, "needs two GPUs%s",
                      several ? " or more, all with free memory" : "");
    }
    if (!several) {
        return;
    }
    AUTO_FREE void **buffers = take_buffers(run);
    if (buffers) {
        measure(run, buffers);
    }
    for (size_t i = 0; i < run->count; i++) {
        subject_enter(&run->subjects[i]);
        subject_finish(&run->subjects[i], check);
    }
}

static void copy_to_peers(probe_run *run, size_t source, void *const *buffers) {
    subject *self = &run->subjects[source];
    subject_enter(self);
    double slowest = INFINITY;
    for (size_t i = 0; i < run->count; i++) {
        const subject *peer = &run->subjects[i];
        if (peer == self) {
            continue;
        }
        if (!self->probe->reach(self->handle, peer->handle)) {
            subject_judge(self, CHECK_PEERS, VERDICT_SKIPPED, "no direct path to %s", peer->id);
            return;
        }
        slowest =
            fmin(slowest,
                 copy_gb_s((copy_job){self, buffers[i], buffers[source], run->sizes.peer_bytes}));
    }
    self->figures[FIGURE_PEER] = slowest;
    subject_judge(self, CHECK_PEERS, VERDICT_OK, "%d copies of %zu MiB", run->sizes.copies,
                  run->sizes.peer_bytes >> 20U);
}

static void copy_between_pairs(probe_run *run, void *const *buffers) {
    for (size_t i = 0; i < run->count; i++) {
        copy_to_peers(run, i, buffers);
    }
}

void check_peers(probe_run *run) {
    check_across(run, CHECK_PEERS, copy_between_pairs);
}

static double drain_all(probe_run *run) {
    double now = 0;
    for (size_t i = 0; i < run->count; i++) {
        subject_enter(&run->subjects[i]);
        now = subject_drain(&run->subjects[i]);
    }
    return now;
}

/* Device i starts with the value i + 1 everywhere. Returns the time of one sum, or NAN if the
 * result is wrong. */
static double time_sums(probe_run *run, ablate_device_group *group, void *const *buffers) {
    const size_t bytes = run->sizes.peer_bytes;
    const int64_t count = (int64_t)(bytes / sizeof(float));
    for (size_t i = 0; i < run->count; i++) {
        subject *each = &run->subjects[i];
        subject_enter(each);
        each->tensor->combine(each->handle, as_floats(buffers[i], bytes),
                              &(ablate_term){(double)i + 1}, 1);
    }
    const double start = drain_all(run);
    for (int i = 0; i < run->sizes.copies; i++) {
        run->subjects[0].probe->all_reduce(group, buffers, count);
    }
    const double seconds = (drain_all(run) - start) / run->sizes.copies;
    const double devices = (double)run->count;
    const double expected = (devices + 1) / 2 * pow(devices, run->sizes.copies);
    bool right = true;
    for (size_t i = 0; i < run->count; i++) {
        float last = 0;
        subject_enter(&run->subjects[i]);
        run->backend->download(run->subjects[i].handle, &last, (float *)buffers[i] + count - 1,
                               sizeof last);
        right = right && fabs(last / expected - 1) < 1e-3;
    }
    return right ? seconds : NAN;
}

static double bus_gb_s(probe_run *run, ablate_device_group *group, void *const *buffers) {
    double seconds[1 + TIMINGS]; /* the first sets up the connections */
    for (int i = 0; i <= TIMINGS; i++) {
        seconds[i] = time_sums(run, group, buffers);
        if (isnan(seconds[i])) {
            return NAN;
        }
    }
    const double devices = (double)run->count;
    return (double)run->sizes.peer_bytes / stats_median(seconds + 1, TIMINGS) / 1e9 * 2 *
           (devices - 1) / devices;
}

static void sum_across(probe_run *run, void *const *buffers) {
    AUTO_FREE ablate_device **handles = memory_new(run->count, sizeof(ablate_device *));
    for (size_t i = 0; i < run->count; i++) {
        handles[i] = run->subjects[i].handle;
    }
    const ablate_probe_ops *probe = run->subjects[0].probe;
    ablate_device_group *group = NULL;
    ablate_error error;
    ablate_status status = probe->open_group(&group, handles, (int32_t)run->count, &error);
    double rate = NAN;
    if (status == ABLATE_OK) {
        rate = bus_gb_s(run, group, buffers);
        probe->close_group(group);
        status = isnan(rate) ? ablate_fail(&error, ABLATE_FAILED, "the sum is wrong") : status;
    }
    for (size_t i = 0; i < run->count; i++) {
        subject *each = &run->subjects[i];
        each->figures[FIGURE_ALL_REDUCE] = rate;
        if (status == ABLATE_OK) {
            subject_judge(each, CHECK_ALL_REDUCE, VERDICT_OK, "%d sums of %zu MiB",
                          run->sizes.copies, run->sizes.peer_bytes >> 20U);
        } else {
            subject_judge(each, CHECK_ALL_REDUCE, group ? VERDICT_INVALID : VERDICT_SKIPPED, "%s",
                          error.message);
        }
    }
}

void check_all_reduce(probe_run *run) {
    check_across(run, CHECK_ALL_REDUCE, sum_across);
}
