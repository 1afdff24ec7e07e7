/* NumPy files with samples along axis 0, read and written one sample at a time. Every error names
 * the file. */
#pragma once

#include "base/qc-shape.h"
#include "base/qc-tensor-info.h"

G_BEGIN_DECLS

typedef struct _QcNpyReader QcNpyReader;

QC_API QcNpyReader *qc_npy_reader_open(const char *path, GError **error);

/* Makes float16 and float64 samples come out as float32. */
QC_API void qc_npy_reader_use_float32(QcNpyReader *self);

/* Fits the samples to a model's input, before the first is read: floats become float32 if it takes
 * that, a stack of batches becomes one run of samples, and an array without a batch axis becomes
 * one sample. Where the model's first axis is no batch, each sample keeps it. What still does not
 * fit is left for the model's consumer to report. */
QC_API void qc_npy_reader_fit(QcNpyReader *self, const QcTensorInfo *input);

QC_API gint64 qc_npy_reader_get_n_samples(const QcNpyReader *self);
QC_API QcDType qc_npy_reader_get_dtype(const QcNpyReader *self);

/* The shape of one sample: the file's with 1 on axis 0, unless fitting has changed it. */
QC_API const QcShape *qc_npy_reader_get_shape(const QcNpyReader *self);
QC_API QcTensor *qc_npy_reader_read(QcNpyReader *self, gint64 index, GError **error);
QC_API void qc_npy_reader_free(QcNpyReader *self);

/* The file appears on commit; freeing the writer before that leaves no trace. */
typedef struct _QcNpyWriter QcNpyWriter;

QC_API QcNpyWriter *qc_npy_writer_open(const char *path, GError **error);

/* Makes each append one sample, whose size may differ along axis 0, or along axis 1 of a list such
 * as 1xKx4. If any does, the commit also writes NAME.counts.npy, with the size of each. */
QC_API void qc_npy_writer_allow_ragged(QcNpyWriter *self);

/* Joins along axis 0; a scalar counts as one element. The type and the other axes must not change.
 */
QC_API gboolean qc_npy_writer_append(QcNpyWriter *self, const QcArray *samples, GError **error);

/* Fails if nothing was appended. */
QC_API gboolean qc_npy_writer_commit(QcNpyWriter *self, GError **error);
QC_API void qc_npy_writer_free(QcNpyWriter *self);

G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcNpyReader, qc_npy_reader_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(QcNpyWriter, qc_npy_writer_free)

G_END_DECLS
