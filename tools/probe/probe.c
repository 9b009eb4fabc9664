#include "probe/subject.h"

#include "base/clock.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "base/terminal.h"
#include "engine/device.h"
#include "machine/host.h"

#include <stdlib.h>
#include <string.h>

/* From what was found on each device to the machine's record. */

static json_t *number_or_null(double value) {
    return json_number_or_null(value == floor(value) ? value : number_round(value, 6));
}

static json_t *text_or_null(const char *string) {
    AUTO_FREE char *valid = terminal_safe(string ? string : "");
    return *valid ? json_string(valid) : json_null();
}

/* The worst of the devices' figures and verdicts. A figure that one of them lacks is null. */
static void add_findings(json_t *object, const subject *subjects, size_t count) {
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        double worst = subjects[0].figures[figure];
        for (size_t i = 1; i < count; i++) {
            const double value = subjects[i].figures[figure];
            const bool worse = probe_figures[figure].is_merit ? value < worst : value > worst;
            worst = worse || isnan(value) ? value : worst;
        }
        (void)json_object_set_new(object, probe_figures[figure].name, number_or_null(worst));
    }
    json_t *checks = json_object();
    for (int check = 0; check < CHECK_COUNT; check++) {
        const subject *worst = subjects;
        bool unanimous = true;
        for (size_t i = 1; i < count; i++) {
            unanimous = unanimous && subjects[i].verdicts[check] == subjects[0].verdicts[check];
            worst = subjects[i].verdicts[check] > worst->verdicts[check] ? &subjects[i] : worst;
        }
        AUTO_FREE char *note = unanimous ? string_copy(worst->notes[check])
                                         : string_printf("%s: %s", worst->id, worst->notes[check]);
        (void)json_object_set_new(checks, probe_check_names[check],
                                  json_pack("{s:s, s:o}", "status",
                                            verdict_names[worst->verdicts[check]], "note",
                                            text_or_null(note)));
    }
    (void)json_object_set_new(object, "checks", checks);
}

static json_t *describe_device(const subject *self) {
    json_t *object = json_pack(
        "{s:o, s:o, s:o, s:o, s:o}", "id", text_or_null(self->id), "name", text_or_null(self->name),
        "uuid", text_or_null(self->run->backend->info(self->handle)->uuid), "power_limit_w",
        number_or_null(nvml_read(self->gpu, NVML_POWER_LIMIT_W)), "processes",
        number_or_null(nvml_read(self->gpu, NVML_PROCESSES)));
    add_findings(object, self, 1);
    return object;
}

static json_t *describe_method(const probe_run *run) {
    const probe_sizes *sizes = &run->sizes;
    return json_pack("{s:s, s:I, s:o, s:o, s:i, s:I, s:I, s:I, s:i}", "matmul_format",
                     product_format(run->subjects), "matmul_side", (json_int_t)sizes->side,
                     "matmul_s", number_or_null(run->request->matmul_s), "burn_s",
                     number_or_null(run->request->burn_s), "burn_samples", run->burn_samples,
                     "memory_bytes", (json_int_t)sizes->memory_bytes, "transfer_bytes",
                     (json_int_t)sizes->transfer_bytes, "peer_bytes", (json_int_t)sizes->peer_bytes,
                     "copies", sizes->copies);
}

/* The record of a finished run. */
static json_t *run_to_record(const probe_run *run, double started_at, double seconds) {
    json_t *devices = json_array();
    AUTO(strings) types = {0};
    for (size_t i = 0; i < run->count; i++) {
        (void)json_array_append_new(devices, describe_device(&run->subjects[i]));
        strings_add_once(&types, run->subjects[i].name);
    }
    strings_sort(&types);
    AUTO_FREE char *type = strings_join(&types, " + ");
    const host_fingerprint host = host_fingerprint_of(run->library);
    const nvml_text driver = nvml_driver(run->library);
    json_t *record = json_pack(
        "{s:i, s:f, s:o, s:s, s:i, s:o, s:s, s:o, s:i, s:o}", "probe_version", PROBE_VERSION,
        "started_at", started_at, "seconds", number_or_null(seconds), "host", host.hex, "host_gpus",
        host.gpus, "driver", text_or_null(driver.string), "backend", run->backend_name, "device",
        text_or_null(type), "device_count", (int)run->count, "method", describe_method(run));
    add_findings(record, run->subjects, run->count);
    (void)json_object_set_new(record, "devices", devices);
    return record;
}

