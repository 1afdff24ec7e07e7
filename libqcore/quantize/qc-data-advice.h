/* Whether calibration data can stand for the data that will follow it. */
#pragma once

#include "calibrate/qc-statistics.h"

typedef enum {
  QC_DATA_VARIED,
  QC_DATA_FEW,     /* too few samples */
  QC_DATA_SIMILAR, /* nearly identical samples, as from a camera on a still scene */
  QC_DATA_BLANK,   /* no picture at all, as from a camera that is covered or has no signal */
} QcDataQuality;

/* `input` names the model's first input. */
QC_PRIVATE_API QcDataQuality qc_statistics_judge_data(QcStatistics *self, const char *input);
