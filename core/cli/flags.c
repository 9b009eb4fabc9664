#include "cli/flags.h"

#include "base/memory.h"
#include "base/status.h"
#include "base/suggest.h"
#include "loader/option.h"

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

int cli_flag_length(const ablate_option *flag) {
    return (int)strcspn(flag->name, " ");
}

char *cli_flag_usage(const ablate_option *flag) {
    text usage = {0};
    text_printf(&usage, "--%s", flag->name);
    for (size_t i = 0; flag->choices && flag->choices[i] && !strchr(flag->name, ' '); i++) {
        text_printf(&usage, "%c%s", i ? '|' : ' ', flag->choices[i]);
    }
    return text_take(&usage);
}

char *cli_flag_help(const ablate_option *flag) {
    return flag->preset ? string_printf("%s (default: %s)", flag->help, flag->preset)
                        : string_copy(flag->help);
}

static ablate_status refuse_use(const ablate_option *flag, const char *flaw, ablate_error *error) {
    return ablate_fail(error, ABLATE_BAD_INPUT, "--%.*s %s", cli_flag_length(flag), flag->name,
                       flaw);
}

/* Texts stay as they are, since a path need not be UTF-8. */
static ablate_status store(void *options, const ablate_option *flag, const char *value,
                           ablate_error *error) {
    void *field = (char *)options + flag->offset;
    if (flag->type == CLI_FLAG_TEXT) {
        *(const char **)field = value;
    } else if (flag->type == CLI_FLAG_WORDS) {
        cli_words *words = field;
        *ARRAY_PUSH(words->items, words->count) = value;
    } else if (!option_store(options, flag, value)) {
        AUTO_FREE char *expected = option_describe(flag);
        return ablate_fail(error, ABLATE_BAD_INPUT, "--%.*s takes %s, not '%s'%s",
                           cli_flag_length(flag), flag->name, expected, value,
                           has_decimal_comma(value) ? "; decimals use a point" : "");
    }
    return ABLATE_OK;
}

static ablate_status refuse_flag(const cli_command *command, const char *word, size_t length,
                                 ablate_error *error) {
    AUTO(strings) names = {0};
    for (size_t i = 0; i < flag_count(command); i++) {
        strings_printf(&names, "--%.*s", cli_flag_length(&command->flags[i]),
                       command->flags[i].name);
    }
    strings_add(&names, "--help");
    AUTO_FREE char *given = string_slice(word, length);
    AUTO_FREE char *complaint = string_join(command->name, " has no flag");
    return suggest_refuse(complaint, given, &names, error);
}

static const ablate_option *find_flag(const cli_command *command, const char *word, size_t length) {
    if (strncmp(word, "--", 2) != 0) {
        return NULL;
    }
    for (size_t i = 0; i < flag_count(command); i++) {
        const ablate_option *flag = &command->flags[i];
        if ((size_t)cli_flag_length(flag) == length - 2 &&
            strncmp(flag->name, word + 2, length - 2) == 0) {
            return flag;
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
    const ablate_option *flag = find_flag(self->command, word, length);
    if (!flag) {
        return refuse_flag(self->command, word, length, error);
    }
    bool *given = &self->given[flag - self->command->flags];
    if (*given && flag->type != CLI_FLAG_WORDS) {
        return refuse_use(flag, "is given twice", error);
    }
    *given = true;

    const char *value = word[length] ? word + length + 1 : NULL;
    if (flag->type == CLI_FLAG_SWITCH) {
        return value ? refuse_use(flag, "takes no value", error)
                     : store(options, flag, "true", error);
    }
    if (!value && self->next < self->words.count &&
        strncmp(self->words.items[self->next], "--", 2) != 0) {
        value = self->words.items[self->next++];
    }
    if (!value || !*value) {
        return refuse_use(flag, "needs a value", error);
    }
    return store(options, flag, value, error);
}

static ablate_status store_presets(const parser *self, void *options, ablate_error *error) {
    for (size_t i = 0; i < flag_count(self->command); i++) {
        const ablate_option *flag = &self->command->flags[i];
        if (flag->preset && !self->given[i]) {
            TRY(store(options, flag, flag->preset, error));
        }
    }
    return ABLATE_OK;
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
    while (self.next < words.count) {
        const char *word = words.items[self.next++];
        if (flags_ended || word[0] != '-' || word[1] == '\0') {
            *ARRAY_PUSH(parsed->operands.items, parsed->operands.count) = word;
        } else if (strcmp(word, "--") == 0) {
            flags_ended = true;
        } else {
            TRY(parse_flag(&self, parsed->options, word, error));
        }
    }
    TRY(store_presets(&self, parsed->options, error));
    return check_operands(command, parsed->operands, error);
}

void cli_parsed_free(cli_parsed *parsed, const cli_command *command) {
    for (size_t i = 0; parsed->options && i < flag_count(command); i++) {
        const ablate_option *flag = &command->flags[i];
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

static void print_flag(FILE *out, const ablate_option *flag) {
    AUTO_FREE char *usage = cli_flag_usage(flag);
    AUTO_FREE char *help = cli_flag_help(flag);
    print_wrapped(out, help, fprintf(out, "  %s", usage));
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
