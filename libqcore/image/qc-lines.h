/* Rows of samples, and working memory for them. */
#pragma once

#include <glib.h>

/* Lines are worked on this many samples at a time. */
#define QC_LINE_BLOCK 32
#define QC_CACHE_LINE 64

/* Rows that are `stride` bytes apart. */
typedef struct {
  guint8 *data;
  gsize stride;
} QcLines;

/* Starts out as zeros, and only grows. Its owner frees `data`. */
typedef struct {
  guint8 *data;
  gsize size;
} QcLineBuffer;

/* `count` aligned lines of `width` bytes, padded to whole blocks. Their data is NULL when memory
 * runs out. Earlier lines from the same buffer become invalid. */
QcLines qc_line_buffer_reserve(QcLineBuffer *self, int count, int width);

static inline int
qc_round_to_block(int width)
{
  return (width + QC_LINE_BLOCK - 1) / QC_LINE_BLOCK * QC_LINE_BLOCK;
}

static inline QcLines
qc_lines_skip(QcLines lines, int count)
{
  return (QcLines){lines.data + count * lines.stride, lines.stride};
}
