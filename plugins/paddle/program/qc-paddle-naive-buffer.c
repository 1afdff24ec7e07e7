/* Paddle-Lite's .nb files of meta version 2: a header, the program as one FlatBuffer, and another
 * for each parameter. */
#include "qc-paddle-files.h"

#include "base/qc-file.h"
#include "qc-flatbuffer.h"

#define META_VERSION 2
/* The release that the kernel tags were taken from. Other runtimes only warn of it. */
#define OPT_VERSION "v2.12"

typedef struct __attribute__((packed)) {
  guint16 meta_version;
  char opt_version[16];
  guint64 program_size;
} Header;

typedef struct __attribute__((packed)) {
  guint16 version, extra_size, rest_size, count;
  guint32 largest;
} ParametersHeader;

/* Both count from `offset`. */
typedef struct {
  guint32 size, offset;
} RecordHeader;

/* The slots of each table. */
/* clang-format off */
enum { PROGRAM_BLOCKS, PROGRAM_VERSION };
enum { BLOCK_PARENT = 1, BLOCK_VARIABLES, BLOCK_OPS };
enum { VARIABLE_NAME, VARIABLE_TYPE, VARIABLE_PERSISTABLE };
enum { TYPE_KIND, TYPE_LOD_TENSOR = 2 };
enum { LOD_TENSOR };
enum { TENSOR_DTYPE, TENSOR_DIMS };
enum { OP_TYPE, OP_INPUTS, OP_OUTPUTS, OP_ATTRIBUTES };
enum { SLOT_NAME, SLOT_VARIABLES };
enum { ATTRIBUTE_NAME, ATTRIBUTE_TYPE, ATTRIBUTE_VALUES /* plus the type */ };
enum { PARAMETER_NAME = 1, PARAMETER_TAG, PARAMETER_VALUE };
enum { VALUE_LOD = 1, VALUE_DIMS, VALUE_DTYPE, VALUE_DATA };
/* clang-format on */

typedef void ReadFunc(QcFlat *flat, gsize table, gpointer target);

static void
read_each(QcFlat *flat, gsize table, guint slot, ReadFunc *read, gpointer target)
{
  gsize count, start = qc_flat_list(flat, table, slot, 4, &count);

  for (gsize i = 0; i < count && !flat->damaged; i++)
    read(flat, qc_flat_item(flat, start, i), target);
}

static QcShape
read_shape(QcFlat *flat, gsize table, guint slot)
{
  gsize rank, start = qc_flat_list(flat, table, slot, 8, &rank);

  return pd_shape_from_dims(flat->data + start, rank);
}

static void
read_variable(QcFlat *flat, gsize table, gpointer program)
{
  g_autofree char *name = qc_flat_text(flat, table, VARIABLE_NAME);
  PdVariable *variable = pd_program_declare(program, name);
  gsize type = qc_flat_child(flat, table, VARIABLE_TYPE);
  gsize tensor = qc_flat_child(flat, qc_flat_child(flat, type, TYPE_LOD_TENSOR), LOD_TENSOR);

  variable->kind = qc_flat_number(flat, type, TYPE_KIND, 4);
  variable->dtype = pd_dtype_from_code(qc_flat_number(flat, tensor, TENSOR_DTYPE, 4));
  variable->shape = read_shape(flat, tensor, TENSOR_DIMS);
}

static void
read_slot(QcFlat *flat, gsize table, gpointer slots)
{
  g_autofree char *slot = qc_flat_text(flat, table, SLOT_NAME);
  gsize count, start = qc_flat_list(flat, table, SLOT_VARIABLES, 4, &count);

  for (gsize i = 0; i < count; i++) {
    g_autofree char *name = qc_flat_string(flat, start + 4 * i);
    pd_slot_add(slots, slot, name);
  }
}

