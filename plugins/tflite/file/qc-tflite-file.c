#include "qc-tflite-file.h"

static void
free_tensor(gpointer data)
{
  TflTensor *tensor = data;

  g_free(tensor->name);
  g_clear_pointer(&tensor->quantization, qc_quant_params_unref);
  g_clear_pointer(&tensor->constant, qc_tensor_unref);
  g_free(tensor);
}

static void
free_operator(gpointer data)
{
  TflOperator *op = data;

  g_ptr_array_unref(op->inputs);
  g_ptr_array_unref(op->outputs);
  g_free(op->custom_name);
  g_bytes_unref(op->custom_options);
  g_free(op);
}

static int
compare_names(gconstpointer a, gconstpointer b, gpointer user_data)
{
  return strcmp(a, b);
}

TflFile *
tfl_file_new(void)
{
  TflFile *self = g_new(TflFile, 1);

  *self = (TflFile){
      .tensors = g_ptr_array_new_with_free_func(free_tensor),
      .operators = g_ptr_array_new_with_free_func(free_operator),
      .inputs = g_ptr_array_new(),
      .outputs = g_ptr_array_new(),
      .metadata = g_tree_new_full(compare_names, NULL, g_free, (GDestroyNotify)g_bytes_unref),
  };
  return self;
}

void
tfl_file_free(TflFile *self)
{
  g_ptr_array_unref(self->tensors);
  g_ptr_array_unref(self->operators);
  g_ptr_array_unref(self->inputs);
  g_ptr_array_unref(self->outputs);
  g_tree_unref(self->metadata);
  g_free(self);
}

TflTensor *
tfl_file_add_tensor(TflFile *self, const char *name, QcDType dtype, const QcShape *shape)
{
  TflTensor *tensor = g_new(TflTensor, 1);

  *tensor = (TflTensor){
      .id = self->tensors->len, .name = g_strdup(name), .dtype = dtype, .shape = *shape};
  g_ptr_array_add(self->tensors, tensor);
  return tensor;
}

TflOperator *
tfl_file_add_operator(TflFile *self, TflCode code)
{
  TflOperator *op = g_new(TflOperator, 1);

  *op = (TflOperator){.code = code,
                      .version = 1,
                      .inputs = g_ptr_array_new(),
                      .outputs = g_ptr_array_new(),
                      .option_list.rank = -1};
  g_ptr_array_add(self->operators, op);
  return op;
}

void
tfl_file_set_metadata(TflFile *self, const char *name, GBytes *bytes)
{
  g_tree_replace(self->metadata, g_strdup(name), bytes);
}

TflTensor *
tfl_operator_input(const TflOperator *self, guint index)
{
  return index < self->inputs->len ? self->inputs->pdata[index] : NULL;
}

static void
add_all(GHashTable *set, const GPtrArray *tensors)
{
  for (guint i = 0; i < tensors->len; i++)
    g_hash_table_add(set, tensors->pdata[i]);
}

void
tfl_file_drop_unused(TflFile *self)
{
  g_autoptr(GHashTable) needed = g_hash_table_new(NULL, NULL);

  add_all(needed, self->inputs);
  add_all(needed, self->outputs);
  for (guint i = self->operators->len; i-- > 0;) {
    const TflOperator *op = self->operators->pdata[i];
    if (g_hash_table_contains(needed, op->outputs->pdata[0]))
      add_all(needed, op->inputs);
    else
      g_ptr_array_remove_index(self->operators, i);
  }
  for (guint i = self->tensors->len; i-- > 0;)
    if (!g_hash_table_contains(needed, self->tensors->pdata[i]))
      g_ptr_array_remove_index(self->tensors, i);
  for (guint i = 0; i < self->tensors->len; i++)
    ((TflTensor *)self->tensors->pdata[i])->id = i;
}

static void
claim_names(GHashTable *owners, const GPtrArray *tensors)
{
  for (guint i = 0; i < tensors->len; i++) {
    TflTensor *tensor = tensors->pdata[i];
    const TflTensor *owner;
    while ((owner = g_hash_table_lookup(owners, tensor->name)) && owner != tensor) {
      g_autofree char *taken = tensor->name;
      tensor->name = g_strdup_printf("%s_%u", taken, tensor->id);
    }
    g_hash_table_insert(owners, tensor->name, tensor);
  }
}

void
tfl_file_name_tensors(TflFile *self)
{
  g_autoptr(GHashTable) owners = g_hash_table_new(g_str_hash, g_str_equal);

  claim_names(owners, self->inputs);
  claim_names(owners, self->outputs);
  claim_names(owners, self->tensors);
}
