#include "qc-paddle-program.h"

static const QcDType dtypes[] = {
    [0] = QC_DTYPE_BOOL,    [1] = QC_DTYPE_INT16,   [2] = QC_DTYPE_INT32,
    [3] = QC_DTYPE_INT64,   [4] = QC_DTYPE_FLOAT16, [5] = QC_DTYPE_FLOAT32,
    [6] = QC_DTYPE_FLOAT64, [20] = QC_DTYPE_UINT8,  [21] = QC_DTYPE_INT8};

static int
compare_names(gconstpointer a, gconstpointer b, gpointer unused)
{
  return strcmp(a, b);
}

static GTree *
new_tree(GDestroyNotify free_value)
{
  return g_tree_new_full(compare_names, NULL, g_free, free_value);
}

static void
free_variable(gpointer data)
{
  g_clear_pointer(&((PdVariable *)data)->tensor, qc_tensor_unref);
  g_free(data);
}

static void
free_attribute(gpointer data)
{
  g_free(((PdAttribute *)data)->data);
  g_free(data);
}

static void
free_op(gpointer data)
{
  PdOp *op = data;

  g_free(op->type);
  g_tree_unref(op->inputs);
  g_tree_unref(op->outputs);
  g_tree_unref(op->attributes);
  g_free(op);
}

PdProgram *
pd_program_new(void)
{
  PdProgram *self = g_new(PdProgram, 1);

  *self = (PdProgram){.variables = new_tree(free_variable),
                      .ops = g_ptr_array_new_with_free_func(free_op)};
  return self;
}

void
pd_program_free(PdProgram *self)
{
  g_tree_unref(self->variables);
  g_ptr_array_unref(self->ops);
  g_free(self);
}

PdVariable *
pd_program_find(const PdProgram *self, const char *name)
{
  return name ? g_tree_lookup(self->variables, name) : NULL;
}

PdVariable *
pd_program_declare(PdProgram *self, const char *name)
{
  PdVariable *variable = pd_program_find(self, name);

  if (!variable) {
    variable = g_new(PdVariable, 1);
    *variable = (PdVariable){g_strdup(name), PD_KIND_TENSOR, .dtype = QC_DTYPE_FLOAT32};
    g_tree_insert(self->variables, variable->name, variable);
  }
  return variable;
}

PdVariable *
pd_program_add_variable(PdProgram *self, const char *stem, const char *suffix)
{
  g_autoptr(GString) name = g_string_new(stem);

  g_string_append(name, suffix);
  for (guint number = 1; pd_program_find(self, name->str); number++)
    g_string_printf(name, "%s%s_%u", stem, suffix, number);
  return pd_program_declare(self, name->str);
}

GPtrArray *
pd_program_list_parameters(const PdProgram *self)
{
  GPtrArray *parameters = g_ptr_array_new();

  PD_TREE_FOREACH (entry, self->variables) {
    PdVariable *variable = g_tree_node_value(entry);
    if (variable->persistable && variable->kind == PD_KIND_TENSOR)
      g_ptr_array_add(parameters, variable);
  }
  return parameters;
}

GHashTable *
pd_program_map_readers(const PdProgram *self)
{
  GHashTable *readers =
      g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);

  for (guint i = 0; i < self->ops->len; i++) {
    PdOp *op = self->ops->pdata[i];
    PD_TREE_FOREACH (entry, op->inputs) {
      const GPtrArray *names = g_tree_node_value(entry);
      for (guint k = 0; k < names->len; k++) {
        if (!g_hash_table_contains(readers, names->pdata[k]))
          g_hash_table_insert(readers, g_strdup(names->pdata[k]), g_ptr_array_new());
        g_ptr_array_add(g_hash_table_lookup(readers, names->pdata[k]), op);
      }
    }
  }
  return readers;
}

PdOp *
pd_op_new(const char *type)
{
  PdOp *op = g_new(PdOp, 1);

  *op = (PdOp){g_strdup(type), new_tree((GDestroyNotify)g_ptr_array_unref),
               new_tree((GDestroyNotify)g_ptr_array_unref), new_tree(free_attribute)};
  return op;
}

PdOp *
pd_program_add_op(PdProgram *self, const char *type)
{
  PdOp *op = pd_op_new(type);

  g_ptr_array_add(self->ops, op);
  return op;
}

void
pd_slot_add(GTree *slots, const char *slot, const char *variable)
{
  if (!g_tree_lookup(slots, slot))
    g_tree_insert(slots, g_strdup(slot), g_ptr_array_new_with_free_func(g_free));
  g_ptr_array_add(g_tree_lookup(slots, slot), g_strdup(variable));
}

void
pd_slot_set(GTree *slots, const char *slot, const char *variable)
{
  g_tree_remove(slots, slot);
  pd_slot_add(slots, slot, variable);
}

