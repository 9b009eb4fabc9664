#include "run/rebuild.h"

#include "base/members.h"
#include "base/memory.h"
#include "store/checkpoint_file.h"
#include "store/checkpoints.h"
#include "store/stored_plan.h"

/* From a stored plan or a checkpoint's header. No sources: its shipped code is this build's. */
static earlier_build read_build(const json_t *stored, const identities *known) {
    earlier_build build = {json_object(), json_object()};
    bool differs = false;
    FOR_EACH_MEMBER (label, unused, known->shipped) {
        json_t *then = json_object_get(json_object_get(stored, "sources"), label);
        json_object_set(build.sources, label, then);
        differs = differs || (then && !json_equal(then, json_object_get(known->sources, label)));
    }
    if (!differs) {
        json_object_clear(build.sources);
        return build;
    }
    earlier_build_note_keys(&build, json_object_get(stored, "config"));
    FOR_EACH_ELEMENT (setting, json_object_get(stored, "settings")) {
        json_auto_t *config = stored_setting_object(stored, setting, "config");
        earlier_build_note_keys(&build, config);
    }
    return build;
}

static void earlier_build_free(earlier_build *build) {
    json_decref(build->sources);
    json_decref(build->keys);
}

/* No digests if it is this build. */
static identities identify_as(const earlier_build *build, const rebuild_context *context) {
    identities then = {0};
    ablate_error ignored;
    if (json_object_size(build->sources) > 0 &&
        identities_begin_as(&then, build, context->experiment, context->plugins, context->files,
                            &ignored) == ABLATE_OK) {
        identities_finish(&then, context->experiment, context->plugins, context->files,
                          context->backend, context->kernels);
    } else {
        identities_free(&then);
    }
    return then;
}

typedef struct folder_history {
    const records_store *store;
    json_t *accepted; /* by all of its plans */
    json_t *records;  /* identity -> how many; made when it is first needed */
    strings checkpoints;
} folder_history;

static hash accepted_for(const folder_history *self, hash identity) {
    const char *accepted = member_text(self->accepted, identity.hex);
    if (accepted) {
        (void)snprintf(identity.hex, sizeof identity.hex, "%s", accepted);
    }
    return identity;
}

/* Its records and checkpoints, and one more for having been planned at all. */
static size_t count_work(folder_history *self, hash identity) {
    if (!self->records) {
        self->records = json_object();
        FOR_EACH_ELEMENT (stored, records_plans(self->store)) {
            FOR_EACH_ELEMENT (setting, json_object_get(stored, "settings")) {
                json_object_set_new(self->records, member_text(setting, "identity"),
                                    json_integer(1));
            }
        }
        for (size_t i = 0; i < records_count(self->store); i++) {
            const char *key = records_at(self->store, i)->identity;
            json_object_set_new(self->records, key,
                                json_integer(member_int(self->records, key) + 1));
        }
    }
    size_t count = (size_t)member_int(self->records, identity.hex);
    for (size_t i = 0; i < self->checkpoints.count; i++) {
        count += string_after(identity.hex, self->checkpoints.items[i]) != NULL;
    }
    return count;
}

/* Of several builds, the one that has done most: a run may have begun afresh by mistake. */
static void prefer_earlier(hash *best, folder_history *history, const earlier_build *build,
                           const rebuild_context *context) {
    AUTO(identities) then = identify_as(build, context);
    for (size_t i = 0; then.digests && i < context->experiment->setting_count; i++) {
        const hash candidate = accepted_for(history, then.digests[i]);
        const size_t work = count_work(history, candidate);
        if (work > 0 && work >= count_work(history, best[i])) {
            best[i] = candidate;
        }
    }
}

size_t rebuild_carry_on(identities *known, json_t *accepted, const rebuild_context *context,
                        const records_store *store, const char *folder, bool accepts) {
    const json_t *plans = records_plans(store);
    const size_t count = context->experiment->setting_count;
    folder_history history = {store, json_object(), NULL, checkpoints_list_identities(folder)};
    FOR_EACH_ELEMENT (stored, plans) {
        json_object_update_missing(history.accepted, json_object_get(stored, "rebuilds"));
    }
    AUTO_FREE hash *best = memory_new(count, sizeof *best);
    for (size_t i = 0; i < count; i++) {
        best[i] = accepted_for(&history, known->digests[i]);
    }
    /* The oldest first, so that the newest wins a tie. For a mere hint, only that one is tried. */
    json_auto_t *last = NULL;
    for (size_t i = accepts ? json_array_size(plans) : 1; i-- > 0;) {
        AUTO(earlier_build) build = read_build(json_array_get(plans, i), known);
        json_t *both = json_pack("[O, O]", build.sources, build.keys);
        if (!json_equal(both, last)) {
            prefer_earlier(best, &history, &build, context);
        }
        json_decref(last);
        last = both;
    }
    size_t parted = 0;
    for (size_t i = 0; i < count; i++) {
        const hash own = known->digests[i];
        const hash usual = accepted_for(&history, own);
        parted += !string_equal(best[i].hex, usual.hex);
        known->digests[i] = accepts ? best[i] : usual;
        if (!string_equal(known->digests[i].hex, own.hex)) {
            json_object_set_new(accepted, own.hex, json_string(known->digests[i].hex));
        }
    }
    strings_free(&history.checkpoints);
    json_decref(history.records);
    json_decref(history.accepted);
    return parted;
}

hash rebuild_match_checkpoint(const identities *known, const rebuild_context *context,
                              const char *path) {
    hash match = {""};
    checkpoint_reader file;
    ablate_error ignored;
    if (checkpoint_open(&file, path, &ignored) == ABLATE_OK) {
        AUTO(earlier_build) build = read_build(file.header, known);
        AUTO(identities) then = identify_as(&build, context);
        if (then.digests &&
            string_equal(then.digests[0].hex, member_or_empty(file.header, "identity"))) {
            match = then.digests[0];
        }
    }
    checkpoint_close(&file);
    return match;
}
