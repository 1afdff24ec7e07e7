/* All that an analysis knows. The analyzer streams samples into it, the stages below complete it,
 * and the report prints it. */
#pragma once

#include "analyze/qc-layer-error.h"
#include "analyze/qc-report.h"
#include "analyze/qc-task-error.h"
#include "model/qc-model.h"

#include <locale.h>

/* Float32 itself is not much better. */
#define QC_NEGLIGIBLE_NOISE 1e-9

/* The time that the layers' own effects may take, in passes through the network. */
#define QC_EFFECT_PASSES 24

typedef enum {
  QC_VERDICT_CLOSE,
  QC_VERDICT_NOTICEABLE,
  QC_VERDICT_SEVERE,
} QcVerdict;

typedef struct {
  char *reference_name, *model_name, *device;
  const char *platform;    /* that the model was quantized for, or NULL for another tool's model */
  gboolean lacks_platform; /* that was a key file or a module, which cannot be found here */
  /* These have their ports in one order, and take the order of TopK's rows as further inputs. */
  QcGraph *reference, *qdq;
  QcGraph *quantized;        /* `qdq`, lifted */
  GHashTable *integer_nodes; /* the names of those that ran in integers */
  QcPairing pairing;
  GPtrArray *layers; /* QcLayerError, for each pair */
  GArray *outputs;   /* QcOutputError */
  QcTaskError task;  /* zeroed if the outputs' meaning is unknown */
  guint64 n_samples, n_runs;
  guint64 n_classified, n_flips;
  gboolean equalized, has_pinned_rows, filters_rows;

  /* qc-layer-effects.c. Both noises are at the outputs, on the kept samples. */
  guint64 n_effect_samples;
  double real_noise, simulated_noise;

  /* qc-diagnosis.c */
  GPtrArray *ranking;  /* the layers, worst first */
  guint n_worst;       /* how many of them deserve a look */
  const char *measure; /* the task's, or NULL */
  double value;
  QcVerdict verdict;
  const char *headline;
  char *summary;
  GPtrArray *notes;
} QcFindings;

QcFindings *qc_findings_new(QcGraph *reference, QcGraph *qdq, GError **error);
void qc_findings_free(QcFindings *self);

/* The stages, in order. They can all be run again after a cancellation, but for the last. */

/* qc-layer-effects.c */
gboolean qc_findings_measure_effects(QcFindings *self, const QcExperiment *experiment,
                                     GError **error);
/* qc-diagnosis.c */
void qc_findings_rank(QcFindings *self);
/* qc-causes.c */
gboolean qc_findings_find_causes(QcFindings *self, GError **error);
/* qc-remedies.c */
gboolean qc_findings_try_remedies(QcFindings *self, QcModel *reference,
                                  const QcExperiment *experiment, GError **error);
/* qc-diagnosis.c */
void qc_findings_conclude(QcFindings *self);

/* qc-report-json.c, qc-report-html.c */
char *qc_findings_to_json(const QcFindings *self);
char *qc_findings_to_html(const QcFindings *self);

/* qc-report.c. It takes `findings`. */
QcReport *qc_report_new(QcFindings *findings);
const char *qc_verdict_name(QcVerdict verdict);

/* While `g_auto(QcPlainNumbers) plain = qc_plain_numbers();` is in scope, this thread prints and
 * reads numbers with a decimal point. */
typedef locale_t QcPlainNumbers;
QcPlainNumbers qc_plain_numbers(void);
G_DEFINE_AUTO_CLEANUP_FREE_FUNC(QcPlainNumbers, uselocale, NULL)
