/* Lays video frames out for kernels/qc-frames.h, in room that follows a program's working memory.
 */
#pragma once

#include "image/qc-pending-sample.h"
#include "qc-gpu-program.h"

/* Fills in the program's `frames`, if its input can be made on the device. */
void qc_gpu_program_find_frame_input(QcGpuProgram *self);

/* The bytes that the frames take; 0 if the device is not to scale them. */
gsize qc_gpu_measure_frames(const QcGpuProgram *program, const QcFrameRecipe *const *recipes);
void qc_gpu_pack_frames(const QcGpuProgram *program, const QcFrameRecipe *const *recipes,
                        guint8 *room);
