#include "run/project.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/terminal.h"
#include "run/program.h"
#include "run/python.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* More sources than this enter each setting's identity as one digest. */
enum { MOST_SOURCES_APART = 256, LONGEST_SCRIPT = 1 << 18, LONGEST_SOURCE = 1 << 22 };

#define TOKEN_SEPARATORS " \t\n;&|()<>\"'`=!"
#define UNKNOWN_ENVIRONMENT "unknown"

typedef struct project {
    const plan *experiment;
    const strings *depends;
    fingerprints *files;
    strings roots;     /* folders of code, as seen from the experiment's */
    strings pythons;   /* paths */
    strings variables; /* NAME=VALUE, of those that tell Python where modules are */
    strings named;     /* variables, in code that no walk finds: the words, and a script with #! */
} project;

/* Two modules or environments may have one label; then both count. */
static void use_hash(json_t *used, const char *kind, const char *name, const char *content) {
    AUTO_FREE char *label = string_printf("%s %s", kind, name);
    AUTO_FREE char *safe = terminal_safe(label);
    const char *earlier = member_text(used, safe);
    AUTO_FREE char *both = earlier && !string_equal(earlier, content)
                               ? string_printf("%s %s", earlier, content)
                               : NULL;
    json_object_set_new(used, safe,
                        json_string(both ? hash_bytes(both, strlen(both)).hex : content));
}

static hash content_of(const project *self, const char *name) {
    AUTO_FREE char *path = path_join(self->experiment->folder, name);
    return fingerprints_hash(self->files, path, SOURCE_READ_BY_TRIALS);
}

/* See `file_content`. */
static char *text_of(const project *self, const char *name, size_t limit) {
    AUTO_FREE char *path = path_join(self->experiment->folder, name);
    return file_content(path, limit);
}

static bool names_file(const project *self, const char *name) {
    AUTO_FREE char *path = path_join(self->experiment->folder, name);
    return file_is_regular(path) && !path_is_excluded(self->depends, name);
}

static bool names_folder(const project *self, const char *name) {
    AUTO_FREE char *path = path_join(self->experiment->folder, name);
    return file_is_folder(path) && !string_equal(name, "/");
}

/* The project's code */

/* Takes `path`. Returns its name from the experiment's folder if it lies in that, else itself. */
static char *name_within(const project *self, char *path) {
    const char *rest = string_after(path, self->experiment->folder);
    if (rest && (!*rest || *rest == '/')) {
        rest += *rest == '/';
        memmove(path, rest, strlen(rest) + 1);
    }
    return path;
}

static size_t depth_of(const char *name) {
    size_t depth = 0;
    for (; *name; name++) {
        depth += *name == '/';
    }
    return depth;
}

static const file_walk *walk_code(const project *self, const char *root) {
    return fingerprints_walk(
        self->files, &(walk_request){self->experiment->folder, root, NULL, self->depends, true});
}

/* Scripts often save themselves beside their outputs. So a file does not count while one nearer the
 * top has its name and content. */
static void use_code(json_t *used, const project *self, const char *root) {
    const file_walk *walk = walk_code(self, root);
    json_auto_t *least_depths = json_object();
    AUTO(strings) keys = {0};
    for (size_t i = 0; i < walk->files.count; i++) {
        const char *name = walk->files.items[i];
        strings_printf(&keys, "%s %s", content_of(self, name).hex, path_name(name));
        if (depth_of(name) < members_index(least_depths, keys.items[i])) {
            members_set_index(least_depths, keys.items[i], depth_of(name));
        }
    }
    for (size_t i = 0; i < keys.count; i++) {
        const char *name = walk->files.items[i];
        /* Where a folder outside the project lies is no part of an identity. */
        const char *inner = name[strlen(root)] ? name + strlen(root) + 1 : path_name(name);
        if (depth_of(name) == members_index(least_depths, keys.items[i])) {
            use_hash(used, *root == '/' ? "module" : "file", *root == '/' ? inner : name,
                     content_of(self, name).hex);
        }
    }
}

