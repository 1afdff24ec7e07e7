/* The range of each activation that has a scale of its own, while those are being settled. */
#pragma once

#include "quantize/qc-scheme.h"

typedef struct {
  QcRange range;
  QcRange limits;  /* of the fused clamps: a wider range would keep them from being dropped */
  float narrowest; /* the least width that any tensor with this scale asked for */
} QcSpan;

/* `spans` maps each active config to its QcSpan. Joins those that Add and Concat let share. */
void qc_scheme_share_scales(QcScheme *self, const QcPlatformRules *rules, GHashTable *spans);
