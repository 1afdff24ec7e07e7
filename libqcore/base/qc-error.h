#pragma once

#include "base/qc-api.h"

G_BEGIN_DECLS

#define QC_ERROR (qc_error_quark())

/**
 * QcError:
 * @QC_ERROR_INVALID_MODEL: a model is damaged or contradicts itself
 * @QC_ERROR_UNSUPPORTED: valid input needs something that qcore does not have
 * @QC_ERROR_INVALID_DATA: an image, list, tensor or statistics file cannot be used
 * @QC_ERROR_INVALID_OPTION: a name or value given by the caller is wrong
 * @QC_ERROR_MISMATCH: two things that must agree do not
 * @QC_ERROR_LIMIT: input is larger than qcore or the machine can hold
 * @QC_ERROR_FAILED: anything else
 *
 * Failures of the file system are in the %G_FILE_ERROR domain.
 */
typedef enum {
  QC_ERROR_INVALID_MODEL,
  QC_ERROR_UNSUPPORTED,
  QC_ERROR_INVALID_DATA,
  QC_ERROR_INVALID_OPTION,
  QC_ERROR_MISMATCH,
  QC_ERROR_LIMIT,
  QC_ERROR_FAILED,
} QcError;

QC_API GQuark qc_error_quark(void);

#ifndef __GI_SCANNER__
/* Sets a QC_ERROR and is FALSE: `return qc_fail(error, QC_ERROR_LIMIT, "...", ...)`. */
#define qc_fail(error, code, ...) (g_set_error(error, QC_ERROR, code, __VA_ARGS__), FALSE)
#endif

G_END_DECLS
