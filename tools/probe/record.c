#include "probe/record.h"

#include "base/file.h"
#include "base/members.h"

#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const char *const verdict_names[] = {"ok", "skipped", "warning", "invalid"};

static const json_t *outcome_of(const json_t *record, probe_check check) {
    return json_object_get(json_object_get(record, "checks"), probe_check_names[check]);
}

verdict record_verdict(const json_t *record, probe_check check) {
    for (int i = VERDICT_OK; i <= VERDICT_INVALID; i++) {
        if (string_equal(member_or_empty(outcome_of(record, check), "status"), verdict_names[i])) {
            return (verdict)i;
        }
    }
    return VERDICT_SKIPPED;
}

const char *record_note(const json_t *record, probe_check check) {
    return member_or_empty(outcome_of(record, check), "note");
}

bool record_is_valid(const json_t *record) {
    for (int check = 0; check < CHECK_COUNT; check++) {
        if (record_verdict(record, (probe_check)check) == VERDICT_INVALID) {
            return false;
        }
    }
    return true;
}

char *record_machine(const json_t *record) {
    const double count = member_number(record, "device_count");
    const char *type = member_or_empty(record, "device");
    return count > 1 ? string_printf("%g x %s", count, type) : string_copy(type);
}

ablate_status record_append(const char *path, const json_t *record, ablate_error *error) {
    char *dumped = json_dumps(record, JSON_COMPACT | JSON_REAL_PRECISION(PROBE_DIGITS));
    char *line = dumped ? string_printf("%s\n", dumped) : string_copy("");
    const int cause = file_append(path, line) ? 0 : errno;
    free(line);
    free(dumped);
    return cause ? ablate_fail(error, record ? ABLATE_FAILED : ABLATE_BAD_INPUT,
                               "%s: cannot save the probe: %s", path, strerror(cause))
                 : ABLATE_OK;
}
