/* One of the two networks that run side by side. The tensors to compare are made outputs. That
 * works on any backend, gives both sides one layout, and keeps the integer arithmetic as it is:
 * codes are taken where they exist anyway. */
#pragma once

#include "runtime/qc-engine.h"
#include "runtime/qc-feed.h"

typedef struct {
  QcEngine *engine;
  QcPlan *plan;       /* of the latest run */
  GPtrArray *results; /* QcTensor for each value that was asked for; the next run overwrites them */
} QcSide;

/* `inputs` are those of `graph`, in the order that they are fed. `results` are any of its values.
 */
gboolean qc_side_init(QcSide *self, const QcGraph *graph, const GPtrArray *inputs,
                      const GPtrArray *results, const char *backend, guint threads, GError **error);
void qc_side_clear(QcSide *self);
gboolean qc_side_run(QcSide *self, const GPtrArray *inputs, GError **error);
/* Whether the node that gives a value ran in integers. */
gboolean qc_side_is_integer(const QcSide *self, const QcValue *value);
