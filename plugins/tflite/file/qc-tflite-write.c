/* From a TflFile to bytes. Buffer 0 is empty, as the schema demands; those of the constants follow,
 * and then the metadata's. */
#include "qc-tflite-file.h"

#include "base/qc-limits.h"
#include "qc-flatbuffer.h"
#include "qc-tflite-slots.h"

/* Offsets are signed 32-bit numbers. */
#define MAX_FILE_BYTES (2 * QC_GIB)
/* More than the tables of a tensor, of its buffer and of the operator that gives it. */
#define TENSOR_OVERHEAD 1024

typedef struct {
  GByteArray *bytes;
  GPtrArray *buffers; /* GBytes, borrowed; NULL for the first */
  GPtrArray *codes;   /* the first TflOperator of each code and version */
} Writer;

static guint
add_buffer(Writer *self, GBytes *data)
{
  g_ptr_array_add(self->buffers, data);
  return self->buffers->len - 1;
}

static gsize
add_list(Writer *self, gsize pointer, gsize count)
{
  return qc_flat_add_vector(self->bytes, pointer, NULL, 4, count);
}

static void
write_shape(Writer *self, gsize pointer, const QcShape *shape)
{
  gsize list = add_list(self, pointer, MAX(shape->rank, 0));

  for (int axis = 0; axis < shape->rank; axis++)
    qc_flat_put(self->bytes, list + 4 * axis, shape->dims[axis]);
}

static void
write_quantization(Writer *self, gsize pointer, const QcQuantParams *params)
{
  QcFlatTable table = qc_flat_add_table(
      self->bytes, pointer,
      QC_FLAT_SLOTS(QUANTIZATION_SCALES, QUANTIZATION_ZERO_POINTS) | 1 << QUANTIZATION_AXIS);
  g_autofree gint64 *zero_points = g_new(gint64, params->n_scales);

  for (gsize i = 0; i < params->n_scales; i++)
    zero_points[i] = params->zero_points[i];
  qc_flat_put(self->bytes, table.fields[QUANTIZATION_AXIS], MAX(params->axis, 0));
  qc_flat_add_vector(self->bytes, table.fields[QUANTIZATION_SCALES], params->scales, sizeof(float),
                     params->n_scales);
  qc_flat_add_vector(self->bytes, table.fields[QUANTIZATION_ZERO_POINTS], zero_points,
                     sizeof(gint64), params->n_scales);
}

static void
write_tensor(Writer *self, gsize pointer, const TflTensor *tensor)
{
  guint last = tensor->quantization ? TENSOR_QUANTIZATION : TENSOR_NAME;
  QcFlatTable table = qc_flat_add_table(self->bytes, pointer,
                                        QC_FLAT_SLOTS(TENSOR_SHAPE, last) | 1 << TENSOR_HAS_RANK);

  write_shape(self, table.fields[TENSOR_SHAPE], &tensor->shape);
  qc_flat_put(self->bytes, table.fields[TENSOR_HAS_RANK], TRUE);
  qc_flat_put(self->bytes, table.fields[TENSOR_TYPE], tfl_dtype_to_code(tensor->dtype));
  qc_flat_add_string(self->bytes, table.fields[TENSOR_NAME], tensor->name);
  if (tensor->constant)
    qc_flat_put(self->bytes, table.fields[TENSOR_BUFFER],
                add_buffer(self, qc_tensor_get_bytes(tensor->constant)));
  if (tensor->quantization)
    write_quantization(self, table.fields[TENSOR_QUANTIZATION], tensor->quantization);
}

static void
write_ports(Writer *self, gsize pointer, const GPtrArray *tensors)
{
  gsize list = add_list(self, pointer, tensors->len);

  for (guint i = 0; i < tensors->len; i++)
    qc_flat_put(self->bytes, list + 4 * i, ((const TflTensor *)tensors->pdata[i])->id);
}

