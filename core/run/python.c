#include "run/python.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/spawn.h"
#include "plan/recipe.h"

#include <dlfcn.h>
#include <errno.h>
#include <string.h>
#include <unistd.h>

static void add_objects(strings *objects, recipe_part part, const json_t *config) {
    for (const ablate_option *option = part.plugin->entry.options; option->name; option++) {
        if (option->type == ABLATE_OPTION_PYTHON) {
            AUTO_FREE char *key = string_printf("%s%s", part.prefix, option->name);
            const char *object = member_text(config, key);
            if (object && object[0]) {
                strings_add_once(objects, object);
            }
        }
    }
}

/* Spares most settings the reading of their recipe. */
static bool has_python_key(const json_t *config, const strings *names) {
    FOR_EACH_MEMBER (key, value, config) {
        const char *dot = json_is_string(value) ? strrchr(key, '.') : NULL;
        if (dot && strings_contain(names, dot + 1)) {
            return true;
        }
    }
    return false;
}

strings python_objects(const plan_setting *settings, size_t count, const registry *plugins) {
    AUTO(strings) names = {0};
    for (size_t i = 0; i < registry_count(plugins); i++) {
        for (const ablate_option *option = registry_at(plugins, i)->entry.options; option->name;
             option++) {
            if (option->type == ABLATE_OPTION_PYTHON) {
                strings_add_once(&names, option->name);
            }
        }
    }
    strings objects = {0};
    for (size_t i = 0; i < count; i++) {
        const json_t *config = settings[i].config;
        AUTO(recipe) parts = {0};
        ablate_error ignored;
        if (!settings[i].command && has_python_key(config, &names) &&
            recipe_read(&parts, plugins, config, &ignored) == ABLATE_OK) {
            for (size_t k = 0; recipe_part_at(&parts, k); k++) {
                add_objects(&objects, *recipe_part_at(&parts, k), config);
            }
        }
    }
    return objects;
}

/* The command that imports the objects. Further words make it run this program with them. */
static strings host_command(const strings *objects) {
    const char *chosen = getenv("ABLATE_PYTHON");
    strings words = {0};
    strings_add(&words, chosen && chosen[0] ? chosen : "python3");
    strings_add(&words, "-u");
    strings_adopt(&words, path_shipped("modules/python_host.py"));
    strings_extend(&words, objects);
    return words;
}

static strings program_command(const strings *objects) {
    strings words = host_command(objects);
    strings_add(&words, "--");
    strings_adopt(&words, path_of_program());
    return words;
}

static ablate_status refuse_python(const strings *words, const strings *objects,
                                   ablate_error *error) {
    return ablate_fail(error, ABLATE_BAD_INPUT,
                       "%s needs Python, but '%s' cannot be run: %s. Activate the environment that "
                       "has your packages, or name its interpreter in ABLATE_PYTHON",
                       objects->items[0], words->items[0], strerror(errno));
}

ablate_status python_spawn(pid_t *pid, spawn_request request, const strings *objects,
                           ablate_error *error) {
    AUTO(strings) words = program_command(objects);
    for (char *const *word = request.words + 1; *word; word++) {
        strings_add(&words, *word);
    }
    request.words = words.items;
    request.program = NULL;
    *pid = spawn_start(&request);
    return *pid < 0 ? refuse_python(&words, objects, error) : ABLATE_OK;
}

ablate_status python_enter(const strings *objects, ablate_error *error) {
    if (!objects->count || dlsym(RTLD_DEFAULT, "Py_IsInitialized")) {
        return ABLATE_OK;
    }
    AUTO(text) line = {0};
    if (file_read(&line, "/proc/self/cmdline", SIZE_MAX, error) != ABLATE_OK) {
        return ABLATE_FAILED;
    }
    AUTO(strings) words = program_command(objects);
    for (size_t at = strlen(line.data) + 1; at < line.length; at += strlen(line.data + at) + 1) {
        strings_add(&words, line.data + at);
    }
    (void)fflush(NULL);
    (void)execvp(words.items[0], words.items);
    return refuse_python(&words, objects, error);
}

