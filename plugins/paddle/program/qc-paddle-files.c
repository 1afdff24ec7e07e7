/* The sets of files that the generations of Paddle save a model as. */
#include "qc-paddle-files.h"

#include "base/qc-file.h"
#include "base/qc-limits.h"

#include <errno.h>
#include <glib/gstdio.h>

#define PIR_EXTENSION ".json"

/* In the order that Paddle-Lite looks for them. */
static const char *const graph_names[] = {"__model__", "model", "model" PD_GRAPH_EXTENSION,
                                          "inference" PD_GRAPH_EXTENSION, NULL};
static const char *const parameter_names[] = {"params", "__params__", "weights", NULL};

static gboolean
is_file(const char *path)
{
  return g_file_test(path, G_FILE_TEST_IS_REGULAR);
}

static char *
swap_extension(const char *path, const char *extension)
{
  return g_strdup_printf("%.*s%s", (int)(strrchr(path, '.') - path), path, extension);
}

static char *
find_first(const char *folder, const char *const *names)
{
  for (; *names; names++) {
    g_autofree char *path = g_build_filename(folder, *names, NULL);
    if (is_file(path))
      return g_steal_pointer(&path);
  }
  return NULL;
}

static GStrv
list_files(const char *folder, const char *extension)
{
  g_autoptr(GDir) listing = g_dir_open(folder, 0, NULL);
  g_autoptr(GStrvBuilder) names = g_strv_builder_new();

  for (const char *name; listing && (name = g_dir_read_name(listing));)
    if (g_str_has_suffix(name, extension) && name[0] != '.')
      g_strv_builder_add(names, name);
  return g_strv_builder_end(names);
}

gboolean
pd_path_is_model(const char *path)
{
  g_autofree char *name = g_path_get_basename(path);
  g_autofree char *graph = g_strconcat(path, PD_GRAPH_EXTENSION, NULL);
  g_autofree char *parameters = g_str_has_suffix(path, PIR_EXTENSION)
                                    ? swap_extension(path, PD_PARAMETERS_EXTENSION)
                                    : g_strconcat(path, PD_PARAMETERS_EXTENSION, NULL);

  return g_file_test(path, G_FILE_TEST_IS_DIR) || g_strv_contains(graph_names, name) ||
         g_str_has_suffix(path, PD_GRAPH_EXTENSION) ||
         g_str_has_suffix(path, PD_PARAMETERS_EXTENSION) ||
         g_str_has_suffix(path, PD_LITE_EXTENSION) ||
         g_str_equal(name, "inference" PIR_EXTENSION) || is_file(parameters) ||
         (!is_file(path) && is_file(graph));
}

static char *
graph_beside(const char *parameters)
{
  g_autofree char *graph = swap_extension(parameters, PD_GRAPH_EXTENSION);
  g_autofree char *pir = swap_extension(parameters, PIR_EXTENSION);

  return !is_file(graph) && is_file(pir) ? g_steal_pointer(&pir) : g_steal_pointer(&graph);
}

static char *
find_graph_in(const char *folder, GError **error)
{
  g_auto(GStrv) graphs = list_files(folder, PD_GRAPH_EXTENSION);
  g_auto(GStrv) parameters = list_files(folder, PD_PARAMETERS_EXTENSION);
  char *usual = find_first(folder, graph_names);

  if (usual)
    return usual;
  if (g_strv_length(graphs) == 1)
    return g_build_filename(folder, graphs[0], NULL);
  if (!graphs[0] && g_strv_length(parameters) == 1) {
    g_autofree char *path = g_build_filename(folder, parameters[0], NULL);
    return graph_beside(path);
  }
  g_set_error(
      error, QC_ERROR, QC_ERROR_INVALID_MODEL, "%s: %s", folder,
      graphs[0] ? "holds several .pdmodel files; name one of them"
      : parameters[0]
          ? "holds several .pdiparams files; name one of them"
          : "is a folder, and holds no Paddle model: no __model__, model, .pdmodel or .pdiparams");
  return NULL;
}

char *
pd_path_find_graph(const char *path, GError **error)
{
  g_autofree char *parameters = g_strconcat(path, PD_PARAMETERS_EXTENSION, NULL);
  g_autofree char *graph = graph_beside(parameters);

  if (g_file_test(path, G_FILE_TEST_IS_DIR))
    return find_graph_in(path, error);
  if (g_str_has_suffix(path, PD_PARAMETERS_EXTENSION))
    return graph_beside(path);
  return g_strdup(!is_file(path) && is_file(graph) ? graph : path);
}

char *
pd_path_find_config(const char *path)
{
  g_autofree char *graph = pd_path_find_graph(path, NULL);
  g_autofree char *config =
      graph && g_str_has_suffix(graph, PIR_EXTENSION) ? swap_extension(graph, ".yml") : NULL;

  return config && is_file(config) ? g_steal_pointer(&config) : NULL;
}

/* The file must hold exactly these parameters. */
static gboolean
load_parameters(const char *path, gpointer *variables, guint count, GError **error)
{
  g_autoptr(GBytes) bytes = qc_file_read(path, error);
  gsize offset = 0;

  if (!bytes)
    return FALSE;
  for (guint i = 0; i < count; i++) {
    if (!pd_parameter_unpack(variables[i], bytes, &offset, error)) {
      g_prefix_error(error, "%s: ", path);
      return FALSE;
    }
  }
  if (offset < g_bytes_get_size(bytes))
    return qc_fail(error, QC_ERROR_MISMATCH,
                   "%s: holds more than the model's parameters; it may belong to another model",
                   path);
  return TRUE;
}

