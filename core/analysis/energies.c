#include "analysis/energies.h"

#include "base/members.h"
#include "store/journal.h"

#include <math.h>

static void add_pass(json_t *observed, const json_t *journal) {
    const double started_at = member_number(journal, "started_at");
    size_t i = 0;
    json_t *row = NULL;
    json_array_foreach(json_object_get(journal, "settings"), i, row) {
        const char *identity = member_or_empty(row, "identity");
        const json_t *held = json_object_get(observed, identity);
        if (member_number(row, "trial_j") > 0 &&
            !(member_number(held, "started_at") > started_at)) {
            (void)json_object_set_new(row, "started_at", json_real(started_at));
            (void)json_object_set(observed, identity, row);
        }
    }
}

void energies_read(results *subject, const char *folder) {
    json_t *passes = journals_read(folder, "energy");
    size_t i = 0;
    json_t *journal = NULL;
    json_array_foreach(passes, i, journal) {
        const char *device = journal_device(journal);
        if (!json_object_get(subject->energies, device)) {
            (void)json_object_set_new(subject->energies, device, json_object());
        }
        add_pass(json_object_get(subject->energies, device), journal);
    }
    json_decref(passes);
}

double energies_trial_j(const results *subject, const results_setting *setting,
                        const char *device) {
    const json_t *observed = json_object_get(subject->energies, device);
    return member_number(json_object_get(observed, member_text(setting->entry, "identity")),
                         "trial_j");
}

const char *energies_device(const results *subject, const char *preferred) {
    const char *chosen = NULL;
    size_t most = 0;
    const char *device = NULL;
    json_t *observed = NULL;
    json_object_foreach(subject->energies, device, observed) {
        size_t measured = 0;
        for (size_t i = 0; i < subject->setting_count; i++) {
            measured += !isnan(energies_trial_j(subject, &subject->settings[i], device));
        }
        if (measured > 0 && string_equal(device, preferred)) {
            return device;
        }
        chosen = measured > most ? device : chosen;
        most = measured > most ? measured : most;
    }
    return chosen;
}
