#include "analysis/results.h"
#include "base/file.h"
#include "base/memory.h"
#include "base/status.h"
#include "base/terminal.h"
#include "cli/commands.h"
#include "cli/operands.h"
#include "cost/expenses.h"
#include "render/figures.h"
#include "render/print.h"

typedef struct report_options {
    const char *out, *svg, *metric, *baseline, *device;
    int goal;
    source_options source;
} report_options;

static const ablate_option flags[] = {
    {CLI_FLAG("out FILE", report_options, out, TEXT),
     .help = "The page (default: report.html in the first folder, or NAME.html beside a CSV)"},
    {CLI_FLAG("svg DIR", report_options, svg, TEXT),
     .help = "Also write each figure there, as effects.svg, seeds.svg and so on"},
    {CLI_FLAG("metric NAME", report_options, metric, TEXT),
     .help = "What to show, in place of the headline"},
    {CLI_FLAG("baseline NAME", report_options, baseline, TEXT),
     .help = "The setting, or the arm of a sweep, to compare with"},
    {CLI_FLAG("goal", report_options, goal, CHOICE), .choices = metric_goal_names, .preset = "auto",
     .help = "Whether the metric should be low or high"},
    {CLI_FLAG("device TYPE", report_options, device, TEXT),
     .help = "Whose trials count if the metric is a time, and there are several types"},
    SOURCE_FLAGS(report_options),
    {0},
};

static char *choose_path(const char *out, const char *source) {
    if (out && !file_is_folder(out)) {
        return string_copy(out);
    }
    if (out || file_is_folder(source)) {
        return path_join(out ? out : source, "report.html");
    }
    if (!file_is_regular(source)) {
        return string_copy("report.html");
    }
    AUTO_FREE char *folder = path_folder(source);
    AUTO_FREE char *stem = path_stem(source);
    return string_printf("%s/%s.html", folder, stem);
}

static ablate_status check_path(const char *path, const sources_request *source,
                                ablate_error *error) {
    AUTO_FREE char *target = path_absolute(path);
    for (size_t i = 0; i < source->path_count; i++) {
        AUTO_FREE char *read = path_absolute(source->paths[i]);
        if (string_equal(read, target)) {
            return ablate_fail(error, ABLATE_BAD_INPUT,
                               "%s: the page would replace its source; name another with --out",
                               path);
        }
    }
    return *path ? ABLATE_OK : ablate_fail(error, ABLATE_BAD_INPUT, "--out is empty");
}

static ablate_status run(cli_call *call, ablate_error *error) {
    const report_options *options = call->options;
    const sources_request source = cli_sources_request(&options->source, call->operands);
    AUTO(sources) read = {0};
    TRY(cli_read_sources(&read, &source, error));
    AUTO_FREE char *path = choose_path(options->out, source.paths[0]);
    TRY(check_path(path, &source, error));
    TRY(options->baseline ? baselines_choose(read.results, options->baseline, error) : ABLATE_OK);
    AUTO(strings) metrics = strings_of(&options->metric, 1);
    const print_request request = {
        .metrics = metrics, .goal = (plan_goal)options->goal, .device = options->device};
    TRY(print_check_request(read.results, &request, error));

    AUTO(report) shown = report_new(read.results, &request);
    AUTO(cost_tables) spent = cost_tables_gather(&read, &source, options->device);
    AUTO(strings) folders = strings_of(source.paths, source.path_count);
    AUTO(figures) drawn = figures_draw(&shown, (const char *const *)folders.items);
    AUTO_FREE char *name =
        path_stem(string_equal(source.paths[0], "-") ? "results" : source.paths[0]);
    TRY(page_save(path, &shown, &drawn, spent.tables, name, error));
    TRY(options->svg ? figures_save(&drawn, *options->svg ? options->svg : ".", error) : ABLATE_OK);
    AUTO_FREE char *safe = terminal_safe(path);
    (void)puts(safe);
    return ABLATE_OK;
}

const cli_command report_command = {
    .name = "report",
    .summary = "Write one HTML page with the figures and tables of run folders, or of a CSV",
    .operands = "SOURCE...",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .flags = flags,
    .options_size = sizeof(report_options),
    .example = "ablate report runs/demo\n"
               "ablate report runs/demo --metric loss --svg paper/figures",
    .run = run,
};
