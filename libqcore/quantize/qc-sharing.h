/* The range of each activation that has a scale of its own, while those are being settled. */
#pragma once

#include "quantize/qc-scheme.h"

typedef struct {
  QcRange range;
  QcRange limits;  /* of the fused clamps: a wider range would keep them from being dropped */
  float narrowest; /* the least width that any tensor with this scale asked for */
} QcSharedRange;

/* `ranges` maps each active config to its QcSharedRange. Joins those that Add and Concat let share.
 */
void qc_scheme_share_scales(QcScheme *self, const QcPlatformRules *rules, GHashTable *ranges);

/* Shortens the scales of each Add's inputs a little, so that its arithmetic rounds nothing before
 * the end. It then gives the same bytes in runtimes that fuse their multiplications and in those
 * that do not; otherwise a few results in a million differ, and the difference grows with depth. */
void qc_scheme_make_additions_exact(QcScheme *self);
