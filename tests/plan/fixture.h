/* Plans from text, over a few plugins that exist only here:
 *
 *   dataset     digits (file)
 *   models      net (widths, bias; groups body, head), line (group head)
 *   optimizers  plain (momentum), fancy (momentum, rounds, which must be odd)
 *   schedules   constant, hill (top)
 *   tricks      flip (mode), smooth (amount), slow (every), views (prediction only) */
#ifndef ABLATE_TESTS_PLAN_FIXTURE_H
#define ABLATE_TESTS_PLAN_FIXTURE_H

#include "base/memory.h"
#include "plan/plan.h"
#include "support/support.h"

/* Two lines that extend base.ini: digits, net, 8 epochs, fancy and plain, every trick but slow. */
#define ON_BASE "[experiment]\nextends = base.ini\n"
/* Four lines. */
#define COMMAND "[command]\nrun = train --seed {seed} --lr {lr} --tta {tta}\nlr = 0.1\ntta = true\n"

/* A scratch test whose folder holds base.ini. */
#define PLAN_TEST(function) cmocka_unit_test_setup_teardown(function, fixture_enter, scratch_leave)
int fixture_enter(void **state);

registry *fixture_plugins(void);

/* Plans a.ini as it is. `set_flags` are the --set flags, separated by '|'. NULL on refusal. */
plan *try_plan(const char *set_flags, ablate_error *error);
/* These write a.ini first, and fail the test on refusal. */
plan *plan_of(const char *content);
plan *plan_with(const char *content, const char *set_flags);
void expect_refusal(const char *content, const char *set_flags, const char *message_part);

const plan_setting *setting_named(const plan *self, const char *name);
/* The names, separated by '|'. */
void expect_names(const plan *self, const char *expected);
/* As a user would write it; NULL: the key is absent. */
void expect_key(const plan_setting *setting, const char *key, const char *expected);
/* `expected` has single quotes for double ones. */
void expect_json(const json_t *actual, const char *expected);
void expect_seeds(const seed_list *seeds, const char *expected);

#endif
