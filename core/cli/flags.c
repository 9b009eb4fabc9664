#include "cli/flags.h"

#include "base/memory.h"
#include "base/number.h"
#include "base/suggest.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_FLAGS = 64, HELP_COLUMN = 26, HELP_WIDTH = 100 };

static size_t flag_count(const cli_command *command) {
    size_t count = 0;
    while (command->flags && command->flags[count].name) {
        count++;
    }
    return count;
}

static void join_choices(char *out, size_t size, const cli_flag *flag) {
    size_t used = 0;
    out[0] = '\0';
    for (size_t i = 0; flag->choices[i] && used < size; i++) {
        used += (size_t)snprintf(out + used, size - used, "%s%s", i ? "|" : "", flag->choices[i]);
    }
}

static ablate_status check_range(const cli_flag *flag, double number, const char *value,
                                 ablate_error *error) {
    if ((flag->min == 0 && flag->max == 0) || (number >= flag->min && number <= flag->max)) {
        return ABLATE_OK;
    }
    return ablate_fail(error, ABLATE_BAD_INPUT, "--%s must be from %.15g to %.15g, not %s",
                       flag->name, flag->min, flag->max, value);
}

static ablate_status store_int(int64_t *field, const cli_flag *flag, const char *value,
                               ablate_error *error) {
    if (!number_parse_int(value, field)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--%s takes a whole number, not '%s'",
                           flag->name, value);
    }
    return check_range(flag, (double)*field, value, error);
}

static ablate_status store_real(double *field, const cli_flag *flag, const char *value,
                                ablate_error *error) {
    if (!number_parse_real(value, field)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--%s takes a number such as 0.5, not '%s'",
                           flag->name, value);
    }
    return check_range(flag, *field, value, error);
}

static ablate_status store_choice(int *field, const cli_flag *flag, const char *value,
                                  ablate_error *error) {
    for (int i = 0; flag->choices[i]; i++) {
        if (string_equal_fold(flag->choices[i], value)) {
            *field = i;
            return ABLATE_OK;
        }
    }
    char choices[256];
    join_choices(choices, sizeof choices, flag);
    return ablate_fail(error, ABLATE_BAD_INPUT, "--%s takes one of %s, not '%s'", flag->name,
                       choices, value);
}

static void append_word(cli_words *words, const char *word) {
    *ARRAY_PUSH(words->items, words->count) = word;
}

static ablate_status store(void *options, const cli_flag *flag, const char *value,
                           ablate_error *error) {
    void *field = (char *)options + flag->offset;
    switch (flag->type) {
    case CLI_FLAG_SWITCH:
        *(bool *)field = true;
        break;
    case CLI_FLAG_TEXT:
        *(const char **)field = value;
        break;
    case CLI_FLAG_WORDS:
        append_word(field, value);
        break;
    case CLI_FLAG_INT:
        return store_int(field, flag, value, error);
    case CLI_FLAG_REAL:
        return store_real(field, flag, value, error);
    case CLI_FLAG_CHOICE:
        return store_choice(field, flag, value, error);
    }
    return ABLATE_OK;
}

static ablate_status refuse_flag(const cli_command *command, const char *word, size_t length,
                                 ablate_error *error) {
    strings names = {0};
    for (size_t i = 0; i < flag_count(command); i++) {
        strings_adopt(&names, string_printf("--%s", command->flags[i].name));
    }
    strings_add(&names, "--help");
    char *given = string_slice(word, length);
    char *hint = suggest_hint(given, &names);
    ablate_fail(error, ABLATE_BAD_INPUT, "%s has no flag '%s'%s", command->name, given, hint);
    free(hint);
    free(given);
    strings_free(&names);
    return ABLATE_BAD_INPUT;
}

static const cli_flag *find_flag(const cli_command *command, const char *word, size_t length) {
    if (strncmp(word, "--", 2) != 0) {
        return NULL;
    }
    for (size_t i = 0; i < flag_count(command); i++) {
        const char *name = command->flags[i].name;
        if (strlen(name) == length - 2 && strncmp(name, word + 2, length - 2) == 0) {
            return &command->flags[i];
        }
    }
    return NULL;
}

typedef struct parser {
    const cli_command *command;
    cli_words words;
    size_t next;
    bool given[MAX_FLAGS];
} parser;

static ablate_status parse_flag(parser *self, void *options, const char *word,
                                ablate_error *error) {
    size_t length = strcspn(word, "=");
    const cli_flag *flag = find_flag(self->command, word, length);
    if (!flag) {
        return refuse_flag(self->command, word, length, error);
    }
    bool *given = &self->given[flag - self->command->flags];
    if (*given && flag->type != CLI_FLAG_WORDS) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--%s is given twice", flag->name);
    }
    *given = true;

    const char *value = word[length] ? word + length + 1 : NULL;
    if (flag->type == CLI_FLAG_SWITCH) {
        return value ? ablate_fail(error, ABLATE_BAD_INPUT, "--%s takes no value", flag->name)
                     : store(options, flag, NULL, error);
    }
    if (!value && self->next < self->words.count &&
        strncmp(self->words.items[self->next], "--", 2) != 0) {
        value = self->words.items[self->next++];
    }
    if (!value || !*value) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "--%s needs a value", flag->name);
    }
    return store(options, flag, value, error);
}

