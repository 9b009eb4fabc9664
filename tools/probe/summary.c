/* From what was found on each device to the machine's record. */
#include "probe/subject.h"

#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/terminal.h"
#include "machine/host.h"

#include <stdlib.h>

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

json_t *run_to_record(const probe_run *run, double started_at, double seconds) {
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
