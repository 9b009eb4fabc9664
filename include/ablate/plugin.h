/* What every plugin has: one exported descriptor, a table of options, and a way to report errors.
 *
 * How the ABI grows. Within a major version, structs gain fields at the end only, and zero or NULL
 * in a field means "not provided". A struct that a plugin fills in travels with its size; one that
 * the host fills in is reached through a pointer, never through an array. The few that are marked
 * "fixed" never change size. Rare abilities are extensions, fetched by name and revision. */
#ifndef ABLATE_PLUGIN_H
#define ABLATE_PLUGIN_H

#include <ablate/duration.h>

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* The host loads plugins of its own major version, up to its own minor version. */
#define ABLATE_ABI_MAJOR 1
#define ABLATE_ABI_MINOR 2

#ifdef __cplusplus
#define ABLATE_EXPORT extern "C" __attribute__((visibility("default")))
#else
#define ABLATE_EXPORT __attribute__((visibility("default")))
#endif

typedef enum ablate_status {
    ABLATE_OK = 0,
    ABLATE_BAD_INPUT, /* the user can mend it: an option, a file, a missing or too small device */
    ABLATE_FAILED,    /* anything else */
} ablate_status;

/* Fixed. The message gives the cause and, where there is one, the remedy. */
typedef struct ablate_error {
    char message[1024];
} ablate_error;

/* Writes the message and returns `status`, for `return ablate_fail(...)`. */
__attribute__((format(printf, 3, 4))) static inline ablate_status
ablate_fail(ablate_error *error, ablate_status status, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(error->message, sizeof error->message, format, arguments);
    va_end(arguments);
    return status;
}

/* Fixed. A list of whole numbers, written with spaces between them: `widths = 64 256 256`. */
typedef struct ablate_ints {
    int64_t count;
    int64_t values[16];
} ablate_ints;

/* Fixed. The same for real numbers. */
typedef struct ablate_reals {
    int64_t count;
    double values[16];
} ablate_reals;

/* An option's type, and the C type of the field that receives it. */
typedef enum ablate_option_type {
    ABLATE_OPTION_BOOL = 1,  /* bool */
    ABLATE_OPTION_INT,       /* int64_t */
    ABLATE_OPTION_REAL,      /* double */
    ABLATE_OPTION_CHOICE,    /* int: the index into `choices` */
    ABLATE_OPTION_TEXT,      /* const char *, which lives as long as the state */
    ABLATE_OPTION_PATH,      /* as text; a relative path starts at the file that gave it */
    ABLATE_OPTION_INTS,      /* ablate_ints */
    ABLATE_OPTION_REALS,     /* ablate_reals */
    ABLATE_OPTION_DURATION,  /* ablate_duration */
    ABLATE_OPTION_DURATIONS, /* ablate_durations */
    /* From ABI 1.2 on. */
    /* const char *: the keys NAME.WORD, however many, as the text of one JSON object. Numbers and
     * booleans are typed, all else is a string, and an empty value is left out. The preset is "".
     */
    ABLATE_OPTION_KEYWORDS,
    /* As text: package.Name or file.py:Name. Its source counts towards the results' identity, and
     * the training runs inside the user's Python, where `__main__.find(text)` gives the object. */
    ABLATE_OPTION_PYTHON,
} ablate_option_type;

/* One row of a plugin's option table, which ends with `{0}`. Validation, defaults, help, sweeps
 * and the stored configuration all come from it. */
typedef struct ablate_option {
    const char *name;
    ablate_option_type type;
    size_t offset;              /* of the field in the plugin's state */
    const char *preset;         /* the default, as a user would write it; NULL: must be given */
    double min, max;            /* inclusive, for numbers and lists; both 0: no limits */
    const char *const *choices; /* ends with NULL */
    const char *help;
} ablate_option;

/* Opens a row: `{ABLATE_OPTION(my_state, amount, REAL), .preset = "0.2", .help = "..."}`. */
#define ABLATE_OPTION(state, field, kind)                                                          \
    .name = #field, .type = ABLATE_OPTION_##kind, .offset = offsetof(state, field)

typedef enum ablate_kind {
    ABLATE_KIND_TRICK = 1,
    ABLATE_KIND_OPTIMIZER,
    ABLATE_KIND_SCHEDULE,
    ABLATE_KIND_DATASET,
    ABLATE_KIND_MODEL,
    ABLATE_KIND_BACKEND,
} ablate_kind;

/* The descriptor. A plugin exports one, as `ABLATE_EXPORT const ablate_plugin ablate_entry`.
 *
 * For each use of the plugin the host writes the options into `state_size` zeroed bytes, which each
 * callback gets as `state`. Keep no mutable globals: from ABI 1.2 on, uses may run in parallel. */
typedef struct ablate_plugin {
    /* Filled in by ABLATE_TRICK(hooks) and its siblings. */
    uint32_t abi_major, abi_minor;
    uint32_t size, option_size, hooks_size;
    ablate_kind kind;
    const void *hooks;

    const char *name;    /* lower-case letters, digits and underscores */
    const char *summary; /* one line */
    const ablate_option *options;
    size_t state_size;

    /* Refuses options that are wrong together. Runs in `ablate check`: no data, no device. */
    ablate_status (*check)(const void *state, ablate_error *error);
    /* Frees what the plugin itself allocated. The state may be half built. */
    void (*destroy)(void *state);
    /* The table of an optional ability, or NULL. */
    const void *(*extension)(const char *name, uint32_t revision);
} ablate_plugin;

#define ABLATE_ENTRY_SYMBOL "ablate_entry"

#define ABLATE_PLUGIN_OF(plugin_kind, table)                                                       \
    .abi_major = ABLATE_ABI_MAJOR, .abi_minor = ABLATE_ABI_MINOR, .size = sizeof(ablate_plugin),   \
    .option_size = sizeof(ablate_option), .hooks_size = sizeof(table), .kind = (plugin_kind),      \
    .hooks = &(table)

#endif
