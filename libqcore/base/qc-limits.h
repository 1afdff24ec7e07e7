/* The limits of docs/limits.md. Those of ranks and images are in the public headers. */
#pragma once

#include "base/qc-error.h"

#define QC_MIB (G_GINT64_CONSTANT(1) << 20)
#define QC_GIB (G_GINT64_CONSTANT(1) << 30)

#define QC_MAX_FILE_BYTES (8 * QC_GIB)
/* Of a pipe or a device too, whose size shows only once it has been read. */
#define QC_MAX_TEXT_BYTES QC_GIB
/* Key files, .param files and JSON, which take many times their size once parsed. */
#define QC_MAX_SETTINGS_BYTES (32 * QC_MIB)
#define QC_MAX_LINES (1 << 24)
#define QC_MAX_LINE_BYTES (1 << 16)
#define QC_MAX_JSON_DEPTH 64

#define QC_MAX_PROTOBUF_BYTES (2 * QC_GIB)
#define QC_MAX_WEIGHT_BYTES (8 * QC_GIB)
#define QC_MAX_NODES 100000
#define QC_MAX_MODEL_PORTS 1024
#define QC_MAX_NODE_PORTS 4096
#define QC_MAX_NODE_ATTRIBUTES 256

#define QC_MAX_TENSOR_BYTES (8 * QC_GIB)
/* Kernels index with int. */
#define QC_MAX_RUN_ELEMENTS G_MAXINT32
#define QC_MAX_ARENA_BYTES (16 * QC_GIB)

/* `what` is a plural, such as "nodes". */
static inline gboolean
qc_check_count(gsize count, gsize limit, const char *what, GError **error)
{
  return count <= limit ||
         qc_fail(error, QC_ERROR_LIMIT, "it has %zu %s; the limit is %zu", count, what, limit);
}
