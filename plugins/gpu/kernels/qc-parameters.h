/* What the host tells a kernel. C, GLSL (std140) and CUDA lay these out alike, as long as members
 * have 32 bits and each nested structure a multiple of four of them. */
#ifndef QC_GPU_PARAMETERS_H
#define QC_GPU_PARAMETERS_H

#ifndef QC_GPU_STRUCT
#define QC_GPU_STRUCT(name) \
  typedef struct name name; \
  struct name
#endif

/* The bytes of an ivec4, the widest access. */
#define QC_GPU_VECTOR 16
/* Threads in every block. Each usually makes a quad: four neighbouring elements. */
#define QC_GPU_BLOCK 256
/* A block of a matrix product makes TILE pixels by TILE channels, CHUNK words of depth at a time.
 */
#define QC_GPU_TILE 64
#define QC_GPU_CHUNK 16
/* A chunk is staged as four slices for pixels and four for weights, with an ivec4 for each row.
 * Two more spread the slices over the banks of shared memory. */
#define QC_GPU_SLICE (QC_GPU_TILE + 2)
#define QC_GPU_SCRATCH (8 * QC_GPU_SLICE)
/* A thread of the fast depthwise kernel makes STRIP pixels, from PATCH by PATCH taps at a time. */
#define QC_GPU_STRIP 4
#define QC_GPU_PATCH 3
/* A block of the wide pool makes this many quads. */
#define QC_GPU_POOL_QUADS 8
/* Threads that share a pixel, to normalize or quantize its channels. */
#define QC_GPU_ROW_THREADS 16
/* Rows for each thread of a scan. The sum of as many scaled values must fit 32 bits. */
#define QC_GPU_SCAN_ROWS 32
/* A block counts this many bins around zero in shared memory, of which Vulkan promises 16 kB. */
#define QC_GPU_COUNTERS (15 * QC_GPU_BLOCK)
/* A tensor's axes, and one for the bytes of an element. */
#define QC_GPU_MAX_AXES 9
/* QcGate of runtime/qc-plan.h. */
#define QC_GPU_GATE_SIZE 32
#define QC_GPU_ABSENT (-1)
/* Adding this rounds a small float to an integer, which is then in the low bits of the sum. A GPU
 * does that several times as fast as it converts. */
#define QC_GPU_ROUNDER 12582912.0f
#define QC_GPU_ROUNDER_BITS 0x4b400000

#define QC_GPU_GEMM 0
#define QC_GPU_GEMM_F32 1
#define QC_GPU_WIDEN 2
#define QC_GPU_JOIN 3
#define QC_GPU_DEPTHWISE 4
#define QC_GPU_DEPTHWISE_F32 5
#define QC_GPU_STRIP_1 6
#define QC_GPU_STRIP_2 7
#define QC_GPU_POOL 8
#define QC_GPU_WIDE_POOL 9
#define QC_GPU_RESIZE 10
#define QC_GPU_MAP 11
#define QC_GPU_CLEAR 12
#define QC_GPU_EXTREMES 13
#define QC_GPU_HISTOGRAM 14
#define QC_GPU_NORM 15
#define QC_GPU_QUANTIZE_ROWS 16
#define QC_GPU_ATTENTION 17
#define QC_GPU_ATTENTION_F32 18
#define QC_GPU_FRAMES 19
/* Only CUDA has these, the products on its tensor cores. */
#define QC_GPU_MMA_SMALL 20
#define QC_GPU_MMA_TALL 21
#define QC_GPU_MMA_LARGE 22
#define QC_GPU_N_KERNELS 23

/* How an int8 convolution ends. All but the first need aligned bytes, no table, weights with no
 * zero points, and no bound below 255 on a residual's sum. A gate may have a residual too. */
#define QC_GPU_END_ANY 0
#define QC_GPU_END_BYTES 1
#define QC_GPU_END_RESIDUAL 2
#define QC_GPU_END_GATE 3
#define QC_GPU_N_ENDINGS 4

#define QC_GPU_COPY 0
#define QC_GPU_ADD 1
#define QC_GPU_MUL 2
#define QC_GPU_TABLE 3
#define QC_GPU_QUANTIZE 4
#define QC_GPU_DEQUANTIZE 5
#define QC_GPU_MAXIMUM 6
#define QC_GPU_AVERAGE 7
#define QC_GPU_LINEAR 8
#define QC_GPU_SWISH 9

