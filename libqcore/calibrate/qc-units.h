/* Nodes that are quantized as one, with nothing rounded between them. Calibration need not observe
 * the tensors inside. */
#pragma once

#include "calibrate/qc-observed.h"
#include "qgraph/qc-chain.h"

typedef struct {
  GPtrArray *chains;        /* QcChain */
  QcChain **chain_of;       /* by node id */
  guint8 *is_fusable_clamp; /* by node id: a Relu or Clip that the step before it can apply */
} QcUnits;

void qc_units_init(QcUnits *self, const QcGraph *graph);
void qc_units_clear(QcUnits *self);
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(QcUnits, qc_units_clear)

/* The Relu or Clip with constant bounds that alone reads `value`, or NULL. */
const QcNode *qc_graph_find_clamp(const QcGraph *graph, const QcValue *value);
