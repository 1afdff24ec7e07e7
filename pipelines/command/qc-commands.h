/* The commands. Each gets the loaded MODEL, if it takes one. FALSE with no error means that the
 * pipeline was only printed. */
#pragma once

#include "model/qc-model.h"
#include "qc-options.h"

typedef gboolean QcCommandFunc(const QcOptions *options, QcModel *model, GError **error);

QcCommandFunc qc_command_analyze, qc_command_analyze_dumps, qc_command_bench, qc_command_calibrate,
    qc_command_convert, qc_command_eval, qc_command_inspect, qc_command_list, qc_command_opt,
    qc_command_preprocess, qc_command_quantize, qc_command_run;
