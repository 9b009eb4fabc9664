/* Every call of BLAS or LAPACK goes between these two, so that its bits are the same with each of
 * OpenBLAS's builds, and with any number of our threads. */
#ifndef ABLATE_CPU_BLAS_H
#define ABLATE_CPU_BLAS_H

void cpu_blas_enter(void);
void cpu_blas_leave(void);

#endif
