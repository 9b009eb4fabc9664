#include "data/supply.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/status.h"
#include "base/terminal.h"
#include "data/fingerprint.h"
#include "data/source.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <string.h>
#include <sys/file.h>
#include <unistd.h>

ablate_status fetch_module_load(const fetch_module **module, ablate_error *error) {
    AUTO_FREE char *path = path_shipped("modules/fetch.so");
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    *module = library ? dlsym(library, FETCH_MODULE_SYMBOL) : NULL;
    if (!*module) {
        (void)ablate_fail(error, ABLATE_BAD_INPUT,
                          "cannot fetch or check data on this machine: %s\nSet ABLATE_DATA to a "
                          "data folder that was filled elsewhere.",
                          dlerror());
    }
    return *module ? ABLATE_OK : ABLATE_BAD_INPUT;
}

/* A file without a checksum of its own is known by its download, or by what came out of that. */
static data_verdict judge(const fetch_module *module, const ablate_data_source *source,
                          const char *path) {
    const char *name = path_name(path);
    const ablate_data_file *file = source_find_file(source, name);
    if (file && file->checksum) {
        return module->matches(path, file) ? DATA_GOOD : DATA_DAMAGED;
    }
    const ablate_data_file *download = source_find_download(source, name);
    if (download && download->checksum && module->matches(path, download)) {
        return DATA_GOOD;
    }
    if (file && !module->matches(path, file)) {
        return DATA_DAMAGED;
    }
    const data_approval approval = data_approval_of(path);
    if (approval == DATA_NEVER_APPROVED) {
        return DATA_UNCHECKED;
    }
    return approval == DATA_AS_APPROVED ? DATA_GOOD : DATA_DAMAGED;
}

data_verdict data_verify_file(const fetch_module *module, const ablate_data_source *source,
                              const char *path) {
    if (!file_is_regular(path)) {
        return DATA_MISSING;
    }
    data_fingerprints_renew(&(strings){(char **)&path, 1});
    const data_verdict verdict = judge(module, source, path);
    if (verdict == DATA_GOOD) {
        data_approve(path);
    }
    return verdict;
}

const char *data_verdict_name(data_verdict verdict) {
    static const char *const names[] = {[DATA_GOOD] = "ok",
                                        [DATA_UNCHECKED] = "unchecked",
                                        [DATA_DAMAGED] = "damaged",
                                        [DATA_MISSING] = "missing"};
    return names[verdict];
}

typedef struct delivery {
    data_set *set;
    bool offline;
    bool mend;            /* damaged files are wanted, as well as missing ones */
    const strings *local; /* where to import from; NULL: fetch */

    const fetch_module *module;
    bool *wanted; /* for each of the source's files */
} delivery;

/* Whatever is not plainly "no" forbids downloads. */
static bool offline_by_environment(void) {
    const char *written = getenv("ABLATE_OFFLINE");
    bool offline = written && written[0];
    return offline && (!number_parse_bool(written, &offline) || offline);
}

static void add_place(strings *places, const char *where, bool offline) {
    const char *path = string_after(where, "file://");
    if (path || !strstr(where, "://") || !offline) {
        strings_add(places, path ? path : where);
    }
}

static strings list_mirrors(void) {
    const char *written = getenv("ABLATE_DATA_MIRROR");
    return string_split(written ? written : "", ",");
}

/* An archive that was put into the data folder comes first. A mirror is laid out like a data
 * folder, or is flat. */
static strings list_places(const delivery *self) {
    const data_set *set = self->set;
    strings places = {0};
    strings_add(&places, set->home);
    strings_add(&places, set->root);
    AUTO(strings) mirrors = list_mirrors();
    for (size_t i = 0; i < mirrors.count; i++) {
        AUTO_FREE char *nested = path_join(mirrors.items[i], set->source->folder);
        add_place(&places, nested, self->offline);
        add_place(&places, mirrors.items[i], self->offline);
    }
    for (const char *const *url = set->source->urls; url && *url && !mirrors.count; url++) {
        add_place(&places, *url, self->offline);
    }
    return places;
}

