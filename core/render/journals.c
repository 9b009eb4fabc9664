#include "render/journals.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "store/journal.h"

#include <string.h>

static const struct {
    const char *kind; /* also the name of the command */
    grid *(*view)(const json_t *journals);
} parts[] = {
    [PART_PHASES] = {"run", view_phases},
    [PART_ENERGY] = {"energy", view_energy},
    [PART_TIMING] = {"time", view_timing},
};

bool journals_have_part(table_part part) {
    return part < COUNT_OF(parts) && parts[part].view;
}

/* Marks the rows of settings that have another identity in the folder's newest plan. */
static void mark_outdated(json_t *journal, const json_t *planned) {
    const json_t *rows = json_object_get(journal, "settings");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        const json_t *now = json_object_get(planned, member_or_empty(row, "setting"));
        if (now && !json_equal(now, json_object_get(row, "identity"))) {
            json_object_set_new(row, "outdated", json_true());
        }
    }
}

/* {name: identity}, as a new object. */
static json_t *planned_identities(const char *folder) {
    records_store *store = records_store_new();
    ablate_error ignored;
    (void)records_read_folder(store, folder, &ignored);
    const json_t *settings = json_object_get(records_newest_plan(store, folder), "settings");
    json_t *planned = json_object();
    for (size_t i = 0; i < json_array_size(settings); i++) {
        const json_t *setting = json_array_get(settings, i);
        json_object_set(planned, member_or_empty(setting, "name"),
                        json_object_get(setting, "identity"));
    }
    records_store_free(store);
    return planned;
}

/* A pass that was stopped before its first result hides no earlier one. */
static void choose_passes(json_t *passes, const char *folder, bool older) {
    json_t *planned = planned_identities(folder);
    strings devices = {0};
    for (size_t i = json_array_size(passes); i-- > 0;) {
        json_t *journal = json_array_get(passes, i);
        const char *device = journal_device(journal);
        if (json_array_size(json_object_get(journal, "settings")) == 0 ||
            (!older && strings_contain(&devices, device))) {
            json_array_remove(passes, i);
        } else {
            strings_add(&devices, device);
            mark_outdated(journal, planned);
        }
    }
    strings_free(&devices);
    json_decref(planned);
}

static void keep_device(json_t *journals, const char *wanted) {
    for (size_t i = json_array_size(journals); wanted && i-- > 0;) {
        if (!strcasestr(journal_device(json_array_get(journals, i)), wanted)) {
            json_array_remove(journals, i);
        }
    }
}

grid *journals_table(table_part part, const char *const *folders, size_t count, bool older,
                     const char *device) {
    json_t *journals = json_array();
    for (size_t i = 0; i < count; i++) {
        json_t *own = journals_read(folders[i], parts[part].kind);
        if (part != PART_PHASES && json_array_size(own) > 0) {
            choose_passes(own, folders[i], older);
        }
        json_array_extend(journals, own);
        json_decref(own);
    }
    keep_device(journals, device);
    grid *table = json_array_size(journals) > 0 ? parts[part].view(journals) : NULL;
    json_decref(journals);
    return table;
}

ablate_status journals_print(FILE *out, const char *const *folders, size_t count, bool older,
                             const print_request *request, ablate_error *error) {
    const char *name = table_part_names[request->part];
    for (size_t i = 0; i < count; i++) {
        if (!file_is_folder(folders[i])) {
            return ablate_fail(error, ABLATE_BAD_INPUT, "%s: --part %s needs a run folder",
                               folders[i], name);
        }
    }
    grid *table = journals_table(request->part, folders, count, older, request->device);
    if (!table) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "--part %s: nothing is recorded%s; 'ablate %s FILE' records it", name,
                           request->device ? " for that --device" : "", parts[request->part].kind);
    }
    grid_print(out, table, request->format);
    grid_free(table);
    return ABLATE_OK;
}
