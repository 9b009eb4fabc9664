/* Tests a gradient by finite differences. */
#ifndef ABLATE_NET_GRADIENT_CHECK_H
#define ABLATE_NET_GRADIENT_CHECK_H

#include <ablate/trial.h>

/* What the gradient is of. It must depend on the parameters alone. */
typedef struct objective {
    double (*value)(void *context);
    void *context;
} objective;

typedef struct gradient_verdict {
    double norm;  /* of the gradient */
    double slope; /* the objective's true slope along the gradient, over the norm */
    /* As a share of the norm: the worse of the errors along the gradient and in a random direction,
     * beyond what rounding explains. */
    double error;
    bool is_lost_in_rounding; /* the objective hardly depends on the parameter */
} gradient_verdict;

/* `grad` is on the host. The parameter gets its values back. It looks no further once the error is
 * small. */
gradient_verdict gradient_check(const ablate_trial *trial, const ablate_param *param,
                                const float *grad, objective of, double small_error);

#endif