/* A plugin may read copies that lie elsewhere. If one of those is bad, all are replaced. */
static bool find_wanted(delivery *self) {
    data_set *set = self->set;
    for (size_t i = 0; set->source->files[i].name; i++) {
        self->wanted[i] = true;
    }
    data_set_refresh(set);
    bool any = false;
    for (size_t i = 0; i < set->paths.count; i++) {
        const char *path = set->paths.items[i];
        const bool sound = self->mend
                               ? data_verify_file(self->module, set->source, path) < DATA_DAMAGED
                               : file_is_regular(path);
        const ablate_data_file *file = source_find_file(set->source, path_name(path));
        if (sound && file && string_after(path, set->home)) {
            self->wanted[file - set->source->files] = false;
        }
        any = any || (file && !sound);
    }
    return any;
}

/* The lock ends with the process. Where the file system has none, the work is merely done twice. */
static ablate_status lock_home(int *lock, const data_set *set, ablate_error *error) {
    if (folder_create(set->home)) {
        AUTO_FREE char *path = path_join(set->home, ".lock");
        *lock = open(path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    }
    if (*lock < 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "cannot store %s in %s: %s\nSet ABLATE_DATA to a folder that you can "
                           "write to.",
                           set->name, set->home, strerror(errno));
    }
    if (flock(*lock, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
        terminal_say("Waiting for another process that is fetching %s.", set->name);
        (void)flock(*lock, LOCK_EX);
    }
    return ABLATE_OK;
}

/* For the caller to free; empty if none of the files looks like data in another form. */
static char *advice_on_forms(const strings *files) {
    static const char *const arrays =
        "write its images and labels with numpy.savez, and use the data set npy";
    static const char *const pictures =
        "sort them into a folder for each class, and use the data set image_folder";
    const struct {
        const char *pattern, *form, *advice;
    } forms[] = {
        {"*.parquet", "a Parquet table", arrays},
        {"*.arrow", "an Arrow table", arrays},
        {"*.tfrecord*", "TensorFlow's records", arrays},
        {"*.np[yz]", "NumPy's arrays", "use the data set npy"},
        {"*.pt", "PyTorch's tensors", arrays},
        {"*.p*kl*", "a Python pickle", arrays},
        {"*.mat", "MATLAB's arrays", arrays},
        {"*.h*5", "HDF5", arrays},
        {"*.png", "pictures", pictures},
        {"*.jp*g", "pictures", pictures},
        {"*.csv*", "a CSV table", arrays},
    };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        for (size_t file = 0; file < files->count; file++) {
            if (fnmatch(forms[i].pattern, path_name(files->items[file]), FNM_CASEFOLD) == 0) {
                return string_printf("\n%s is another form (%s), which has no published checksum. "
                                     "To train on it, %s.",
                                     files->items[file], forms[i].form, forms[i].advice);
            }
        }
    }
    return string_copy("");
}

static ablate_status refuse_lacking(const delivery *self, const fetch_order *order,
                                    const ablate_data_file *file, ablate_error *error) {
    const data_set *set = self->set;
    const ablate_data_file *download = source_download_of(set->source, file);
    if (self->local) {
        AUTO_FREE char *advice = advice_on_forms(order->passed_over);
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "%s still lacks a sound %s\nImport %s, or a folder that holds it.%s",
                           set->name, file->name, download->name, advice);
    }
    const char *const *urls = set->source->urls;
    AUTO_FREE char *url = path_join(urls && urls[0] ? urls[0] : "", download->name);
    return ablate_fail(
        error, ABLATE_BAD_INPUT,
        "%s lacks %s in %s, and %s\nGet %s and run 'ablate data import %s FILE'; or "
        "name another data folder in ABLATE_DATA, or a mirror in ABLATE_DATA_MIRROR.",
        set->name, file->name, set->home,
        self->offline ? "downloads are forbidden (--offline or ABLATE_OFFLINE)"
                      : "it could not be fetched; a new try resumes",
        url, set->arguments);
}

