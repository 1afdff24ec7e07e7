/* DFT, as a product with a matrix of cosines and sines: networks transform short axes of many
 * channels, for which that is quick. The last axis has a real part, and may have an imaginary one.
 */
#include "graph/ops/qc-ops.h"

#include <math.h>

enum {
  LENGTH = 1,
  AXIS,
};

typedef struct {
  int axis; /* QC_DYNAMIC while it is not known */
  gint64 length;
  gboolean inverse;
  gboolean from_half, to_half; /* whether a spectrum leaves out its conjugate half */
} Transform;

static gboolean
read_transform(const QcNode *node, Transform *transform, GError **error)
{
  const QcShape *input = &node->inputs[0]->shape;
  gboolean inverse = qc_node_get_int(node, "inverse", 0) != 0;
  gboolean one_sided = qc_node_get_int(node, "onesided", 0) != 0;
  QcInts length, axis;

  *transform = (Transform){.axis = QC_DYNAMIC,
                           .inverse = inverse,
                           .from_half = one_sided && inverse,
                           .to_half = one_sided && !inverse};
  if (!qc_node_read_ints(node, LENGTH, &length, error) ||
      !qc_node_read_ints(node, AXIS, &axis, error))
    return FALSE;
  if (!axis.known || !length.known)
    return TRUE;

  gint64 given =
      axis.count > 0 ? axis.items[0] : qc_node_get_int(node, "axis", node->opset < 20 ? 1 : -2);
  if (!qc_resolve_axis(given, input->rank, &transform->axis, error))
    return FALSE;

  gint64 size = input->dims[transform->axis];
  transform->length = transform->from_half && size > 0 ? 2 * (size - 1) : size;
  if (length.count > 0)
    transform->length = length.items[0];
  if (transform->axis == input->rank - 1 || transform->length == 0 ||
      (length.count > 0 && transform->length < 0))
    return qc_invalid(error, "its axis or its length is not valid");
  return TRUE;
}

static gboolean
infer_fourier(QcNode *node, GError **error)
{
  QcShape shape = node->inputs[0]->shape;
  Transform transform;

  if (!qc_check_dtype(node, 0, QC_DTYPE_FLOAT32, error) ||
      !qc_check_rank(node, 0, 2, QC_MAX_RANK, error) || !read_transform(node, &transform, error))
    return FALSE;
  if (shape.dims[shape.rank - 1] > 2 || shape.dims[shape.rank - 1] == 0)
    return qc_invalid(error, "the last axis of its input must have size 1 or 2");
  if (transform.axis == QC_DYNAMIC)
    shape = qc_shape_dynamic(shape.rank);
  else if (transform.to_half && transform.length > 0)
    shape.dims[transform.axis] = transform.length / 2 + 1;
  else
    shape.dims[transform.axis] = transform.length;
  shape.dims[shape.rank - 1] = transform.from_half ? 1 : 2;
  node->outputs[0]->shape = shape;
  return TRUE;
}

/* `sizes` are the positions and parts of the input, and then of the output. */
static void
fill_matrix(float *matrix, const Transform *transform, const gint64 sizes[4], const double *angles)
{
  gint64 length = transform->length, used = transform->from_half ? length / 2 + 1 : length;

  for (gint64 from = 0; from < MIN(sizes[0], used); from++) {
    /* Each term of a half spectrum also stands for its conjugate, but for the two that are real. */
    double gain = transform->from_half && from > 0 && 2 * from < length ? 2 : 1;
    gain /= transform->inverse ? (double)length : 1;
    for (gint64 to = 0; to < sizes[2]; to++) {
      const double *angle = angles + 2 * (from * to % length);
      double turn[2][2] = {{angle[0], angle[1]}, {-angle[1], angle[0]}};
      for (int i = 0; i < 2 && i < sizes[1]; i++)
        for (int j = 0; j < 2 && j < sizes[3]; j++)
          matrix[((from * sizes[1] + i) * sizes[2] + to) * sizes[3] + j] = gain * turn[i][j];
    }
  }
}

static gboolean
run_fourier(const QcNode *node, const QcArray *inputs, const QcArray *outputs, GError **error)
{
  static const int swap_middle[] = {0, 2, 1, 3};
  const gint64 *from = inputs->shape.dims, *to = outputs->shape.dims;
  int last = inputs->shape.rank - 1;
  Transform transform;

  if (!read_transform(node, &transform, error))
    return FALSE;

  int axis = transform.axis;
  gint64 outer = qc_shape_product(&inputs->shape, 0, axis);
  gint64 inner = qc_shape_product(&inputs->shape, axis + 1, last);
  QcShape sizes = {4, {from[axis], from[last], to[axis], to[last]}};
  g_autoptr(QcTensor) matrix = qc_tensor_alloc(QC_DTYPE_FLOAT32, &sizes, error);
  g_autoptr(QcTensor) lines =
      matrix ? qc_tensor_alloc(QC_DTYPE_FLOAT32, &inputs->shape, error) : NULL;
  g_autoptr(QcTensor) results =
      lines ? qc_tensor_alloc(QC_DTYPE_FLOAT32, &outputs->shape, error) : NULL;
  g_autofree double *angles = results ? qc_scratch_new(double, 2 * transform.length, error) : NULL;
  if (!angles)
    return FALSE;

  for (gint64 i = 0; i < transform.length; i++) {
    double angle = (transform.inverse ? 2 : -2) * G_PI * (double)i / (double)transform.length;
    angles[2 * i] = cos(angle);
    angles[2 * i + 1] = sin(angle);
  }
  fill_matrix(qc_tensor_array(matrix).data, &transform, sizes.dims, angles);

  QcArray source = {QC_DTYPE_FLOAT32, {4, {outer, from[axis], inner, from[last]}}, inputs->data};
  QcArray rows = qc_tensor_array(lines), product = qc_tensor_array(results);
  qc_array_transpose(&rows, &source, swap_middle);
  qc_multiply_matrices(product.data, rows.data, qc_tensor_array(matrix).data, FALSE, outer * inner,
                       from[axis] * from[last], to[axis] * to[last]);
  product.shape = (QcShape){4, {outer, inner, to[axis], to[last]}};
  qc_array_transpose(outputs, &product, swap_middle);
  return TRUE;
}

/* Opset 20 made the axis an input, with another default. */
static gboolean
upgrade_fourier(QcGraph *graph, QcNode *node, int opset, GError **error)
{
  if (node->opset < 20 && opset >= 20) {
    gint64 axis = qc_node_get_int(node, "axis", 1);
    g_autoptr(QcTensor) tensor = qc_tensor_from(QC_DTYPE_INT64, &(QcShape){0}, &axis);
    qc_node_feed(graph, node, AXIS, "axis", tensor);
    qc_node_remove_attribute(node, "axis");
  }
  return TRUE;
}

const QcOp qc_fourier_ops[] = {
    {"DFT", QC_OP_GENERIC, infer_fourier, run_fourier, QC_INPUTS(1, 3), .upgrade = upgrade_fourier},
    {0},
};
