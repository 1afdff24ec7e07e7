/* The shapes, types and layouts in which a model takes and gives its tensors. */
#pragma once

#include "model/qc-model-graph.h"

/* A copy of the graph for one run, with the sizes that the model was given, was calibrated on, or
 * stores. As with qc_graph_specialize(), it ends where sizes depend on the data. */
QC_PRIVATE_API QcGraph *qc_model_fix_shapes(QcModel *self, GError **error);

/* A float model that takes and gives images as `other` does, which is an export of it: with the
 * channels last or first, and as integers. It is `self` if they do not differ in that. */
QC_PRIVATE_API QcModel *qc_model_with_ports_of(QcModel *self, QcModel *other, GError **error);
