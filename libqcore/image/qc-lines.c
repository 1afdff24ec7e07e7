#include "image/qc-lines.h"

QcLines
qc_line_buffer_reserve(QcLineBuffer *self, int count, int width)
{
  gsize stride = qc_round_to_block(width), size = count * stride + QC_CACHE_LINE;

  if (size > self->size) {
    g_free(self->data);
    self->data = g_try_malloc0(size);
    self->size = self->data ? size : 0;
  }
  return (QcLines){self->data ? self->data + -(guintptr)self->data % QC_CACHE_LINE : NULL, stride};
}