static void
read_attribute(QcFlat *flat, gsize table, gpointer op)
{
  g_autofree char *name = qc_flat_text(flat, table, ATTRIBUTE_NAME);
  guint type = qc_flat_number(flat, table, ATTRIBUTE_TYPE, 4), slot = ATTRIBUTE_VALUES + type;

  if (type == PD_INT) {
    pd_op_set_int(op, name, (gint32)qc_flat_number(flat, table, slot, 4));
  } else if (type == PD_BOOL) {
    pd_op_set_bool(op, name, qc_flat_number(flat, table, slot, 1) != 0);
  } else if (type == PD_FLOAT) {
    pd_op_set(op, name, PD_FLOAT, &(guint32){qc_flat_number(flat, table, slot, 4)}, 1);
  } else if (type == PD_STRING) {
    g_autofree char *text = qc_flat_text(flat, table, slot);
    pd_op_set_string(op, name, text);
  } else if (type == PD_INTS || type == PD_FLOATS) {
    gsize count, start = qc_flat_list(flat, table, slot, 4, &count);
    if (type == PD_INTS)
      pd_op_set_int32s(op, name, flat->data + start, count);
    else
      pd_op_set(op, name, PD_FLOATS, flat->data + start, count);
  }
}

static void
read_op(QcFlat *flat, gsize table, gpointer program)
{
  g_autofree char *type = qc_flat_text(flat, table, OP_TYPE);
  PdOp *op = pd_program_add_op(program, type);

  read_each(flat, table, OP_INPUTS, read_slot, op->inputs);
  read_each(flat, table, OP_OUTPUTS, read_slot, op->outputs);
  read_each(flat, table, OP_ATTRIBUTES, read_attribute, op);
}

static gboolean
read_program(PdProgram *self, QcFlat *flat)
{
  gsize blocks = qc_flat_field(flat, qc_flat_root(flat), PROGRAM_BLOCKS), count;
  gsize first = qc_flat_vector(flat, blocks, 4, &count);
  gsize block = count ? qc_flat_follow(flat, first) : 0;

  read_each(flat, block, BLOCK_VARIABLES, read_variable, self);
  read_each(flat, block, BLOCK_OPS, read_op, self);
  return block && !flat->damaged;
}

static gboolean
read_parameter(PdProgram *self, QcFlat *flat)
{
  gsize table = qc_flat_root(flat), value = qc_flat_child(flat, table, PARAMETER_VALUE), size;
  gsize start = qc_flat_list(flat, value, VALUE_DATA, 1, &size);
  g_autofree char *name = qc_flat_text(flat, table, PARAMETER_NAME);
  PdVariable *variable = pd_program_declare(self, name);

  variable->persistable = TRUE;
  variable->dtype = pd_dtype_from_code(qc_flat_number(flat, value, VALUE_DTYPE, 4));
  variable->shape = read_shape(flat, value, VALUE_DIMS);
  if (flat->damaged || variable->tensor ||
      pd_tensor_size(variable->dtype, &variable->shape) != (gint64)size)
    return FALSE;
  variable->tensor = qc_tensor_from(variable->dtype, &variable->shape, flat->data + start);
  return variable->tensor != NULL;
}

static gboolean
read_parameters(PdProgram *self, const guint8 *data, gsize size)
{
  ParametersHeader header;
  RecordHeader record;
  gsize offset = sizeof header;

  if (size < sizeof header)
    return FALSE;
  memcpy(&header, data, sizeof header);
  for (guint i = 0; i < header.count; i++, offset += sizeof record.size + record.size) {
    if (size - offset < sizeof record)
      return FALSE;
    memcpy(&record, data + offset, sizeof record);
    if (record.size > size - offset - sizeof record.size || record.offset > record.size ||
        !read_parameter(self, &(QcFlat){data + offset + sizeof record.size + record.offset,
                                        .size = record.size - record.offset}))
      return FALSE;
  }
  return offset == size;
}

PdProgram *
pd_program_load_lite(const char *path, GError **error)
{
  g_autoptr(GBytes) bytes = qc_file_read(path, error);
  g_autoptr(PdProgram) self = pd_program_new();
  Header header;
  gsize size;

  if (!bytes)
    return NULL;
  const guint8 *data = g_bytes_get_data(bytes, &size);
  if (size >= sizeof header) {
    memcpy(&header, data, sizeof header);
    data += sizeof header;
    size -= sizeof header;
    if (header.meta_version < META_VERSION) {
      g_set_error(error, QC_ERROR, QC_ERROR_UNSUPPORTED,
                  "%s: has meta version %d, and only 2 can be read; start from the Paddle model",
                  path, header.meta_version);
      return NULL;
    }
    if (header.meta_version == META_VERSION && header.program_size <= size &&
        read_program(self, &(QcFlat){data, .size = header.program_size}) &&
        read_parameters(self, data + header.program_size, size - header.program_size))
      return g_steal_pointer(&self);
  }
  g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL,
              "%s: is not a Paddle-Lite model, or is damaged or cut short", path);
  return NULL;
}