/* A scan's results, in bytes: the peak, the bins, and for each channel its extremes and its sum. */
#define QC_GPU_SCAN_N_BINS 16384
#define QC_GPU_SCAN_BINS 16
#define QC_GPU_SCAN_CHANNELS (QC_GPU_SCAN_BINS + 4 * QC_GPU_SCAN_N_BINS)
#define QC_GPU_SCAN_CHANNEL_SIZE 16
#define QC_GPU_SCAN_FINE_BITS 10
#define QC_GPU_SCAN_MIN_EXPONENT (-100)

/* A video frame's header is these ivec4. */
#define QC_GPU_FRAME_SIZE 0    /* the sample's width, height and channels; the padding's level */
#define QC_GPU_FRAME_AREA 1    /* the scaled frame's left, top, width and height in it */
#define QC_GPU_FRAME_STEPS 2   /* in the sample: the origin; to the next column, row and channel */
#define QC_GPU_FRAME_FORMAT 3  /* a YUV sample's bytes and unused high bits; the tables' address */
#define QC_GPU_FRAME_WINDOWS 4 /* for luma and chroma: the address of those across and down */
#define QC_GPU_FRAME_COMPONENTS 6 /* for Y, U and V: the address; to the next column and row */
#define QC_GPU_FRAME_CHANNELS 9   /* for each: a QcYuvChannel */
#define QC_GPU_FRAME_FIELDS 12

/* Addresses and strides are in bytes of working memory. */
QC_GPU_STRUCT(QcGpuTensor)
{
  int address, element_size, element_stride, pixel_stride;
  int alignment; /* up to 16: rows of elements start and end on it, and have no gaps; or 1 */
  int height, width, channels;
  int batch_stride, head_stride, unused, unused2; /* of attention */
};

QC_GPU_STRUCT(QcGpuWindow)
{
  int kernel, stride, dilation, pad;
};

/* A GPU has no instruction to divide integers, so the host finds what to multiply by. */
QC_GPU_STRUCT(QcGpuDivisor)
{
  int value, multiplier, shift, unused;
};

/* With the stride of each tensor. */
QC_GPU_STRUCT(QcGpuAxis)
{
  QcGpuDivisor size;
  int a, b, y, unused;
};

/* QcSaturation and QcClamp of runtime/qc-plan.h. */
QC_GPU_STRUCT(QcGpuBounds)
{
  int zero_point, min_quantized, max_quantized;
  float least_steps, most_steps; /* from the zero point */
  float rounded_to_level;        /* the zero point less QC_GPU_ROUNDER */
  float lowest, highest;
};

QC_GPU_STRUCT(QcGpuParameters)
{
  QcGpuTensor a, b, y;            /* b.address may be QC_GPU_ABSENT */
  QcGpuTensor values, score_bias; /* of attention; the second may be absent */
  QcGpuWindow rows, columns;
  QcGpuAxis axes[QC_GPU_MAX_AXES]; /* innermost first */
  QcGpuBounds bounds, add_bounds;
  /* Threads are numbered by image, row, column or strip, and quad. */
  QcGpuDivisor height, width, quads;
  QcGpuDivisor kernel_width;
  /* Matrix products. Blocks are numbered by tile of pixels, split of the depth, and tile across. */
  QcGpuDivisor groups, group_panels, tap_words, splits, tiles_across;

  int n_blocks, n_items, n_pixels, n_axes;
  int operation;
  int a_zero_point, b_zero_point;
  float multiplier, a_scale, b_scale, offset;

  /* Matrix products. Sizes are those of one group. */
  int n_chunks, split_chunks, group_bytes, group_channels;
  int partial_sums;       /* their address, if the depth is split */
  int padding, sign_bits; /* a word of real zeros, and what makes a word's bytes signed */

  /* The steps of transformers. `share_scale` is 2 to the power of attention's share_bits. */
  int n_terms;
  float largest_square, epsilon, scale_above, scale_below, least_scale, share_scale;

  /* Addresses among the constants, or QC_GPU_ABSENT. */
  int weights, bias, multipliers, weight_zero_points, taps, table;
  int gate, gate_spans, gate_offsets, gate_gains;
  int table_stride;
};

#endif