#define MIB ((size_t)1 << 20U)

static const probe_sizes gpu_sizes = {8192, 1024 * MIB, 64 * MIB, 128 * MIB, 16};
static const probe_sizes cpu_sizes = {1024, 256 * MIB, MIB, MIB, 4};

static void bind_device(subject *self) {
    const probe_run *run = self->run;
    const ablate_device_info *info = run->backend->info(self->handle);
    self->name = string_copy(info->name);
    self->gpu = nvml_find(run->library, info->uuid);
    /* The first revision has all that is needed, so older back ends can be probed too. */
    self->tensor = run->backend->family(self->handle, ABLATE_TENSOR_OPS, 1);
    self->probe = run->backend->family(self->handle, ABLATE_PROBE_OPS, ABLATE_PROBE_OPS_REVISION);
    if (!self->tensor) {
        self->status = ablate_fail(&self->error, ABLATE_BAD_INPUT,
                                   "the back end '%s' lacks the tensor ops", run->backend_name);
    }
}

static void open_subject(subject *self) {
    if (!self->handle) {
        const probe_run *run = self->run;
        char listed[ABLATE_DEVICE_ID_BYTES];
        const bool is_listed = !strchr(run->request->devices, ':') &&
                               run->backend->visible_id(listed, (int32_t)(self - run->subjects));
        const ablate_device_request request = {.id =
                                                   is_listed ? listed : strchr(self->id, ':') + 1};
        self->status = run->backend->open(&self->handle, &request, &self->error);
    }
    if (self->status == ABLATE_OK) {
        bind_device(self);
    }
}

/* Replaces a bare name, or "auto", by the numbers of all the devices of that back end. */
static void list_all(strings *ids, const device *first) {
    bool (*visible_id)(char *, int32_t) = first->backend->visible_id;
    char id[ABLATE_DEVICE_ID_BYTES];
    strings_free(ids);
    for (int32_t i = 0; visible_id && visible_id(id, i); i++) {
        strings_printf(ids, "%s:%d", first->backend_name, i);
    }
    if (ids->count == 0) {
        strings_add(ids, first->backend_name);
    }
}

static bool is_sound_list(const strings *ids) {
    bool sound = ids->count > 0;
    for (size_t i = 1; i < ids->count; i++) {
        const size_t kind = strcspn(ids->items[0], ":");
        sound = sound && ids->items[0][kind] &&
                strncmp(ids->items[i], ids->items[0], kind + 1) == 0 &&
                !strings_contain(&(strings){ids->items, i}, ids->items[i]);
    }
    return sound;
}

static void add_subjects(probe_run *run, const strings *ids) {
    run->subjects = memory_new(ids->count, sizeof(subject));
    run->count = ids->count;
    for (size_t i = 0; i < run->count; i++) {
        subject *added = &run->subjects[i];
        *added = (subject){run, string_copy(ids->items[i])};
        for (int figure = 0; figure < FIGURE_COUNT; figure++) {
            added->figures[figure] = NAN;
        }
        for (int check = 0; check < CHECK_COUNT; check++) {
            subject_judge(added, (probe_check)check, VERDICT_SKIPPED, "not asked for");
        }
    }
}

static ablate_status open_subjects(probe_run *run, registry *plugins, ablate_error *error) {
    AUTO(strings) ids = string_split(run->request->devices, ",");
    device first = {0};
    if (!is_sound_list(&ids)) {
        (void)ablate_fail(error, ABLATE_BAD_INPUT,
                          "--device takes auto, cpu, cuda, or different devices of one kind such "
                          "as cuda:0,cuda:1, not '%.200s'",
                          run->request->devices);
        return ABLATE_BAD_INPUT;
    }
    TRY(device_open(&first, plugins, &(device_spec){ids.items[0]}, error));
    if (!strchr(ids.items[0], ':')) {
        list_all(&ids, &first);
    }
    run->backend = first.backend;
    run->backend_name = first.backend_name;
    run->library = nvml_open();
    run->sizes = first.backend->cuda_stream(first.handle) ? gpu_sizes : cpu_sizes;
    add_subjects(run, &ids);
    run->subjects[0].handle = first.handle;
    subjects_together(run, open_subject, NULL);
    for (size_t i = 0; i < run->count; i++) {
        *error = run->subjects[i].error;
        TRY(run->subjects[i].status);
    }
    return ABLATE_OK;
}

