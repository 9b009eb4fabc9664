#ifndef ABLATE_DATASETS_RESAMPLE_H
#define ABLATE_DATASETS_RESAMPLE_H

#include "picture.h"

/* Crops, scales and converts between grey and RGB. False: out of memory. */
bool resample(const picture *target, const picture *source);

#endif