static void use_python(json_t *used, const project *self, const char *python) {
    json_auto_t *found = python_environment(python, &self->variables, self->experiment->folder);
    use_hash(used, "environment", "of Python",
             found ? member_or_empty(found, "version") : UNKNOWN_ENVIRONMENT);
    FOR_EACH_MEMBER (name, value, json_object_get(found, "packages")) {
        if (!path_is_excluded(self->depends, name)) {
            use_hash(used, "package", name, json_string_value(value));
        }
    }
    FOR_EACH_ELEMENT (value, json_object_get(found, "code")) {
        AUTO_FREE char *root = name_within(self, path_absolute(json_string_value(value)));
        use_code(used, self, root);
    }
    /* These are only watched: they tell of an installation in mid-run. */
    FOR_EACH_ELEMENT (value, json_object_get(found, "sites")) {
        const file_walk *walk =
            fingerprints_walk(self->files, &(walk_request){"/", json_string_value(value),
                                                           "*.dist-info/RECORD", self->depends});
        for (size_t i = 0; i < walk->files.count; i++) {
            (void)content_of(self, walk->files.items[i]);
        }
    }
}

static ablate_status use_depends(json_t *used, const project *self, ablate_error *error) {
    for (size_t i = 0; i < self->depends->count; i++) {
        const char *pattern = self->depends->items[i];
        if (pattern[0] == '!' || pattern[0] == '$') {
            continue;
        }
        const file_walk *walk = fingerprints_walk(
            self->files, &(walk_request){self->experiment->folder, pattern[0] == '/' ? "/" : "",
                                         pattern, self->depends});
        if (walk->files.count == 0 && !walk->has_excluded) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s: command.depends: no file matches '%s' (paths start at this "
                               "file's folder)",
                               self->experiment->path, pattern);
        }
        for (size_t k = 0; k < walk->files.count; k++) {
            const char *name = walk->files.items[k];
            use_hash(used, "file", name, content_of(self, name).hex);
        }
    }
    return ABLATE_OK;
}

/* The environment variables */

static void use_variables(json_t *used, const project *self) {
    AUTO(strings) named = strings_copy(&self->named);
    for (size_t i = 0; i < self->roots.count; i++) {
        const strings *files = &walk_code(self, self->roots.items[i])->files;
        for (size_t k = 0; k < files->count; k++) {
            AUTO_FREE char *code = text_of(self, files->items[k], LONGEST_SOURCE);
            variables_find(&named, code);
        }
    }
    AUTO(strings) chosen = variables_choose(&named, self->depends);
    for (size_t i = 0; i < chosen.count; i++) {
        const char *value = getenv(chosen.items[i]);
        use_hash(used, "variable", chosen.items[i],
                 hash_bytes(value, value ? strlen(value) : 0).hex);
    }
}

/* What a command's words tell of its code and its Python */

static bool add_python(project *self, const char *name) {
    AUTO_FREE char *path = NULL;
    ablate_error ignored;
    const bool found = program_locate(&path, name, self->experiment, &ignored) == ABLATE_OK;
    if (found && !path_is_excluded(self->depends, name)) {
        strings_add_once(&self->pythons, path);
    }
    return found;
}

static bool is_python(const char *token) {
    return fnmatch("@(python|pypy)*([0-9.])", path_name(token), FNM_EXTMATCH) == 0;
}

/* Notes the interpreters in a command line or a shell script, and tells whether there is one. */
static bool find_pythons(project *self, const char *script) {
    AUTO(strings) tokens = string_split(script, TOKEN_SEPARATORS);
    bool found = false;
    for (size_t i = 0; i < tokens.count; i++) {
        const char *token = tokens.items[i];
        AUTO_FREE char *name =
            string_ends_with(token, "/bin/activate")
                ? string_printf("%.*spython", (int)(path_name(token) - token), token)
                : string_copy(token);
        found = (is_python(name) && add_python(self, name)) || found;
    }
    return found;
}

/* Of a script in another language than the shell's, only the `#!` line tells. */
static bool find_pythons_in_file(project *self, const char *name) {
    AUTO_FREE char *script = text_of(self, name, LONGEST_SCRIPT);
    AUTO_FREE char *first =
        string_slice(script, string_after(script, "#!") ? strcspn(script, "\n") : 0);
    const bool is_shell = string_ends_with(first, "sh") || string_ends_with(name, ".sh");
    variables_find(&self->named, *first ? script : "");
    return find_pythons(self, is_shell ? script : first);
}