static gboolean
load_parameter_files(const char *graph, GPtrArray *variables, GError **error)
{
  for (guint i = 0; i < variables->len; i++) {
    const char *name = ((PdVariable *)variables->pdata[i])->name;
    g_autofree char *path = qc_file_find_beside(graph, name);
    if (!path)
      return qc_fail(error, QC_ERROR_INVALID_MODEL, "%s: parameter '%s' lies outside the folder",
                     graph, name);
    if (!is_file(path))
      return qc_fail(error, QC_ERROR_INVALID_MODEL,
                     "%s: this parameter file is missing, and there is no 'params' beside it",
                     path);
    if (!load_parameters(path, variables->pdata + i, 1, error))
      return FALSE;
  }
  return TRUE;
}

static gboolean
load_all_parameters(PdProgram *self, const char *graph, const char *given, GError **error)
{
  g_autoptr(GPtrArray) variables = pd_program_list_parameters(self);
  g_autofree char *folder = g_path_get_dirname(graph);
  g_autofree char *combined = g_strdup(given);

  if (!combined && (self->is_pir || g_str_has_suffix(graph, PD_GRAPH_EXTENSION)))
    combined = swap_extension(graph, PD_PARAMETERS_EXTENSION);
  if (!combined)
    combined = find_first(folder, parameter_names);
  if (!combined || variables->len == 0)
    return load_parameter_files(graph, variables, error);
  return load_parameters(combined, variables->pdata, variables->len, error);
}

static PdProgram *
load_protobuf(const char *graph, GError **error)
{
  g_autoptr(GBytes) bytes = qc_file_read_up_to(graph, QC_MAX_PROTOBUF_BYTES, error);
  GError *cause = NULL;
  PdProgram *self = bytes ? pd_program_unpack(bytes, &cause) : NULL;

  if (cause)
    g_propagate_prefixed_error(error, cause, "%s: ", graph);
  else if (bytes && !self)
    g_set_error(error, QC_ERROR, QC_ERROR_INVALID_MODEL,
                "%s: is not a Paddle model, or is damaged or cut short", graph);
  return self;
}

PdProgram *
pd_program_load(const char *path, const char *parameters, GError **error)
{
  g_autofree char *graph = pd_path_find_graph(path, error);

  if (!graph)
    return NULL;
  g_autoptr(PdProgram) self = g_str_has_suffix(graph, PIR_EXTENSION)
                                  ? pd_program_load_pir(graph, error)
                                  : load_protobuf(graph, error);
  return self && load_all_parameters(self, graph, parameters, error) ? g_steal_pointer(&self)
                                                                     : NULL;
}

static gboolean
names_file(const char *location)
{
  return g_str_has_suffix(location, PD_GRAPH_EXTENSION);
}

gboolean
pd_location_check(const char *location, const char *graph_name, GError **error)
{
  g_autofree char *whole = g_canonicalize_filename(location, NULL);
  g_autofree char *own = g_build_filename(location, graph_name, NULL);

  if (names_file(location))
    return qc_file_check_writable(location, error);
  if (!g_file_test(whole, G_FILE_TEST_EXISTS))
    return qc_file_check_writable(whole, error);
  if (!g_file_test(whole, G_FILE_TEST_IS_DIR))
    return qc_fail(error, QC_ERROR_INVALID_OPTION,
                   "%s: is a file; name a folder, or a file that ends in .pdmodel", location);

  /* Of two models in one folder, readers would take either. */
  g_autofree char *present = find_graph_in(location, NULL);
  if (present && !qc_file_is_same(present, own))
    return qc_fail(error, QC_ERROR_INVALID_OPTION, "%s: holds another model, %s; name a new folder",
                   location, present);
  return qc_file_check_writable(own, error);
}

static gboolean
append(QcOutput *output, GBytes *bytes, GError **error)
{
  return qc_output_append(output, g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes), error);
}

/* Neither file appears before both are complete. */
static gboolean
save_files(const PdProgram *self, const char *graph_path, GError **error)
{
  g_autofree char *folder = g_path_get_dirname(graph_path);
  g_autofree char *parameters_path = names_file(graph_path)
                                         ? swap_extension(graph_path, PD_PARAMETERS_EXTENSION)
                                         : g_build_filename(folder, parameter_names[0], NULL);
  g_autoptr(QcOutput) graph = qc_output_open(graph_path, error);
  g_autoptr(QcOutput) parameters = graph ? qc_output_open(parameters_path, error) : NULL;
  g_autoptr(GPtrArray) variables = pd_program_list_parameters(self);
  g_autoptr(GBytes) packed = pd_program_pack(self);
  gboolean written = parameters && append(graph, packed, error);

  for (guint i = 0; written && i < variables->len; i++) {
    const PdVariable *variable = variables->pdata[i];
    g_autoptr(GBytes) header = pd_parameter_pack_header(variable);
    written = append(parameters, header, error) &&
              append(parameters, qc_tensor_get_bytes(variable->tensor), error);
  }
  return written && qc_output_commit(parameters, error) && qc_output_commit(graph, error);
}

gboolean
pd_program_save(const PdProgram *self, const char *location, const char *graph_name, GError **error)
{
  if (names_file(location))
    return save_files(self, location, error);

  g_autofree char *graph = g_build_filename(location, graph_name, NULL);
  gboolean is_new = g_mkdir(location, 0777) == 0;
  if (!is_new && errno != EEXIST)
    return qc_fail(error, QC_ERROR_FAILED, "%s: cannot be made: %s", location, g_strerror(errno));
  if (save_files(self, graph, error))
    return TRUE;
  if (is_new)
    g_rmdir(location);
  return FALSE;
}