static ablate_status store_presets(const parser *self, void *options, ablate_error *error) {
    ablate_status status = ABLATE_OK;
    for (size_t i = 0; i < flag_count(self->command) && status == ABLATE_OK; i++) {
        const cli_flag *flag = &self->command->flags[i];
        if (flag->preset && !self->given[i]) {
            status = store(options, flag, flag->preset, error);
        }
    }
    return status;
}

static ablate_status check_operands(const cli_command *command, cli_words operands,
                                    ablate_error *error) {
    if (operands.count < command->min_operands) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s needs %s; see 'ablate %s --help'",
                           command->name, command->operands, command->name);
    }
    if (operands.count > command->max_operands) {
        return ablate_fail(error, ABLATE_BAD_INPUT,
                           "'%s' is one word too many for %s; see 'ablate %s --help'",
                           operands.items[command->max_operands], command->name, command->name);
    }
    return ABLATE_OK;
}

static bool asks_for_help(cli_words words) {
    for (size_t i = 0; i < words.count && strcmp(words.items[i], "--") != 0; i++) {
        if (strcmp(words.items[i], "--help") == 0 || strcmp(words.items[i], "-h") == 0) {
            return true;
        }
    }
    return false;
}

ablate_status cli_parse(cli_parsed *parsed, const cli_command *command, cli_words words,
                        ablate_error *error) {
    assert(flag_count(command) <= MAX_FLAGS);
    *parsed = (cli_parsed){.options = memory_new(1, command->options_size + 1),
                           .wants_help = asks_for_help(words)};
    if (parsed->wants_help) {
        return ABLATE_OK;
    }

    parser self = {.command = command, .words = words};
    bool flags_ended = false;
    ablate_status status = ABLATE_OK;
    while (self.next < words.count && status == ABLATE_OK) {
        const char *word = words.items[self.next++];
        if (flags_ended || word[0] != '-' || word[1] == '\0') {
            append_word(&parsed->operands, word);
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else {
            status = parse_flag(&self, parsed->options, word, error);
        }
    }
    if (status == ABLATE_OK) {
        status = store_presets(&self, parsed->options, error);
    }
    return status == ABLATE_OK ? check_operands(command, parsed->operands, error) : status;
}

void cli_parsed_free(cli_parsed *parsed, const cli_command *command) {
    for (size_t i = 0; parsed->options && i < flag_count(command); i++) {
        const cli_flag *flag = &command->flags[i];
        if (flag->type == CLI_FLAG_WORDS) {
            free((void *)((cli_words *)((char *)parsed->options + flag->offset))->items);
        }
    }
    free(parsed->options);
    free((void *)parsed->operands.items);
}

/* Prints `words` in the help's second column; the cursor is at `column`. */
static void print_wrapped(FILE *out, const char *words, int column) {
    bool line_is_empty = true;
    while (*words) {
        int length = (int)strcspn(words, " ");
        if (line_is_empty ? column >= HELP_COLUMN : column + 1 + length > HELP_WIDTH) {
            (void)fputc('\n', out);
            column = 0;
        }
        int gap = column < HELP_COLUMN ? HELP_COLUMN - column : 1;
        column += fprintf(out, "%*s%.*s", gap, "", length, words);
        line_is_empty = false;
        words += length;
        words += strspn(words, " ");
    }
    (void)fputc('\n', out);
}

static void print_flag(FILE *out, const cli_flag *flag) {
    char value[256] = "";
    if (flag->value) {
        (void)snprintf(value, sizeof value, "%s", flag->value);
    } else if (flag->type == CLI_FLAG_CHOICE) {
        join_choices(value, sizeof value, flag);
    }
    char help[1024];
    if (flag->preset) {
        (void)snprintf(help, sizeof help, "%s (default: %s)", flag->help, flag->preset);
    } else {
        (void)snprintf(help, sizeof help, "%s", flag->help);
    }
    print_wrapped(out, help, fprintf(out, "  --%s%s%s", flag->name, *value ? " " : "", value));
}

void cli_print_help(FILE *out, const cli_command *command) {
    bool has_flags = flag_count(command) > 0;
    (void)fprintf(out, "Usage: ablate %s%s%s%s\n", command->name, command->operands ? " " : "",
                  command->operands ? command->operands : "", has_flags ? " [FLAG...]" : "");
    if (command->summary) {
        (void)fprintf(out, "\n%s\n", command->summary);
    }
    if (has_flags) {
        (void)fputs("\nFlags:\n", out);
    }
    for (size_t i = 0; i < flag_count(command); i++) {
        print_flag(out, &command->flags[i]);
    }
    if (!command->example) {
        return;
    }
    (void)fprintf(out, "\nExample%s:\n", strchr(command->example, '\n') ? "s" : "");
    for (const char *line = command->example; *line;) {
        int length = (int)strcspn(line, "\n");
        (void)fprintf(out, "  %.*s\n", length, line);
        line += length + (line[length] == '\n');
    }
}
