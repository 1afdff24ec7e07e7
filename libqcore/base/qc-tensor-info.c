#include "base/qc-tensor-info-private.h"

#include "base/qc-shape.h"

/**
 * QcTensorInfo:
 *
 * An immutable description of a model's input or output.
 */
struct _QcTensorInfo {
  char *name;
  QcDType dtype;
  QcShape shape;
  char *layout;
  gboolean no_batch_axis;
};

G_DEFINE_BOXED_TYPE(QcTensorInfo, qc_tensor_info, qc_tensor_info_ref, qc_tensor_info_unref)

/**
 * qc_tensor_info_new:
 * @name: the tensor's name
 * @dtype: its element type
 * @dims: (array length=rank): its sizes, %QC_DYNAMIC where they are free
 * @rank: the number of axes, at most %QC_MAX_RANK
 * @layout: (nullable): a letter per axis, such as "NCHW"
 *
 * Returns: (transfer full): a description
 */
QcTensorInfo *
qc_tensor_info_new(const char *name, QcDType dtype, const gint64 *dims, gsize rank,
                   const char *layout)
{
  g_return_val_if_fail(rank <= QC_MAX_RANK, NULL);

  QcTensorInfo *self = g_atomic_rc_box_new0(QcTensorInfo);
  *self = (QcTensorInfo){
      .name = g_strdup(name), .dtype = dtype, .shape.rank = rank, .layout = g_strdup(layout)};
  for (gsize axis = 0; axis < rank; axis++)
    self->shape.dims[axis] = dims[axis];
  return self;
}

/**
 * qc_tensor_info_ref:
 * @self: a description
 *
 * Returns: (transfer full): @self
 */
QcTensorInfo *
qc_tensor_info_ref(QcTensorInfo *self)
{
  return g_atomic_rc_box_acquire(self);
}

static void
clear_info(gpointer data)
{
  QcTensorInfo *self = data;

  g_free(self->name);
  g_free(self->layout);
}

void
qc_tensor_info_unref(QcTensorInfo *self)
{
  g_atomic_rc_box_release_full(self, clear_info);
}

const char *
qc_tensor_info_get_name(const QcTensorInfo *self)
{
  return self->name;
}

QcDType
qc_tensor_info_get_dtype(const QcTensorInfo *self)
{
  return self->dtype;
}

/**
 * qc_tensor_info_get_dims:
 * @self: a description
 * @rank: (out): the number of axes
 *
 * Returns: (array length=rank) (transfer none): the sizes, %QC_DYNAMIC where they are free
 */
const gint64 *
qc_tensor_info_get_dims(const QcTensorInfo *self, gsize *rank)
{
  *rank = self->shape.rank;
  return self->shape.dims;
}

/**
 * qc_tensor_info_get_layout:
 * @self: a description
 *
 * Returns: (nullable): a letter per axis, such as "NCHW"; %NULL when the graph does not show it
 */
const char *
qc_tensor_info_get_layout(const QcTensorInfo *self)
{
  return self->layout;
}

void
qc_tensor_info_set_no_batch_axis(QcTensorInfo *self)
{
  self->no_batch_axis = TRUE;
}

gboolean
qc_tensor_info_has_no_batch_axis(const QcTensorInfo *self)
{
  return self->no_batch_axis;
}
