/* Bad input gets a message with its file, line and cause. */
#include "plan/fixture.h"
#include "plan/ini_file.h"

typedef struct refusal {
    const char *content, *message_part;
} refusal;

static void expect_refusals(const refusal *cases) {
    for (; cases->content; cases++) {
        expect_refusal(cases->content, "", cases->message_part);
    }
}

static void broken_lines(void **state) {
    (void)state;
    static const refusal cases[] = {
        {"; nothing\n", "a.ini: the file is empty"},
        {"seeds = 3\n", "a.ini:1: 'seeds' comes before any [section]"},
        {ON_BASE "\n[train\n", "a.ini:4: missing ']'"},
        {ON_BASE "[train] epochs = 1\n", "a.ini:3: text after the section's ']'"},
        {ON_BASE "[ablation]\nviews\noff = flip\n", "a.ini:4: expected 'key = value'"},
        {ON_BASE "[ablation]\nviews", "a.ini:4: expected 'key = value'"},
        {ON_BASE "= 3\n", "a.ini:3: expected 'key = value'"},
        {ON_BASE "seeds = ; soon\n", "a.ini:3: 'seeds' has no value"},
        {ON_BASE "[setting.\x1b[2J]\n", "a.ini:3: a control character"},
        {ON_BASE "seeds = 1\nSEEDS = 1\n", "a.ini:4: duplicate key 'seeds': it is also on line 3"},
        {ON_BASE "[train]\nepochs = 1\n[train]\nepochs = 2\n", "a.ini:6: duplicate key"},
        {0},
    };
    expect_refusals(cases);
}

static void unknown_names(void **state) {
    (void)state;
    static const refusal cases[] = {
        {ON_BASE "[trian]\n", "a.ini:3: unknown section [trian]; did you mean [train]?"},
        {ON_BASE "[optimiser.head]\n", "did you mean [optimizer.head]?"},
        {ON_BASE "[trick flip]\n", "did you mean [trick.flip]?"},
        {ON_BASE "[flip]\n", "did you mean [trick.flip]?"},
        {ON_BASE "[trick.filp]\n", "a.ini:3: unknown trick 'filp'; did you mean 'flip'?"},
        {ON_BASE "[ablation]\noff = veiws\n", "a.ini:4: unknown trick 'veiws'; did you mean"},
        {ON_BASE "[ablation]\noff = model.bais\n", "did you mean 'model.bias'?"},
        {ON_BASE "[ablation]\nof = flip\n", "did you mean 'ablation.off'?"},
        {ON_BASE "[model]\nname = nett\n", "a.ini:4: unknown model 'nett'; did you mean 'net'?"},
        {ON_BASE "[optimizer.body]\nname = fansy\n", "unknown optimizer 'fansy'"},
        {ON_BASE "[optimizer.body]\nschedule = hil\n", "unknown schedule 'hil'"},
        {ON_BASE "[optimizer.haed]\nlr = 1\n", "no parameter group 'haed'; did you mean 'head'?"},
        {ON_BASE "[train]\nepoch = 1\n", "a.ini:4: unknown key 'train.epoch'; did you mean"},
        {ON_BASE "[train]\nlr = 1\n", "did you mean 'optimizer.body.lr'?"},
        {ON_BASE "[optimizer.head]\nwarmup = 1%\n", "'optimizer.head.schedule.warmup'?"},
        {ON_BASE "[trick.slow]\nenabled = no\nevry = 1\n", "did you mean 'trick.slow.every'?"},
        {ON_BASE "[setting.s]\nepochs = 1\n", "did you mean 'train.epochs'? (in setting 's')"},
        {ON_BASE "[sweep]\nepochs = 1, 2\n", "a.ini:4: unknown key 'epochs' in [sweep]"},
        {ON_BASE "seed = 1\n", "did you mean 'experiment.seeds'?"},
        {ON_BASE "metric = acuracy\n", "a.ini:3: unknown metric 'acuracy'; did you mean"},
        {"[dataset]\nnmae = digits\n", "a.ini:2: unknown key 'dataset.nmae'; did you mean"},
        {"[dataset]\nname = digits\n", "a.ini: model.name is missing"},
        {0},
    };
    expect_refusals(cases);
}

