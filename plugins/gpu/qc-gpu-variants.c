/* The ways to run an int8 product. Integer sums are exact in any order, so all give the same bytes.
 */
#include "qc-gpu-launch.h"

/* The depth is split while that makes no more blocks than the largest GPUs hold at once. */
#define MAX_SPLIT_BLOCKS 512
#define MAX_SPLITS 32
/* With fewer, a block has nothing to fetch while it multiplies. */
#define MIN_SPLIT_CHUNKS 2

typedef struct {
  int kernel;
  const char *name;
  int n_pixels, n_panels;
} TileShape;

static const TileShape tensor_core_tiles[] = {
    {QC_GPU_MMA_SMALL, "gemm-mma-64x64", QC_GPU_TILE, 1},
    {QC_GPU_MMA_TALL, "gemm-mma-128x64", 2 * QC_GPU_TILE, 1},
    {QC_GPU_MMA_LARGE, "gemm-mma-128x128", 2 * QC_GPU_TILE, 2},
};

static QcGpuLaunch *
add_launch(QcGpuVariant *variant)
{
  return &variant->launches[variant->n_launches++];
}

/* Has `product` read a copy of its input in which each group of each pixel is whole words. */
static void
add_widening(QcGpuVariant *variant, QcGpuParameters *product, QcGpuProgram *program,
             gint64 n_images)
{
  gint64 pixel_words = (gint64)product->groups.value * product->tap_words.value;
  gint64 n_words = n_images * product->a.height * product->a.width * pixel_words;
  QcGpuLaunch *launch = add_launch(variant);

  qc_gpu_launch_init_after(launch, QC_GPU_WIDEN, "widen", product, n_words);
  product->a.address = launch->parameters.y.address =
      qc_gpu_program_take_scratch(program, variant, 4 * n_words);
  product->a.pixel_stride = 4 * pixel_words;
  product->a.alignment = QC_GPU_VECTOR;
  qc_gpu_tensor_limit_alignment(&product->a, 4 * product->tap_words.value);
}

static gboolean
suits(const TileShape *tile, const QcGpuParameters *p)
{
  return tile->n_panels == 1 ||
         (p->group_panels.value % tile->n_panels == 0 && p->weight_zero_points == QC_GPU_ABSENT);
}

static gint64
count_blocks(const QcGpuParameters *p, const TileShape *tile)
{
  return qc_gpu_divide_up(p->n_pixels, tile->n_pixels) * p->groups.value * p->group_panels.value /
         tile->n_panels;
}

/* `variant` has the launches that come ahead of the product. */
static void
add_variant(GArray *variants, QcGpuVariant variant, QcGpuProgram *program,
            const QcGpuParameters *product, const TileShape *tile, int n_splits)
{
  QcGpuLaunch *launch = add_launch(&variant);
  QcGpuParameters *p = &launch->parameters;

  *launch = (QcGpuLaunch){.kernel = tile->kernel, .name = tile->name, .parameters = *product};
  p->tiles_across = qc_gpu_divisor(p->groups.value * p->group_panels.value / tile->n_panels);
  p->split_chunks = qc_gpu_divide_up(p->n_chunks, n_splits);
  p->splits = qc_gpu_divisor(qc_gpu_divide_up(p->n_chunks, p->split_chunks));
  p->n_blocks = count_blocks(p, tile) * p->splits.value;
  if (n_splits == 1) {
    qc_gpu_launch_choose_ending(launch, program->tensor_cores ? 8 : 4);
  } else {
    gint64 n_quads = (gint64)p->n_pixels * p->quads.value;
    p->partial_sums =
        qc_gpu_program_take_scratch(program, &variant, QC_GPU_VECTOR * n_quads * p->splits.value);
    qc_gpu_launch_init_after(add_launch(&variant), QC_GPU_JOIN, "join", p, n_quads);
  }
  g_array_append_val(variants, variant);
}

void
qc_gpu_list_products(GArray *variants, QcGpuProgram *program, const QcGpuLaunch *launch,
                     const QcStep *step)
{
  const TileShape plain_tile = {QC_GPU_GEMM, program->gemm_name, QC_GPU_TILE, 1};
  const TileShape *tiles = program->tensor_cores ? tensor_core_tiles : &plain_tile;
  guint n_tiles = program->tensor_cores ? G_N_ELEMENTS(tensor_core_tiles) : 1;
  QcGpuParameters product = launch->parameters;
  QcGpuVariant start = {0};

  if (product.a.alignment < 4)
    add_widening(&start, &product, program, step->inputs[0].shape.dims[0]);
  for (guint i = 0; i < n_tiles; i++)
    if (suits(&tiles[i], &product))
      add_variant(variants, start, program, &product, &tiles[i], 1);

  gint64 most = MIN(product.n_chunks / MIN_SPLIT_CHUNKS,
                    MAX_SPLIT_BLOCKS / count_blocks(&product, &tiles[0]));
  for (int n_splits = 2; n_splits <= MIN(most, MAX_SPLITS); n_splits *= 2)
    add_variant(variants, start, program, &product, &tiles[0], n_splits);
}
