/* A .tflite file in memory: the tensors and operators of its first subgraph, and its metadata. */
#pragma once

#include "qc-tflite-schema.h"

#include "base/qc-quant-params.h"

#define TFL_EXTENSION ".tflite"
/* The metadata that holds a second, float model: the decoding of integer outputs. */
#define TFL_KEY_DECODING "qcore.decoding"

typedef struct {
  guint id; /* its place in TflFile.tensors */
  char *name;
  QcDType dtype;
  QcShape shape;
  guint free_axes;             /* a bit for each axis whose size the caller may change */
  QcQuantParams *quantization; /* NULL for floats and plain integers */
  QcTensor *constant;          /* NULL for an activation */
  const char *obstacle;        /* why qcore cannot use it, or NULL */
} TflTensor;

typedef struct {
  TflCode code;
  int version;
  GPtrArray *inputs, *outputs;     /* TflTensor, borrowed; NULL for an input that is left out */
  gint32 options[TFL_MAX_OPTIONS]; /* by slot */
  QcShape option_list;             /* the option that is a vector; its rank is -1 if absent */
  char *custom_name;
  GBytes *custom_options;
} TflOperator;

typedef struct {
  GPtrArray *tensors, *operators;
  GPtrArray *inputs, *outputs; /* TflTensor, borrowed */
  GTree *metadata;             /* from a name to GBytes */
} TflFile;

TflFile *tfl_file_new(void);
void tfl_file_free(TflFile *self);
G_DEFINE_AUTOPTR_CLEANUP_FUNC(TflFile, tfl_file_free)

TflTensor *tfl_file_add_tensor(TflFile *self, const char *name, QcDType dtype,
                               const QcShape *shape);
TflOperator *tfl_file_add_operator(TflFile *self, TflCode code);
/* Takes `bytes`. */
void tfl_file_set_metadata(TflFile *self, const char *name, GBytes *bytes);
/* For a file whose operators have one output each. */
void tfl_file_drop_unused(TflFile *self);
/* Gives each tensor a name of its own. Inputs and outputs have the first claim to theirs. */
void tfl_file_name_tensors(TflFile *self);

/* NULL where it is left out. */
TflTensor *tfl_operator_input(const TflOperator *self, guint index);

/* qc-tflite-read.c. Constants share the memory of `bytes`. */
TflFile *tfl_file_parse(GBytes *bytes, GError **error);
/* qc-tflite-write.c */
GBytes *tfl_file_serialize(const TflFile *self, GError **error);
