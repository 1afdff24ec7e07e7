#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

/**
 * QcRounding:
 * @QC_ROUNDING_HALF_EVEN: 2.5 and -2.5 become 2 and -2
 * @QC_ROUNDING_HALF_UP: 3 and -2
 * @QC_ROUNDING_HALF_DOWN: 2 and -3
 * @QC_ROUNDING_HALF_TOWARDS_ZERO: 2 and -2
 * @QC_ROUNDING_HALF_AWAY_FROM_ZERO: 3 and -3
 * @QC_ROUNDING_NEAREST: as C's round(), which also gives 3 and -3
 * @QC_ROUNDING_UP: the ceiling
 */
typedef enum {
  QC_ROUNDING_HALF_EVEN,
  QC_ROUNDING_HALF_UP,
  QC_ROUNDING_HALF_DOWN,
  QC_ROUNDING_HALF_TOWARDS_ZERO,
  QC_ROUNDING_HALF_AWAY_FROM_ZERO,
  QC_ROUNDING_NEAREST,
  QC_ROUNDING_UP,
} QcRounding;

#define QC_TYPE_ROUNDING (qc_rounding_get_type())
QC_API GType qc_rounding_get_type(void);

G_END_DECLS
