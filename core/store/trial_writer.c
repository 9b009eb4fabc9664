#include "store/trial_writer.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/memory.h"
#include "base/status.h"
#include "store/line.h"
#include "store/run_folder.h"
#include "store/saved.h"
#include "store/stored_plan.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* The kernel keeps what a killed process wrote. Syncing is for power cuts and shared disks. */
#define SECONDS_BETWEEN_SYNCS 5.0

struct trial_writer {
    char *folder, *name;
    char host[256];
    char *logs;   /* this writer's own folder of them */
    char *path;   /* of the trials */
    char *plan;   /* the path of the one that it stored last, or NULL */
    int file;     /* -1 until the first trial, so that an idle run leaves no file */
    off_t length; /* of the whole lines */
    off_t synced_length;
    double synced_at;
};

static ablate_status cannot_write(ablate_error *error, const char *path) {
    return ablate_fail(error, ABLATE_FAILED, "%s: cannot save results: %s", path, strerror(errno));
}

ablate_status trial_writer_open(trial_writer **writer, const char *folder, ablate_error *error) {
    *writer = NULL;
    TRY(run_folder_create(folder, error));
    trial_writer *self = *writer = memory_new(1, sizeof *self);
    self->folder = string_copy(folder);
    self->name = run_folder_new_writer();
    self->path = run_folder_path(folder, RUN_TRIALS, "%s.jsonl", self->name);
    self->logs = run_folder_path(folder, RUN_LOGS, "%s", self->name);
    self->file = -1;
    self->synced_at = clock_seconds();
    (void)gethostname(self->host, sizeof self->host - 1);
    return folder_create(self->logs) ? ABLATE_OK : cannot_write(error, self->logs);
}

char *trial_writer_name_log(const trial_writer *writer, const char *setting, const char *identity,
                            uint64_t seed) {
    AUTO_FREE char *name = trial_file_name(setting, identity, seed);
    return run_folder_path("", RUN_LOGS, "%s/%s.log", writer->name, name);
}

const char *trial_writer_name(const trial_writer *writer) {
    return writer->name;
}

static bool write_all(int file, const char *bytes, size_t count) {
    while (count > 0) {
        const ssize_t written = write(file, bytes, count);
        if (written < 0 && errno != EINTR) {
            return false;
        }
        if (written > 0) {
            bytes += written;
            count -= (size_t)written;
        }
    }
    return true;
}

/* Pipes and some network disks cannot sync, which loses nothing. */
static bool sync_file(int file) {
    return fdatasync(file) == 0 || errno == EINVAL || errno == EINTR;
}

static int add_to_text(const char *bytes, size_t count, void *content) {
    text_add_bytes(content, bytes, count);
    return 0;
}

ablate_status trial_writer_store_plan(trial_writer *writer, json_t *plan, ablate_error *error) {
    json_auto_t *stored = json_pack("{s:i}", "format_version", RECORDS_FORMAT_VERSION);
    json_auto_t *compact = stored_plan_compact(plan);
    AUTO(text) content = {0};
    (void)json_dump_callback(compact, add_to_text, &content, JSON_COMPACT);
    const hash digest = hash_bytes(content.data, content.length);
    text_clear(&content);
    (void)json_object_set_new(stored, "stored_at", json_real(clock_since_1970()));
    (void)json_object_update_missing(stored, compact);
    (void)json_dump_callback(stored, add_to_text, &content, JSON_INDENT(1));
    text_add_char(&content, '\n');

    char *path = run_folder_path(writer->folder, RUN_PLANS, "%.16s.json", digest.hex);
    const ablate_status status =
        file_write(path, &content, error) ? cannot_write(error, path) : ABLATE_OK;
    if (status == ABLATE_OK && writer->plan && !string_equal(writer->plan, path)) {
        (void)unlink(writer->plan);
    }
    free(writer->plan);
    writer->plan = path;
    return status;
}

/* A write to a file that has lost its name succeeds, and is gone with the process. */
static ablate_status check_in_place(const trial_writer *writer, ablate_error *error) {
    struct stat held;
    struct stat named;
    if (fstat(writer->file, &held) == 0 && stat(writer->path, &named) == 0 &&
        named.st_ino == held.st_ino && named.st_size == writer->length) {
        return ABLATE_OK;
    }
    return ablate_fail(error, ABLATE_FAILED,
                       "%s: cannot save results: the file was removed, replaced or edited during "
                       "the run; run again for the trials that it lacks",
                       writer->path);
}

static ablate_status append_line(trial_writer *writer, const text *line, ablate_error *error) {
    if (writer->file < 0) {
        writer->file = open(writer->path, O_WRONLY | O_CREAT | O_EXCL | O_APPEND | O_CLOEXEC, 0666);
    }
    if (writer->file < 0) {
        return cannot_write(error, writer->path);
    }
    if (!write_all(writer->file, line->data, line->length)) {
        const ablate_status status = cannot_write(error, writer->path);
        /* Should this fail too, readers pass over the torn line. */
        return ftruncate(writer->file, writer->length) == 0 ? status : ABLATE_FAILED;
    }
    writer->length += (off_t)line->length;
    return check_in_place(writer, error);
}

ablate_status trial_writer_sync(trial_writer *writer, ablate_error *error) {
    if (writer->synced_length == writer->length ||
        clock_seconds() - writer->synced_at < SECONDS_BETWEEN_SYNCS) {
        return ABLATE_OK;
    }
    writer->synced_length = writer->length;
    writer->synced_at = clock_seconds();
    return sync_file(writer->file) ? ABLATE_OK : cannot_write(error, writer->path);
}

ablate_status trial_writer_append(trial_writer *writer, const trial_record *trial, json_t *facts,
                                  ablate_error *error) {
    trial_record dated = *trial;
    if (dated.ended_at == 0) {
        dated.ended_at = clock_since_1970();
    }
    dated.host = dated.host ? dated.host : writer->host;
    AUTO(text) line = {0};
    record_line_print(&line, &dated, facts);
    return append_line(writer, &line, error);
}

ablate_status trial_writer_close(trial_writer *writer, ablate_error *error) {
    if (!writer) {
        return ABLATE_OK;
    }
    ablate_status status = ABLATE_OK;
    if (writer->file >= 0) {
        status = sync_file(writer->file) ? check_in_place(writer, error)
                                         : cannot_write(error, writer->path);
        (void)close(writer->file);
    }
    (void)rmdir(writer->logs); /* succeeds only if it is empty */
    free(writer->logs);
    free(writer->plan);
    free(writer->path);
    free(writer->name);
    free(writer->folder);
    free(writer);
    return status;
}
