/* `ablate report` on made-up trials: which figures it draws, and that they show the numbers. */
#include "base/file.h"
#include "base/memory.h"
#include "render/scale.h"
#include "render/svg.h"
#include "stats/near.h"
#include "support/support.h"

#include <ablate/random.h>
#include <string.h>

#define ABLATION                                                                                   \
    "setting,seed,status,accuracy,train_s,host,cause\n"                                            \
    "baseline,0,ok,94.0,2,n1,\nbaseline,1,ok,94.1,2,n1,\nbaseline,2,ok,94.2,2,n2,\n"               \
    "no-a,0,ok,94.1,3,n1,\nno-a,1,ok,94.3,3,n1,\nno-a,2,ok,94.5,3,n2,\n"                           \
    "no-b,0,ok,93.0,4,n1,\nno-b,1,ok,93.2,4,n1,\nno-b,2,ok,93.1,4,n2,\n"                           \
    "no-b,3,crashed,,,n2,out of memory\n"

static size_t count_of(const char *whole, const char *part) {
    size_t count = 0;
    for (const char *at = strstr(whole, part); at; at = strstr(at + 1, part)) {
        count++;
    }
    return count;
}

static void assert_sound(const char *markup) {
    assert_lacks(markup, "nan");
    assert_lacks(markup, "inf'");
    assert_lacks(markup, "<script");
    assert_int_equal(count_of(markup, "<"), count_of(markup, ">"));
    assert_int_equal(count_of(markup, "<g>"), count_of(markup, "</g>"));
    assert_int_equal(count_of(markup, "://"), count_of(markup, "xmlns='http"));
}

/* Returns the page, and leaves the figures in svg/. */
static char *report_on(const char *csv) {
    write_file("trials.csv", csv);
    process ended = run_ablate("report", "trials.csv", "--svg", "svg");
    assert_status(ended, 0);
    assert_string_equal(ended.out, "./trials.html\n");
    process_free(&ended);
    char *page = read_file("trials.html");
    assert_sound(page);
    return page;
}

static void assert_figures(const char *expected) {
    strings names = file_list("svg");
    char *joined = strings_join(&names, " ");
    assert_string_equal(joined, expected);
    free(joined);
    strings_free(&names);
}

static double number_after(const char *whole, const char *start) {
    assert_contains(whole, start);
    return strtod(strstr(whole, start) + strlen(start), NULL);
}

static double x_of_tick(const char *svg, const char *label) {
    assert_contains(svg, label);
    const char *at = strstr(svg, label);
    while (*at != '<') {
        at--;
    }
    return number_after(at, "x='");
}

static void the_forest_plot_is_drawn_to_scale(void **state) {
    (void)state;
    free(report_on(ABLATION));
    assert_figures("effects.svg seeds.svg time.svg");
    char *svg = read_file("svg/effects.svg");
    const double zero = x_of_tick(svg, ">0.0<");
    const double unit = zero - x_of_tick(svg, ">-1.0<");
    const char *worse = strstr(svg, ">no-b (1 failed)<");
    const char *doubtful = strstr(svg, ">no-a<");
    assert_true(worse && doubtful && worse < doubtful);
    assert_near((number_after(worse, "cx='") - zero) / unit, -1, 0.002);
    assert_near((number_after(worse, "d='M") - zero) / unit, -1.248, 0.002);
    assert_near((number_after(worse, "L") - zero) / unit, -0.752, 0.002);
    assert_near((number_after(doubtful, "cx='") - zero) / unit, 0.2, 0.002);
    assert_contains(worse, ink_light(INK_WORSE));
    assert_lacks(doubtful, ink_light(INK_WORSE));
    assert_lacks(svg, ink_light(INK_BETTER));
    free(svg);

    process ended = run_ablate("report", "trials.csv", "--svg=svg", "--goal=min");
    svg = read_file("svg/effects.svg");
    assert_contains(svg, ink_light(INK_BETTER));
    process_free(&ended);
    free(svg);
}