static void wrong_values(void **state) {
    (void)state;
    static const refusal cases[] = {
        {ON_BASE "[optimizer.head]\nlr = 0,24\n", "decimals use a point"},
        {ON_BASE "[optimizer.head]\nlr = -1\n",
         "a.ini:4: optimizer.head.lr: expected a number of at least 0, not '-1'"},
        {ON_BASE "[optimizer.head]\nlr = nan\n", "not 'nan'"},
        {ON_BASE "[optimizer.head]\nlr = 1;fast\n", "a comment needs a space before it"},
        {ON_BASE "[optimizer.head]\nlr = 1, 2\n", "several values belong in [sweep]"},
        {ON_BASE "[optimizer.head]\nmomentum = 1.5\n", "expected a number from 0 to 1"},
        {ON_BASE "[optimizer.head]\nfreeze_after = 3\n", "write '3 epochs' or '3 steps'"},
        {ON_BASE "[optimizer.head]\nschedule.warmup = 0.23\n", "or '23%'"},
        {ON_BASE "[optimizer.head]\nschedule.warmup = 1.5 steps\n", "expected a duration"},
        {ON_BASE "[optimizer.head]\nschedule.warmup = 120%\n", "ends after schedule.until"},
        {ON_BASE "[optimizer.head]\nschedule.until = never\n", "cannot be 'never'"},
        {ON_BASE "[optimizer.body]\nrounds = 2\n", "[optimizer.body]: rounds must be odd"},
        {ON_BASE "[train]\nbatch_size = 2.5\n", "expected a whole number"},
        {ON_BASE "[train]\nepochs = 0\n", "a.ini:4: give train.epochs or train.steps, above 0"},
        {ON_BASE "[train]\nepochs = 1\nsteps = 1\n", "a.ini:5: give either"},
        {ON_BASE "[model]\nwidths = 4 0\n", "a list of whole numbers from 1 to 512"},
        {ON_BASE "[model]\nwidths = 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1 1\n", "up to 16"},
        {ON_BASE "[model]\nbias = maybe\n", "expected true or false"},
        {ON_BASE "[trick.flip]\nmode = randon\n", "did you mean 'random'?"},
        {ON_BASE "[dataset]\ntrain_limit = 5\nvalidation = 5\n", "leaves nothing to train on"},
        {ON_BASE "seeds = 0\n", "the single seed 0 is 0..0"},
        {ON_BASE "seeds = 1..3, 2\n", "a.ini:3: experiment.seeds: duplicate seed 2"},
        {ON_BASE "seeds = 5..1\n", "a rising range"},
        {ON_BASE "seeds = 1,000\n", "not '1,000'"},
        {ON_BASE "seeds = -1, 2\n", "whole numbers"},
        {ON_BASE "timeout = soon\n", "expected a time"},
        {ON_BASE "max_seeds = 9\n", "a.ini:3: max_seeds needs a target_se"},
        {ON_BASE "goal = up\n", "expected min or max"},
        {0},
    };
    expect_refusals(cases);
}

