/* Paddle's own serialisation: a ProgramDesc message, and a record for each parameter. */
#include "qc-paddle-files.h"
#include "qc-paddle.pb-c.h"

#include "base/qc-protobuf.h"

/* Types that are read as their narrower kin. */
enum {
  WIRE_LONG = 9,
  WIRE_LONGS = 11,
  WIRE_FLOAT64 = 15
};

/* Names reach JSON and ONNX files, which hold only UTF-8. */
static gboolean
is_text(const char *name)
{
  return g_utf8_validate(name, -1, NULL);
}

static void
read_attribute(PdOp *op, const Pdwire__Attribute *wire)
{
  if (wire->type == PD_INT || wire->type == WIRE_LONG)
    pd_op_set_int(op, wire->name, wire->type == PD_INT ? wire->i : wire->l);
  else if (wire->type == PD_FLOAT || wire->type == WIRE_FLOAT64)
    pd_op_set_float(op, wire->name, wire->type == PD_FLOAT ? wire->f : (float)wire->float64);
  else if (wire->type == PD_STRING && wire->s && is_text(wire->s))
    pd_op_set_string(op, wire->name, wire->s);
  else if (wire->type == PD_INTS)
    pd_op_set_int32s(op, wire->name, wire->ints, wire->n_ints);
  else if (wire->type == WIRE_LONGS)
    pd_op_set(op, wire->name, PD_INTS, wire->longs, wire->n_longs);
  else if (wire->type == PD_FLOATS)
    pd_op_set(op, wire->name, PD_FLOATS, wire->floats, wire->n_floats);
  else if (wire->type == PD_BOOL)
    pd_op_set_bool(op, wire->name, wire->b);
}

static gboolean
read_slots(GTree *slots, Pdwire__Slot **wire, gsize count)
{
  for (gsize i = 0; i < count; i++) {
    for (gsize k = 0; k < wire[i]->n_variables; k++) {
      if (!is_text(wire[i]->variables[k]))
        return FALSE;
      pd_slot_add(slots, wire[i]->name, wire[i]->variables[k]);
    }
  }
  return TRUE;
}

static gboolean
read_block(PdProgram *self, const Pdwire__Block *block)
{
  gboolean valid = TRUE;

  for (gsize i = 0; i < block->n_variables; i++) {
    const Pdwire__Variable *wire = block->variables[i];
    const Pdwire__Tensor *tensor = wire->type->lod_tensor ? wire->type->lod_tensor->tensor : NULL;
    PdVariable *variable = pd_program_declare(self, wire->name);
    valid &= is_text(wire->name);
    variable->kind = wire->type->kind;
    variable->persistable = wire->persistable;
    if (tensor) {
      variable->dtype = pd_dtype_from_code(tensor->type);
      variable->shape = pd_shape_from_dims(tensor->dims, tensor->n_dims);
    }
  }
  for (gsize i = 0; i < block->n_ops; i++) {
    const Pdwire__Op *wire = block->ops[i];
    PdOp *op = pd_program_add_op(self, wire->type);
    valid &= is_text(wire->type) && read_slots(op->inputs, wire->inputs, wire->n_inputs) &&
             read_slots(op->outputs, wire->outputs, wire->n_outputs);
    for (gsize k = 0; k < wire->n_attributes; k++)
      read_attribute(op, wire->attributes[k]);
  }
  return valid;
}

PdProgram *
pd_program_unpack(GBytes *bytes, GError **error)
{
  Pdwire__Program *wire = qc_protobuf_unpack(&pdwire__program__descriptor, bytes, error);
  g_autoptr(PdProgram) self = pd_program_new();
  gboolean valid = wire && wire->n_blocks > 0 && read_block(self, wire->blocks[0]);

  pdwire__program__free_unpacked(wire, NULL);
  return valid ? g_steal_pointer(&self) : NULL;
}

/* The messages borrow from the program; what they need besides is owned by `arena`. */
static gpointer
keep(GPtrArray *arena, gpointer memory)
{
  g_ptr_array_add(arena, memory);
  return memory;
}

