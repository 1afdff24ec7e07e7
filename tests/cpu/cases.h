/* Random plans. Every buffer is an input or an output, so that the test chooses its memory, except
 * for the images inside a chain. */
#pragma once

#include "runtime/qc-plan.h"

/* The same numbers on every processor and with every GLib. */
void random_seed(guint32 seed);
int random_between(int low, int high);
/* Random values of a type, with many extreme ones. */
void random_fill(gpointer data, gsize size, QcDType dtype);

/* `dtype` is that of the input: uint8 or float32. */
typedef void CaseMaker(QcPlan *plan, QcDType dtype);

CaseMaker make_conv, make_depthwise, make_direct_depthwise, make_chain, make_max_pool,
    make_average_pool, make_resize;
CaseMaker make_conv_of_small_pairs, make_winograd;
CaseMaker make_add, make_mul, make_table, make_convert, make_copy;
CaseMaker make_norm, make_quantize_rows, make_attention, make_swish;
CaseMaker make_transpose, make_outer_transpose, make_zip, make_unzip, make_quantize_planes;
