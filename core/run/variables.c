#include "run/project.h"

#include "base/memory.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* These differ between the shells, machines and jobs that share a run folder, or are secrets. A
 * pattern must not catch a setting: LORA_RANK is no RANK, and DETERMINISTIC no TERM. */
// clang-format off
static const char *const incidental[] = {
    "_", "PATH", "*HOME", "*PWD", "USER", "USERNAME", "LOGNAME", "SHELL", "SHLVL", "TERM", "TERM_*",
    "COLORTERM", "LANG", "LC_*", "TZ", "DISPLAY", "COLUMNS", "LINES", "NO_COLOR", "CI", "GITHUB_*",
    "TMUX*", "STY", "SSH_*", "XDG_*", "DBUS_*", "TMP", "*TMPDIR", "*TMP_DIR", "TEMP", "SCRATCH*",
    "?SCRATCH", "LOCAL_SCRATCH", "*CACHE_DIR", "LD_*", "PYTHONPATH", "PYTHONUSERBASE",
    "PYTHONUNBUFFERED", "VIRTUAL_ENV*", "CONDA_*", "ABLATE_*", "*_VISIBLE_DEVICES",
    "GPU_DEVICE_ORDINAL", "*_NUM_THREADS", "HOST", "HOSTNAME", "*_ADDR", "PORT", "*_PORT", "RANK",
    "LOCAL_RANK", "NODE_RANK", "GLOBAL_RANK", "GROUP_RANK", "ROLE_RANK", "OMPI_*", "PMI_*", "PMIX_*",
    "SLURM*", "SBATCH_*", "SRUN_*", "ENVIRONMENT", "PBS_*", "LSB_*", "SGE_*", "KUBERNETES_*", "POD_*",
    "*JOB_ID", "*JOBID", "*JOB_NAME", "*RUN_ID", "*_PROXY", "*_proxy",
    "*_KEY", "*_KEY_ID", "*APIKEY", "TOKEN", "*_TOKEN", "*SECRET*", "*PASSWORD*", "*PASSWD*",
    "*_PASS", "*CREDENTIAL*", "*_AUTH", "*_DSN", "*WEBHOOK*", "DATABASE_URL", "*TRACKING_URI",
};
// clang-format on

static bool is_listed(const strings *depends, const char *mark, const char *name) {
    bool found = false;
    for (size_t i = 0; i < depends->count && !found; i++) {
        const char *pattern = string_after(depends->items[i], mark);
        found = pattern && fnmatch(pattern, name, 0) == 0;
    }
    return found;
}

static bool is_incidental(const char *name) {
    bool found = false;
    for (size_t i = 0; i < COUNT_OF(incidental) && !found; i++) {
        found = fnmatch(incidental[i], name, 0) == 0;
    }
    return found;
}

strings variables_choose(const strings *named, const strings *depends) {
    strings chosen = {0};
    for (char **entry = environ; *entry; entry++) {
        AUTO_FREE char *name = string_slice(*entry, strcspn(*entry, "="));
        const bool counts =
            is_listed(depends, "$", name) || (strings_contain(named, name) && !is_incidental(name));
        if (counts && getenv(name) && !is_listed(depends, "!$", name)) {
            strings_add(&chosen, name);
        }
    }
    return chosen;
}

static bool is_in_name(char letter) {
    return letter == '_' || (letter >= '0' && letter <= '9') || (letter >= 'A' && letter <= 'Z') ||
           (letter >= 'a' && letter <= 'z');
}

static bool follows(const char *code, const char *name, const char *mark) {
    const size_t length = strlen(mark);
    return (size_t)(name - code) >= length && memcmp(name - length, mark, length) == 0;
}

void variables_find(strings *named, const char *code) {
    for (const char *at = code; *(at += strcspn(at, "\"'${."));) {
        const char mark = *at++;
        const char *start = at;
        while (is_in_name(*at)) {
            at++;
        }
        const bool is_quoted = mark == *at && (mark == '"' || mark == '\'');
        if (at > start && (is_quoted || mark == '$' || follows(code, start, "${") ||
                           follows(code, start, "$ENV{") || follows(code, start, "env."))) {
            AUTO_FREE char *name = string_slice(start, (size_t)(at - start));
            if (getenv(name)) {
                strings_add_once(named, name);
            }
        }
    }
}