static void the_page_has_every_seed_failure_and_host(void **state) {
    (void)state;
    char *page = report_on(ABLATION);
    assert_contains(page, "<td>no-b<td>crashed<td class='n'>1<td>3<td>out of memory");
    assert_contains(page, "<td>n2<td>unknown<td class='n'>4<td class='n'>1");
    assert_contains(page, "<dd>1 of 2</dd>");
    assert_lacks(page, "id='bill'"); /* a CSV has no journals */
    assert_int_equal(count_of(page, "download='"), 3);
    char *seeds = read_file("svg/seeds.svg");
    assert_int_equal(count_of(seeds, "<circle"), 9);
    assert_contains(page, seeds);
    char *time = read_file("svg/time.svg");
    assert_int_equal(count_of(time, "r='3' fill='#0072b2'"), 2); /* no-b is slower and worse */
    char *again = report_on(ABLATION);
    assert_string_equal(page, again);
    free(again);
    free(time);
    free(seeds);
    free(page);
}

static void names_stay_text(void **state) {
    (void)state;
    char *page = report_on("setting,seed,status,<i>score,host,cause\n"
                           "baseline,0,ok,1,<u>,\nbaseline,1,ok,2,<u>,\n"
                           "<script>'&\x1b%s,0,ok,3,,\n<script>'&\x1b%s,1,crashed,,,</svg><q>\n");
    assert_contains(page, "&#60;script&#62;&#39;&#38;\\x1b%s");
    assert_contains(page, "%26%2360;script"); /* in a link that saves a figure */
    assert_lacks(page, "<i>");
    assert_lacks(page, "<u>");
    assert_lacks(page, "<q>");
    free(page);
}

static void a_grid_of_200_has_a_heat_map_and_curves(void **state) {
    (void)state;
    text csv = {0};
    text_add(&csv, "setting,seed,accuracy\n");
    for (int i = 0; i < 400; i++) {
        const int width = i / 20;
        const int rate = i / 2 % 10;
        text_printf(&csv, "width=%d lr=%d,%d,%g\n", width, 1 << rate, i % 2,
                    90 - abs(width - 7) - abs(rate - 4) + (0.01 * (i % 7)));
    }
    free(report_on(csv.data));
    assert_figures("effects.svg heat-1.svg seeds.svg sweep-1.svg sweep-2.svg");
    char *heat = read_file("svg/heat-1.svg");
    assert_int_equal(count_of(heat, "<title>"), 200);
    const char *best = strstr(heat, "<title>width=7 lr=16:");
    assert_true(best && strstr(best, ink_light(INK_WORSE)) < strstr(best, "</g>"));
    assert_contains(best, "fill='#183076'"); /* the deepest shade */
    char *widths = read_file("svg/sweep-1.svg");
    char *rates = read_file("svg/sweep-2.svg");
    assert_contains(widths, ">width<");
    assert_contains(widths, ">lr=16<");
    assert_contains(rates, ">lr (log scale)<");
    assert_near(x_of_tick(rates, ">4<") - x_of_tick(rates, ">2<"),
                x_of_tick(rates, ">512<") - x_of_tick(rates, ">256<"), 0.2);
    free(rates);
    free(widths);
    free(heat);
    text_free(&csv);
}

static void a_value_that_always_diverges_keeps_its_place(void **state) {
    (void)state;
    char *page =
        report_on("setting,seed,loss\nlr=1,0,3\nlr=1,1,3.2\nlr=2,0,2\nlr=2,1,2.1\nlr=3,0,nan\n");
    assert_contains(page, "<dd>1 of 1</dd>");
    char *svg = read_file("svg/sweep-1.svg");
    assert_near(x_of_tick(svg, ">3<") - x_of_tick(svg, ">2<"),
                x_of_tick(svg, ">2<") - x_of_tick(svg, ">1<"), 0.2);
    free(svg);
    free(page);
}