static void
write_options(Writer *self, gsize pointer, const TflOperator *op)
{
  const char *kinds = tfl_schema_get(op->code)->options;
  guint slots = 0;

  for (guint slot = 0; kinds[slot]; slot++)
    slots |= (kinds[slot] != '-') << slot;

  QcFlatTable table = qc_flat_add_table(self->bytes, pointer, slots);
  for (guint slot = 0; kinds[slot]; slot++)
    if (kinds[slot] == 'v')
      write_shape(self, table.fields[slot], &op->option_list);
    else if (kinds[slot] != '-')
      qc_flat_put(self->bytes, table.fields[slot], op->options[slot]);
}

static gboolean
have_same_code(gconstpointer first, gconstpointer second)
{
  const TflOperator *a = first, *b = second;

  return a->code == b->code && a->version == b->version;
}

static void
write_operator(Writer *self, gsize pointer, TflOperator *op)
{
  int tag = tfl_schema_get(op->code)->options_tag;
  QcFlatTable table =
      qc_flat_add_table(self->bytes, pointer,
                        QC_FLAT_SLOTS(OPERATOR_CODE, tag ? OPERATOR_OPTIONS : OPERATOR_OUTPUTS));
  guint code = self->codes->len;

  if (!g_ptr_array_find_with_equal_func(self->codes, op, have_same_code, &code))
    g_ptr_array_add(self->codes, op);
  qc_flat_put(self->bytes, table.fields[OPERATOR_CODE], code);
  write_ports(self, table.fields[OPERATOR_INPUTS], op->inputs);
  write_ports(self, table.fields[OPERATOR_OUTPUTS], op->outputs);
  if (tag) {
    qc_flat_put(self->bytes, table.fields[OPERATOR_OPTIONS_TAG], tag);
    write_options(self, table.fields[OPERATOR_OPTIONS], op);
  }
}

static void
write_subgraph(Writer *self, gsize pointer, const TflFile *file)
{
  QcFlatTable table =
      qc_flat_add_table(self->bytes, pointer, QC_FLAT_SLOTS(SUBGRAPH_TENSORS, SUBGRAPH_NAME));
  gsize tensors = add_list(self, table.fields[SUBGRAPH_TENSORS], file->tensors->len);
  gsize operators = add_list(self, table.fields[SUBGRAPH_OPERATORS], file->operators->len);

  qc_flat_add_string(self->bytes, table.fields[SUBGRAPH_NAME], "main");
  write_ports(self, table.fields[SUBGRAPH_INPUTS], file->inputs);
  write_ports(self, table.fields[SUBGRAPH_OUTPUTS], file->outputs);
  for (guint i = 0; i < file->tensors->len; i++)
    write_tensor(self, tensors + 4 * i, file->tensors->pdata[i]);
  for (guint i = 0; i < file->operators->len; i++)
    write_operator(self, operators + 4 * i, file->operators->pdata[i]);
}

static void
write_codes(Writer *self, gsize pointer)
{
  gsize list = add_list(self, pointer, self->codes->len);

  for (guint i = 0; i < self->codes->len; i++) {
    const TflOperator *op = self->codes->pdata[i];
    QcFlatTable table = qc_flat_add_table(self->bytes, list + 4 * i,
                                          1 << CODE_BYTE | QC_FLAT_SLOTS(CODE_VERSION, CODE_WORD));
    qc_flat_put(self->bytes, table.fields[CODE_BYTE], MIN(op->code, G_MAXINT8));
    qc_flat_put(self->bytes, table.fields[CODE_VERSION], op->version);
    qc_flat_put(self->bytes, table.fields[CODE_WORD], op->code);
  }
}

static void
write_signature_ports(Writer *self, gsize pointer, const GPtrArray *tensors)
{
  gsize list = add_list(self, pointer, tensors->len);

  for (guint i = 0; i < tensors->len; i++) {
    const TflTensor *tensor = tensors->pdata[i];
    QcFlatTable table =
        qc_flat_add_table(self->bytes, list + 4 * i, QC_FLAT_SLOTS(PORT_NAME, PORT_TENSOR));
    qc_flat_add_string(self->bytes, table.fields[PORT_NAME], tensor->name);
    qc_flat_put(self->bytes, table.fields[PORT_TENSOR], tensor->id);
  }
}

