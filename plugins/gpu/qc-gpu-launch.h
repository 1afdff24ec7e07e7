/* Shared by the files that turn steps into launches. */
#pragma once

#include "qc-gpu-program.h"

/* Zeroed room among the constants, whose address goes to `address`. */
gpointer qc_gpu_program_reserve(QcGpuProgram *self, gint64 size, int *address, GError **error);
gboolean qc_gpu_program_add(QcGpuProgram *self, gconstpointer data, gint64 size, int *address,
                            GError **error);
/* The address of working memory that no other launch of the variant has. */
int qc_gpu_program_take_scratch(QcGpuProgram *self, QcGpuVariant *variant, gint64 size);

/* A launch with nothing optional in it, and a thread for each of `n_items`. */
void qc_gpu_launch_init(QcGpuLaunch *self, int kernel, const char *name, gint64 n_items);
/* Likewise, with the other parameters of a launch that it serves. */
void qc_gpu_launch_init_after(QcGpuLaunch *self, int kernel, const char *name,
                              const QcGpuParameters *served, gint64 n_items);
/* Likewise for a step over images, with a thread for each quad of its output. */
void qc_gpu_launch_init_images(QcGpuLaunch *self, int kernel, const char *name,
                               const QcGpuProgram *program, const QcStep *step,
                               const QcWindow *window);
void qc_gpu_launch_set_add(QcGpuLaunch *self, const QcAddStep *add);
/* For an int8 convolution whose kernel has special endings for tensors of this alignment. */
void qc_gpu_launch_choose_ending(QcGpuLaunch *self, int alignment);

QcGpuDivisor qc_gpu_divisor(int value);
QcGpuTensor qc_gpu_tensor_for(const QcGpuProgram *program, const QcView *view);
QcGpuTensor qc_gpu_image_for(const QcGpuProgram *program, const QcView *view);
/* Lowers the alignment to what this many bytes keep. */
void qc_gpu_tensor_limit_alignment(QcGpuTensor *self, gint64 bytes);
QcGpuBounds qc_gpu_bounds_for(QcSaturation saturation, QcClamp clamp);

typedef gboolean QcGpuTranslate(QcGpuLaunch *launch, QcGpuProgram *program, const QcStep *step,
                                GError **error);

QcGpuTranslate qc_gpu_translate_convolution, qc_gpu_translate_depthwise, qc_gpu_translate_pool,
    qc_gpu_translate_resize, qc_gpu_translate_map, qc_gpu_translate_norm,
    qc_gpu_translate_quantize_rows, qc_gpu_translate_attention;

/* Appends each QcGpuVariant of a launch of QC_GPU_GEMM. The first has the smallest tile, and does
 * not split the depth. */
void qc_gpu_list_products(GArray *variants, QcGpuProgram *program, const QcGpuLaunch *launch,
                          const QcStep *step);

/* By kind of step; NULL where there is no kernel. */
extern QcGpuTranslate *const qc_gpu_translators[QC_N_STEP_KINDS];

/* How many taps of a pool's window each thread goes through; 0 for any other step. */
gint64 qc_gpu_count_serial_taps(const QcStep *step);
/* How many chunks of depth a convolution's matrix product goes through. */
gint64 qc_gpu_count_chunks(const QcStep *step);