#define KEEP_COPY(arena, message) keep(arena, g_memdup2(&(message), sizeof(message)))

static gpointer
build_slot(GPtrArray *arena, char *name, gconstpointer item)
{
  const GPtrArray *variables = item;
  Pdwire__Slot wire = PDWIRE__SLOT__INIT;

  wire.name = name;
  wire.n_variables = variables->len;
  wire.variables = (char **)variables->pdata;
  return KEEP_COPY(arena, wire);
}

static gpointer
build_attribute(GPtrArray *arena, char *name, gconstpointer item)
{
  const PdAttribute *attribute = item;
  Pdwire__Attribute wire = PDWIRE__ATTRIBUTE__INIT;

  wire.name = name;
  wire.type = attribute->type;
  wire.has_i = attribute->type == PD_INT;
  wire.has_b = attribute->type == PD_BOOL;
  wire.has_f = attribute->type == PD_FLOAT;
  if (wire.has_i || wire.has_b) {
    wire.i = wire.b = (gint32) * (const gint64 *)attribute->data;
  } else if (wire.has_f) {
    wire.f = *(const float *)attribute->data;
  } else if (attribute->type == PD_STRING) {
    wire.s = attribute->data;
  } else if (attribute->type == PD_INTS) {
    wire.n_ints = attribute->count;
    wire.ints = keep(arena, pd_attribute_narrow(attribute));
  } else {
    wire.n_floats = attribute->count;
    wire.floats = attribute->data;
  }
  return KEEP_COPY(arena, wire);
}

static Pdwire__Tensor
describe_tensor(const PdVariable *variable)
{
  Pdwire__Tensor wire = PDWIRE__TENSOR__INIT;

  wire.type = pd_dtype_to_code(variable->dtype);
  wire.n_dims = MAX(variable->shape.rank, 0);
  wire.dims = (int64_t *)variable->shape.dims;
  return wire;
}

static gpointer
build_variable(GPtrArray *arena, char *name, gconstpointer item)
{
  const PdVariable *variable = item;
  Pdwire__Tensor tensor = describe_tensor(variable);
  Pdwire__LodTensor lod_tensor = PDWIRE__LOD_TENSOR__INIT;
  Pdwire__VariableType type = PDWIRE__VARIABLE_TYPE__INIT;
  Pdwire__Variable wire = PDWIRE__VARIABLE__INIT;

  lod_tensor.tensor = KEEP_COPY(arena, tensor);
  type.kind = variable->kind;
  type.lod_tensor = variable->kind == PD_KIND_TENSOR ? KEEP_COPY(arena, lod_tensor) : NULL;
  wire.name = name;
  wire.type = KEEP_COPY(arena, type);
  wire.has_persistable = wire.persistable = variable->persistable;
  return KEEP_COPY(arena, wire);
}

static gpointer
build_each(GPtrArray *arena, GTree *tree, gpointer (*build)(GPtrArray *, char *, gconstpointer),
           size_t *count)
{
  gpointer *list = keep(arena, g_new(gpointer, g_tree_nnodes(tree)));

  *count = 0;
  PD_TREE_FOREACH (entry, tree)
    list[(*count)++] = build(arena, g_tree_node_key(entry), g_tree_node_value(entry));
  return list;
}

static Pdwire__Op *
build_op(GPtrArray *arena, const PdOp *op)
{
  Pdwire__Op wire = PDWIRE__OP__INIT;

  wire.type = op->type;
  wire.inputs = build_each(arena, op->inputs, build_slot, &wire.n_inputs);
  wire.outputs = build_each(arena, op->outputs, build_slot, &wire.n_outputs);
  wire.attributes = build_each(arena, op->attributes, build_attribute, &wire.n_attributes);
  return KEEP_COPY(arena, wire);
}