typedef void WriteFunc(GByteArray *buffer, gsize pointer, const char *name, gconstpointer item);

static void
write_each(GByteArray *buffer, gsize pointer, GTree *tree, WriteFunc *write)
{
  gsize next = qc_flat_add_vector(buffer, pointer, NULL, 4, g_tree_nnodes(tree));

  PD_TREE_FOREACH (entry, tree) {
    write(buffer, next, g_tree_node_key(entry), g_tree_node_value(entry));
    next += 4;
  }
}

static void
write_shape(GByteArray *buffer, gsize pointer, const QcShape *shape)
{
  qc_flat_add_vector(buffer, pointer, shape->dims, sizeof *shape->dims, MAX(shape->rank, 0));
}

static void
write_variable(GByteArray *buffer, gsize pointer, const char *name, gconstpointer item)
{
  const PdVariable *variable = item;
  QcFlatTable table =
      qc_flat_add_table(buffer, pointer, QC_FLAT_SLOTS(VARIABLE_NAME, VARIABLE_PERSISTABLE));
  QcFlatTable type =
      qc_flat_add_table(buffer, table.fields[VARIABLE_TYPE], 1 << TYPE_KIND | 1 << TYPE_LOD_TENSOR);
  QcFlatTable lod = qc_flat_add_table(buffer, type.fields[TYPE_LOD_TENSOR], 1 << LOD_TENSOR);
  QcFlatTable tensor =
      qc_flat_add_table(buffer, lod.fields[LOD_TENSOR], QC_FLAT_SLOTS(TENSOR_DTYPE, TENSOR_DIMS));

  qc_flat_add_string(buffer, table.fields[VARIABLE_NAME], name);
  qc_flat_put(buffer, table.fields[VARIABLE_PERSISTABLE], variable->persistable);
  qc_flat_put(buffer, type.fields[TYPE_KIND], variable->kind);
  qc_flat_put(buffer, tensor.fields[TENSOR_DTYPE], pd_dtype_to_code(variable->dtype));
  write_shape(buffer, tensor.fields[TENSOR_DIMS], &variable->shape);
}

static void
write_slot(GByteArray *buffer, gsize pointer, const char *name, gconstpointer item)
{
  const GPtrArray *variables = item;
  QcFlatTable table = qc_flat_add_table(buffer, pointer, QC_FLAT_SLOTS(SLOT_NAME, SLOT_VARIABLES));
  gsize start = qc_flat_add_vector(buffer, table.fields[SLOT_VARIABLES], NULL, 4, variables->len);

  qc_flat_add_string(buffer, table.fields[SLOT_NAME], name);
  for (gsize i = 0; i < variables->len; i++)
    qc_flat_add_string(buffer, start + 4 * i, variables->pdata[i]);
}

static void
write_attribute(GByteArray *buffer, gsize pointer, const char *name, gconstpointer item)
{
  const PdAttribute *attribute = item;
  guint slot = ATTRIBUTE_VALUES + attribute->type;
  QcFlatTable table = qc_flat_add_table(buffer, pointer,
                                        QC_FLAT_SLOTS(ATTRIBUTE_NAME, ATTRIBUTE_TYPE) | 1u << slot);
  g_autofree gint32 *narrow = attribute->type == PD_INTS ? pd_attribute_narrow(attribute) : NULL;

  qc_flat_add_string(buffer, table.fields[ATTRIBUTE_NAME], name);
  qc_flat_put(buffer, table.fields[ATTRIBUTE_TYPE], attribute->type);
  if (attribute->type == PD_STRING)
    qc_flat_add_string(buffer, table.fields[slot], attribute->data);
  else if (attribute->type == PD_INTS || attribute->type == PD_FLOATS)
    qc_flat_add_vector(buffer, table.fields[slot], narrow ? narrow : attribute->data, 4,
                       attribute->count);
  else
    memcpy(buffer->data + table.fields[slot], attribute->data, 4);
}