static void close_subjects(probe_run *run) {
    for (size_t i = 0; i < run->count; i++) {
        subject *each = &run->subjects[i];
        if (each->handle) {
            subject_enter(each);
            run->backend->close(each->handle);
        }
        for (int check = 0; check < CHECK_COUNT; check++) {
            free(each->notes[check]);
        }
        free(each->id);
        free(each->name);
    }
    free(run->subjects);
    nvml_close(run->library);
}

static const struct {
    nvml_gauge gauge;
    probe_figure figure;
} counters[] = {
    {NVML_CORRECTED_ERRORS, FIGURE_CORRECTED_ERRORS},
    {NVML_UNCORRECTED_ERRORS, FIGURE_UNCORRECTED_ERRORS},
    {NVML_PCIE_REPLAYS, FIGURE_PCIE_REPLAYS},
};

/* Until `check_errors`, the figures hold the counters' first readings. */
static void read_counters(subject *self) {
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        self->figures[counters[i].figure] = nvml_read(self->gpu, counters[i].gauge);
    }
}

static void check_errors(subject *self) {
    double most = NAN;
    for (size_t i = 0; i < COUNT_OF(counters); i++) {
        double *figure = &self->figures[counters[i].figure];
        *figure = nvml_read(self->gpu, counters[i].gauge) - *figure;
        most = fmax(most, *figure);
    }
    if (isnan(most)) {
        subject_judge(self, CHECK_ERRORS, VERDICT_SKIPPED, "%s",
                      self->probe ? "NVML does not show the counters" : "needs a GPU");
    } else {
        subject_judge(self, CHECK_ERRORS, most > 0 ? VERDICT_WARNING : VERDICT_OK,
                      "new during the probe");
    }
}

static void one_by_one(probe_run *run, void (*check)(subject *)) {
    for (size_t i = 0; i < run->count; i++) {
        subject_enter(&run->subjects[i]);
        check(&run->subjects[i]);
    }
}

/* Copies take turns, since GPUs share links. The rest runs on all at once, as a job would. */
static void run_checks(probe_run *run) {
    const bool *left_out = run->request->left_out;
    if (!left_out[CHECK_ERRORS]) {
        one_by_one(run, read_counters);
    }
    if (!left_out[CHECK_TRANSFER] || !left_out[CHECK_PCIE]) {
        one_by_one(run, check_transfer);
    }
    if (!left_out[CHECK_MEMORY]) {
        one_by_one(run, check_memory);
    }
    if (!left_out[CHECK_MATMUL]) {
        subjects_together(run, check_matmul, NULL);
    }
    if (!left_out[CHECK_TRAINING] || !left_out[CHECK_STRAGGLERS]) {
        subjects_together(run, check_training, NULL);
        check_stragglers(run);
    }
    if (!left_out[CHECK_BURN] && run->request->burn_s > 0) {
        check_burn(run);
    }
    if (!left_out[CHECK_PEERS]) {
        check_peers(run);
    }
    if (!left_out[CHECK_ALL_REDUCE]) {
        check_all_reduce(run);
    }
    if (!left_out[CHECK_ERRORS]) {
        one_by_one(run, check_errors);
    }
}

ablate_status probe_measure(json_t **record, registry *plugins, const probe_request *request,
                            ablate_error *error) {
    const double date = clock_since_1970();
    const double start = clock_seconds();
    probe_run run = {request};
    const ablate_status status = open_subjects(&run, plugins, error);
    *record = NULL;
    if (status == ABLATE_OK) {
        run.sizes = request->sizes ? *request->sizes : run.sizes;
        run_checks(&run);
        *record = run_to_record(&run, date, clock_seconds() - start);
    }
    close_subjects(&run);
    return status;
}
