/* Programs as files. Errors name the file. */
#pragma once

#include "qc-paddle-program.h"

#define PD_GRAPH_EXTENSION ".pdmodel"
#define PD_PARAMETERS_EXTENSION ".pdiparams"
#define PD_LITE_EXTENSION ".nb"

/* qc-paddle-files.c */
gboolean pd_path_is_model(const char *path);
/* `path` is a folder, either of a model's files, or their common prefix. */
char *pd_path_find_graph(const char *path, GError **error);
/* The inference.yml beside a .json program, or NULL. */
char *pd_path_find_config(const char *path);
/* `parameters` names their file, or is NULL. */
PdProgram *pd_program_load(const char *path, const char *parameters, GError **error);
/* `location` is a .pdmodel file, or a folder that gets a graph named `graph_name`. */
gboolean pd_program_save(const PdProgram *self, const char *location, const char *graph_name,
                         GError **error);
gboolean pd_location_check(const char *location, const char *graph_name, GError **error);

/* qc-paddle-protobuf.c */
/* NULL without an error if the bytes are no program. */
PdProgram *pd_program_unpack(GBytes *bytes, GError **error);
GBytes *pd_program_pack(const PdProgram *self);
/* Reads the parameter at `*offset`, and moves that on. */
gboolean pd_parameter_unpack(PdVariable *variable, GBytes *bytes, gsize *offset, GError **error);
/* What precedes a parameter's elements. */
GBytes *pd_parameter_pack_header(const PdVariable *variable);

/* qc-paddle-pir.c: a program whose parameters are not yet loaded. */
PdProgram *pd_program_load_pir(const char *path, GError **error);

/* qc-paddle-naive-buffer.c */
PdProgram *pd_program_load_lite(const char *path, GError **error);
gboolean pd_program_save_lite(const PdProgram *self, const char *path, GError **error);
