/* Reads Paddle 3's .json programs (PIR). Each op becomes the one that the older files have. */
#include "qc-paddle-files.h"
#include "qc-paddle-pir-ops.h"

#include "base/qc-file-parse.h"
#include "base/qc-limits.h"

#include <math.h>

/* The dialects, which start the name of an op or a type. */
#define BUILTIN "0."
#define OPERATOR "1."

typedef struct {
  GPtrArray *variables; /* the name of a tensor, or those of a list's members */
  JsonNode *constant;   /* the numbers that full or full_int_array gave, or NULL */
} Value;

typedef struct {
  PdProgram *program;
  GHashTable *values;       /* Value by number */
  GHashTable *output_names; /* by the number of the value */
  guint n_inputs;
} Reader;

/* These take any node, or NULL, and give NULL or 0 where it does not hold what is asked for. */

static JsonNode *
get_member(JsonNode *node, const char *name)
{
  return node && JSON_NODE_HOLDS_OBJECT(node)
             ? json_object_get_member(json_node_get_object(node), name)
             : NULL;
}

static guint
get_length(JsonNode *node)
{
  return node && JSON_NODE_HOLDS_ARRAY(node) ? json_array_get_length(json_node_get_array(node)) : 0;
}

static JsonNode *
get_element(JsonNode *node, guint index)
{
  return index < get_length(node) ? json_array_get_element(json_node_get_array(node), index) : NULL;
}

static gboolean
holds(JsonNode *node, GType type)
{
  return node && JSON_NODE_HOLDS_VALUE(node) && json_node_get_value_type(node) == type;
}

/* Gives "" instead of NULL. */
static const char *
get_text(JsonNode *node)
{
  return holds(node, G_TYPE_STRING) ? json_node_get_string(node) : "";
}

static gpointer
get_value_number(JsonNode *port)
{
  JsonNode *number = get_member(port, "%");

  return GINT_TO_POINTER(holds(number, G_TYPE_INT64) ? (int)json_node_get_int(number) : 0);
}

/* A typed value, {"#": type, "D": data}. */
static JsonNode *
get_attribute(JsonNode *op, const char *name)
{
  JsonNode *attributes = get_member(op, "A");

  for (guint i = 0; i < get_length(attributes); i++)
    if (g_str_equal(get_text(get_member(get_element(attributes, i), "N")), name))
      return get_member(get_element(attributes, i), "AT");
  return NULL;
}

static QcDType
find_dtype(const char *name)
{
  static const struct {
    const char *in_type, *in_attribute;
    QcDType dtype;
  } dtypes[] = {
      {BUILTIN "t_bool", "bool", QC_DTYPE_BOOL},
      {BUILTIN "t_f16", "float16", QC_DTYPE_FLOAT16},
      {BUILTIN "t_f32", "float32", QC_DTYPE_FLOAT32},
      {BUILTIN "t_f64", "float64", QC_DTYPE_FLOAT64},
      {BUILTIN "t_i32", "int32", QC_DTYPE_INT32},
      {BUILTIN "t_i64", "int64", QC_DTYPE_INT64},
      {BUILTIN "t_i8", "int8", QC_DTYPE_INT8},
      {BUILTIN "t_ui8", "uint8", QC_DTYPE_UINT8},
  };

  for (guint i = 0; i < G_N_ELEMENTS(dtypes); i++)
    if (g_str_equal(name, dtypes[i].in_type) || g_str_equal(name, dtypes[i].in_attribute))
      return dtypes[i].dtype;
  return QC_DTYPE_UNKNOWN;
}

/* A plain number, or a typed one, which spells out what JSON has no number for. */
static double
read_real(JsonNode *node)
{
  JsonNode *number = get_member(node, "D") ? get_member(node, "D") : node;

  if (number && JSON_NODE_HOLDS_VALUE(number) && !holds(number, G_TYPE_STRING))
    return json_node_get_double(number);
  return g_ascii_strtod(get_text(get_member(node, "VD")), NULL);
}

static gint64
read_integer(JsonNode *node)
{
  JsonNode *number = get_member(node, "D") ? get_member(node, "D") : node;
  double real = read_real(node);

  if (holds(number, G_TYPE_INT64))
    return json_node_get_int(number);
  return isnan(real) ? 0 : (gint64)CLAMP(real, -0x1p62, 0x1p62);
}

/* Paddle's versions differ in the types of numbers, so the attribute's name decides. */
static gboolean
takes_reals(const char *name)
{
  static const char *const names[] = {"alpha", "bias",   "dropout_prob", "epsilon", "factor", "max",
                                      "min",   "offset", "scale",        "slope",   "value",  NULL};

  return g_strv_contains(names, name);
}

