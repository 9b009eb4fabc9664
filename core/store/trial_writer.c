#include "store/trial_writer.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/memory.h"
#include "run/outcome.h"
#include "run/queue.h"
#include "store/saved.h"
#include "store/writer.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

struct trial_writer {
    const char *folder;
    records_writer *writer;
    char *log_folder; /* this writer's own */
    double started_at;
    char host[256];
    trial_metric *metrics; /* of the last record */
};

static ablate_status make_folder(const char *path, ablate_error *error) {
    if (mkdir(path, 0777) == 0 || errno == EEXIST) {
        return ABLATE_OK;
    }
    return ablate_fail(error, ABLATE_FAILED, "%s: cannot save logs: %s", path, strerror(errno));
}

ablate_status trial_writer_open(trial_writer **opened, const char *run_folder, json_t *stored_plan,
                                double started_at, ablate_error *error) {
    trial_writer *self = *opened = memory_new(1, sizeof *self);
    *self = (trial_writer){.folder = run_folder, .started_at = started_at};
    (void)gethostname(self->host, sizeof self->host - 1);
    ablate_status status = records_writer_open(&self->writer, run_folder, error);
    if (status != ABLATE_OK) {
        return status;
    }
    char *logs = path_join(run_folder, "logs");
    self->log_folder = path_join(logs, records_writer_name(self->writer));
    status = make_folder(logs, error);
    free(logs);
    if (status == ABLATE_OK) {
        status = make_folder(self->log_folder, error);
    }
    return status == ABLATE_OK ? records_store_plan(self->writer, stored_plan, error) : status;
}

ablate_status trial_writer_close(trial_writer *self, ablate_error *error) {
    if (!self) {
        return ABLATE_OK;
    }
    if (self->log_folder) {
        (void)rmdir(self->log_folder); /* succeeds only if it is empty */
    }
    ablate_status status = records_writer_close(self->writer, error);
    free(self->log_folder);
    free(self->metrics);
    free(self);
    return status;
}

const char *trial_writer_name(const trial_writer *self) {
    return records_writer_name(self->writer);
}

char *trial_writer_name_log(const trial_writer *self, const char *setting, const char *identity,
                            uint64_t seed) {
    char *name = trial_file_name(setting, identity, seed);
    char *path = string_printf("logs/%s/%s.log", records_writer_name(self->writer), name);
    free(name);
    return path;
}

bool trial_writer_keep_log(const trial_writer *self, const char *log) {
    char *path = path_join(self->folder, log);
    struct stat facts;
    bool stays = stat(path, &facts) == 0 && facts.st_size > 0;
    if (!stays) {
        (void)unlink(path);
    }
    free(path);
    return stays;
}

static size_t gather_metrics(trial_writer *self, const trial_writer_entry *entry) {
    json_t *metrics = json_object_get(entry->outcome, "metrics");
    /* A command's own metric of either name wins. */
    json_t *times = json_pack("{s:f, s:f}", QUEUE_WALL_METRIC, entry->wall_s, "since_start_s",
                              clock_seconds() - self->started_at);
    json_object_update_missing(metrics, times);
    json_decref(times);
    size_t count = 0;
    const char *name = NULL;
    json_t *value = NULL;
    json_object_foreach(metrics, name, value) {
        *ARRAY_PUSH(self->metrics, count) = (trial_metric){name, json_number_value(value)};
    }
    return count;
}

/* Of an outside program, nothing is known but the kind of device that it was confined to. */
static char *device_type(const trial_writer_entry *entry) {
    const char *name = json_string_value(json_object_get(entry->opened, "device"));
    if (!entry->setting->command && name) {
        return string_copy(name);
    }
    const char *id = entry->place->device;
    return string_equal(id, "auto") ? NULL : string_slice(id, strcspn(id, ":"));
}

ablate_status trial_writer_append(trial_writer *self, const trial_writer_entry *entry,
                                  trial_record *written, ablate_error *error) {
    size_t metric_count = gather_metrics(self, entry);
    char *type = device_type(entry);
    *written = (trial_record){.setting = entry->setting->name,
                              .identity = entry->identity,
                              .seed = entry->seed,
                              .status = outcome_status(entry->outcome),
                              .shared = entry->place->shared,
                              .cause = outcome_cause(entry->outcome),
                              .device = type,
                              .host = self->host,
                              .metrics = self->metrics,
                              .metric_count = metric_count};
    const json_t *opened = entry->setting->command ? NULL : entry->opened;
    json_t *facts =
        json_pack("{s:O*, s:O*, s:o*, s:s*}", "backend", json_object_get(opened, "backend"),
                  "kernels", json_object_get(opened, "kernels"), "device_id",
                  json_string(entry->place->device), "log", entry->log);
    json_object_set(facts, "device_uuid", json_object_get(opened, "uuid"));
    ablate_status status = records_append(self->writer, written, facts, error);
    json_decref(facts);
    written->device = NULL;
    free(type);
    return status;
}

ablate_status trial_writer_sync(trial_writer *self, ablate_error *error) {
    return records_sync(self->writer, error);
}
