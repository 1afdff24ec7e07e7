/* A runner with seeded noise for its inputs, and room for its outputs. */
#pragma once

#include "runtime/qc-engine.h"

typedef struct {
  QcRunner *runner;
  GPtrArray *inputs, *outputs; /* QcTensor */
  gconstpointer *data;         /* of the inputs, as qc_runner_run() takes them */
} QcDryRun;

QcDryRun *qc_dry_run_new(QcRunner *runner, GError **error);
void qc_dry_run_free(QcDryRun *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcDryRun, qc_dry_run_free)

gboolean qc_dry_run_execute(QcDryRun *self, QcStepHook hook, gpointer user_data, GError **error);