/* Adds the nearest project at or above the folder. A home folder is none, even if it is in git. */
static void add_project_around(project *self, const char *name) {
    static const char *const marks[] = {".git", ".hg", "pyproject.toml", "setup.py", NULL};
    AUTO_FREE char *joined = path_join(self->experiment->folder, name);
    AUTO_FREE char *path = path_absolute(joined);
    AUTO_FREE char *home = path_absolute(getenv("HOME") ? getenv("HOME") : "/");
    const bool too_high = string_equal(path, "/") || string_equal(path, home);
    if (!too_high && folder_has_any(path, marks)) {
        strings_add_once(&self->roots, name);
    } else if (!too_high) {
        const bool climbs = !*name || string_equal(path_name(name), "..");
        AUTO_FREE char *above = climbs ? path_join(name, "..") : path_folder(name);
        add_project_around(self, string_equal(above, ".") ? "" : above);
    }
}

/* Takes `folder`. */
static void add_root(project *self, char *folder) {
    AUTO_FREE char *root = name_within(self, folder);
    for (size_t end = strlen(root); end > 1 && root[end - 1] == '/';) {
        root[--end] = '\0';
    }
    const char *rest = string_after(root, "./");
    const char *name = string_equal(root, ".") ? "" : rest ? rest : root;
    strings_add_once(&self->roots, name);
    add_project_around(self, name);
}

/* `words` are those that all of the setting's trials have, and `program` is the first one's file.
 */
static void read_words(project *self, const strings *words, const char *program) {
    AUTO_FREE char *line = strings_join(words, " ");
    AUTO(strings) tokens = string_split(line, TOKEN_SEPARATORS);
    for (size_t i = 0; i < words->count; i++) {
        strings_add_once(&tokens, words->items[i]); /* a name may hold a space */
        if (fnmatch("PYTHON@(PATH|HOME|USERBASE)=+([!$ ])", words->items[i], FNM_EXTMATCH) == 0) {
            strings_add(&self->variables, words->items[i]);
        }
    }
    variables_find(&self->named, line);
    add_root(self, string_copy(""));
    const bool direct = is_python(words->items[0]) && add_python(self, words->items[0]);
    bool has_python = direct || find_pythons(self, line) || find_pythons_in_file(self, program);
    bool needs_python = false;
    for (size_t i = 0; i < tokens.count; i++) {
        const char *token = tokens.items[i];
        if (i > 0 && string_equal(tokens.items[i - 1], "cd") && names_folder(self, token)) {
            add_root(self, string_copy(token));
        }
        if (path_is_code(token) && names_file(self, token)) {
            add_root(self, path_folder(token));
            needs_python = needs_python || string_ends_with(token, ".py");
            has_python = has_python || find_pythons_in_file(self, token);
        }
    }
    /* A launcher such as `uv run` may choose the project's own environment. */
    if (!direct && (has_python || needs_python) && !add_python(self, ".venv/bin/python") &&
        !has_python) {
        (void)add_python(self, "python3");
    }
}

/* {"sources": {label: hash}, "digest": of them all}, which lives as long as the fingerprints. */
static ablate_status find_common(const json_t **common, const project *self, ablate_error *error) {
    AUTO(text) key = {0};
    const strings *const lists[] = {self->depends, &self->roots, &self->pythons, &self->variables,
                                    &self->named};
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        AUTO_FREE char *joined = strings_join(lists[i], "\n");
        text_printf(&key, "%s\n\n", joined);
    }
    json_t *memo = fingerprints_memo(self->files);
    if (!json_object_get(memo, key.data)) {
        json_auto_t *used = json_object();
        TRY(use_depends(used, self, error));
        for (size_t i = 0; i < self->roots.count; i++) {
            use_code(used, self, self->roots.items[i]);
        }
        for (size_t i = 0; i < self->pythons.count; i++) {
            use_python(used, self, self->pythons.items[i]);
        }
        use_variables(used, self);
        json_object_set_new_nocheck(
            memo, key.data,
            json_pack("{s:O, s:s}", "sources", used, "digest", hash_json(used).hex));
    }
    *common = json_object_get(memo, key.data);
    return ABLATE_OK;
}

