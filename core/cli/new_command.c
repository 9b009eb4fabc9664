/* Copies a folder of templates/, with the user's name for the word "starter". */
#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/suggest.h"
#include "cli/commands.h"
#include "loader/descriptor.h"
#include "loader/registry.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_NAME = 40, LARGEST_TEMPLATE = 1 << 20, FILE_COUNT = 3 };

/* In the order of `ablate_kind`. */
#define KINDS "trick|optimizer|schedule|dataset|model"

static ablate_status check_name(ablate_kind kind, const char *name, ablate_error *error) {
    if (!descriptor_name_is_valid(name) || strlen(name) > LONGEST_NAME) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "a plugin's name has up to %d lower-case letters, digits and "
                           "underscores, unlike '%.80s'",
                           LONGEST_NAME, name);
    }
    AUTO_POINTER(registry) *plugins = NULL;
    TRY(registry_open(&plugins, error));
    const plugin *taken = registry_find(plugins, kind, name);
    return taken ? ablate_fail(error, ABLATE_BAD_INPUT,
                               "the %s '%s' already exists, in %s; choose another name",
                               plugin_kind_name(kind), name, taken->path)
                 : ABLATE_OK;
}

/* This program's path, as one shell word on the right of a Makefile's `=`. */
static char *program_for_make(void) {
    AUTO_FREE char *program = path_of_program();
    text word = {0};
    text_add_char(&word, '\'');
    for (const char *next = program; *next; next++) {
        text_add(&word, *next == '\'' ? "'\\'" : *next == '$' ? "$" : *next == '#' ? "\\" : "");
        text_add_char(&word, *next);
    }
    text_add_char(&word, '\'');
    return text_take(&word);
}

static text fill_in(const char *pattern, const char *name) {
    AUTO_FREE char *program = program_for_make();
    text filled = {0};
    while (*pattern) {
        const char *after_name = string_after(pattern, "starter");
        const char *after_program = string_after(pattern, "@ABLATE@");
        if (after_name || after_program) {
            text_add(&filled, after_name ? name : program);
            pattern = after_name ? after_name : after_program;
        } else {
            text_add_char(&filled, *pattern++);
        }
    }
    return filled;
}

static ablate_status copy_template(const char *to, const char *from, const char *name,
                                   ablate_error *error) {
    AUTO(text) pattern = {0};
    TRY(file_read(&pattern, from, LARGEST_TEMPLATE, error));
    AUTO(text) content = fill_in(text_string(&pattern), name);
    return file_write(to, &content, error);
}

/* Leaves all of the files, or nothing. */
static ablate_status write_starter(const char *kind, const char *name, ablate_error *error) {
    if (mkdir(name, 0777) != 0) {
        return errno == EEXIST
                   ? ablate_fail(error, ABLATE_BAD_INPUT,
                                 "./%s already exists; choose another name, or move it", name)
                   : ablate_fail(error, ABLATE_BAD_INPUT, "cannot create ./%s: %s", name,
                                 strerror(errno));
    }
    AUTO_FREE char *templates = path_shipped("templates");
    char *sources[FILE_COUNT] = {string_printf("%s/%s/starter.c", templates, kind),
                                 string_printf("%s/%s/starter.ini", templates, kind),
                                 string_printf("%s/Makefile", templates)};
    char *copies[FILE_COUNT] = {string_printf("%s/%s.c", name, name),
                                string_printf("%s/%s.ini", name, name),
                                string_printf("%s/Makefile", name)};
    ablate_status status = ABLATE_OK;
    for (int i = 0; i < FILE_COUNT && status == ABLATE_OK; i++) {
        status = copy_template(copies[i], sources[i], name, error);
    }
    for (int i = 0; i < FILE_COUNT; i++) {
        if (status != ABLATE_OK) {
            (void)unlink(copies[i]);
        }
        free(copies[i]);
        free(sources[i]);
    }
    if (status != ABLATE_OK) {
        (void)rmdir(name);
    }
    return status;
}

static ablate_status start_plugin(cli_call *call, ablate_error *error) {
    const char *name = call->operands.items[1];
    const int index = suggest_find(call->operands.items[0], string_split(KINDS, "|"),
                                   "there is no kind of plugin", error);
    const ablate_kind kind = (ablate_kind)(ABLATE_KIND_TRICK + index);
    TRY(index < 0 ? ABLATE_BAD_INPUT : check_name(kind, name, error));
    TRY(write_starter(plugin_kind_name(kind), name, error));
    printf("Wrote a working %s to %s/: %s.c, %s.ini and a Makefile. Next:\n\n"
           "  cd %s\n  make run\n\n"
           "That builds %s.so and runs: ABLATE_PLUGIN_PATH=. ablate run %s.ini\n",
           plugin_kind_name(kind), name, name, name, name, name, name);
    return ABLATE_OK;
}

const cli_command new_command = {
    .name = "new",
    .summary = "Write a working plugin, its Makefile and an experiment into ./NAME/",
    .operands = KINDS " NAME",
    .min_operands = 2,
    .max_operands = 2,
    .example = "ablate new trick my_noise && cd my_noise && make run",
    .run = start_plugin,
};
