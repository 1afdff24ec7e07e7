/* The parts of qc_results_to_json() that other writers of results use. */
#pragma once

#include "model/qc-json.h"
#include "results/qc-result.h"

/* An array. NaN and infinity give null. */
QC_PRIVATE_API void qc_json_add_numbers(JsonBuilder *json, const double *values, gsize count);

/* Sets "mask" for an object that has one, or "segments" for a map of classes. */
QC_PRIVATE_API gboolean qc_json_set_mask(JsonBuilder *json, const QcResult *result, GError **error);