static void use_common(json_t *used, json_t *sources, const json_t *common) {
    json_t *all = json_object_get(common, "sources");
    if (json_object_size(all) <= MOST_SOURCES_APART) {
        json_object_update(used, all);
        return;
    }
    static const char label[] = "the set of all sources";
    if (!json_equal(json_object_get(sources, label), json_object_get(common, "digest"))) {
        json_object_update(sources, all);
    }
    json_object_set(used, label, json_object_get(common, "digest"));
}

static void use_named_file(json_t *used, const project *self, const char *name) {
    if (names_file(self, name)) {
        use_hash(used, "file", name, content_of(self, name).hex);
    }
}

ablate_status project_gather(json_t *used, json_t *sources, const plan *experiment,
                             const plan_setting *setting, fingerprints *files,
                             ablate_error *error) {
    project self = {experiment, &setting->command->depends, files};
    /* A word with the seed in it mostly names a trial's output, and cannot identify a setting. */
    AUTO(strings) all = plan_command_words(setting, 0, "0");
    AUTO(strings) others = plan_command_words(setting, 1, "1");
    AUTO(strings) words = {0};
    strings_add(&words, all.items[0]);
    for (size_t i = 1; i < all.count; i++) {
        const char *word = all.items[i];
        if (string_equal(word, others.items[i])) {
            use_named_file(used, &self, word);
            use_named_file(used, &self, strchr(word, '=') ? strchr(word, '=') + 1 : "");
        }
        /* A shell's whole command line is one word, and still names its script. */
        if (string_equal(word, others.items[i]) || strchr(word, ' ')) {
            strings_add(&words, word);
        }
    }
    AUTO_FREE char *program = NULL;
    const json_t *common = NULL;
    ablate_status status = program_locate(&program, all.items[0], experiment, error);
    if (status == ABLATE_OK) {
        if (!path_is_excluded(self.depends, all.items[0])) {
            use_hash(used, "program", all.items[0], content_of(&self, program).hex);
        }
        read_words(&self, &words, program);
        status = find_common(&common, &self, error);
    }
    use_common(used, sources, common);
    /* A configuration has one form for 1.1 and 1.10, so it cannot tell of such a change. */
    FOR_EACH_MEMBER (key, passed, setting->definition) {
        const json_t *value = json_object_get(setting->config, key);
        if (json_is_string(passed) && value && !json_is_string(value)) {
            AUTO_FREE char *name = string_printf("%s = %s", key, json_string_value(passed));
            use_hash(sources, "the spelling", name, "");
        }
    }
    strings_free(&self.roots);
    strings_free(&self.pythons);
    strings_free(&self.variables);
    strings_free(&self.named);
    return status;
}

char *project_describe(const json_t *sources, const char *folder) {
    size_t files = 0;
    size_t most_levels_up = 0;
    FOR_EACH_MEMBER (label, unused, sources) {
        const char *name = string_after(label, "file ");
        files += name != NULL;
        for (size_t up = 1; name && (name = string_after(name, "../")); up++) {
            most_levels_up = up > most_levels_up ? up : most_levels_up;
        }
    }
    AUTO(text) top = {0};
    text_add(&top, folder);
    while (most_levels_up-- > 0) {
        text_add(&top, "/..");
    }
    AUTO_FREE char *shown = path_absolute(top.data);
    const char *python = member_text(sources, "environment of Python");
    const bool unknown = python && string_equal(python, UNKNOWN_ENVIRONMENT);
    return string_printf(
        "%sResults are tied to the program%s and %zu file%s in %s. Other inputs cannot be known: "
        "name code elsewhere, data, configuration files, $VARIABLES that libraries read and any "
        "other environment in command.depends.",
        unknown ? "Python did not list its packages. " : "",
        python && !unknown ? ", Python's packages" : "", files, plural(files), shown);
}
