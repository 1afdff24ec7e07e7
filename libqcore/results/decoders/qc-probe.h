/* What a model gives for an input of zeros. That settles, once and whatever the frames hold, what
 * shapes leave open: free sizes, and whether boxes are pixels and scores are probabilities. The
 * model is run at most once, and only if something asks. */
#pragma once

#include "base/qc-shape.h"
#include "model/qc-model.h"

/* Float32, and owned by the model. NULL if the model cannot run. */
QcTensor *qc_probe_output(QcModel *model, guint index);

/* For one sample. Free sizes are those of the probe, or QC_DYNAMIC if it cannot run. */
QcShape qc_probe_output_shape(QcModel *model, guint index);

/* The size of the input to which those shapes belong. */
void qc_probe_input_size(QcModel *model, int *width, int *height);
