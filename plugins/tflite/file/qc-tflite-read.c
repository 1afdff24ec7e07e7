/* From bytes to a TflFile. Every index is checked here; what the operators mean is not. */
#include "qc-tflite-file.h"

#include "base/qc-limits.h"
#include "qc-flatbuffer.h"
#include "qc-tflite-slots.h"
#include "qc-tflite-sparse.h"

#include <math.h>

/* An operator has about one result, weights and a bias. */
#define MAX_TENSORS (4 * (gsize)QC_MAX_NODES)
#define MAX_METADATA 100000
#define MAX_CUSTOM_NAME 256
/* All sparse tensors together may expand to this many times the file's size. */
#define MAX_EXPANSION 64

typedef struct {
  QcFlat flat;
  GBytes *bytes;
  TflFile *file;
  GPtrArray *buffers; /* GBytes */
  gsize codes, n_codes;
  gint64 expansion_left; /* in bytes */
} Reader;

static gboolean
fail_as_damaged(GError **error)
{
  return qc_fail(error, QC_ERROR_INVALID_MODEL, "it is damaged or cut short");
}

static gint32
read_word(Reader *self, gsize list, gsize index)
{
  return (gint32)qc_flat_read(&self->flat, list + 4 * index, 4);
}

/* Tensors can share what is aligned for their type. Anything else is copied once, here. */
static GBytes *
slice_bytes(Reader *self, gsize start, gsize size)
{
  if (start % sizeof(gint64) == 0)
    return g_bytes_new_from_bytes(self->bytes, start, size);
  return g_bytes_new(self->flat.data + start, size);
}

static GBytes *
read_buffer(Reader *self, gsize table)
{
  gsize size, start = qc_flat_list(&self->flat, table, BUFFER_DATA, 1, &size);
  guint64 outside = qc_flat_number(&self->flat, table, BUFFER_OFFSET, 8);
  guint64 outside_size = qc_flat_number(&self->flat, table, BUFFER_SIZE, 8);

  /* The offsets 0 and 1 both mean that the data is not behind the FlatBuffer. */
  if (outside > 1 && qc_flat_visit(&self->flat, outside, outside_size))
    return slice_bytes(self, outside, outside_size);
  return slice_bytes(self, start, size);
}

static GBytes *
find_buffer(Reader *self, gsize table, guint slot)
{
  guint64 index = qc_flat_number(&self->flat, table, slot, 4);

  self->flat.damaged |= index > 0 && index >= self->buffers->len;
  return index < self->buffers->len ? self->buffers->pdata[index] : NULL;
}

/* FALSE if the list is longer than a shape. */
static gboolean
read_shape(Reader *self, gsize table, guint slot, QcShape *shape)
{
  gsize rank, list = qc_flat_list(&self->flat, table, slot, 4, &rank);

  *shape = (QcShape){.rank = MIN(rank, QC_MAX_RANK)};
  for (int axis = 0; axis < shape->rank; axis++)
    shape->dims[axis] = read_word(self, list, axis);
  return rank <= QC_MAX_RANK;
}

static gboolean
is_usable(const TflTensor *tensor, float scale, gint64 zero_point)
{
  gint64 lowest = tensor->dtype == QC_DTYPE_UINT8 ? 0 : G_MININT8;

  /* A filter of zeros may have a scale of 0. */
  return isfinite(scale) && (tensor->constant ? scale >= 0 : scale > 0) && zero_point >= lowest &&
         zero_point <= lowest + G_MAXUINT8;
}

static void
read_quantization(Reader *self, gsize table, TflTensor *tensor)
{
  gsize count, scales = qc_flat_list(&self->flat, table, QUANTIZATION_SCALES, 4, &count);
  gsize n_zeros, zeros = qc_flat_list(&self->flat, table, QUANTIZATION_ZERO_POINTS, 8, &n_zeros);
  gboolean is_bias = tensor->dtype == QC_DTYPE_INT32 && tensor->constant;
  /* Some converters give a depthwise bias the axis of the weights. */
  guint64 axis =
      tensor->shape.rank == 1 ? 0 : qc_flat_number(&self->flat, table, QUANTIZATION_AXIS, 4);

  if (qc_flat_number(&self->flat, table, QUANTIZATION_DETAILS, 1))
    tensor->obstacle = "has a custom or blockwise quantization";
  if (count > 0 && tensor->dtype == QC_DTYPE_INT16)
    tensor->obstacle = "is quantized to 16 bits";
  if (count == 0 || (tensor->dtype != QC_DTYPE_INT8 && tensor->dtype != QC_DTYPE_UINT8 && !is_bias))
    return;
  if (count > 1 && (!tensor->constant || axis >= (guint)tensor->shape.rank ||
                    tensor->shape.dims[axis] != (gint64)count)) {
    tensor->obstacle = "has scales that do not fit its shape";
    return;
  }

  QcQuantParams *params =
      qc_quant_params_new(tensor->name, tensor->dtype, count, count > 1 ? (int)axis : -1);
  tensor->quantization = params;
  for (gsize i = 0; i < count; i++) {
    gint64 zero_point = n_zeros ? (gint64)qc_flat_read(&self->flat, zeros + i % n_zeros * 8, 8) : 0;
    params->scales[i] = tfl_word_to_float(read_word(self, scales, i));
    params->zero_points[i] = (gint32)zero_point;
    if (!is_usable(tensor, params->scales[i], zero_point))
      tensor->obstacle = "has a scale or a zero point that is out of range";
  }
}

