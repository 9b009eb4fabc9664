/* Other tools' results, and several folders or exports side by side, through the real program. */
#include "analysis/rig.h"
#include "base/members.h"
#include "base/memory.h"

#define OPTUNA                                                                                     \
    ",number,value,duration,params_lr,params_opt,params_seed,user_attrs_loss,state\n"              \
    "0,0,90.0,0 days 00:00:01.5,0.1,sgd,0.0,3,COMPLETE\n"                                          \
    "1,1,90.5,0 days 00:00:01.5,0.1,sgd,1.0,2,COMPLETE\n"                                          \
    "2,2,91.0,0 days 00:00:01.5,0.1,adam,0.0,2,COMPLETE\n"                                         \
    "3,3,92.0,0 days 00:00:01.5,0.1,adam,1.0,1,COMPLETE\n"                                         \
    "4,4,10.0,0 days 00:00:00.1,0.1,adam,2.0,9,PRUNED\n"                                           \
    "5,5,92.0,0 days 00:00:01.5,0.1,adam,1.0,1,COMPLETE\n6,6,,,,,,,RUNNING\n"
#define WANDB                                                                                      \
    "\"Name\",\"State\",\"Runtime\",\"lr\",\"optimizer\",\"seed\",\"_step\",\"train/loss\","       \
    "\"val/epoch_acc\"\n"                                                                          \
    "\"calm-sun-1\",\"finished\",\"100\",\"0.1\",\"sgd\",\"0\",\"99\",\"3\",\"90\"\n"              \
    "\"wild-sea-2\",\"finished\",\"103\",\"0.2\",\"sgd\",\"1\",\"99\",\"2\",\"90.5\"\n"            \
    "\"dry-leaf-3\",\"finished\",\"101\",\"0.1\",\"adam\",\"0\",\"99\",\"2\",\"91\"\n"             \
    "\"old-wind-4\",\"finished\",\"99\",\"0.2\",\"adam\",\"1\",\"99\",\"1\",\"92\"\n"              \
    "\"red-moon-5\",\"killed\",\"9\",\"0.1\",\"adam\",\"-\",\"7\",\"9\",\"40\"\n"

static json_t *table_of(process result) {
    assert_status(result, 0);
    json_t *data = json_loads(result.out, 0, NULL);
    assert_non_null(data);
    process_free(&result);
    return data;
}

#define table_as_json(...) table_of(run_ablate("table", "--format", "json", __VA_ARGS__))

static const json_t *row_of(const json_t *data, const char *setting) {
    return row_named(json_object_get(data, "rows"), setting);
}

static void assert_says(process result, int status, const char *words) {
    assert_status(result, status);
    assert_contains(status ? result.err : result.out, words);
    process_free(&result);
}

