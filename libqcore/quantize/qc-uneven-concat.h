/* Features that are concatenated with raw numbers, such as a box in pixels. Gains even them out
 * where they can reach the features. Where they cannot, one scale would erase the features. */
#pragma once

#include "quantize/qc-scheme.h"

/* Keeps the layers that read such a Concat in float, unless the user has said otherwise. */
void qc_scheme_spare_uneven_concats(QcScheme *self, const QcRecipe *recipe);
