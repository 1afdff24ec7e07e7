/* The meaning of indices, which gathering and scattering share. */
#pragma once

#include "graph/ops/qc-ops.h"

/* With a constant size, the copy of a single element is one move. */
static inline void
qc_copy_elements(const QcArray *to, gint64 to_index, const QcArray *from, gint64 from_index,
                 gint64 count)
{
  if (count == 1 && to->dtype == QC_DTYPE_FLOAT32)
    memcpy((float *)to->data + to_index, (const float *)from->data + from_index, sizeof(float));
  else
    memcpy(qc_array_at(to, to_index), qc_array_at(from, from_index),
           count * qc_dtype_size(to->dtype));
}

/* For GatherND and ScatterND, whose indices are tuples that pick blocks behind `shared` leading
 * axes. The sizes of all those blocks; and the number of the block that one tuple picks. */
gboolean qc_measure_blocks(const QcNode *node, gint64 shared, QcInts *sizes, GError **error);
gboolean qc_find_block(const QcShape *data, const QcArray *indices, int shared, gint64 tuple,
                       gint64 *place, GError **error);

/* For GatherElements and ScatterElements, whose indices each replace one coordinate of their own
 * position. They are taken a row at a time. */
typedef struct {
  const QcShape *indices;
  gint64 count, width;
  gint64 size; /* of the data along the indexed axis */
  gint64 index_stride, column_stride, strides[QC_MAX_RANK];
} QcElementRows;

gboolean qc_check_element_indices(const QcNode *node, GError **error);
QcElementRows qc_element_rows(const QcShape *data, const QcShape *indices, int along);
gint64 qc_element_row_start(const QcElementRows *rows, gint64 row);