static void each_tool_s_table_gives_the_same_comparison(void **state) {
    (void)state;
    const char *const cases[][4] = {
        {"a.csv", OPTUNA, "value"},
        {"a.csv", WANDB, "val/epoch_acc", "--by=optimizer"},
        {"a.csv",
         "run_id,experiment_id,status,metrics.epoch,metrics.acc,params.loss_scale,params.opt,"
         "params.seed,tags.mlflow.runName\n"
         "a1,7,FINISHED,9,90,8,sgd,0,x\na2,7,FINISHED,9,90.5,8,sgd,1,y\n"
         "a3,7,FINISHED,9,91,8,adam,0,z\na4,7,FINISHED,9,92,8,adam,1,w\na5,7,FAILED,1,3,8,adam,2,"
         "v\n",
         "metrics.acc"},
        {"a.csv",
         "Start Time,Run ID,Name,Status,seed,acc\n10:00,a1,sgd,FINISHED,0,90\n"
         "10:01,a2,sgd,FINISHED,1,90.5\n10:02,a3,adam,FINISHED,0,91\n10:03,a4,adam,FINISHED,1,92\n"
         "10:04,a5,adam,KILLED,2,3\n",
         "acc"},
        {"a.csv",
         "trial_id,timestamp,pid,training_iteration,time_total_s,gain,done,config/opt,config/seed\n"
         "t0,17,5,9,1.5,90,False,sgd,0\nt1,18,6,9,1.6,90.5,False,sgd,1\n"
         "t2,19,7,9,1.7,91,False,adam,0\nt3,20,8,9,1.8,92,False,adam,1\n"
         "t4,21,9,9,1.9,nan,False,adam,2\n",
         "gain"},
        {"a.jsonl",
         "{\"config\": {\"opt\": \"sgd\", \"seed\": 0}, \"acc\": 90}\n\n"
         "{\"acc\": 90.5, \"config\": {\"opt\": \"sgd\", \"seed\": 1}, \"note\": \"a,\\\"\\nb\"}\n"
         "{\"config\": {\"opt\": \"adam\", \"seed\": 0}, \"acc\": 91}\n"
         "{\"config\": {\"opt\": \"adam\", \"seed\": 1}, \"acc\": 92}\n"
         "{\"config\": {\"opt\": \"adam\", \"seed\": 2}, \"acc\": NaN}",
         "acc"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_file(cases[i][0], cases[i][1]);
        json_t *data = table_as_json(cases[i][0], "--baseline", "sgd", cases[i][3]);
        assert_string_equal(member_text(data, "metric"), cases[i][2]);
        assert_int_equal(json_array_size(json_object_get(data, "rows")), 2);
        assert_near(number_in(row_of(data, "adam"), "diff"), 1.25, 1e-12);
        assert_near(number_in(row_of(data, "adam"), "n_pairs"), 2, 0);
        assert_near(number_in(row_of(data, "adam"), "failed"), 1, 0);
        json_decref(data);
    }
}

static void grouping_is_said_or_asked_for(void **state) {
    (void)state;
    write_file("optuna.csv", OPTUNA);
    write_file("wandb.csv", WANDB);
    process read = run_ablate("table", "optuna.csv", "--metric", "loss");
    assert_contains(read.err, "grouped into settings by params_opt;");
    assert_contains(read.err, "left out 1 run still under way");
    assert_contains(read.out, "adam: 1 did not finish (state PRUNED)");
    process_free(&read);
    assert_says(run_ablate("table", "wandb.csv"), 2, "repeat values are lr, optimizer,");
    assert_says(run_ablate("table", "wandb.csv", "--by", "optimiser"), 2, "mean 'optimizer'?");
    assert_says(run_ablate("table", "wandb.csv", "--by", "optimizer,lr"), 0,
                "optimizer=sgd lr=0.2");
    assert_says(run_ablate("export", "optuna.csv", "--by", "opt,lr"), 0,
                "opt=adam lr=0.1,2,crashed");

    write_file("a.csv", "setting,state,x\na,warm,1\nb,cold,2\n");
    assert_says(run_ablate("table", "a.csv"), 0, "best");
    write_file("a.csv", "setting,state,x\na,finished,1\nb,lost,2\n");
    assert_says(run_ablate("table", "a.csv"), 2, "a.csv:3: the state is 'lost'");
    write_file("a.jsonl", "{\"setting\": \"a\", \"x\": 1}\n\n{\"setting\": \"a\", \"x\": }\n");
    assert_says(run_ablate("table", "a.jsonl"), 2, "a.jsonl:3: each line must be one JSON object");
    write_file("a.jsonl", "{\"setting\": \"a\", \"x\": 1}\n\n{\"x\": 2}\n");
    assert_says(run_ablate("table", "a.jsonl"), 2, "a.jsonl:3: the setting is empty");
}

static void a_value_of_a_column_can_be_the_baseline(void **state) {
    (void)state;
    write_file("a.csv",
               "Run ID,Status,opt,steps,lr,lr,loss\na,FINISHED,adam,1,3,0,4\n"
               "b,FINISHED,adam,4,3,0,2\nc,FINISHED,sgd,1,3,0,5\nd,FINISHED,sgd,4,3,0,3\n");
    json_t *data = table_as_json("a.csv", "--by", "opt,steps", "--baseline", "sgd");
    assert_string_equal(member_text(row_of(data, "opt=adam steps=4"), "versus"), "opt=sgd steps=4");
    const json_t *adam = json_array_get(json_object_get(data, "speedup"), 0);
    assert_string_equal(member_text(adam, "versus"), "opt=sgd");
    assert_near(number_in(adam, "ratio"), 2, 1e-6);
    json_decref(data);
}

static void learning_curves_are_no_trials(void **state) {
    (void)state;
    const char *const curves[][2] = {
        {"iter.csv", "setting,iter,loss\na,100,0.9\na,200,0.8\na,300,0.7\n"},
        {"a.csv", "Wall time,Step,Value\n17.5,100,0.9\n18.5,200,0.8\n19.5,300,0.7\n"},
        {"a.csv", "loss,training_iteration,trial_id\n0.9,1,t0\n0.8,2,t0\n"},
        {"a.csv", "epoch,step,loss,val_loss\n0,9,1,\n0,9,,2\n1,19,0.5,\n1,19,,1\n2,29,0.4,\n"},
        {"a.csv", "setting,step,loss\na,1,3\na,2,2\nb,1,3\nb,2,1\n"},
        {"a.csv", "setting,seed,epoch,loss\na,0,1,3\na,0,2,2\n"},
        {"a.jsonl", "{\"trial_id\": \"t\", \"training_iteration\": 1, \"loss\": 2}\n"
                    "{\"trial_id\": \"t\", \"training_iteration\": 2, \"loss\": 1}\n"},
        {"a.csv", "tokens,a-1 - loss,a-1 - loss__MIN,a-1 - loss__MAX\n60,3,3,3\n62,2,2,2\n"},
        {"a.csv", ",step,tag,value,dir_name\n0,0,acc,1,a\n1,1,acc,2,a\n2,0,acc,1,b\n"},
    };
    for (size_t i = 0; i < COUNT_OF(curves); i++) {
        write_file(curves[i][0], curves[i][1]);
        assert_says(run_ablate("table", curves[i][0]), 2, "these are learning curves");
    }
    write_file("a.csv", curves[4][1]);
    assert_says(run_ablate("table", "a.csv", "--by", "setting,step"), 0, "b step=2");
    /* The epochs at which runs stopped early. */
    write_file("a.csv", "setting,epoch,loss\na,7,3\na,9,2\na,14,2\nb,8,3\nb,5,1\n");
    assert_says(run_ablate("table", "a.csv"), 0, "best");
}

static void a_faulty_column_matters_only_where_it_is_used(void **state) {
    (void)state;
    write_file("a.csv", "setting,seed,features,accuracy,loss\n"
                        "a,0,0.5,90,1\na,1,0.5,91,2\nb,0,sqrt,92,3\nb,1,sqrt,93,4O\n");
    assert_says(run_ablate("table", "a.csv"), 0, "accuracy, higher is better");
    assert_says(run_ablate("table", "a.csv", "--metric", "loss"), 2, "a.csv:5: loss is '4O'");
    write_file("a.csv", "setting,seed,accuracy,loss\na,0,90,1\na,1,91,2\na,2,9O,3\n");
    assert_says(run_ablate("table", "a.csv"), 2, "a.csv:4: accuracy is '9O'");
}

static void run_recipe(const char *name, const char *keys, const char *first_seeds) {
    char *path = string_printf("%s.ini", name);
    char *content =
        string_printf("[experiment]\nmetric = accuracy\nseeds = %s\n[command]\n"
                      "run = sh train.sh {seed} {width} {a} {b}\n%s\na = 1\nb = 1\n"
                      "[sweep]\ncommand.a = 1, 2\ncommand.b = 1, 2\n[select]\nconfirm = 1\n",
                      first_seeds, keys);
    write_file(path, content);
    assert_says(run_ablate("run", path, "--out", name), 0, "best");
    free(content);
    free(path);
}

static void export_to(const char *path, const char *folder) {
    process exported = run_ablate("export", folder);
    assert_status(exported, 0);
    write_file(path, exported.out);
    process_free(&exported);
}

static void different_recipes_are_named_by_what_differs(void **state) {
    (void)state;
    write_file("train.sh", "echo \"{\\\"accuracy\\\": $2$3$4.$1}\"");
    run_recipe("narrow", "width = 1", "2");
    run_recipe("wide", "width = 2", "2..3");
    process both = run_ablate("table", "narrow", "wide");
    assert_contains(both.out, "wide + narrow: accuracy");
    assert_contains(both.out, "command.a=1 command.b=1@command.width=1 ");
    assert_contains(both.out, "command.a=1 command.b=1@command.width=2 ");
    assert_contains(both.out, "wide has command.width=2, and narrow has command.width=1");
    assert_contains(both.out, "(across) (wide)");
    assert_contains(both.out, "(across) (narrow)");
    assert_contains(both.out, "On fresh seeds (narrow)");
    process_free(&both);

    json_t *data = table_as_json("narrow", "wide");
    const json_t *older = row_of(data, "command.a=2 command.b=2@command.width=1");
    assert_near(number_in(older, "mean"), 122.05, 1e-9); /* without its fresh seed */
    assert_near(number_in(json_object_get(older, "changes"), "command.width"), 1, 0);
    assert_int_equal(json_array_size(json_object_get(data, "fresh")), 2);
    json_decref(data);

    /* Their exports have the same names and no seed in common, and yet do not pool. */
    export_to("narrow.csv", "narrow");
    export_to("wide.csv", "wide");
    char *exported = read_file("wide.csv");
    assert_contains(exported, ",identity,command.a,command.b\n");
    free(exported);
    data = table_as_json("narrow.csv", "wide.csv", "narrow.csv");
    assert_int_equal(json_array_size(json_object_get(data, "rows")), 8);
    assert_near(number_in(row_of(data, "command.a=2 command.b=2"), "mean"), 122.05, 1e-9);
    json_decref(data);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        scratch_test(each_tool_s_table_gives_the_same_comparison),
        scratch_test(grouping_is_said_or_asked_for),
        scratch_test(a_value_of_a_column_can_be_the_baseline),
        scratch_test(learning_curves_are_no_trials),
        scratch_test(a_faulty_column_matters_only_where_it_is_used),
        scratch_test(different_recipes_are_named_by_what_differs),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