static void senseless_designs(void **state) {
    (void)state;
    static const refusal cases[] = {
        {ON_BASE "[ablation]\noff = slow\n", "a.ini:4: 'slow' is already off"},
        {ON_BASE "[ablation]\non = flip\n", "'flip' is already on"},
        {ON_BASE "[ablation]\noff = flip, FLIP\n", "twice in [ablation]"},
        {ON_BASE "[ablation]\noff = train.batch_size\n", "is not a boolean"},
        {ON_BASE "[ablation]\ndesign = factorial\n", "a design needs factors"},
        {ON_BASE "[setting.s]\ntrick.slow.enabled = false\n", "a.ini:4: 'slow' is already off"},
        {ON_BASE "[setting.s]\n[setting.s]\n", "a.ini:4: duplicate setting 's'"},
        {ON_BASE "[ablation]\noff = flip\n[setting.no-flip]\n", "duplicate setting 'no-flip'"},
        {ON_BASE "[setting.Baseline]\n", "the name of the unchanged setting"},
        {ON_BASE "[setting]\n", "a setting needs a name"},
        {ON_BASE "[setting.s]\nexperiment.metric = loss\n", "only its own extends, seeds"},
        {ON_BASE "[ablation]\noff = flip\n[sweep]\ntrick.flip = on, off\n", "ablated and swept"},
        {ON_BASE "[sweep]\ntrain.epochs = 1, 1.0\n", "a.ini:4: train.epochs: duplicate value 1"},
        {ON_BASE "[sweep]\noptimizer.head.lr = 0,24\n", "decimal comma"},
        {ON_BASE "[sweep]\ntrain.epochs = 1,5, 2,5\n", "decimal comma"},
        {ON_BASE "[sweep]\ntrain.epochs = 0,1..0,5 step 0,1\n", "decimal comma"},
        {ON_BASE "[sweep]\ntrain.epochs = 0.1..0.5\n", "expected a range"},
        {ON_BASE "[sweep]\ntrain.epochs = 1..5 step 0\n", "expected a range"},
        {ON_BASE "[sweep]\ntrain.epochs = 0..1 log 3\n", "must be above 0"},
        {ON_BASE "[sweep]\ntrain.steps = 1..2 step 0.5\n", "expected a whole number"},
        {ON_BASE "[sweep]\nexperiment.seeds = 1, 2\n", "cannot be swept"},
        {ON_BASE "[sweep]\ntrain.steps & train.batch_size = 1..3 & 1..2\n", "equally many"},
        {ON_BASE "[sweep]\nsamples = 4\ntrain.steps = 1..3\n", "only 3 different points"},
        {ON_BASE "[sweep]\nsamples = 4\n", "no key to sample"},
        {ON_BASE "[select]\nretune = on\n", "a.ini:4: retune needs a [sweep]"},
        {ON_BASE "[ablation]\noff = flip\n[sweep]\ntrain.steps = 1, 2\n[select]\nretune = on\n",
         "a.ini:8: val_accuracy needs validation data"},
        {ON_BASE "[select]\nconfirm = 2..9\n", "seed 2 is not fresh"},
        {ON_BASE "[select]\ncheapest = train.epochs\n", "needs both"},
        {ON_BASE "[select]\ncheapest = train_s\nrequire = error < 3\n", "expected a bound"},
        {ON_BASE "[select]\ncheapest = train.steps\nrequire = error <= 3\n", "has no number at"},
        {0},
    };
    expect_refusals(cases);
}

static void faulty_commands(void **state) {
    (void)state;
    static const refusal cases[] = {
        {"[command]\nlr = 1\n", "a.ini:2: 'command.lr' needs a [command] section with a 'run' key"},
        {"[command]\nrun = t {sead}\n", "a.ini:2: command.run: the placeholder {sead} has no key"},
        {"[command]\nrun = t 'x\n", "a quote that is not closed"},
        {"[command]\nrun = ''\n", "names no program"},
        {COMMAND "seed = 3\n", "a.ini:5: command.seed cannot be set"},
        {COMMAND "wd = 0,01\n", "a.ini:5: command.wd: '0,01' seems to have a decimal comma"},
        {COMMAND "wd = 0.1;small\n", "a comment needs a space before it"},
        {COMMAND "[train]\nepochs = 1\n", "a.ini:6: 'train.epochs' would have no effect"},
        {COMMAND "[ablation]\noff = tta\n", "did you mean 'command.tta'?"},
        {COMMAND "[ablation]\noff = command.ta\n", "did you mean 'command.tta'?"},
        {COMMAND "[ablation]\noff = command.lr\n", "is not a boolean"},
        {COMMAND "[sweep]\ncommand.lrr = 1, 2\n", "a.ini:6: unknown key 'command.lrr'; did you"},
        {COMMAND
         "[select]\nretune = true\n[ablation]\noff = command.tta\n[sweep]\ncommand.lr = 1, 2\n",
         "retune needs 'by'"},
        {0},
    };
    expect_refusals(cases);
}

