#ifndef ABLATE_CPU_PROCESSOR_NAME_H
#define ABLATE_CPU_PROCESSOR_NAME_H

enum { PROCESSOR_NAME_BYTES = 128 };

/* Of the first processor in a file like /proc/cpuinfo; "CPU" if that tells nothing. */
void processor_name_read(char name[PROCESSOR_NAME_BYTES], const char *path);

#endif
