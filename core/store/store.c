#include "store/store.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "store/line.h"
#include "store/run_folder.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>

/* The JSON objects here serve as hash maps. */
struct records_store {
    trial_record *trials;
    size_t count;
    json_t *positions;  /* "SEED IDENTITY" -> index into `trials` */
    json_t *words;      /* its keys are the one copy of each text that trials point to */
    json_t *bytes_read; /* path of a file of trials -> offset of its first unread line */
    json_t *plan_files; /* path -> plan */
    json_t *newest;     /* folder -> plan */
    json_t *plans;
    size_t damaged;
};

records_store *records_store_new(void) {
    records_store *store = memory_new(1, sizeof *store);
    store->positions = json_object();
    store->words = json_object();
    store->bytes_read = json_object();
    store->plan_files = json_object();
    store->newest = json_object();
    store->plans = json_array();
    return store;
}

void records_store_free(records_store *store) {
    if (!store) {
        return;
    }
    for (size_t i = 0; i < store->count; i++) {
        free((void *)store->trials[i].metrics);
    }
    free(store->trials);
    json_decref(store->positions);
    json_decref(store->words);
    json_decref(store->bytes_read);
    json_decref(store->plan_files);
    json_decref(store->newest);
    json_decref(store->plans);
    free(store);
}

/* `likely` is an interned word or NULL. A good guess saves the hashing. */
static const char *intern(records_store *store, const char *word, const char *likely) {
    if (!word || (likely && string_equal(word, likely))) {
        return word ? likely : NULL;
    }
    void *entry = json_object_iter_at(store->words, word);
    if (!entry) {
        (void)json_object_set_new_nocheck(store->words, word, json_null());
        entry = json_object_iter_at(store->words, word);
    }
    return json_object_iter_key(entry);
}

static trial_record copy_trial(records_store *store, const trial_record *trial) {
    const trial_record last = store->trials ? store->trials[store->count - 1] : (trial_record){0};
    trial_record copy = *trial;
    copy.setting = intern(store, trial->setting, last.setting);
    copy.identity = intern(store, trial->identity, last.identity);
    copy.cause = intern(store, trial->cause, last.cause);
    copy.device = intern(store, trial->device, last.device);
    copy.host = intern(store, trial->host, last.host);
    trial_metric *metrics = memory_new(trial->metric_count, sizeof *metrics);
    for (size_t i = 0; i < trial->metric_count; i++) {
        metrics[i].name = intern(store, trial->metrics[i].name,
                                 i < last.metric_count ? last.metrics[i].name : NULL);
        metrics[i].value = trial->metrics[i].value;
    }
    copy.metrics = metrics;
    return copy;
}

static char *key_of(const char *identity, uint64_t seed) {
    return string_printf("%llu %s", (unsigned long long)seed, identity);
}

static trial_record *find_by_key(const records_store *store, const char *key) {
    const json_t *position = json_object_get(store->positions, key);
    return position ? &store->trials[json_integer_value(position)] : NULL;
}

static bool supersedes(const trial_record *trial, const trial_record *held) {
    if (trial->status == TRIAL_OK) {
        return held->status != TRIAL_OK || trial->ended_at < held->ended_at;
    }
    return held->status != TRIAL_OK && trial->ended_at >= held->ended_at;
}

void records_add(records_store *store, const trial_record *trial) {
    AUTO_FREE char *key = key_of(trial->identity, trial->seed);
    trial_record *held = find_by_key(store, key);
    if (!held) {
        const trial_record copy = copy_trial(store, trial);
        (void)json_object_set_new_nocheck(store->positions, key,
                                          json_integer((json_int_t)store->count));
        *ARRAY_PUSH(store->trials, store->count) = copy;
    } else if (supersedes(trial, held)) {
        const trial_record copy = copy_trial(store, trial);
        free((void *)held->metrics);
        *held = copy;
    }
}

size_t records_count(const records_store *store) {
    return store->count;
}

const trial_record *records_at(const records_store *store, size_t index) {
    return &store->trials[index];
}

const trial_record *records_find(const records_store *store, const char *identity, uint64_t seed) {
    AUTO_FREE char *key = key_of(identity, seed);
    return find_by_key(store, key);
}

const json_t *records_plans(const records_store *store) {
    return store->plans;
}

const json_t *records_newest_plan(const records_store *store, const char *folder) {
    return json_object_get(store->newest, folder);
}

size_t records_damaged(const records_store *store) {
    return store->damaged;
}

static ablate_status too_new(ablate_error *error, const char *path) {
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "%s: written by a newer ablate, in a format after version %d; upgrade to "
                       "read it",
                       path, RECORDS_FORMAT_VERSION);
}

static ablate_status cannot_read(ablate_error *error, const char *path) {
    return ablate_fail(error, ABLATE_BAD_INPUT, "%s: cannot read it: %s", path, strerror(errno));
}