static void
expand_constant(Reader *self, gsize sparsity, GBytes *values, TflTensor *tensor)
{
  gint64 count = qc_shape_count(&tensor->shape), item = (gint64)qc_dtype_size(tensor->dtype);

  if (count > self->expansion_left / item) {
    tensor->obstacle =
        "is sparse, and expands to over " G_STRINGIFY(MAX_EXPANSION) " times the file";
    return;
  }
  self->expansion_left -= count * item;

  g_autoptr(QcTensor) dense = qc_tensor_alloc(tensor->dtype, &tensor->shape, NULL);
  QcArray array = dense ? qc_tensor_array(dense) : (QcArray){0};
  if (dense && tfl_sparse_expand(&self->flat, sparsity, values, &array))
    tensor->constant = g_steal_pointer(&dense);
}

static void
read_constant(Reader *self, gsize table, TflTensor *tensor)
{
  GBytes *data = find_buffer(self, table, TENSOR_BUFFER);
  gsize sparsity = qc_flat_child(&self->flat, table, TENSOR_SPARSITY);

  if (!data || g_bytes_get_size(data) == 0 || tensor->obstacle)
    return;
  if (sparsity)
    expand_constant(self, sparsity, data, tensor);
  else
    tensor->constant =
        qc_tensor_new(tensor->dtype, tensor->shape.dims, tensor->shape.rank, data, NULL);
  if (!tensor->constant && !tensor->obstacle)
    tensor->obstacle = "has data that does not fit its shape";
}

static void
read_tensor(Reader *self, gsize table)
{
  g_autofree char *name = qc_flat_text(&self->flat, table, TENSOR_NAME);
  QcDType dtype = tfl_dtype_from_code(qc_flat_number(&self->flat, table, TENSOR_TYPE, 1));
  TflTensor *tensor = tfl_file_add_tensor(self->file, name, dtype, &(QcShape){0});
  QcShape signature;

  if (!read_shape(self, table, TENSOR_SHAPE, &tensor->shape))
    tensor->obstacle = "has more than " G_STRINGIFY(QC_MAX_RANK) " axes";
  else if (!qc_shape_is_static(&tensor->shape))
    tensor->obstacle = "has a negative size";
  else if (dtype == QC_DTYPE_UNKNOWN)
    tensor->obstacle = "has a type that qcore lacks, such as int4 or string";
  else if (qc_flat_number(&self->flat, table, TENSOR_IS_VARIABLE, 1))
    tensor->obstacle = "keeps a state between runs";

  read_shape(self, table, TENSOR_SIGNATURE, &signature);
  for (int axis = 0; axis < signature.rank; axis++)
    tensor->free_axes |= (signature.dims[axis] < 0) << axis;
  read_constant(self, table, tensor);
  read_quantization(self, qc_flat_child(&self->flat, table, TENSOR_QUANTIZATION), tensor);
}

/* A list of tensors' numbers, in which -1 may stand for none. */
static void
read_ports(Reader *self, gsize table, guint slot, gboolean optional, GPtrArray *ports)
{
  gsize count, list = qc_flat_list(&self->flat, table, slot, 4, &count);

  for (gsize i = 0; i < count && !self->flat.damaged; i++) {
    gint32 index = read_word(self, list, i);
    if (index >= 0 && (guint)index < self->file->tensors->len)
      g_ptr_array_add(ports, self->file->tensors->pdata[index]);
    else if (index == -1 && optional)
      g_ptr_array_add(ports, NULL);
    else
      self->flat.damaged = TRUE;
  }
}

static void
read_options(Reader *self, gsize table, TflOperator *op)
{
  const TflSchema *schema = tfl_schema_get(op->code);
  int tag = (int)qc_flat_number(&self->flat, table, OPERATOR_OPTIONS_TAG, 1);
  gsize options =
      tag == schema->options_tag ? qc_flat_child(&self->flat, table, OPERATOR_OPTIONS) : 0;

  for (guint slot = 0; schema->options && schema->options[slot]; slot++) {
    char kind = schema->options[slot];
    gsize field = qc_flat_field(&self->flat, options, slot);
    if (!field)
      op->options[slot] = kind == '1';
    else if (kind == 'v')
      self->flat.damaged |= !read_shape(self, options, slot, &op->option_list);
    else
      op->options[slot] = (gint32)qc_flat_read(&self->flat, field, kind == 'b' ? 1 : 4);
  }
}

