#include "probe/minimum.h"

#include "base/file.h"
#include "base/members.h"
#include "base/memory.h"
#include "base/number.h"
#include "base/spawn.h"
#include "base/status.h"
#include "probe/record.h"

#include <math.h>
#include <string.h>
#include <unistd.h>

ablate_status minimum_add(json_t *minimum, const char *written, ablate_error *error) {
    AUTO(strings) sides = string_split(written, "=");
    double least = 0;
    probe_figure figure = 0;
    TRY(sides.count == 2 && number_parse_real(sides.items[1], &least)
            ? figure_find_merit(&figure, sides.items[0], error)
            : ablate_fail(error, ABLATE_BAD_INPUT,
                          "--minimum takes FIGURE=NUMBER, such as matmul_tflops=600, not '%.80s'",
                          written));
    (void)json_object_set_new(minimum, probe_figures[figure].name, json_real(least));
    return ABLATE_OK;
}

static double least_of(const json_t *minimum, int figure) {
    return member_number(minimum, probe_figures[figure].name);
}

void minimum_choose_checks(bool left_out[CHECK_COUNT], const json_t *minimum) {
    for (int check = 0; check < CHECK_COUNT; check++) {
        left_out[check] = true;
    }
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        if (least_of(minimum, figure) > 0) {
            left_out[probe_figures[figure].check] = false;
        }
    }
}

ablate_status minimum_judge(const json_t *minimum, const json_t *record, ablate_error *error) {
    AUTO(strings) shortfalls = {0};
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        const char *name = probe_figures[figure].name;
        const double least = least_of(minimum, figure);
        const double found = member_number(record, name);
        if (least > 0 && isnan(found)) {
            strings_printf(&shortfalls, "%s was not measured (%s)", name,
                           record_note(record, probe_figures[figure].check));
        } else if (found < least) {
            strings_printf(&shortfalls, "%s is %g, under %g", name, found, least);
        }
    }
    AUTO_FREE char *all = strings_join(&shortfalls, "; ");
    return shortfalls.count ? ablate_fail(error, ABLATE_BAD_INPUT, "below the minimum: %s", all)
                            : ABLATE_OK;
}

ablate_status minimum_demand(const json_t *minimum, const char *devices, ablate_error *error) {
    AUTO(strings) words = {0};
    strings_adopt(&words, path_of_program());
    strings_add(&words, "probe");
    strings_printf(&words, "--device=%s", devices);
    const size_t without_demands = words.count;
    for (int figure = 0; figure < FIGURE_COUNT; figure++) {
        if (least_of(minimum, figure) > 0) {
            strings_printf(&words, "--minimum=%s=%s", probe_figures[figure].name,
                           number_print(least_of(minimum, figure)).string);
        }
    }
    const spawn_request probe = {words.items, .output = STDERR_FILENO, .dies_with_parent = true};
    const bool met = words.count == without_demands || spawn_run(probe, NULL) == 0;
    return met ? ABLATE_OK
               : ablate_fail(error, ABLATE_BAD_INPUT,
                             "this machine did not show the experiment's [minimum], so nothing "
                             "was run; --set minimum.FIGURE=0 waives a demand");
}