const char *
pd_slot_get(GTree *slots, const char *slot, guint index)
{
  const GPtrArray *names = g_tree_lookup(slots, slot);

  return names && index < names->len ? names->pdata[index] : NULL;
}

gboolean
pd_op_is(const PdOp *op, const char *type)
{
  return op && g_str_equal(op->type, type);
}

gboolean
pd_op_has(const PdOp *op, const char *name)
{
  return g_tree_lookup(op->attributes, name) != NULL;
}

static gsize
element_size(PdAttributeType type)
{
  return type == PD_STRING                       ? 1
         : type == PD_FLOAT || type == PD_FLOATS ? sizeof(float)
                                                 : sizeof(gint64);
}

static gconstpointer
get_list(const PdOp *op, const char *name, PdAttributeType like, gsize *count)
{
  const PdAttribute *attribute = g_tree_lookup(op->attributes, name);

  *count = attribute && element_size(attribute->type) == element_size(like) ? attribute->count : 0;
  return *count ? attribute->data : NULL;
}

const gint64 *
pd_op_get_ints(const PdOp *op, const char *name, gsize *count)
{
  return get_list(op, name, PD_INTS, count);
}

const float *
pd_op_get_floats(const PdOp *op, const char *name, gsize *count)
{
  return get_list(op, name, PD_FLOATS, count);
}

gint64
pd_op_get_int(const PdOp *op, const char *name, gint64 fallback)
{
  const gint64 *values = pd_op_get_ints(op, name, &(gsize){0});

  return values ? *values : fallback;
}

float
pd_op_get_float(const PdOp *op, const char *name, float fallback)
{
  const float *values = pd_op_get_floats(op, name, &(gsize){0});

  return values ? *values : fallback;
}

const char *
pd_op_get_string(const PdOp *op, const char *name, const char *fallback)
{
  const char *text = get_list(op, name, PD_STRING, &(gsize){0});

  return text ? text : fallback;
}

void
pd_op_set(PdOp *op, const char *name, PdAttributeType type, gconstpointer data, gsize count)
{
  PdAttribute attribute = {type, count, g_memdup2(data, count * element_size(type))};

  g_tree_insert(op->attributes, g_strdup(name), g_memdup2(&attribute, sizeof attribute));
}

void
pd_op_set_int(PdOp *op, const char *name, gint64 value)
{
  pd_op_set(op, name, PD_INT, &value, 1);
}

void
pd_op_set_bool(PdOp *op, const char *name, gboolean value)
{
  pd_op_set(op, name, PD_BOOL, &(gint64){value != FALSE}, 1);
}

void
pd_op_set_float(PdOp *op, const char *name, float value)
{
  pd_op_set(op, name, PD_FLOAT, &value, 1);
}

void
pd_op_set_string(PdOp *op, const char *name, const char *value)
{
  pd_op_set(op, name, PD_STRING, value, strlen(value) + 1);
}

void
pd_op_set_int32s(PdOp *op, const char *name, gconstpointer values, gsize count)
{
  g_autofree gint32 *aligned = g_memdup2(values, count * sizeof(gint32));
  g_autofree gint64 *wide = g_new(gint64, count);

  for (gsize i = 0; i < count; i++)
    wide[i] = aligned[i];
  pd_op_set(op, name, PD_INTS, wide, count);
}

gint32 *
pd_attribute_narrow(const PdAttribute *attribute)
{
  const gint64 *wide = attribute->data;
  gint32 *narrow = g_new(gint32, attribute->count);

  for (gsize i = 0; i < attribute->count; i++)
    narrow[i] = (gint32)CLAMP(wide[i], -G_MAXINT32, G_MAXINT32);
  return narrow;
}

QcDType
pd_dtype_from_code(gint64 code)
{
  return code >= 0 && code < (gint64)G_N_ELEMENTS(dtypes) ? dtypes[code] : QC_DTYPE_UNKNOWN;
}

int
pd_dtype_to_code(QcDType dtype)
{
  for (guint code = 0; code < G_N_ELEMENTS(dtypes); code++)
    if (dtypes[code] == dtype)
      return (int)code;
  return -1;
}

QcShape
pd_shape_from_dims(gconstpointer dims, gsize rank)
{
  QcShape shape = {.rank = rank <= QC_MAX_RANK ? (int)rank : QC_DYNAMIC};

  for (int axis = 0; axis < shape.rank; axis++) {
    memcpy(&shape.dims[axis], (const guint8 *)dims + axis * sizeof(gint64), sizeof(gint64));
    shape.dims[axis] = MAX(shape.dims[axis], QC_DYNAMIC);
  }
  return shape;
}

gint64
pd_tensor_size(QcDType dtype, const QcShape *shape)
{
  gint64 count = qc_shape_count(shape);

  return dtype && count >= 0 && count <= G_MAXINT32 ? count * (gint64)qc_dtype_size(dtype) : -1;
}