static void
set_attribute(PdOp *op, const char *name, JsonNode *typed)
{
  JsonNode *data = get_member(typed, "D");
  gboolean is_list = data && JSON_NODE_HOLDS_ARRAY(data);
  guint count = is_list ? get_length(data) : 1;

  if (g_str_equal(get_text(get_member(typed, "#")), OPERATOR "a_dtype")) {
    pd_op_set_int(op, name, pd_dtype_to_code(find_dtype(get_text(data))));
  } else if (holds(data, G_TYPE_STRING)) {
    pd_op_set_string(op, name, get_text(data));
  } else if (takes_reals(name)) {
    g_autofree float *reals = g_new(float, count);
    for (guint i = 0; i < count; i++)
      reals[i] = (float)read_real(is_list ? get_element(data, i) : typed);
    pd_op_set(op, name, PD_FLOATS, reals, count);
  } else {
    g_autofree gint64 *integers = g_new(gint64, count);
    for (guint i = 0; i < count; i++)
      integers[i] = read_integer(is_list ? get_element(data, i) : typed);
    pd_op_set(op, name, PD_INTS, integers, count);
  }
}

static void
read_tensor_type(PdVariable *variable, JsonNode *result)
{
  JsonNode *type = get_member(get_member(result, "TT"), "D"), *sizes = get_element(type, 1);
  gint64 dims[QC_MAX_RANK];

  for (guint axis = 0; axis < MIN(get_length(sizes), QC_MAX_RANK); axis++)
    dims[axis] = read_integer(get_element(sizes, axis));
  variable->dtype = find_dtype(get_text(get_member(get_element(type, 0), "#")));
  variable->shape = pd_shape_from_dims(dims, get_length(sizes));
}

static void
free_value(gpointer data)
{
  g_ptr_array_unref(((Value *)data)->variables);
  g_free(data);
}

static Value *
define_value(Reader *self, JsonNode *result)
{
  Value *value = g_new0(Value, 1);

  value->variables = g_ptr_array_new();
  g_hash_table_insert(self->values, get_value_number(result), value);
  return value;
}

/* Only inputs, outputs and parameters have names. The others get the op's and the value's number.
 */
static Value *
define_result(Reader *self, JsonNode *result, const char *stem)
{
  JsonNode *type = get_member(result, "TT");
  gboolean is_list = g_str_equal(get_text(get_member(type, "#")), BUILTIN "t_vec");
  guint count = is_list ? MIN(get_length(get_member(type, "D")), QC_MAX_NODE_PORTS) : 1;
  const char *output_name = g_hash_table_lookup(self->output_names, get_value_number(result));
  Value *value = define_value(self, result);

  for (guint i = 0; i < count; i++) {
    g_autofree char *name =
        is_list ? g_strdup_printf("%s_%d.%u", stem, GPOINTER_TO_INT(get_value_number(result)), i)
                : g_strdup_printf("%s_%d", stem, GPOINTER_TO_INT(get_value_number(result)));
    g_ptr_array_add(
        value->variables,
        pd_program_declare(self->program, output_name && !is_list ? output_name : name)->name);
  }
  return value;
}

static PdVariable *
define_named(Reader *self, JsonNode *result, const char *name)
{
  PdVariable *variable = pd_program_declare(self->program, name);

  read_tensor_type(variable, result);
  g_ptr_array_add(define_value(self, result)->variables, variable->name);
  return variable;
}

static const Value *
find_operand(const Reader *self, JsonNode *op, guint index)
{
  return g_hash_table_lookup(self->values,
                             get_value_number(get_element(get_member(op, "I"), index)));
}

static gboolean
check_ports(const Reader *self, JsonNode *op, GError **error)
{
  JsonNode *operands = get_member(op, "I"), *results = get_member(op, "O");

  for (guint i = 0; i < get_length(operands); i++)
    if (get_value_number(get_element(operands, i)) && !find_operand(self, op, i))
      return qc_fail(error, QC_ERROR_INVALID_MODEL, "it reads a value that nothing has written");
  for (guint i = 0; i < get_length(results); i++) {
    gpointer number = get_value_number(get_element(results, i));
    if (!number || g_hash_table_contains(self->values, number))
      return qc_fail(error, QC_ERROR_INVALID_MODEL, "a result has no number of its own");
  }
  return qc_check_count(MAX(get_length(operands), get_length(results)), QC_MAX_NODE_PORTS, "ports",
                        error) &&
         qc_check_count(get_length(get_member(op, "A")), QC_MAX_NODE_ATTRIBUTES, "attributes",
                        error);
}

