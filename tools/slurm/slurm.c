#include "slurm/slurm.h"

#include "base/memory.h"
#include "base/spawn.h"
#include "base/text.h"

#include <errno.h>
#include <string.h>

enum { DEFAULT_ARRAY_LIMIT = 1001 };

static size_t number_after(const char *report, const char *name, size_t otherwise) {
    const char *found = strstr(report, name);
    if (!found) {
        return otherwise;
    }
    found += strlen(name);
    char *end = NULL;
    const char *digits = found + strspn(found, " =");
    const size_t number = strtoul(digits, &end, 10);
    return end == digits ? otherwise : number;
}

/* MaxArraySize bounds the index, and max_array_tasks the count; indices from 0 meet both. */
size_t slurm_array_limit(void) {
    AUTO(text) report = {0};
    char *const words[] = {"scontrol", "show", "config", NULL};
    (void)spawn_run((spawn_request){words, .errors = SPAWN_NO_FILE}, &report);
    const size_t size = number_after(text_string(&report), "MaxArraySize", DEFAULT_ARRAY_LIMIT);
    const size_t tasks = number_after(text_string(&report), "max_array_tasks", size);
    return tasks < size ? tasks : size;
}

ablate_status slurm_submit(char **job_id, const char *script_path, const strings *options,
                           ablate_error *error) {
    AUTO(text) answer = {0};
    AUTO(strings) words = string_split("sbatch --parsable", " ");
    strings_extend(&words, options);
    strings_add(&words, script_path);
    const int failure = spawn_run((spawn_request){words.items}, &answer);
    const int cause = errno;
    /* "ID" or "ID;CLUSTER", perhaps after lines that the site adds. */
    AUTO(strings) lines = string_split(text_string(&answer), "\n");
    const char *last = lines.count ? lines.items[lines.count - 1] : "";
    *job_id = failure ? NULL : string_slice(last, strcspn(last, ";"));
    if (failure > 0) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "sbatch did not accept the job");
    }
    if (failure) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "cannot run sbatch: %s\nsubmit from a machine that has Slurm, or use "
                           "'ablate run --shard I/N'",
                           strerror(cause));
    }
    return ABLATE_OK;
}
