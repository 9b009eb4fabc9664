/* Puts SIGTERM, SIGINT and SIGHUP off while this process trains, so that it can save first. */
#ifndef ABLATE_RUN_INTERRUPT_H
#define ABLATE_RUN_INTERRUPT_H

#include <stdbool.h>

/* `timeout` and job schedulers send their signal more than once; a person takes longer. */
#define INTERRUPT_ECHO_S 1.0

/* Within `young_s` from now, a signal still ends the process at once, unless another thread defers
 * it already. So does a second SIGINT. */
void interrupt_defer(double young_s);
bool interrupt_is_pending(void);
/* Ends this thread's deferral. With the last, the signals get their former effect. If one was put
 * off, it does not return: the process ends by that signal once all threads have called it. */
void interrupt_deliver(void);

#endif