static void
write_signature(Writer *self, gsize pointer, const TflFile *file)
{
  QcFlatTable table =
      qc_flat_add_table(self->bytes, pointer, QC_FLAT_SLOTS(SIGNATURE_INPUTS, SIGNATURE_KEY));

  qc_flat_add_string(self->bytes, table.fields[SIGNATURE_KEY], "serving_default");
  write_signature_ports(self, table.fields[SIGNATURE_INPUTS], file->inputs);
  write_signature_ports(self, table.fields[SIGNATURE_OUTPUTS], file->outputs);
}

static void
write_metadata(Writer *self, gsize pointer, GTree *metadata)
{
  gsize next = add_list(self, pointer, g_tree_nnodes(metadata));

  for (GTreeNode *entry = g_tree_node_first(metadata); entry; entry = g_tree_node_next(entry)) {
    QcFlatTable table =
        qc_flat_add_table(self->bytes, next, QC_FLAT_SLOTS(METADATA_NAME, METADATA_BUFFER));
    qc_flat_add_string(self->bytes, table.fields[METADATA_NAME], g_tree_node_key(entry));
    qc_flat_put(self->bytes, table.fields[METADATA_BUFFER],
                add_buffer(self, g_tree_node_value(entry)));
    next += 4;
  }
}

static void
write_buffers(Writer *self, gsize pointer)
{
  gsize list = add_list(self, pointer, self->buffers->len);

  qc_flat_add_table(self->bytes, list, 0);
  for (guint i = 1; i < self->buffers->len; i++) {
    QcFlatTable table = qc_flat_add_table(self->bytes, list + 4 * i, 1 << BUFFER_DATA);
    qc_flat_add_aligned_bytes(self->bytes, table.fields[BUFFER_DATA], self->buffers->pdata[i]);
  }
}

static guint64
bound_size(const TflFile *file)
{
  guint64 size = 0;

  for (guint i = 0; i < file->tensors->len; i++) {
    const TflTensor *tensor = file->tensors->pdata[i];
    size += TENSOR_OVERHEAD + 2 * strlen(tensor->name);
    size += tensor->constant ? g_bytes_get_size(qc_tensor_get_bytes(tensor->constant)) : 0;
    size += tensor->quantization ? tensor->quantization->n_scales * (4 + 8) : 0;
  }
  for (GTreeNode *entry = g_tree_node_first(file->metadata); entry; entry = g_tree_node_next(entry))
    size += TENSOR_OVERHEAD + strlen(g_tree_node_key(entry)) +
            g_bytes_get_size(g_tree_node_value(entry));
  return size;
}

GBytes *
tfl_file_serialize(const TflFile *file, GError **error)
{
  if (bound_size(file) >= MAX_FILE_BYTES) {
    g_set_error(error, QC_ERROR, QC_ERROR_LIMIT,
                "it is over the limit of 2 GiB for a .tflite file");
    return NULL;
  }

  g_autoptr(GPtrArray) buffers = g_ptr_array_new(), codes = g_ptr_array_new();
  Writer self = {.bytes = qc_flat_new(TFL_IDENTIFIER), .buffers = buffers, .codes = codes};
  QcFlatTable model = qc_flat_add_table(self.bytes, 0,
                                        QC_FLAT_SLOTS(MODEL_VERSION, MODEL_BUFFERS) |
                                            QC_FLAT_SLOTS(MODEL_METADATA, MODEL_SIGNATURES));

  add_buffer(&self, NULL);
  qc_flat_put(self.bytes, model.fields[MODEL_VERSION], TFL_SCHEMA_VERSION);
  qc_flat_add_string(self.bytes, model.fields[MODEL_DESCRIPTION], "Written by qcore");
  write_subgraph(&self, add_list(&self, model.fields[MODEL_SUBGRAPHS], 1), file);
  write_codes(&self, model.fields[MODEL_CODES]);
  write_signature(&self, add_list(&self, model.fields[MODEL_SIGNATURES], 1), file);
  write_metadata(&self, model.fields[MODEL_METADATA], file->metadata);
  write_buffers(&self, model.fields[MODEL_BUFFERS]);
  return g_byte_array_free_to_bytes(self.bytes);
}
