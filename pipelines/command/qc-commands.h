/* The commands. Each gets the loaded MODEL, if it takes one. FALSE with no error means that the
 * pipeline was only printed. */
#pragma once

#include "model/qc-model.h"
#include "qc-options.h"

typedef gboolean QcCommandFunc(const QcOptions *options, QcModel *model, GError **error);

QcCommandFunc qc_command_analyze, qc_command_analyze_dumps;
QcCommandFunc qc_command_bench, qc_command_calibrate, qc_command_convert, qc_command_eval,
    qc_command_inspect, qc_command_list, qc_command_preprocess, qc_command_quantize, qc_command_run;

/* This one has another program's flags, and reads them itself. `argv` starts at its name. */
gboolean qc_command_opt(int argc, char **argv, GError **error);
