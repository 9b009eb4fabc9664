#ifndef ABLATE_LOADER_DETACH_H
#define ABLATE_LOADER_DETACH_H

/* Replaces the pages of the shared object that holds `address` by private copies. They are mapped
 * from its file, so `cp` over that would change the running code, and undo its relocations. */
void library_detach(const void *address);

#endif