static void faulty_flags(void **state) {
    (void)state;
    expect_refusal(ON_BASE, "train.epochs", "--set: expected KEY=VALUE");
    expect_refusal(ON_BASE, "train.epoch=1", "--set: unknown key 'train.epoch'; did you mean");
    expect_refusal(ON_BASE, "setting.s.train.epochs=1", "can only be changed in the file");
    expect_refusal(COMMAND, "command.lr=a\x01z", "--set: a control character");
    expect_refusal(COMMAND, "command.lr=\xff", "not valid UTF-8");
}

static void faulty_parents(void **state) {
    (void)state;
    expect_refusal("[experiment]\nextends = bsae.ini\n", "", "did you mean 'base.ini'?");
    write_file("b.ini", "[experiment]\n\nextends = a.ini\n");
    expect_refusal("[experiment]\nextends = b.ini\n", "",
                   "b.ini:3: extends forms a cycle: a.ini -> b.ini -> a.ini");
    write_file("b.ini", ON_BASE "[train]\nepochs = x\n");
    expect_refusal("[experiment]\nextends = b.ini\n", "", "b.ini:4: train.epochs");
    for (int i = 0; i < 20; i++) {
        char *name = string_printf("%d.ini", i);
        char *content = string_printf("[experiment]\nextends = %d.ini\n", i + 1);
        write_file(name, content);
        free(content);
        free(name);
    }
    expect_refusal("[experiment]\nextends = 0.ini\n", "", "over the limit of 16 parents");
}

/* Takes `content`. */
static void expect_limit(char *content, const char *message_part) {
    expect_refusal(content, "", message_part);
    free(content);
}

static void sizes_past_the_limits(void **state) {
    (void)state;
    static const refusal cases[] = {
        {ON_BASE "seeds = 100001\n", "over the limit of 100000 seeds"},
        {ON_BASE "seeds = 0..9223372036854775807\n", "over the limit of 100000 seeds"},
        {ON_BASE "[sweep]\ntrain.steps = 1..1e18\n", "over the limit of 10000 settings"},
        {ON_BASE "[train]\nsteps = 1000000000000\n", "a.ini:4: train.steps: expected"},
        {ON_BASE "[sweep]\ntrain.epochs = 1..2 step 1e-320\n", "over the limit of 10000 settings"},
        {ON_BASE "[sweep]\ntrain.steps = 1..101\ntrain.batch_size = 1..100\n", "has 10100 points"},
        {ON_BASE "[ablation]\noff = flip\n[sweep]\ntrain.steps = 1..5001\n", "2 arms at 5001"},
        {ON_BASE "seeds = 1001\n[sweep]\ntrain.steps = 1..1000\n", "limit of 1000000 trials"},
        {0},
    };
    expect_refusals(cases);
    expect_limit(string_printf(ON_BASE ";%*s", INI_MOST_BYTES, ""), "over the limit of 4 MiB");
    expect_limit(string_printf(ON_BASE "[setting.%0200d]\n", 1), "a.ini:3: the section's name is");
    expect_limit(string_printf(ON_BASE "%0200d = 1\n", 1), "a.ini:3: the key is over the limit");
    expect_limit(string_printf(COMMAND "x = a%01000000d\n[sweep]\ncommand.lr = 1..99\n", 1),
                 "over the limit of 64 MiB");
    text keys = {0};
    text_add(&keys, COMMAND);
    for (int i = 0; i < OVERRIDES_MOST_KEYS; i++) {
        text_printf(&keys, "key%d = 1\n", i);
    }
    expect_limit(text_take(&keys), "over the limit of 500 keys");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        PLAN_TEST(broken_lines),      PLAN_TEST(unknown_names),         PLAN_TEST(wrong_values),
        PLAN_TEST(senseless_designs), PLAN_TEST(faulty_commands),       PLAN_TEST(faulty_flags),
        PLAN_TEST(faulty_parents),    PLAN_TEST(sizes_past_the_limits),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
