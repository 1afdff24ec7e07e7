#pragma once

#include "model/qc-model.h"

/* Fails on a model with operators that cannot run, and says where to cut it. */
gboolean qc_model_check_operators(QcModel *self, GError **error);
