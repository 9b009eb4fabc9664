/* Attention within one head of one sequence. Its rows are copied out, and then a band of queries
 * at a time meets the keys. */
#ifndef ABLATE_CPU_ATTEND_H
#define ABLATE_CPU_ATTEND_H

#include "device.h"

enum { CPU_QUERY, CPU_KEY, CPU_VALUE, CPU_MIXTURE };

typedef struct cpu_head {
    int64_t context, width;
    int64_t start, pitch; /* of its rows, in an array [sequence][context][all heads' channels] */
    bool is_causal;
    float *rows[4];      /* [context][width] */
    float *grads[3];     /* likewise */
    float *odds, *slope; /* [a band of queries][the keys] */
} cpu_head;

/* For a loop whose items are the heads of all sequences, with `cpu_head_floats` of scratch. */
cpu_head cpu_head_at(const cpu_part *part, int64_t context, int64_t channels, int64_t heads,
                     bool is_causal);
int64_t cpu_head_floats(int64_t context, int64_t width);

void cpu_head_load(const cpu_head *self, int which, const float *array);
void cpu_head_store(const cpu_head *self, float *array, const float *rows);

/* Queries, keys and values -> the mixture. */
void cpu_attend(const cpu_head *self);
/* Those three, and the mixture's gradient in the mixture's place -> `grads`. */
void cpu_attend_backward(const cpu_head *self);

#endif