static ablate_status ask_host(json_t *known, const strings *objects, ablate_error *error) {
    AUTO(strings) words = host_command(objects);
    AUTO(text) output = {0};
    if (spawn_run((spawn_request){words.items, .input = SPAWN_NO_FILE}, &output) < 0) {
        return refuse_python(&words, objects, error);
    }
    json_auto_t *reply = json_loads(text_string(&output), JSON_DECODE_ANY, NULL);
    if (json_is_string(reply)) {
        return ablate_fail(error, ABLATE_BAD_INPUT, "%s", json_string_value(reply));
    }
    return json_object_update(known, reply) == 0
               ? ABLATE_OK
               : ablate_fail(error, ABLATE_BAD_INPUT, "'%s' ended while it imported %s",
                             words.items[0], objects->items[0]);
}

ablate_status python_inspect(const json_t **found, const strings *objects, ablate_error *error) {
    static json_t *known;
    known = known ? known : json_object();
    *found = known;
    for (size_t i = 0; i < objects->count; i++) {
        if (!json_object_get(known, objects->items[i])) {
            return ask_host(known, objects, error);
        }
    }
    return ABLATE_OK;
}

/* It imports nothing of the user's, and its last line is the answer. */
static const char script[] =
    "import sys\n"
    "sys.path = [folder for folder in sys.path if folder]\n"
    "import hashlib, json, os, re\n"
    "from urllib.parse import unquote\n"
    "def read(*parts):\n"
    "    path = os.path.join(*parts)\n"
    "    return open(path, errors='replace').read() if os.path.isfile(path) else ''\n"
    "library = os.path.dirname(os.__file__) + '/'\n"
    "packages, sites, code = {}, [], []\n"
    "for folder in filter(os.path.isdir, map(os.path.abspath, sys.path)):\n"
    "    if not folder.endswith('-packages'):\n"
    "        code += [] if (folder + '/').startswith(library) else [folder]\n"
    "        continue\n"
    "    sites.append(folder)\n"
    "    entries, owned = sorted(os.listdir(folder)), {'__pycache__'}\n"
    "    for info in (entry for entry in entries if entry.endswith('-info')):\n"
    "        listed = read(folder, info, 'RECORD') or read(folder, info, 'top_level.txt')\n"
    "        lines = sorted(line for line in listed.split() if '.pyc,' not in line)\n"
    "        owned |= {re.match('[^,./]*', line).group() for line in lines}\n"
    "        name = re.match('[^-]*', info).group().lower().replace('.egg', '')\n"
    "        if name in ('ablate', 'pip'):\n"
    "            continue\n"
    "        # These lines differ with the place of the environment.\n"
    "        kept = [x for x in lines if not re.search('^[.]|-info/|^__editable|[.]pth,', x)]\n"
    "        packages.setdefault(name, hashlib.sha256(repr((info, "
    "kept)).encode()).hexdigest()[:32])\n"
    "        origin = json.loads(read(folder, info, 'direct_url.json') or '{}')\n"
    "        if origin.get('dir_info', {}).get('editable'):\n"
    "            code.append(unquote(origin['url'][len('file://'):]))\n"
    "    code += [os.path.join(folder, entry) for entry in entries\n"
    "             if re.fullmatch(r'\\w+([.]py|[.].*so)?', entry) and entry.split('.')[0] not in "
    "owned]\n"
    "print()\n"
    "print(json.dumps(dict(version=sys.version.split()[0], packages=packages, sites=sites, "
    "code=code)))\n";

json_t *python_environment(const char *python, const strings *variables, const char *folder) {
    char *const words[] = {(char *)python, "-B", "-c", (char *)script, NULL};
    AUTO(text) output = {0};
    const int wait_status =
        spawn_run((spawn_request){words, .folder = folder, .environment = variables,
                                  .input = SPAWN_NO_FILE, .errors = SPAWN_NO_FILE},
                  &output);
    const char *answer = strstr(text_string(&output), "\n{\"version\"");
    return wait_status == 0 && answer ? json_loads(answer, JSON_DISABLE_EOF_CHECK, NULL) : NULL;
}
