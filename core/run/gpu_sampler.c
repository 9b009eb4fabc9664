#include "run/gpu_sampler.h"

#include "base/clock.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "machine/host.h"
#include "store/journal.h"

#include <math.h>
#include <poll.h>

static const struct {
    const char *heading;
    nvml_gauge gauge;
} columns[] = {
    {"use_percent", NVML_USE_PERCENT},
    {"memory_mib", NVML_MEMORY_USED_MIB},
    {"power_w", NVML_POWER_W},
    {"clock_mhz", NVML_CLOCK_MHZ},
    {"temperature_c", NVML_TEMPERATURE_C},
};

struct gpu_sampler {
    nvml *library;
    strings uuids;
    FILE *samples; /* NULL: there is nothing to sample */
    double every_s;
    size_t rounds;
    double power_shares; /* summed over the rounds and the GPUs */
};

static json_t *text_or_null(const char *string) {
    return *string ? json_string(string) : NULL;
}

json_t *gpu_sampler_describe_machine(const nvml *library, const strings *uuids) {
    json_t *gpus = json_array();
    for (size_t i = 0; i < uuids->count; i++) {
        const nvml_gpu gpu = nvml_find(library, uuids->items[i]);
        json_array_append_new(gpus, json_pack("{s:s, s:o?, s:o?}", "uuid", uuids->items[i], "name",
                                              text_or_null(nvml_name(gpu).string), "power_limit_w",
                                              json_real(nvml_read(gpu, NVML_POWER_LIMIT_W))));
    }
    return json_pack("{s:s, s:o?, s:o}", "host_fingerprint", host_fingerprint_of(library).hex,
                     "driver", text_or_null(nvml_driver(library).string), "gpus", gpus);
}

static void take_samples(gpu_sampler *self) {
    for (size_t i = 0; i < self->uuids.count; i++) {
        const nvml_gpu gpu = nvml_find(self->library, self->uuids.items[i]);
        fprintf(self->samples, "%.3f,%s", clock_since_1970(), self->uuids.items[i]);
        for (size_t column = 0; column < COUNT_OF(columns); column++) {
            const double value = nvml_read(gpu, columns[column].gauge);
            fprintf(self->samples, ",%s", isnan(value) ? "" : number_print(value).string);
            if (columns[column].gauge == NVML_POWER_W) {
                self->power_shares += value / nvml_read(gpu, NVML_POWER_LIMIT_W);
            }
        }
        fputc('\n', self->samples);
    }
    self->rounds++;
    (void)fflush(self->samples);
}

static void open_samples(gpu_sampler *self, const char *run_folder, const char *writer) {
    AUTO_FREE char *path = journal_path(run_folder, writer, ".gpu.csv");
    self->samples = fopen(path, "ae");
    if (!self->samples) {
        return;
    }
    fputs("time,uuid", self->samples);
    for (size_t column = 0; column < COUNT_OF(columns); column++) {
        fprintf(self->samples, ",%s", columns[column].heading);
    }
    fputc('\n', self->samples);
    take_samples(self);
}

gpu_sampler *gpu_sampler_start(const char *run_folder, const json_t *request) {
    gpu_sampler *self = memory_new(1, sizeof *self);
    self->every_s = member_number(request, "every_s");
    self->library = self->every_s > 0 ? nvml_open() : NULL;
    const json_t *uuids = json_object_get(request, "uuids");
    self->uuids = json_is_array(uuids) ? (strings){0} : nvml_uuids(self->library);
    FOR_EACH_ELEMENT (uuid, uuids) {
        strings_add_once(&self->uuids, json_string_value(uuid));
    }
    const char *writer = member_or_empty(request, "writer");
    AUTO_FREE char *path = journal_path(run_folder, writer, ".jsonl");
    ablate_error ignored;
    (void)journal_add(path, gpu_sampler_describe_machine(self->library, &self->uuids), &ignored);
    if (self->library && self->uuids.count > 0) {
        open_samples(self, run_folder, writer);
    }
    return self;
}

void gpu_sampler_until_readable(gpu_sampler *self, int socket) {
    while (self && self->samples &&
           poll(&(struct pollfd){socket, POLLIN}, 1, (int)ceil(self->every_s * 1e3)) == 0) {
        take_samples(self);
    }
}

json_t *gpu_sampler_summarize(const gpu_sampler *self) {
    return json_pack("{s:I, s:o*}", "samples", (json_int_t)self->rounds, "power_share",
                     json_real(self->power_shares / (double)(self->rounds * self->uuids.count)));
}

void gpu_sampler_free(gpu_sampler *self) {
    if (!self) {
        return;
    }
    if (self->samples) {
        (void)fclose(self->samples);
    }
    nvml_close(self->library);
    strings_free(&self->uuids);
    free(self);
}