static void
read_operator(Reader *self, gsize table)
{
  guint64 index = qc_flat_number(&self->flat, table, OPERATOR_CODE, 4);

  self->flat.damaged |= index >= self->n_codes;
  gsize code = qc_flat_item(&self->flat, self->codes, index);
  /* Old files have only the byte, and codes from 127 on are only in the word. */
  TflOperator *op =
      tfl_file_add_operator(self->file, MAX(qc_flat_number(&self->flat, code, CODE_BYTE, 1),
                                            qc_flat_number(&self->flat, code, CODE_WORD, 4)));

  read_ports(self, table, OPERATOR_INPUTS, TRUE, op->inputs);
  read_ports(self, table, OPERATOR_OUTPUTS, FALSE, op->outputs);
  read_options(self, table, op);
  if (op->code != TFL_CUSTOM)
    return;

  g_autofree char *name = qc_flat_text(&self->flat, code, CODE_CUSTOM_NAME);
  gsize size, start = qc_flat_list(&self->flat, table, OPERATOR_CUSTOM_OPTIONS, 1, &size);
  op->custom_name = g_utf8_make_valid(name, (gssize)MIN(strlen(name), MAX_CUSTOM_NAME));
  op->custom_options = g_bytes_new_from_bytes(self->bytes, start, size);
}

static void
read_metadata(Reader *self, gsize table)
{
  g_autofree char *name = qc_flat_text(&self->flat, table, METADATA_NAME);
  GBytes *data = find_buffer(self, table, METADATA_BUFFER);

  /* The importer copies each entry, so one that is listed many times counts as often. */
  if (data && qc_flat_visit(&self->flat, 0, g_bytes_get_size(data)))
    tfl_file_set_metadata(self->file, name, g_bytes_ref(data));
}

static void
add_buffer(Reader *self, gsize table)
{
  g_ptr_array_add(self->buffers, read_buffer(self, table));
}

static gboolean
read_each(Reader *self, gsize table, guint slot, void (*read)(Reader *, gsize), gsize limit,
          const char *what, GError **error)
{
  gsize count, list = qc_flat_list(&self->flat, table, slot, 4, &count);

  if (!qc_check_count(count, limit, what, error))
    return FALSE;
  for (gsize i = 0; i < count && !self->flat.damaged; i++)
    read(self, qc_flat_item(&self->flat, list, i));
  return !self->flat.damaged || fail_as_damaged(error);
}

static gboolean
read_model(Reader *self, GError **error)
{
  gsize model = qc_flat_root(&self->flat), n_subgraphs;
  gsize subgraphs = qc_flat_list(&self->flat, model, MODEL_SUBGRAPHS, 4, &n_subgraphs);
  gsize subgraph = n_subgraphs > 0 ? qc_flat_item(&self->flat, subgraphs, 0) : 0;

  if (!subgraph || qc_flat_number(&self->flat, model, MODEL_VERSION, 4) != TFL_SCHEMA_VERSION)
    return fail_as_damaged(error);
  self->codes = qc_flat_list(&self->flat, model, MODEL_CODES, 4, &self->n_codes);
  if (!read_each(self, model, MODEL_BUFFERS, add_buffer, MAX_TENSORS + MAX_METADATA, "buffers",
                 error) ||
      !read_each(self, model, MODEL_METADATA, read_metadata, MAX_METADATA, "entries of metadata",
                 error) ||
      !read_each(self, subgraph, SUBGRAPH_TENSORS, read_tensor, MAX_TENSORS, "tensors", error) ||
      !read_each(self, subgraph, SUBGRAPH_OPERATORS, read_operator, QC_MAX_NODES, "operators",
                 error))
    return FALSE;

  read_ports(self, subgraph, SUBGRAPH_INPUTS, FALSE, self->file->inputs);
  read_ports(self, subgraph, SUBGRAPH_OUTPUTS, FALSE, self->file->outputs);
  if (self->flat.damaged || self->file->outputs->len == 0)
    return fail_as_damaged(error);
  return qc_check_count(self->file->inputs->len, QC_MAX_MODEL_PORTS, "inputs", error) &&
         qc_check_count(self->file->outputs->len, QC_MAX_MODEL_PORTS, "outputs", error);
}

TflFile *
tfl_file_parse(GBytes *bytes, GError **error)
{
  g_autoptr(TflFile) file = tfl_file_new();
  g_autoptr(GPtrArray) buffers = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
  Reader reader = {.bytes = bytes, .file = file, .buffers = buffers};

  reader.flat.data = g_bytes_get_data(bytes, &reader.flat.size);
  reader.expansion_left = MAX_EXPANSION * (gint64)reader.flat.size;
  if (reader.flat.size < 8 || memcmp(reader.flat.data + 4, TFL_IDENTIFIER, 4) != 0) {
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL, "it is not a LiteRT model");
    return NULL;
  }
  return read_model(&reader, error) ? g_steal_pointer(&file) : NULL;
}
