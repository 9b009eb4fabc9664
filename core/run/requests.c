#include "run/requests.h"

#include "run/processes.h"

#include <stdlib.h>

static json_t *array_of(const strings *list) {
    json_t *array = json_array();
    for (size_t i = 0; i < list->count; i++) {
        json_array_append_new(array, json_string(list->items[i]));
    }
    return array;
}

json_t *request_program(const plan *experiment, const plan_command *command, uint64_t seed,
                        const strings *environment) {
    strings words = plan_command_words(command, seed);
    json_t *request =
        json_pack("{s:s, s:o, s:o, s:s?}", "do", "run", "words", array_of(&words), "environment",
                  array_of(environment), "headline", experiment->objective.metric);
    strings_free(&words);
    return request;
}

ablate_status reply_status(const json_t *reply, ablate_error *error) {
    const json_t *status = json_object_get(reply, "status");
    if (json_is_integer(status) && json_integer_value(status) == ABLATE_OK) {
        return ABLATE_OK;
    }
    const char *message = json_string_value(json_object_get(reply, "error"));
    return ablate_fail(
        error, json_integer_value(status) == ABLATE_BAD_INPUT ? ABLATE_BAD_INPUT : ABLATE_FAILED,
        "%s", message ? message : "the worker's reply cannot be read");
}

ablate_status event_status(const worker_event *event, ablate_error *error) {
    if (event->kind == EVENT_REPLY) {
        return reply_status(event->reply, error);
    }
    char *end = event->kind == EVENT_DEATH ? process_describe_end(event->wait_status)
                                           : string_copy("overran its time limit");
    ablate_fail(error, ABLATE_FAILED, "the worker was lost: %s", end);
    free(end);
    return ABLATE_FAILED;
}
