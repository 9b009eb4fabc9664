#include "run/python_environment.h"

#include "base/memory.h"
#include "base/spawn.h"

#include <string.h>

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
