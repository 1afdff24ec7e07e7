/* The settings of a QcPreprocess as properties, for elements and the command to mirror. NULL and -1
 * mean unset. */
#pragma once

#include "image/qc-preprocess.h"

#define QC_TYPE_PREPROCESS_OPTIONS (qc_preprocess_options_get_type())
QC_PRIVATE_API
G_DECLARE_FINAL_TYPE(QcPreprocessOptions, qc_preprocess_options, QC, PREPROCESS_OPTIONS, GObject)

/* The settings that have been given, perhaps none. A wrong one is an error here, and not when it is
 * set, since setting a property cannot fail. */
QC_PRIVATE_API QcPreprocess *qc_preprocess_options_get_settings(QcPreprocessOptions *self,
                                                                GError **error);
