#include "data/fingerprint.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "data/reader.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

/* Data that takes less than this to read is not worth a record. Opening a file counts as a page. */
enum { LEAST_BYTES_STORED = 1U << 20U, PAGE_BYTES = 4096 };

typedef struct record {
    char *path; /* of the record itself */
    hash stamp, content, approved;
} record;

/* What `stat` says of the files. */
typedef struct survey {
    hash stamp;
    int64_t bytes;
    bool settled; /* a write from now on would change the stamp */
} survey;

size_t paths_common_folder(const strings *paths) {
    const char *first = paths->count ? paths->items[0] : "";
    const char *slash = strrchr(first, '/');
    size_t length = slash ? (size_t)(slash - first) + 1 : 0;
    for (size_t i = 1; i < paths->count; i++) {
        while (length &&
               (first[length - 1] != '/' || strncmp(first, paths->items[i], length) != 0)) {
            length--;
        }
    }
    return length;
}

/* Two writes within one tick of the file system's clock leave the same times. */
static bool is_settled(struct timespec changed) {
    struct timespec now;
    (void)clock_gettime(CLOCK_REALTIME, &now);
    const double age =
        difftime(now.tv_sec, changed.tv_sec) + 1e-9 * (double)(now.tv_nsec - changed.tv_nsec);
    return fabs(age) > (changed.tv_nsec ? 0.02 : 2);
}

static survey survey_of(const strings *paths) {
    const size_t common = paths_common_folder(paths);
    survey result = {.settled = true};
    AUTO(text) all = {0};
    for (size_t i = 0; i < paths->count; i++) {
        struct stat facts;
        if (stat(paths->items[i], &facts) != 0) {
            facts = (struct stat){0};
        }
        const int64_t fields[] = {facts.st_size,        (int64_t)facts.st_ino,
                                  facts.st_mtim.tv_sec, facts.st_mtim.tv_nsec,
                                  facts.st_ctim.tv_sec, facts.st_ctim.tv_nsec};
        text_add_bytes(&all, fields, sizeof fields);
        text_add(&all, paths->items[i] + common);
        result.bytes += facts.st_size + PAGE_BYTES;
        result.settled = result.settled && is_settled(facts.st_ctim);
    }
    result.stamp = hash_bytes(text_string(&all), all.length);
    return result;
}

bool files_keep_stamp(hash *stamp, const strings *paths) {
    const survey now = survey_of(paths);
    const bool holds = string_equal(stamp->hex, now.stamp.hex);
    *stamp = holds || now.settled ? now.stamp : (hash){""};
    return holds;
}

hash files_content(const strings *paths) {
    const size_t common = paths_common_folder(paths);
    hash content = {""};
    AUTO(text) all = {0};
    for (size_t i = 0; i < paths->count; i++) {
        ablate_error ignored;
        if (hash_file(&content, paths->items[i], &ignored) != ABLATE_OK) {
            return (hash){"unreadable"};
        }
        text_printf(&all, "%s %s\n", content.hex, paths->items[i] + common);
    }
    if (paths->count != 1) {
        content = hash_bytes(text_string(&all), all.length);
    }
    return content;
}

static hash hash_in(const json_t *object, const char *key) {
    hash result;
    (void)snprintf(result.hex, sizeof result.hex, "%s", member_or_empty(object, key));
    return result;
}

/* Files in the data folder go by their place in it, so that the folder can move. */
static record record_open(const strings *paths) {
    record self = {0};
    AUTO_FREE char *folder = data_folder();
    const char *first = paths->count ? paths->items[0] : "";
    AUTO_FREE char *place =
        string_slice(first, paths->count > 1 ? paths_common_folder(paths) : strlen(first));
    AUTO_FREE char *root = path_join(folder, "");
    const char *inner = string_after(place, root);
    const char *key = inner ? inner : place;
    self.path = string_printf("%s.fingerprints/%s.json", root, hash_bytes(key, strlen(key)).hex);
    json_auto_t *stored = json_load_file(self.path, 0, NULL);
    self.stamp = hash_in(stored, "stamp");
    self.content = hash_in(stored, "content");
    self.approved = hash_in(stored, "approved");
    return self;
}

static void record_save(const record *self) {
    AUTO(text) line = {0};
    text_printf(&line, "{\"stamp\": \"%s\", \"content\": \"%s\", \"approved\": \"%s\"}",
                self->stamp.hex, self->content.hex, self->approved.hex);
    ablate_error ignored; /* the data folder may be read-only */
    (void)file_write(self->path, &line, &ignored);
}

typedef enum reading { READ_IF_CHANGED, READ_ALWAYS, READ_AND_APPROVE } reading;

static void record_update(record *self, const strings *paths, reading how) {
    /* The stamp comes first, so that a write during the reading shows later. */
    const survey now = survey_of(paths);
    if (how == READ_IF_CHANGED && string_equal(now.stamp.hex, self->stamp.hex)) {
        return;
    }
    self->content = files_content(paths);
    const bool readable = !string_equal(self->content.hex, "unreadable");
    self->stamp = now.settled ? now.stamp : (hash){""};
    if (how == READ_AND_APPROVE) {
        self->approved = self->content;
    }
    if (readable && (self->approved.hex[0] || now.bytes >= LEAST_BYTES_STORED)) {
        record_save(self);
    }
}

static hash fingerprint(const strings *paths, reading how) {
    record stored = record_open(paths);
    record_update(&stored, paths, how);
    free(stored.path);
    return stored.content;
}

hash data_fingerprint(const strings *paths) {
    return fingerprint(paths, READ_IF_CHANGED);
}

void data_fingerprints_renew(const strings *paths) {
    const size_t together = paths->count > DATA_MOST_FILES_APART ? paths->count : 1;
    for (size_t i = 0; i < paths->count; i += together) {
        (void)fingerprint(&(strings){paths->items + i, together}, READ_ALWAYS);
    }
}

void data_approve(const char *path) {
    (void)fingerprint(&(strings){(char **)&path, 1}, READ_AND_APPROVE);
}

data_approval data_approval_of(const char *path) {
    const strings one = {(char **)&path, 1};
    record stored = record_open(&one);
    data_approval approval = DATA_NEVER_APPROVED;
    if (stored.approved.hex[0]) {
        record_update(&stored, &one, READ_IF_CHANGED);
        approval = string_equal(stored.content.hex, stored.approved.hex) ? DATA_AS_APPROVED
                                                                         : DATA_CHANGED_SINCE;
    }
    free(stored.path);
    return approval;
}