static ablate_status read_trials(records_store *store, const char *path, ablate_error *error) {
    FILE *file = fopen(path, "re");
    if (!file) {
        return cannot_read(error, path);
    }
    /* Past the whole lines; one without its end may still be growing. */
    json_int_t offset = member_int(store->bytes_read, path);
    (void)fseeko(file, (off_t)offset, SEEK_SET);
    json_auto_t *recent = json_array();
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    ablate_status status = ABLATE_OK;
    for (ssize_t length = 0; (length = getline(&line, &capacity, file)) > 0;) {
        trial_record trial;
        const record_line_kind kind =
            record_line_read(&trial, record_line_parse(recent, line, (size_t)length));
        const bool whole = line[length - 1] == '\n';
        if (kind == RECORD_LINE_TRIAL) {
            records_add(store, &trial);
        } else if (whole && strspn(line, " \t\r\n") < (size_t)length) {
            store->damaged++;
        }
        status = kind == RECORD_LINE_TOO_NEW ? too_new(error, path) : status;
        offset += whole ? length : 0;
        free((void *)trial.metrics);
    }
    status = !status && ferror(file) ? cannot_read(error, path) : status;
    (void)fclose(file);
    (void)json_object_set_new_nocheck(store->bytes_read, path, json_integer(offset));
    return status;
}

static double stored_at(const json_t *plan) {
    return json_number_value(json_object_get(plan, "stored_at"));
}

static void add_plan(records_store *store, const char *folder, json_t *plan) {
    size_t place = 0;
    while (place < json_array_size(store->plans) &&
           stored_at(json_array_get(store->plans, place)) >= stored_at(plan)) {
        place++;
    }
    (void)json_array_insert(store->plans, place, plan);
    const json_t *newest = records_newest_plan(store, folder);
    if (!newest || stored_at(plan) > stored_at(newest)) {
        (void)json_object_set_nocheck(store->newest, folder, plan);
    }
}

/* An interrupted copy can tear a plan. That must not lock anyone out of the trials. */
static ablate_status read_plan(records_store *store, const char *folder, const char *path,
                               bool *replaced, ablate_error *error) {
    if (json_object_get(store->plan_files, path)) {
        return ABLATE_OK;
    }
    FILE *file = fopen(path, "re");
    if (!file) {
        *replaced |= errno == ENOENT;
        return errno == ENOENT ? ABLATE_OK : cannot_read(error, path);
    }
    json_auto_t *plan = json_loadf(file, 0, NULL);
    (void)fclose(file);
    ablate_status status = ABLATE_OK;
    if (member_int(plan, "format_version") > RECORDS_FORMAT_VERSION) {
        status = too_new(error, path);
    } else if (json_is_array(json_object_get(plan, "settings"))) {
        (void)json_object_set_nocheck(store->plan_files, path, plan);
        add_plan(store, folder, plan);
    } else {
        store->damaged++;
    }
    return status;
}

/* Trials that are in memory must not be taken for saved ones once their file has lost them. */
static ablate_status check_still_there(const records_store *store, ablate_error *error) {
    FOR_EACH_MEMBER (path, offset, store->bytes_read) {
        struct stat facts;
        if (stat(path, &facts) != 0 || facts.st_size < json_integer_value(offset)) {
            return ablate_fail(error, ABLATE_FAILED,
                               "%s: the file was removed or cut short while in use; run again for "
                               "the trials that it lacks",
                               path);
        }
    }
    return ABLATE_OK;
}

/* A long search would otherwise keep every version of its plan in memory. */
static void forget_replaced_plans(records_store *store) {
    const char *path = NULL;
    json_t *plan = NULL;
    void *next = NULL;
    json_object_foreach_safe(store->plan_files, next, path, plan) {
        for (size_t i = 0; i < json_array_size(store->plans); i++) {
            if (json_array_get(store->plans, i) == plan && !file_is_regular(path)) {
                (void)json_array_remove(store->plans, i);
                (void)json_object_del(store->plan_files, path);
                break;
            }
        }
    }
}

/* One that is gone since the listing has been replaced, so a second listing has its successor. */
static ablate_status read_plans(records_store *store, const char *folder, ablate_error *error) {
    const size_t known = json_array_size(store->plans);
    ablate_status status = ABLATE_OK;
    bool replaced = true;
    for (int listing = 0; listing < 3 && replaced && !status; listing++) {
        AUTO(strings) paths = {0};
        replaced = false;
        status = run_folder_list(&paths, folder, RUN_PLANS, ".json", error);
        for (size_t i = 0; i < paths.count && !status; i++) {
            status = read_plan(store, folder, paths.items[i], &replaced, error);
        }
    }
    if (known > 0 && json_array_size(store->plans) > known) {
        forget_replaced_plans(store);
    }
    return status;
}

ablate_status records_read_folder(records_store *store, const char *folder, ablate_error *error) {
    /* Trials first: a runner that starts meanwhile stores its plan before any trial. */
    AUTO(strings) paths = {0};
    TRY(run_folder_list(&paths, folder, RUN_TRIALS, ".jsonl", error));
    for (size_t i = 0; i < paths.count; i++) {
        TRY(read_trials(store, paths.items[i], error));
    }
    TRY(check_still_there(store, error));
    return read_plans(store, folder, error);
}
