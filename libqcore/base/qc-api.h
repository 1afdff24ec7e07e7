#pragma once

#include <glib-object.h>

/* Marks what the shared libraries export; everything else is hidden. What qcore.h includes is
 * stable. The other installed headers are for modules, which base/qc-module.h describes. */
#define QC_API __attribute__((visibility("default")))

/* Marks an export that only qcore's own command and plugins use. It may change at any time. */
#define QC_PRIVATE_API QC_API

/* Marks an export that stays only because a release had it. qcore's own files define
 * QC_NO_DEPRECATION_WARNINGS where they implement or test one. */
#if defined(QC_NO_DEPRECATION_WARNINGS) || defined(__GI_SCANNER__)
#define QC_DEPRECATED QC_API
#else
#define QC_DEPRECATED QC_API G_GNUC_DEPRECATED
#endif
