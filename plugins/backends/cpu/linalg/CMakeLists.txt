target_sources(backends_cpu PRIVATE linalg.c)
