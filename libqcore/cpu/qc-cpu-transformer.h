/* What the kernels for the steps of transformers are given. Strides and pitches are in bytes. */
#pragma once

#include "cpu/qc-cpu-kernels.h"

/* Some pixels of float input. */
typedef struct {
  const QcStep *step;
  gint64 n_rows, channels;
  QcCpuPlane input, output;
  QcCpuPlane scales; /* the second output, where the step has one */
} QcCpuRows;

/* A tile of attention has this many keys, or this many features of the result. */
#define QC_ATTENTION_TILE_ROWS 4

/* One head of an attention step, and the scratch memory for it. Queries lie along the lanes of the
 * vectors, so a softmax needs no sum across lanes, and the scores of one *block* of queries are all
 * that is ever stored. */
typedef struct {
  const QcStep *step;
  gint64 n_keys, key_features, value_features;
  QcCpuPlane queries, keys, values, output;
  QcCpuPlane bias; /* a row for each query; without data where there is none */
  /* A row of lanes for each key, and for each key or pair of keys. */
  guint8 *staged_keys, *staged_values;
  gint64 key_pitch, value_pitch;
  gint32 *key_offsets; /* what the queries' zero point adds to each key's scores */
  guint8 *features;    /* a block's queries, and then its results, with a row for each lane */
  guint8 *scores;      /* a block's scores, and then its shares, with a row for each key */
} QcCpuHead;

typedef struct {
  const char *name;
  void (*stage)(const QcCpuHead *head);
  void (*attend)(const QcCpuHead *head, gint64 first_query, gint64 n_queries);
} QcAttentionKernels;

typedef struct {
  const char *name;
  void (*run)(const QcCpuRows *rows);
} QcRowKernel;

struct _QcTransformerKernels {
  int lanes, block_vectors;
  QcRowKernel norm, quantize_rows;
  QcAttentionKernels attention[QC_CPU_N_TYPES];
};