static ablate_status bring(const delivery *self, const fetch_order *order, ablate_error *error) {
    const data_set *set = self->set;
    ablate_status status = ABLATE_OK;
    if (self->local) {
        for (size_t i = 0; i < self->local->count && status == ABLATE_OK; i++) {
            status = self->module->take(order, self->local->items[i], error);
        }
        return status;
    }
    if (!self->offline) {
        const char *credit = set->source->credit;
        terminal_say("Fetching %s (%s%s%s) into %s.", set->name, credit ? credit : "",
                     credit ? "; " : "", size_print(source_download_bytes(set->source)).string,
                     set->home);
    }
    AUTO(strings) places = list_places(self);
    status = self->module->fetch(order, &places, error);
    return status;
}

static ablate_status fill_home(const delivery *self, ablate_error *error) {
    const data_set *set = self->set;
    const size_t count = source_file_count(set->source);
    const fetch_order order = {set->source, set->home, memory_new(count, sizeof(bool)),
                               &(strings){0}};
    memcpy(order.wanted, self->wanted, count * sizeof(bool));
    ablate_status status = bring(self, &order, error);
    for (size_t i = 0; i < count; i++) {
        const ablate_data_file *file = &set->source->files[i];
        if (order.wanted[i] && status == ABLATE_OK) {
            status = refuse_lacking(self, &order, file, error);
        } else if (self->wanted[i] && !order.wanted[i]) {
            AUTO_FREE char *path = path_join(set->home, file->name);
            data_approve(path);
        }
    }
    strings_free(order.passed_over);
    free(order.wanted);
    return status;
}

/* The first look takes no lock, so a data folder that is complete may be read-only. */
static ablate_status deliver(delivery *self, ablate_error *error) {
    data_set *set = self->set;
    self->offline = self->offline || offline_by_environment();
    self->wanted = memory_new(source_file_count(set->source), sizeof(bool));
    ablate_status status = self->mend ? fetch_module_load(&self->module, error) : ABLATE_OK;
    int lock = -1;
    const bool lacking = status == ABLATE_OK && find_wanted(self);
    if (lacking) {
        status = fetch_module_load(&self->module, error);
    }
    if (lacking && status == ABLATE_OK) {
        status = lock_home(&lock, set, error);
    }
    if (lock >= 0 && find_wanted(self)) {
        status = fill_home(self, error);
        data_set_refresh(set);
    }
    if (lock >= 0) {
        (void)close(lock);
    }
    if (status == ABLATE_OK && (lacking || self->mend)) {
        terminal_say("%s is %s.", set->name, lacking ? "ready" : "there already");
    }
    free(self->wanted);
    return status;
}

static ablate_status refuse_changed(const data_set *set, ablate_error *error) {
    for (size_t i = 0; i < set->paths.count; i++) {
        const char *path = set->paths.items[i];
        if (file_is_regular(path) && data_approval_of(path) == DATA_CHANGED_SINCE) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s has changed since it was fetched or verified; 'ablate data "
                               "fetch %s' checks it, and replaces it if it is damaged",
                               path, set->arguments);
        }
    }
    return ABLATE_OK;
}

ablate_status data_supply(const registry *plugins, const plan_setting *settings, size_t count,
                          bool offline, ablate_error *error) {
    AUTO(data_sets) sets = {0};
    TRY(data_sets_open_settings(&sets, plugins, settings, count, error));
    for (size_t i = 0; i < sets.count; i++) {
        data_set *set = sets.items[i];
        if (set->source) {
            TRY(deliver(&(delivery){.set = set, .offline = offline}, error));
        }
        if (set->source) {
            TRY(refuse_changed(set, error));
        }
    }
    return ABLATE_OK;
}

ablate_status data_fetch(data_set *set, ablate_error *error) {
    return deliver(&(delivery){.set = set, .mend = true}, error);
}

ablate_status data_import(data_set *set, const strings *paths, ablate_error *error) {
    for (size_t i = 0; i < paths->count; i++) {
        if (access(paths->items[i], R_OK) != 0) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s: %s", paths->items[i], strerror(errno));
        }
    }
    return deliver(&(delivery){.set = set, .mend = true, .local = paths}, error);
}