static void
read_integer_list(Reader *self, JsonNode *op, JsonNode *result)
{
  Value *value = define_result(self, result, "integers");
  JsonNode *numbers = get_member(get_attribute(op, "value"), "D");
  QcShape shape = {1, {get_length(numbers)}};
  g_autofree gint64 *integers = g_new(gint64, shape.dims[0]);

  for (guint i = 0; i < shape.dims[0]; i++)
    integers[i] = read_integer(get_element(numbers, i));
  value->constant = get_attribute(op, "value");

  PdVariable *variable =
      value->variables->len ? pd_program_find(self->program, value->variables->pdata[0]) : NULL;
  if (variable && !variable->tensor && !variable->persistable)
    variable->tensor = qc_tensor_from(QC_DTYPE_INT64, &shape, integers);
}

/* combine packs tensors into a list, split unpacks all of them, and slice picks one. */
static gboolean
read_list_op(Reader *self, JsonNode *op, const char *name, GError **error)
{
  JsonNode *results = get_member(op, "O");
  g_autoptr(GPtrArray) members = g_ptr_array_new();

  for (guint i = 0; i < get_length(get_member(op, "I")) && members->len <= QC_MAX_NODE_PORTS; i++)
    if (find_operand(self, op, i))
      g_ptr_array_extend(members, find_operand(self, op, i)->variables, NULL, NULL);
  if (!qc_check_count(members->len, QC_MAX_NODE_PORTS, "ports", error))
    return FALSE;
  if (g_str_equal(name, BUILTIN "combine")) {
    g_ptr_array_extend(define_value(self, get_element(results, 0))->variables, members, NULL, NULL);
    return TRUE;
  }

  gint64 first = read_integer(get_attribute(op, "index"));
  if (first < 0 || first > (gint64)members->len - get_length(results))
    return qc_fail(error, QC_ERROR_INVALID_MODEL, "its list is too short");
  for (guint i = 0; i < get_length(results); i++)
    g_ptr_array_add(define_value(self, get_element(results, i))->variables,
                    members->pdata[first + i]);
  return TRUE;
}

static gboolean
read_operands(Reader *self, JsonNode *source, const PdPirOp *form, PdOp *op, GError **error)
{
  for (guint i = 0; i < get_length(get_member(source, "I")); i++) {
    const Value *value = find_operand(self, source, i);
    PdPirOperand operand = i < PD_PIR_MAX_OPERANDS ? form->operands[i] : (PdPirOperand){0};
    if (!value)
      continue;
    if (operand.attribute && value->constant) {
      set_attribute(op, operand.attribute, value->constant);
      continue;
    }
    if (!operand.slot)
      return qc_fail(error, QC_ERROR_UNSUPPORTED, "its operand %u must be a constant", i);
    for (guint member = 0; member < value->variables->len; member++)
      pd_slot_add(op->inputs, operand.slot, value->variables->pdata[member]);
  }
  return TRUE;
}

static void
read_attributes(JsonNode *source, const PdPirOp *form, PdOp *op)
{
  JsonNode *attributes = get_member(source, "A");

  for (guint i = 0; i < get_length(attributes); i++) {
    const char *name = get_text(get_member(get_element(attributes, i), "N"));
    for (guint k = 0; k < G_N_ELEMENTS(form->renamed); k++)
      if (g_strcmp0(name, form->renamed[k].from) == 0)
        name = form->renamed[k].to;
    set_attribute(op, name, get_member(get_element(attributes, i), "AT"));
  }
}

static gboolean
read_operator(Reader *self, JsonNode *source, const char *full_name, GError **error)
{
  gboolean is_operator = g_str_has_prefix(full_name, OPERATOR);
  g_autofree char *name = g_strdup(full_name + (is_operator ? strlen(OPERATOR) : 0));
  JsonNode *results = get_member(source, "O");

  /* This ending only says that the op works in place. */
  if (g_str_has_suffix(name, "_"))
    name[strlen(name) - 1] = '\0';

  const PdPirOp *form = is_operator ? pd_pir_op_find(name) : NULL;
  if (!form) {
    /* The importer lists all unknown ops at once. This name cannot be taken for an older one. */
    g_autofree char *type = g_strconcat("pd_op.", name, NULL);
    pd_program_add_op(self->program, type);
    for (guint i = 0; i < get_length(results); i++)
      define_result(self, get_element(results, i), name);
    return TRUE;
  }

  PdOp *op = pd_program_add_op(self->program, form->type ? form->type : name);
  read_attributes(source, form, op);
  if (!read_operands(self, source, form, op, error))
    return FALSE;

  /* Only training reads the further results. */
  Value *result = define_result(self, get_element(results, 0), name);
  for (guint i = 0; i < result->variables->len; i++)
    pd_slot_add(op->outputs, form->output ? form->output : "Out", result->variables->pdata[i]);
  if (g_str_equal(name, "full") && get_length(get_member(get_attribute(source, "shape"), "D")) <= 1)
    result->constant = get_attribute(source, "value");
  return TRUE;
}