static GByteArray *
write_program(const PdProgram *self)
{
  GByteArray *buffer = qc_flat_new(NULL);
  QcFlatTable root = qc_flat_add_table(buffer, 0, QC_FLAT_SLOTS(PROGRAM_BLOCKS, PROGRAM_VERSION));
  gsize blocks = qc_flat_add_vector(buffer, root.fields[PROGRAM_BLOCKS], NULL, 4, 1);
  QcFlatTable block = qc_flat_add_table(buffer, blocks, QC_FLAT_SLOTS(BLOCK_PARENT, BLOCK_OPS));
  gsize ops = qc_flat_add_vector(buffer, block.fields[BLOCK_OPS], NULL, 4, self->ops->len);

  qc_flat_add_table(buffer, root.fields[PROGRAM_VERSION], 0);
  qc_flat_put(buffer, block.fields[BLOCK_PARENT], (guint32)-1);
  write_each(buffer, block.fields[BLOCK_VARIABLES], self->variables, write_variable);
  for (gsize i = 0; i < self->ops->len; i++) {
    const PdOp *op = self->ops->pdata[i];
    QcFlatTable table =
        qc_flat_add_table(buffer, ops + 4 * i, QC_FLAT_SLOTS(OP_TYPE, OP_ATTRIBUTES));
    qc_flat_add_string(buffer, table.fields[OP_TYPE], op->type);
    write_each(buffer, table.fields[OP_INPUTS], op->inputs, write_slot);
    write_each(buffer, table.fields[OP_OUTPUTS], op->outputs, write_slot);
    write_each(buffer, table.fields[OP_ATTRIBUTES], op->attributes, write_attribute);
  }
  return buffer;
}

static gboolean
write_parameter(QcOutput *output, const PdVariable *variable, GError **error)
{
  g_autoptr(GByteArray) buffer = qc_flat_new(NULL);
  QcFlatTable table = qc_flat_add_table(buffer, 0, QC_FLAT_SLOTS(PARAMETER_NAME, PARAMETER_VALUE));
  QcFlatTable value = qc_flat_add_table(buffer, table.fields[PARAMETER_VALUE],
                                        QC_FLAT_SLOTS(VALUE_LOD, VALUE_DATA));

  qc_flat_add_string(buffer, table.fields[PARAMETER_NAME], variable->name);
  qc_flat_put(buffer, table.fields[PARAMETER_TAG], 1);
  qc_flat_add_vector(buffer, value.fields[VALUE_LOD], NULL, 8, 0);
  write_shape(buffer, value.fields[VALUE_DIMS], &variable->shape);
  qc_flat_put(buffer, value.fields[VALUE_DTYPE], pd_dtype_to_code(variable->dtype));
  qc_flat_add_vector(buffer, value.fields[VALUE_DATA], qc_tensor_array(variable->tensor).data, 1,
                     pd_tensor_size(variable->dtype, &variable->shape));

  RecordHeader record = {buffer->len + sizeof record.offset, sizeof record.offset};
  return qc_output_append(output, &record, sizeof record, error) &&
         qc_output_append(output, buffer->data, buffer->len, error);
}

gboolean
pd_program_save_lite(const PdProgram *self, const char *path, GError **error)
{
  g_autoptr(GPtrArray) parameters = pd_program_list_parameters(self);
  gint64 largest = 0;

  for (guint i = 0; i < parameters->len; i++) {
    const PdVariable *variable = parameters->pdata[i];
    largest = MAX(largest, pd_tensor_size(variable->dtype, &variable->shape));
  }
  if (parameters->len > G_MAXUINT16 || largest > G_MAXINT32 - G_MAXUINT16)
    return qc_fail(error, QC_ERROR_LIMIT, "%s: can hold 65535 parameters of under 2 GiB each",
                   path);

  g_autoptr(GByteArray) program = write_program(self);
  g_autoptr(QcOutput) output = qc_output_open(path, error);
  Header header = {META_VERSION, OPT_VERSION, program->len};
  ParametersHeader list = {.rest_size = sizeof list.count + sizeof list.largest,
                           .count = parameters->len,
                           .largest = largest};
  gboolean written = output && qc_output_append(output, &header, sizeof header, error) &&
                     qc_output_append(output, program->data, program->len, error) &&
                     qc_output_append(output, &list, sizeof list, error);
  for (guint i = 0; written && i < parameters->len; i++)
    written = write_parameter(output, parameters->pdata[i], error);
  return written && qc_output_commit(output, error);
}
