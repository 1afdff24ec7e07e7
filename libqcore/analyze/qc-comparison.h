/* Runs the float and the quantized network side by side, and hands over each pair's two tensors.
 * Those are made outputs, which works on any backend and leaves the integer arithmetic as it is.
 * Where they are too large to hold all at once, the networks run in several segments. */
#pragma once

#include "analyze/qc-findings.h"

typedef struct _QcComparison QcComparison;

/* For the pairs from `first` on. `quantized` holds the integers where the tensor is quantized. */
typedef gboolean (*QcPairsFunc)(gpointer data, guint first, guint count, QcTensor *const *reference,
                                QcTensor *const *quantized, GError **error);

/* For samples with the shapes of `inputs`, the tensors that the findings' graphs take. */
QcComparison *qc_comparison_new(QcFindings *findings, const GPtrArray *inputs, GType backend,
                                guint threads, GError **error);
void qc_comparison_free(QcComparison *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcComparison, qc_comparison_free)

/* Of the largest float tensor that is compared. */
gint64 qc_comparison_get_largest_bytes(const QcComparison *self);

/* Adds a QcTensor for each output of the networks to the two lists, which may be NULL. */
gboolean qc_comparison_run(QcComparison *self, const GPtrArray *inputs, QcPairsFunc func,
                           gpointer data, GPtrArray *expected, GPtrArray *actual, GError **error);

/* qc-dump-writer.c: one sample's tensors and their scales, as MNN's tools write them */
gboolean qc_comparison_write_dumps(QcComparison *self, const GPtrArray *pairs,
                                   const GPtrArray *inputs, const char *folder, GError **error);