static void a_stored_folder_gets_its_page(void **state) {
    (void)state;
    const char *stored = ABLATE_SOURCE_DIR "/tests/analysis/version1";
    process copied = process_run((const char *const[]){"cp", "-r", stored, "run", NULL});
    process ended = run_ablate("report", "run");
    assert_status(ended, 0);
    char *page = read_file("run/report.html");
    assert_sound(page);
    assert_contains(page, "<td>program python3<td>80f4c71e");
    assert_contains(page, "<td>command.run<td>python3 train.py");
    free(page);
    process_free(&ended);
    process_free(&copied);
}

static void odd_numbers_give_sound_figures(void **state) {
    (void)state;
    static const char *const values[] = {
        "0", "0", "1", "1.0000000000000002", "-1e308", "1e308", "", "7", "nan", "1e-320"};
    static const char *const names[] = {"baseline", "no-a",        "no-b",    "no-a+no-b",
                                        "x=1 y=a",  "x=1e300 y=a", "x=1 y=b", "x=1e300 y=b"};
    const ablate_key key = ablate_random_key(1, "odd");
    uint64_t draw = 0;
    for (size_t round = 0; round < 24; round++) {
        text csv = {0};
        text_add(&csv, "setting,seed,loss,train_s\n");
        const uint32_t choices = 2 + (round % (COUNT_OF(values) - 1));
        for (size_t i = 0; i < 1 + (round / 2); i++, draw += 2) {
            text_printf(&csv, "%s,%zu,%s,%s\n", names[(round % 2 * 4) + (i % 4)], i / 4,
                        values[ablate_random_below(key, draw, choices)],
                        values[ablate_random_below(key, draw + 1, choices)]);
        }
        free(report_on(csv.data));
        text_free(&csv);
    }
}

static void assert_refused(process ended, int status, const char *words) {
    assert_status(ended, status);
    assert_contains(ended.err, words);
    process_free(&ended);
}

static void bad_input_writes_nothing(void **state) {
    (void)state;
    write_file("a.csv", ABLATION);
    assert_refused(run_ablate("report", "missing"), 2, "missing");
    assert_refused(run_ablate("report", "a.csv", "--metric=acuracy"), 2, "'accuracy'");
    assert_refused(run_ablate("report", "a.csv", "--baseline=no-c"), 2, "no-c");
    assert_refused(run_ablate("report", "a.csv", "--out=./a.csv"), 2, "replace its source");
    assert_refused(run_ablate("report", "a.csv", "--out=a.csv/page.html"), 1, "cannot save");
    strings names = file_list(".");
    assert_int_equal(names.count, 1);
    strings_free(&names);
}

static void assert_ticks(scale axis, const char *expected) {
    scale_fit(&axis, 0, 500);
    const ticks marks = scale_ticks(&axis, 100);
    text labels = {0};
    for (size_t i = 0; i < marks.count; i++) {
        text_printf(&labels, "%s ", marks.labels[i].string);
    }
    assert_string_equal(text_string(&labels), expected);
    text_free(&labels);
}

static void ticks_are_round(void **state) {
    (void)state;
    assert_ticks((scale){.low = 93.13, .high = 94.07}, "93.2 93.4 93.6 93.8 94.0 ");
    assert_ticks((scale){.low = -12, .high = 11}, "-10 -5 0 5 10 ");
    assert_ticks((scale){.log = true, .low = 0.001, .high = 3}, "0.001 0.01 0.1 1 ");
    assert_ticks((scale){.log = true, .low = 1, .high = 20}, "1 2 5 10 20 ");
    assert_ticks((scale){0}, "-1.0 -0.5 0.0 0.5 1.0 ");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(the_forest_plot_is_drawn_to_scale),
        scratch_test(the_page_has_every_seed_failure_and_host),
        scratch_test(names_stay_text),
        scratch_test(a_grid_of_200_has_a_heat_map_and_curves),
        scratch_test(a_value_that_always_diverges_keeps_its_place),
        scratch_test(a_stored_folder_gets_its_page),
        scratch_test(odd_numbers_give_sound_figures),
        scratch_test(bad_input_writes_nothing),
        cmocka_unit_test(ticks_are_round),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