GBytes *
pd_program_pack(const PdProgram *self)
{
  g_autoptr(GPtrArray) arena = g_ptr_array_new_with_free_func(g_free);
  Pdwire__Block block = PDWIRE__BLOCK__INIT, *blocks[] = {&block};
  Pdwire__Version version = PDWIRE__VERSION__INIT;
  Pdwire__Program wire = PDWIRE__PROGRAM__INIT;

  block.parent = -1;
  block.variables = build_each(arena, self->variables, build_variable, &block.n_variables);
  block.ops = keep(arena, g_new(Pdwire__Op *, self->ops->len));
  for (; block.n_ops < self->ops->len; block.n_ops++)
    block.ops[block.n_ops] = build_op(arena, self->ops->pdata[block.n_ops]);
  wire.n_blocks = 1;
  wire.blocks = blocks;
  wire.version = &version;

  guint8 *data = g_malloc(pdwire__program__get_packed_size(&wire));
  return g_bytes_new_take(data, pdwire__program__pack(&wire, data));
}

typedef struct {
  const guint8 *data;
  gsize size, offset;
  gboolean ended;
} Cursor;

static const guint8 *
take(Cursor *cursor, guint64 size)
{
  cursor->ended |= size > cursor->size - cursor->offset;
  if (cursor->ended)
    return NULL;
  cursor->offset += size;
  return cursor->data + cursor->offset - size;
}

static guint64
take_number(Cursor *cursor, gsize size)
{
  const guint8 *data = take(cursor, size);
  guint64 number = 0;

  if (data)
    memcpy(&number, data, size);
  return number;
}

/* Sets the type and shape, or leaves the type unknown. */
static void
take_header(Cursor *cursor, PdVariable *stored)
{
  if (take_number(cursor, 4) != 0)
    return;
  for (guint64 levels = take_number(cursor, 8); levels > 0 && !cursor->ended; levels--)
    take(cursor, take_number(cursor, 8));
  take(cursor, 4);

  gsize size = take_number(cursor, 4);
  const guint8 *data = take(cursor, size);
  Pdwire__Tensor *wire = data ? pdwire__tensor__unpack(NULL, size, data) : NULL;
  if (wire) {
    stored->dtype = pd_dtype_from_code(wire->type);
    stored->shape = pd_shape_from_dims(wire->dims, wire->n_dims);
  }
  pdwire__tensor__free_unpacked(wire, NULL);
}

gboolean
pd_parameter_unpack(PdVariable *variable, GBytes *bytes, gsize *offset, GError **error)
{
  Cursor cursor = {g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), *offset, FALSE};
  PdVariable stored = {0};

  take_header(&cursor, &stored);
  gint64 size = pd_tensor_size(stored.dtype, &stored.shape);
  const guint8 *data = size >= 0 ? take(&cursor, size) : NULL;
  if (cursor.ended)
    return qc_fail(error, QC_ERROR_INVALID_MODEL, "is too short: it ends in parameter '%s'",
                   variable->name);
  if (!data || !(variable->tensor = qc_tensor_from(stored.dtype, &stored.shape, data)))
    return qc_fail(error, QC_ERROR_INVALID_MODEL,
                   "parameter '%s' is damaged, or is not saved for inference", variable->name);

  /* Scales of quantized models are declared with one element, whatever they hold. */
  if (qc_shape_count(&variable->shape) > 1 &&
      qc_shape_count(&variable->shape) != qc_shape_count(&stored.shape)) {
    g_autofree char *found = qc_shape_to_string(&stored.shape);
    g_autofree char *declared = qc_shape_to_string(&variable->shape);
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "parameter '%s' is %s here, but %s in the model; the file may belong to another",
                   variable->name, found, declared);
  }
  *offset = cursor.offset;
  return TRUE;
}

GBytes *
pd_parameter_pack_header(const PdVariable *variable)
{
  Pdwire__Tensor wire = describe_tensor(variable);
  /* Two versions and a count of sequence levels, all 0, precede the description's size. */
  guint32 start[] = {0, 0, 0, 0, pdwire__tensor__get_packed_size(&wire)};
  guint8 *data = g_malloc(sizeof start + start[4]);

  memcpy(data, start, sizeof start);
  return g_bytes_new_take(data, sizeof start + pdwire__tensor__pack(&wire, data + sizeof start));
}