static gboolean
read_fetch(Reader *self, JsonNode *source, GError **error)
{
  const Value *value = find_operand(self, source, 0);

  if (!value || value->variables->len != 1)
    return qc_fail(error, QC_ERROR_INVALID_MODEL, "it must read one tensor");

  PdOp *op = pd_program_add_op(self->program, "fetch");
  pd_slot_add(op->inputs, "X", value->variables->pdata[0]);
  set_attribute(op, "col", get_attribute(source, "col"));
  return TRUE;
}

static gboolean
read_op(Reader *self, JsonNode *op, const char *name, GError **error)
{
  JsonNode *result = get_element(get_member(op, "O"), 0);

  /* A parameter has one result, not a list of them, and its name follows three flags. */
  if (g_str_equal(name, "p")) {
    result = get_member(op, "O");
    PdVariable *variable =
        define_named(self, result, get_text(get_element(get_member(op, "A"), 3)));
    g_clear_pointer(&variable->tensor, qc_tensor_unref);
    variable->persistable = TRUE;
    return TRUE;
  }
  if (!check_ports(self, op, error))
    return FALSE;
  if (g_str_equal(name, OPERATOR "fetch"))
    return read_fetch(self, op, error);
  if (g_str_equal(name, BUILTIN "combine") || g_str_equal(name, BUILTIN "split") ||
      g_str_equal(name, BUILTIN "slice"))
    return read_list_op(self, op, name, error);
  if (g_str_equal(name, OPERATOR "full_int_array")) {
    read_integer_list(self, op, result);
    return TRUE;
  }
  if (g_str_equal(name, OPERATOR "data")) {
    PdOp *feed = pd_program_add_op(self->program, "feed");
    const char *input = get_text(get_member(get_attribute(op, "name"), "D"));
    pd_slot_add(feed->outputs, "Out", define_named(self, result, input)->name);
    pd_op_set_int(feed, "col", self->n_inputs++);
    return TRUE;
  }
  return read_operator(self, op, name, error);
}

static void
collect_output_names(Reader *self, JsonNode *ops)
{
  for (guint i = 0; i < get_length(ops); i++) {
    JsonNode *op = get_element(ops, i);
    if (g_str_equal(get_text(get_member(op, "#")), OPERATOR "fetch"))
      g_hash_table_insert(self->output_names, get_value_number(get_element(get_member(op, "I"), 0)),
                          (gpointer)get_text(get_member(get_attribute(op, "name"), "D")));
  }
}

static gboolean
read_program(Reader *self, JsonNode *root, GError **error)
{
  JsonNode *region = get_element(get_member(get_member(root, "program"), "regions"), 0);
  JsonNode *ops = get_member(get_element(get_member(region, "blocks"), 0), "ops");

  if (!g_str_equal(get_text(get_member(get_member(root, "base_code"), "magic")), "pir"))
    return qc_fail(error, QC_ERROR_INVALID_MODEL, "is JSON, but not a program of Paddle 3");
  if (!qc_check_count(get_length(ops), QC_MAX_NODES, "operators", error))
    return FALSE;
  collect_output_names(self, ops);
  for (guint i = 0; i < get_length(ops); i++) {
    const char *name = get_text(get_member(get_element(ops, i), "#"));
    if (!read_op(self, get_element(ops, i), name, error)) {
      g_prefix_error(error, "operator %u, %s: ", i + 1, name);
      return FALSE;
    }
  }
  return TRUE;
}

PdProgram *
pd_program_load_pir(const char *path, GError **error)
{
  g_autoptr(JsonNode) root = qc_file_read_json(path, error);
  g_autoptr(PdProgram) program = pd_program_new();
  g_autoptr(GHashTable) values = g_hash_table_new_full(NULL, NULL, NULL, free_value);
  g_autoptr(GHashTable) output_names = g_hash_table_new(NULL, NULL);
  Reader reader = {.program = program, .values = values, .output_names = output_names};

  if (!root)
    return NULL;
  program->is_pir = TRUE;
  if (read_program(&reader, root, error))
    return g_steal_pointer(&program);
  g_prefix_error(error, "%s: ", path);
  return NULL;
}
